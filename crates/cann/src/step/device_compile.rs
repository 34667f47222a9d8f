//! The wrapper through which the driver runs the device compiler. It makes each run a scheduled, cached subtask.

use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::Stdio;

use anyhow::{Context, Result};
use omni_core::process::create_command;
use omni_exec::{Subtask, SubtaskKeys};
use tempfile::TempPath;

use super::compile_key::CompileCommand;

#[derive(clap::Args)]
pub struct Args {
    work_directory: String,
    toolkit_root: String,
    compiler: PathBuf,
    /// The compiler's arguments
    #[arg(last = true)]
    arguments: Vec<String>,
}

impl Args {
    pub(crate) fn run_compiler(self) -> Result<()> {
        let mut subtask = Subtask::start()?;
        if let Some(command) = CompileCommand::parse(&self.arguments)
            && subtask.restore_output(
                self.format_label(&command),
                self.compute_keys(&command),
                command.get_output_path(),
                || self.run_frontend(&command, "-fsyntax-only").is_some(),
            )?
        {
            return Ok(());
        }
        let status = create_command(&self.compiler).args(&self.arguments).status();
        let status = status.with_context(|| format!("Failed to run `{}`", self.compiler.display()))?;
        subtask.finish(status)?;
        std::process::exit(status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0)))
    }

    /// Names the tiling key and the core type, or else the output file.
    fn format_label(&self, command: &CompileCommand) -> String {
        let architecture =
            command.find_value("--cce-aicore-arch=").map(|name| format!(" ({name})")).unwrap_or_default();
        match command.find_tiling_key() {
            Some(key) => format!("tiling key {}{architecture}", key.trim_end_matches("UL")),
            None => command.get_output_path().file_name().unwrap_or_default().display().to_string(),
        }
    }

    /// Returns `None` if `command` cannot be cached. If preprocessing fails, the compile reports the error.
    fn compute_keys(&self, command: &CompileCommand) -> Option<SubtaskKeys> {
        let output = command.is_cacheable().then(|| self.run_frontend(command, "-E"))??;
        command.compute_keys(&std::fs::read(output).ok()?, &[&self.work_directory, &self.toolkit_root])
    }

    /// Runs `command` with `option`, which stops the compiler early. Returns its output file if it succeeds.
    fn run_frontend(&self, command: &CompileCommand, option: &str) -> Option<TempPath> {
        let path = tempfile::Builder::new().suffix(".i").tempfile().ok()?.into_temp_path();
        let mut compiler = create_command(&self.compiler);
        compiler.args(command.list_arguments_with(option, path.to_str()?)).stdout(Stdio::null()).stderr(Stdio::null());
        compiler.status().ok()?.success().then_some(path)
    }
}
