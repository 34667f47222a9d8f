//! A `std::process::Command` that logs its command line and environment when it starts.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, ExitStatus, Output, Stdio};

use super::secrets::{is_secret_variable, redact_argument, redact_variable};

/// Enables debug events, as `-v` does.
pub const VERBOSE_VARIABLE: &str = "OMNI_PACK_VERBOSE";
/// Names a file to which commands are logged instead. An action's stderr is cached, so it must not contain them.
pub const COMMAND_LOG_VARIABLE: &str = "OMNI_PACK_COMMAND_LOG";

/// Has the methods of `std::process::Command`. It does not dereference to one, so no child starts unlogged.
pub struct ChildCommand {
    inner: std::process::Command,
    inherits_environment: bool,
}

/// Creates a command whose environment has no signing key, passphrase or storage credential.
pub fn create_command(program: impl AsRef<OsStr>) -> ChildCommand {
    #[expect(clippy::disallowed_methods, reason = "this is the function that the lint refers to")]
    let mut inner = std::process::Command::new(program);
    for (name, value) in std::env::vars_os() {
        if is_secret_variable(&name.to_string_lossy(), &value.to_string_lossy()) {
            inner.env_remove(name);
        }
    }
    ChildCommand { inner, inherits_environment: true }
}

macro_rules! delegate_builder_methods {
    ($($method:ident($($parameter:ident: $type:ty),*);)*) => {$(
        pub fn $method(&mut self, $($parameter: $type),*) -> &mut Self {
            self.inner.$method($($parameter),*);
            self
        }
    )*};
}

impl ChildCommand {
    delegate_builder_methods! {
        arg(argument: impl AsRef<OsStr>);
        arg0(argument: impl AsRef<OsStr>);
        args(arguments: impl IntoIterator<Item = impl AsRef<OsStr>>);
        env(name: impl AsRef<OsStr>, value: impl AsRef<OsStr>);
        envs(variables: impl IntoIterator<Item = (impl AsRef<OsStr>, impl AsRef<OsStr>)>);
        env_remove(name: impl AsRef<OsStr>);
        current_dir(directory: impl AsRef<Path>);
        stdin(stream: impl Into<Stdio>);
        stdout(stream: impl Into<Stdio>);
        stderr(stream: impl Into<Stdio>);
        process_group(group_id: i32);
    }

    pub fn env_clear(&mut self) -> &mut Self {
        self.inherits_environment = false;
        self.inner.env_clear();
        self
    }

    pub fn get_program(&self) -> &OsStr {
        self.inner.get_program()
    }

    pub fn spawn(&mut self) -> io::Result<Child> {
        self.log_start().spawn()
    }

    pub fn output(&mut self) -> io::Result<Output> {
        self.log_start().output()
    }

    pub fn status(&mut self) -> io::Result<ExitStatus> {
        self.log_start().status()
    }

    pub fn exec(&mut self) -> io::Error {
        self.log_start().exec()
    }

    fn log_start(&mut self) -> &mut std::process::Command {
        if tracing::enabled!(tracing::Level::DEBUG) {
            let line = self.format_log_line();
            if let Some(path) = std::env::var_os(COMMAND_LOG_VARIABLE) {
                // One write, so that concurrent lines do not interleave. A logging error must not fail the command.
                let log_file = fs_err::OpenOptions::new().append(true).open(path);
                log_file.and_then(|mut file| file.write_all(format!("{line}\n").as_bytes())).ok();
            } else {
                tracing::debug!("{line}");
            }
        }
        &mut self.inner
    }

    /// Formats the arguments, working directory and effective environment as one line, with secrets redacted.
    fn format_log_line(&self) -> String {
        let inherited_variables = std::env::vars_os().filter(|_| self.inherits_environment);
        let mut variables: BTreeMap<OsString, _> =
            inherited_variables.map(|(name, value)| (name, Some((value, true)))).collect();
        for (name, value) in self.inner.get_envs() {
            variables.insert(name.into(), value.map(|value| (value.into(), false)));
        }
        let assignments = variables.into_iter().filter_map(|(name, value)| {
            let (name, (value, is_inherited)) = (name.to_string_lossy(), value?);
            Some(format!("{name}={}", quote_word(&redact_variable(&name, &value.to_string_lossy(), is_inherited))))
        });
        let arguments = std::iter::once(self.get_program()).chain(self.inner.get_args());
        let arguments = arguments.map(|argument| quote_word(&redact_argument(&argument.to_string_lossy())));
        format!(
            "Running `{}` in {} with environment: {}",
            arguments.collect::<Vec<_>>().join(" "),
            quote_word(&self.inner.get_current_dir().unwrap_or(Path::new(".")).to_string_lossy()),
            assignments.collect::<Vec<_>>().join(" ")
        )
    }
}

/// Quotes `word` if it is empty or has special characters. Unlike shell quoting, this escapes line breaks.
fn quote_word(word: &str) -> String {
    let is_plain = |character: char| character.is_alphanumeric() || "_-+=/.,:@%<>".contains(character);
    if !word.is_empty() && word.chars().all(is_plain) { word.into() } else { format!("{word:?}") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn log_line_has_arguments_directory_and_environment() {
        let mut command = create_command("opc");
        command.args(["--soc=x", "a b\n"]).current_dir("/work").env_clear().env("TILINGKEY_PAR_COMPILE", "1");
        let expected_line = r#"Running `opc --soc=x "a b\n"` in /work with environment: TILINGKEY_PAR_COMPILE=1"#;
        assert_eq!(command.format_log_line(), expected_line);
    }

    #[test]
    fn log_line_redacts_secrets() {
        let mut command = create_command("curl");
        command.args(["https://user:Hunter2@example.com/", "--password=Hunter2", "API_TOKEN=Hunter2 ./check"]);
        command.envs([("API_TOKEN", "Hunter2"), ("AWS_X", "Hunter2"), ("https_proxy", "http://user:Hunter2@proxy")]);
        let line = command.format_log_line();
        assert!(!line.contains("Hunter2") && line.contains("https://example.com/"), "{line}");
    }

    #[test]
    fn log_line_has_inherited_values_of_toolchain_variables_only() {
        let line = create_command("true").format_log_line();
        assert!(line.contains(" CARGO_PKG_NAME=<redacted>"), "{line}");
        assert!(line.contains(&format!(" PATH={}", quote_word(&std::env::var("PATH").unwrap()))), "{line}");
    }
}
