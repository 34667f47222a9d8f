//! The commands that read files and generate headers. Nothing is written: a header's text is kept in the interpreter.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use regex_lite::{Captures, Regex};

use super::condition::{format_unset_variable, is_false_constant};
use super::generator_expressions::resolve_generator_expressions;
use super::read_lossy;
use super::state::{CmakeInterpreter, CmakeInvocation, UNSET_MARKER};
use super::variables::normalize_path;

const HEADER_EXTENSIONS: [&str; 6] = ["h", "hh", "hpp", "hxx", "inc", "inl"];

pub(crate) fn is_header(path: impl AsRef<Path>) -> bool {
    path.as_ref().extension().is_some_and(|extension| HEADER_EXTENSIONS.iter().any(|other| extension == *other))
}

impl CmakeInterpreter {
    /// The framework's commands with one of `names`, whether or not they ran, expanded with the present variables.
    pub(crate) fn list_framework_commands(&self, names: &[&str]) -> Vec<CmakeInvocation> {
        let parsed_files = self.parsed_files.borrow();
        let mut invocations = Vec::new();
        for file in self.framework_files.iter().collect::<BTreeSet<_>>() {
            let commands = parsed_files.get(file).into_iter().flatten().flat_map(|commands| commands.iter());
            let commands = commands.filter(|command| names.contains(&&*command.name));
            invocations.extend(commands.map(|command| self.expand_command(command, file)));
        }
        invocations
    }

    /// The file names of the headers in the framework's `file` and `configure_file` commands.
    pub(crate) fn list_generated_header_names(&self) -> HashSet<String> {
        let paths = self.list_framework_commands(&["file", "configure_file"]).into_iter().flat_map(|call| call.args);
        paths.filter(|path| is_header(path)).filter_map(|path| path.rsplit('/').next().map(String::from)).collect()
    }

    /// Runs `invocation` if it reads a file or generates a header. Returns `None` otherwise.
    pub(super) fn run_file_command(&mut self, invocation: &CmakeInvocation) -> Option<()> {
        let args: Vec<&str> = invocation.args.iter().map(String::as_str).collect();
        let get_value = |keyword| invocation.get_keyword_arguments(keyword, &[]).into_iter().next();
        let binary_directory = PathBuf::from(self.variables.get("CMAKE_CURRENT_BINARY_DIR")?);
        let (path, text) = match (invocation.name.as_str(), &args[..]) {
            ("file", ["READ", path, name]) => {
                let text = self.read_input_file(&invocation.directory.join(path))?;
                self.set_variable(name, text);
                return Some(());
            }
            ("file", ["STRINGS", path, name, filter @ ..]) if matches!(filter, [] | ["REGEX", _]) => {
                let (text, regex) = (
                    self.read_input_file(&invocation.directory.join(path))?,
                    Regex::new(filter.last().unwrap_or(&".")).ok()?,
                );
                self.set_variable(name, Vec::from_iter(text.lines().filter(|line| regex.is_match(line))).join(";"));
                return Some(());
            }
            ("file", [mode @ ("WRITE" | "APPEND"), path, texts @ ..]) if is_header(path) => {
                let path = normalize_path(&invocation.directory.join(path));
                let previous_text = self.generated_headers.get(&path).filter(|_| *mode == "APPEND");
                let text = previous_text.cloned().unwrap_or_default() + &texts.concat();
                (path, text)
            }
            ("file", ["CONFIGURE", "OUTPUT", path, ..]) if is_header(path) => {
                (binary_directory.join(path), self.configure_text(&get_value("CONTENT")?, args.contains(&"@ONLY")))
            }
            ("file", ["GENERATE", "OUTPUT", path, ..]) if is_header(path) => {
                let text = get_value("CONTENT")
                    .or_else(|| self.read_input_file(&invocation.directory.join(get_value("INPUT")?)))?;
                let text = resolve_generator_expressions(&[text.replace(';', "\0")]).join(";").replace('\0', ";");
                (binary_directory.join(path), Some(text).filter(|text| !text.contains("$<"))?)
            }
            ("configure_file", [input_path, path, options @ ..]) if is_header(path) => {
                let text = self.read_input_file(&invocation.directory.join(input_path))?;
                let text = match options.contains(&"COPYONLY") {
                    true => text,
                    false => self.configure_text(&text, options.contains(&"@ONLY")),
                };
                (binary_directory.join(path), text)
            }
            _ => return None,
        };
        if let Some(variable) = text.split(UNSET_MARKER).nth(1) {
            let message = format!("a value in the header is empty, since {}", format_unset_variable(variable));
            self.warnings.push((invocation.clone(), message));
        }
        self.generated_headers.insert(normalize_path(&path), text.split(UNSET_MARKER).step_by(2).collect());
        Some(())
    }

    fn read_input_file(&self, path: &Path) -> Option<String> {
        let text = read_lossy(Some(path).filter(|path| path.is_file())?).ok()?;
        self.parsed_files.borrow_mut().entry(path.into()).or_default();
        Some(text)
    }

    /// Replaces `#cmakedefine`, `@NAME@` and, unless `is_at_only`, `${NAME}`.
    fn configure_text(&self, text: &str, is_at_only: bool) -> String {
        let directive = Regex::new(r"(?m)^#([ \t]*)cmakedefine(01)?[ \t]+(\w+)(.*)$").expect("the pattern is valid");
        let text = directive.replace_all(text, |captures: &Captures| {
            let (indentation, name, value) = (&captures[1], &captures[3], &captures[4]);
            let is_true = self.variables.get(name).is_some_and(|value| !is_false_constant(value));
            match (captures.get(2), is_true) {
                (Some(_), _) => format!("#{indentation}define {name}{value} {}", u8::from(is_true)),
                (None, true) => format!("#{indentation}define {name}{value}"),
                (None, false) => format!("/* #undef {name} */"),
            }
        });
        let reference = Regex::new(if is_at_only { r"@(\w+)@" } else { r"@(\w+)@|\$\{(\w+)\}" });
        let expand_reference = |captures: &Captures| {
            let name = captures.get(1).or(captures.get(2)).map_or("", |name| name.as_str());
            self.expand_variables(&format!("${{{name}}}"))
        };
        reference.expect("the pattern is valid").replace_all(&text, expand_reference).into_owned()
    }
}
