//! One compile of a source that CANN's template compiles three times.
//!
//! `OP_ADD` registers a different thing in each host library, and as a rule nothing else differs. So the source is
//! preprocessed for each library, and the results are compared. If they differ only in registrations, each of those
//! becomes a function, the whole is compiled once, and each library's object calls its own and drops the others.
//! In any other case, and after any error, the source is compiled three times in the ordinary way.

use std::ffi::OsStr;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::process::Output;

use anyhow::{Context, Result, ensure};
use omni_core::files;
use omni_core::process::{ChildCommand, create_command};
use regex_lite::Regex;

use crate::job::LibraryRole;

const ROLES: [LibraryRole; 3] = LibraryRole::TEMPLATE_ROLES;
const MERGED_SOURCE: &str = ".job/merged.ii";

/// Empty structs and plain functions, which do nothing unless they are used, then the variable whose value registers.
const REGISTRATION_PATTERN: &str =
    r"^\s*((?:struct \w+ \{\};\s*|static [\w:]+ \w+\([^()]*\) \{[^{}]*\}\s*)*)static int (\w*added\w*) = (.+);\s*$";

#[derive(clap::Args)]
pub struct Args {
    source: String,
    compiler: String,
    /// The compiler options that all three libraries share
    options: Vec<String>,
}

impl Args {
    pub(crate) fn compile_registration(self) -> Result<()> {
        if let Ok(warnings) = self.compile_once() {
            return Ok(std::io::stderr().write_all(&warnings)?);
        }
        for role in ROLES {
            let mut command = self.create_role_command(role);
            command.args(["-c", "-o", &role.get_object_path()]);
            if !super::process::run_and_forward_output(command, |line| line)?.success() {
                // The compiler has already printed its diagnostics.
                std::process::exit(1);
            }
        }
        Ok(())
    }

    fn create_role_command(&self, role: LibraryRole) -> ChildCommand {
        let mut command = create_command(&self.compiler);
        command.args(role.get_define_flag()).args(&self.options).arg(&self.source);
        command
    }

    /// Compiles the merged source, and returns the compiler's warnings.
    fn compile_once(&self) -> Result<Vec<u8>> {
        let [definition, tiling, proto] = ROLES.map(|role| capture_output(self.create_role_command(role).arg("-E")));
        let tiling = tiling?;
        let (merged_source, registration_count) = merge_sources([&definition?.stdout, &tiling.stdout, &proto?.stdout])
            .context("more differs than `OP_ADD`")?;
        files::write(MERGED_SOURCE.as_ref(), merged_source)?;
        let compile_arguments = ["-ffunction-sections", "-fno-lto", "-S", "-xc++-cpp-output", MERGED_SOURCE, "-o", "-"];
        let assembly = capture_output(create_command(&self.compiler).args(&self.options).args(compile_arguments))?;
        let objcopy = capture_output(create_command(&self.compiler).arg("-print-prog-name=objcopy"))?.stdout;
        let objcopy = OsStr::from_bytes(objcopy.trim_ascii());
        for role in ROLES {
            let (assembly_path, script) = (format!(".job/{role:?}.s"), format!(".job/{role:?}.ld"));
            fs_err::write(
                &assembly_path,
                [&assembly.stdout, render_symbol_aliases(role, registration_count).as_bytes()].concat(),
            )?;
            fs_err::write(&script, render_discard_script(role))?;
            let link_arguments =
                ["-r", "-nostdlib", "-no-pie", &assembly_path, "-T", &script, "-o", &role.get_object_path()];
            capture_output(create_command(&self.compiler).args(link_arguments))?;
            // The library would otherwise still list what the dropped code imported.
            capture_output(create_command(objcopy).args(["--strip-unneeded", &role.get_object_path()]))?;
        }
        Ok([tiling.stderr, assembly.stderr].concat())
    }
}

fn capture_output(command: &mut ChildCommand) -> Result<Output> {
    let output = command.output()?;
    ensure!(output.status.success(), "the compiler failed ({})", output.status);
    Ok(output)
}

/// Returns the merged source and its registration count; `None` if `sources` differ in anything but registrations.
fn merge_sources(sources: [&[u8]; 3]) -> Option<(Vec<u8>, usize)> {
    let registration = Regex::new(REGISTRATION_PATTERN).ok()?;
    let mut sources = sources.map(|source| source.split(|byte| *byte == b'\n'));
    let (mut merged_source, mut registration_count) = (Vec::new(), 0);
    loop {
        match sources.each_mut().map(Iterator::next) {
            [None, None, None] => return Some((merged_source, registration_count)),
            [Some(definition_line), Some(tiling_line), Some(proto_line)]
                if definition_line == tiling_line && tiling_line == proto_line =>
            {
                merged_source.extend(definition_line)
            }
            [Some(definition_line), Some(tiling_line), Some(proto_line)] => {
                merged_source.extend(
                    merge_line(&registration, [definition_line, tiling_line, proto_line], registration_count)?.bytes(),
                );
                registration_count += 1;
            }
            _ => return None,
        }
        merged_source.push(b'\n');
    }
}

/// The variable keeps its position among the file's other statics, and therefore its initialization order.
fn merge_line(registration: &Regex, lines: [&[u8]; 3], index: usize) -> Option<String> {
    let (mut merged_source, mut variable) = (String::new(), None);
    for (role, line) in ROLES.into_iter().zip(lines) {
        let (_, [declarations, name, value]) = registration.captures(str::from_utf8(line).ok()?)?.extract();
        if *variable.get_or_insert(name) != name {
            return None;
        }
        let function = format!("{}{index}", format_symbol_prefix(role));
        // In its parentheses, a value that hides a second statement does not compile.
        merged_source += &format!(
            "{declarations}__attribute__((used)) static int {function}() __asm__(\"{function}\"); \
             static int {function}() {{ return ({value}); }} "
        );
    }
    let selected_symbol = format!("{SELECTED_SYMBOL_PREFIX}{index}");
    Some(format!(
        "{merged_source}extern \"C\" __attribute__((visibility(\"hidden\"))) int {selected_symbol}(); static int {} = {selected_symbol}();",
        variable?
    ))
}

/// The prefix of the symbols that the merged source calls, and that only [`render_symbol_aliases`] defines.
const SELECTED_SYMBOL_PREFIX: &str = "omni_pack_register_";

/// The prefix of the registration functions for `role`. The mangled names of their lambdas contain it too.
fn format_symbol_prefix(role: LibraryRole) -> String {
    format!("omni_pack_{role:?}_")
}

/// Assembly that makes each registration the one for `role`.
fn render_symbol_aliases(role: LibraryRole, registration_count: usize) -> String {
    (0..registration_count)
        .map(|index| format!("\n.set {SELECTED_SYMBOL_PREFIX}{index}, {}{index}\n", format_symbol_prefix(role)))
        .collect()
}

/// A linker script that drops the other libraries' code, with its calls into the toolkit. The linker fails if
/// anything still needs it.
fn render_discard_script(role: LibraryRole) -> String {
    let other_prefixes = ROLES.into_iter().filter(|other_role| *other_role != role).map(format_symbol_prefix);
    let patterns: String = other_prefixes.map(|name| format!("*(.text*{name}* .gcc_except_table*{name}*) ")).collect();
    format!("SECTIONS {{ /DISCARD/ : {{ {patterns}}} }}\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_registrations_may_differ() {
        let count_registrations = |third_line: &str| {
            let wrap_line = |line: &str| format!("int before;\n{line}\nint after;\n");
            let sources = ["static int added = A();", "static int added = B();", third_line].map(wrap_line);
            merge_sources(sources.each_ref().map(String::as_bytes)).map(|(_, registration_count)| registration_count)
        };
        assert_eq!(count_registrations("static int added = C();"), Some(1));
        assert_eq!(
            count_registrations(
                "struct Info {}; static ge::Status Parse(Context *c) { return 0; } static int added = C();"
            ),
            Some(1)
        );
        for rejected_line in [
            "",
            "static int other = C();",
            "static int added_too = C();",
            "static Helper helper; static int added = C();",
            "static int first = D(); static int added = C();",
            "static int added = C();\nint more;",
        ] {
            assert_eq!(count_registrations(rejected_line), None, "{rejected_line}");
        }
    }
}
