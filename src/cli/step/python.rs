//! The step that runs the user's Python.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::Result;

use crate::toolchain::exec_python;

/// Replace this process with the action's Python, in its toolkit's environment if it has one
#[derive(clap::Args)]
pub struct Args {
    #[arg(long, default_value = ".")]
    dir: PathBuf,
    #[arg(last = true)]
    args: Vec<OsString>,
}

impl Args {
    pub fn run(self) -> Result<()> {
        exec_python(&self.dir, &self.args)
    }
}
