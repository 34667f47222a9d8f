//! The cache key of one run of the device compiler: its arguments and the text that its preprocessor produces.
//!
//! The executor adds the toolkit's identity. A command whose inputs or outputs are not all known has no key.

use std::collections::BTreeSet;
use std::path::Path;

use memchr::memmem;
use omni_core::digest::{Digest, Hasher};
use omni_exec::SubtaskKeys;

use super::dead_branches::remove_dead_branches;
use super::tokens::may_define_unnamed_type;

const SOURCE_EXTENSIONS: [&str; 6] = [".cpp", ".cc", ".cxx", ".c", ".cce", ".asc"];

/// Prefixes of the options that read or write a further file, or that change the preprocessor's output format.
const UNCACHEABLE_OPTIONS: [&str; 20] = [
    "@",
    "-C",
    "-d",
    "-M",
    "-P",
    "-S",
    "-Wp,",
    "-Xclang",
    "-Xpreprocessor",
    "--coverage",
    "--save-temps",
    "-save-temps",
    "-fmodules",
    "-fplugin",
    "-fprofile",
    "-fsave-optimization-record",
    "-fstack-usage",
    "-ftest-coverage",
    "-ftime-trace",
    "-gsplit-dwarf",
];

/// Assembler directives that read a file of which the preprocessor knows nothing.
const FILE_DIRECTIVES: [&str; 4] = [".incbin", ".include ", ".include\\", ".include\t"];

/// Tokens that the compiler, and not the preprocessor, replaces with a source position.
const POSITION_TOKENS: [&str; 4] =
    ["__builtin_LINE", "__builtin_COLUMN", "__builtin_FILE", "__builtin_source_location"];
/// The assertions in a toolkit's headers use this. It contains the position of each unnamed type among a function's
/// template arguments.
const FUNCTION_NAME_TOKEN: &str = "__PRETTY_FUNCTION__";

/// A command line that compiles to an object file.
pub(super) struct CompileCommand<'a> {
    arguments: &'a [String],
    output_index: usize,
}

impl<'a> CompileCommand<'a> {
    /// Returns `None` for any other use of the compiler, such as preprocessing.
    pub(super) fn parse(arguments: &'a [String]) -> Option<Self> {
        let has_option = |option: &str| arguments.iter().any(|argument| argument == option);
        let output_index = arguments.iter().rposition(|argument| argument == "-o")? + 1;
        (has_option("-c") && !has_option("-E") && output_index < arguments.len())
            .then_some(Self { arguments, output_index })
    }

    pub(super) fn get_output_path(&self) -> &'a Path {
        Path::new(&self.arguments[self.output_index])
    }

    pub(super) fn find_value(&self, prefix: &str) -> Option<&'a str> {
        self.arguments.iter().rev().find_map(|argument| argument.strip_prefix(prefix))
    }

    /// Returns the literal that `TILING_KEY_VAR` expands to, such as `1UL`.
    pub(super) fn find_tiling_key(&self) -> Option<&'a str> {
        self.find_value("-DTILING_KEY_VAR=")
    }

    /// Returns the arguments with `option` added and `output_path` as the output, as the driver does for `dump_cce`.
    pub(super) fn list_arguments_with(&self, option: &str, output_path: &str) -> Vec<String> {
        let mut arguments = self.arguments.to_vec();
        arguments[self.output_index] = output_path.into();
        arguments.insert(0, option.into());
        arguments
    }

    /// Whether it reads one source and what that includes, and writes only the object.
    pub(super) fn is_cacheable(&self) -> bool {
        let mut source_count = 0;
        let mut arguments = self.arguments.iter().map(String::as_str);
        while let Some(argument) = arguments.next() {
            let names_file = |argument: &str| argument.split(['=', ',']).any(|part| Path::new(part).is_file());
            match argument {
                "-o" | "-include" | "-imacros" => drop(arguments.next()),
                "-mllvm" if arguments.next().is_some_and(names_file) => return false,
                _ if UNCACHEABLE_OPTIONS.iter().any(|prefix| argument.starts_with(prefix)) => return false,
                _ if !argument.starts_with('-')
                    && SOURCE_EXTENSIONS.iter().any(|suffix| argument.ends_with(suffix)) =>
                {
                    source_count += 1;
                }
                _ if names_file(argument) => return false,
                _ => {}
            }
        }
        source_count == 1
    }

    /// Computes the keys from the `preprocessed_text`. `roots` are the work directory and the toolkit's directory.
    /// The keys do not depend on them, and `-ffile-prefix-map` keeps them out of the object.
    ///
    /// Comments, blank lines and indentation do not count, unless the object can record source positions. Then the
    /// key also covers the bytes of every file that was read. Otherwise, the fallback key leaves out the branches of
    /// other tiling keys.
    pub(super) fn compute_keys(&self, preprocessed_text: &[u8], roots: &[&str; 2]) -> Option<SubtaskKeys> {
        let contains_any = |needles: &[&str]| {
            needles.iter().any(|needle| memmem::find(preprocessed_text, needle.as_bytes()).is_some())
        };
        if contains_any(&FILE_DIRECTIVES) {
            return None;
        }
        let mut hasher = Hasher::default();
        hasher.update(self.arguments.len().to_le_bytes());
        self.arguments.iter().for_each(|argument| hash_without_roots(&mut hasher, argument.as_bytes(), roots));

        let (mut marker_paths, mut code) = (BTreeSet::new(), Vec::with_capacity(preprocessed_text.len()));
        // The code outside the toolkit's headers and the system's, whose positions an edit can change.
        let (mut editable_code, mut is_editable) = (Vec::new(), true);
        for line in preprocessed_text.split(|byte| *byte == b'\n') {
            if let Some(path) = parse_line_marker(line) {
                marker_paths.insert(path);
                let is_in_root = |root: &str| path.starts_with(root.as_bytes());
                let is_system_header = line.ends_with(b" 3") || line.ends_with(b" 3 4");
                is_editable =
                    is_in_root(roots[0]) || !path.starts_with(b"/") || !is_in_root(roots[1]) && !is_system_header;
            } else if !line.trim_ascii().is_empty() {
                code.extend_from_slice(line.trim_ascii());
                code.push(b'\n');
                if is_editable {
                    editable_code.extend([line, b"\n"].concat());
                }
            }
        }
        // Without a line marker, the text is not the preprocessor's output for a source file.
        marker_paths.first()?;
        let has_debug_info = self.arguments.iter().any(|argument| {
            argument.starts_with("-g") && argument != "-g0"
                || argument.starts_with('-') && argument.contains("sanitize")
        });
        let records_positions = has_debug_info
            || contains_any(&POSITION_TOKENS)
            || has_raw_string(preprocessed_text)
            || contains_any(&[FUNCTION_NAME_TOKEN]) && may_define_unnamed_type(&editable_code);
        if records_positions {
            let mut file_digests = BTreeSet::new();
            // GCC also names its working directory, with a trailing slash.
            for path in marker_paths.into_iter().filter(|path| !path.starts_with(b"<") && !path.ends_with(b"/")) {
                let mut file_hasher = Hasher::default();
                hash_without_roots(&mut file_hasher, path, roots);
                hash_without_roots(&mut file_hasher, &std::fs::read(std::str::from_utf8(path).ok()?).ok()?, roots);
                file_digests.insert(file_hasher.finish());
            }
            file_digests.into_iter().for_each(|digest| hasher.update(digest.0));
        }
        let live_code =
            self.find_tiling_key().filter(|_| !records_positions).and_then(|key| remove_dead_branches(&code, key));
        let fallback = live_code.map(|code| hash_code(hasher.clone(), &code));
        Some(SubtaskKeys { exact: hash_code(hasher, &code), fallback })
    }
}

/// Hashes `code` with a space for each line break, except around a directive such as `#pragma`.
fn hash_code(mut hasher: Hasher, code: &[u8]) -> Digest {
    for line in code.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii).filter(|line| !line.is_empty()) {
        let is_directive = line.starts_with(b"#");
        hasher.update(if is_directive { "\n" } else { " " });
        hasher.update(line);
        hasher.update(if is_directive { "\n" } else { "" });
    }
    hasher.finish()
}

/// Returns the path of a line such as `# 12 "kernel.h" 2`.
fn parse_line_marker(line: &[u8]) -> Option<&[u8]> {
    let marker = line.strip_prefix(b"# ").filter(|marker| marker.first().is_some_and(u8::is_ascii_digit))?;
    marker.get(memchr::memchr(b'"', marker)? + 1..memchr::memrchr(b'"', marker)?)
}

/// Whether `text` may contain a raw string literal, in which blank lines and indentation are data.
fn has_raw_string(text: &[u8]) -> bool {
    memmem::find_iter(text, b"R\"").any(|index| {
        let prefix_length =
            text[..index].iter().rev().take_while(|byte| byte.is_ascii_alphanumeric() || **byte == b'_').count();
        matches!(&text[index - prefix_length..index], b"" | b"u8" | b"u" | b"U" | b"L")
    })
}

/// Hashes `bytes` as length-prefixed parts, which the occurrences of each of `roots` separate.
fn hash_without_roots(hasher: &mut Hasher, bytes: &[u8], roots: &[&str]) {
    let Some((root, other_roots)) = roots.split_first() else {
        hasher.update(bytes.len().to_le_bytes());
        return hasher.update(bytes);
    };
    let indexes: Vec<usize> = memmem::find_iter(bytes, root.as_bytes()).collect();
    hasher.update(indexes.len().to_le_bytes());
    let mut start = 0;
    for end in indexes.into_iter().chain([bytes.len()]) {
        hash_without_roots(hasher, &bytes[start..end], other_roots);
        start = end + root.len();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Compiles `source` with `options` in a new directory. Returns its most general key and its object.
    fn compile_source(source: &str, options: &str) -> (Option<Digest>, Vec<u8>) {
        let directory = tempfile::tempdir().unwrap();
        let root = directory.path().to_str().unwrap();
        std::fs::write(format!("{root}/kernel.cpp"), source).unwrap();
        std::fs::write(format!("{root}/data"), "data").unwrap();
        let line = format!("-c {root}/kernel.cpp -o {root}/kernel.o -ffile-prefix-map={root}=. {options}");
        let arguments: Vec<String> = line.replace("$root", root).split_whitespace().map(String::from).collect();
        let command = CompileCommand::parse(&arguments).unwrap();
        let run_compiler = |arguments: &[String]| {
            omni_core::process::create_command("g++").args(arguments).current_dir(root).output().unwrap().stdout
        };
        let text = run_compiler(&command.list_arguments_with("-E", "-"));
        run_compiler(&arguments);
        let key = command.is_cacheable().then(|| command.compute_keys(&text, &[root, "/toolkit"])).flatten();
        let key = key.map(|keys| keys.fallback.unwrap_or(keys.exact));
        (key, std::fs::read(command.get_output_path()).unwrap())
    }

    #[test]
    fn keys_are_equal_exactly_if_objects_are_equal() {
        let function = "int get() { return 1; }\n";
        for (source, edited_source, options, is_equal) in [
            (function, "// A comment.\n\n  int get() { return 1; } // Another.\n", "", true),
            (function, "#if 0\nint unused;\n#endif\nint get() { return 1; }\n", "", true),
            (function, "int get() { return 2; }\n", "", false),
            (function, function, "-g", true),
            (function, "\nint get() { return 1; }\n", "-g", false),
            (function, "int /* column */ get() { return 1; }\n", "-g", false),
            ("const char *file = __FILE__;\n", "\nconst char *file = __FILE__;\n", "", true),
            ("int line = __LINE__;\n", "\nint line = __LINE__;\n", "", false),
            ("int line = __builtin_LINE();\n", "\nint line = __builtin_LINE();\n", "", false),
            ("const char *text = R\"(a\nb)\";\n", "const char *text = R\"(a\n\n b)\";\n", "", false),
            ("const char *text = \"ERROR\";\n", "\nconst char *text = \"ERROR\";\n", "", true),
        ] {
            let [(key, object), (edited_key, edited_object)] =
                [source, edited_source].map(|source| compile_source(source, options));
            assert!(key.is_some() && edited_key.is_some(), "{source}");
            assert_eq!((key == edited_key, object == edited_object), (is_equal, is_equal), "{edited_source}");
        }
        assert_ne!(compile_source(function, "-O0").0, compile_source(function, "-O2").0);
    }

    #[test]
    fn branches_of_other_tiling_keys_change_neither_fallback_key_nor_object() {
        let compile_body = |body: &str| {
            let source = format!(
                "#define IS(k) (TILING_KEY_VAR == (k))\nextern int total;\ntemplate <int N> inline void add() {{ total += N; }}\n\
                 void run() {{\n{body}\n}}\n"
            );
            compile_source(&source, "-O2 -DTILING_KEY_VAR=1UL")
        };
        let original = compile_body("if (IS(1)) { add<1>(); }");
        for body in [
            "if (IS(1)) { add<1>(); } else if (IS(2)) { add<2>(); }",
            "if (IS(0)) {\nadd<0>();\n} else if (IS(1)) {\nadd<1>();\n}\nelse if (IS(10UL)) {\nreturn;\n}",
            "if (IS(3)) { const char *text = \"}\"; add<3>(); }\nif (IS(1)) { add<1>(); }",
        ] {
            assert!(compile_body(body) == original, "{body}");
        }
        for branch in [
            "else if (IS(1)) { add<2>(); }",
            "else if (IS(01)) { add<2>(); }",
            "else if (IS(2) || total) { add<2>(); }",
            "else if (IS(2)) { add<2>(); } else { add<3>(); }",
            "else if (IS(2)) { __attribute__((used)) static int marker; }",
            "else if (IS(2)) { label: add<2>(); }",
            "else if (IS(2)) { [] {}(); }",
            "const char *text = \"; if ((1UL == (2))) { }\";",
        ] {
            assert_ne!(compile_body(&format!("if (IS(1)) {{ add<1>(); }} {branch}")).0, original.0, "{branch}");
        }
    }

    #[test]
    fn function_names_make_positions_count_only_with_an_unnamed_type() {
        let arguments = ["-c", "kernel.cpp", "-o", "kernel.o"].map(String::from);
        let directory = tempfile::tempdir().unwrap();
        let root = directory.path().to_str().unwrap();
        let (source_path, header_path) = (format!("{root}/work/kernel.cpp"), format!("{root}/cann/assert.h"));
        omni_core::files::write(Path::new(&header_path), "").unwrap();
        for (code, is_equal) in [
            ("[[maybe_unused]] int values[2][3]; struct Named {};", true),
            ("void run() { check([] {}); }", false),
            ("auto get() { return [] {}; }", false),
            ("struct { int field; } value;", false),
        ] {
            let [key, edited_key] = ["", "// A comment.\n"].map(|comment| {
                omni_core::files::write(Path::new(&source_path), format!("{comment}{code}")).unwrap();
                let header = "template <class T> void check(T) { [] { fail(__PRETTY_FUNCTION__); }(); }";
                let text = format!("# 1 \"{header_path}\" 1\n{header}\n# 2 \"{source_path}\" 2\n{code}\n");
                let roots = [&*format!("{root}/work"), &*format!("{root}/cann")];
                CompileCommand::parse(&arguments).unwrap().compute_keys(text.as_bytes(), &roots).unwrap().exact
            });
            assert_eq!(key == edited_key, is_equal, "{code}");
        }
    }

    #[test]
    fn untracked_inputs_and_outputs_have_no_key() {
        assert_eq!(compile_source("asm(\".incbin \\\"data\\\"\");\n", "").0, None);
        for options in ["-MD", "-save-temps", "-P", "-frandom-seed=$root/data"] {
            assert_eq!(compile_source("int value;\n", options).0, None, "{options}");
        }
    }
}
