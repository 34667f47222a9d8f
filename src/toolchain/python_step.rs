//! Starts the user's Python inside an action.

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, Result};
use omni_cann::toolkit::{TOOL_NAME, Toolkit};

use super::user_python;

/// Replaces this process with the action's Python, in the environment of the action's toolkit if it has one.
pub(crate) fn exec_python(working_directory: &Path, arguments: &[OsString]) -> Result<()> {
    let mut command = user_python::create_interpreter_command()?;
    let toolkit = Path::new(".tools").join(TOOL_NAME);
    if toolkit.exists() {
        let variables = Toolkit::open(&toolkit)?.build_environment();
        command.envs(variables.into_iter().filter(|(name, _)| *name != "PYTHONPATH"));
    }
    Err(command.args(arguments).current_dir(working_directory).exec()).context("Failed to start Python")
}
