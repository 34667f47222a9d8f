//! `new`.

use anyhow::Result;

use crate::cli::output::CommandContext;
use crate::workspace::scaffold;

/// Add a working operator to the workspace, as a template to edit
#[derive(clap::Args)]
pub struct Args {
    /// The operator's type, or its name in snake case
    op: String,
}

impl Args {
    pub fn run(self, context: &CommandContext) -> Result<()> {
        context.print_written_files(&scaffold::create_operator(&context.load_workspace()?, &self.op)?)
    }
}
