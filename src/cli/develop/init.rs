//! `init`.

use std::path::PathBuf;

use anyhow::Result;
use omni_cann::toolkit::discover_toolkits;
use omni_core::home::UserDirectories;

use crate::cli::output::CommandContext;
use crate::workspace::scaffold;

/// Create a workspace with one operator, ready to build
#[derive(clap::Args)]
pub struct Args {
    /// The workspace directory [default: the current directory]
    dir: Option<PathBuf>,
    /// The directory below `vendors/` that packages install
    #[arg(long, default_value = "custom")]
    vendor: String,
}

impl Args {
    pub fn run(self, context: &CommandContext) -> Result<()> {
        let directory = context.workspace_directory.clone().unwrap_or_default().join(self.dir.unwrap_or_default());
        let toolkits = discover_toolkits(&UserDirectories::from_environment()?)?;
        let newest_release = toolkits.iter().flat_map(|entry| &entry.toolkit).map(|toolkit| &toolkit.release).max();
        context.print_written_files(&scaffold::init_workspace(&directory, &self.vendor, newest_release)?)?;
        context.print_note("`omni-pack build` in the workspace compiles, verifies and packs the operator");
        Ok(())
    }
}
