//! `schema`.

use anyhow::Result;
use omni_core::files;

use crate::cli::output::CommandContext;
use crate::workspace::{Workspace, scaffold};

/// Write the JSON Schemas for editors into the workspace's `schemas/`
#[derive(clap::Args)]
pub struct Args {}

impl Args {
    pub fn run(self, context: &CommandContext) -> Result<()> {
        let workspace_directory = Workspace::find_root(context.workspace_directory.as_deref())?;
        let write_schema = |(path, text): (&str, String)| {
            files::write(&workspace_directory.join(path), text).map(|()| workspace_directory.join(path))
        };
        context.print_written_files(
            &scaffold::generate_schemas().into_iter().map(write_schema).collect::<Result<Vec<_>>>()?,
        )
    }
}
