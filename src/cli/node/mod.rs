//! Commands for one node.

mod doctor;
mod force;
mod install;
mod install_path;
mod source;
mod status;

use anyhow::Result;
pub use force::ForceArgs;

#[derive(clap::Subcommand)]
pub enum NodeCommand {
    /// Check a package and install it on this node atomically
    Install(install::InstallArgs),
    /// Show the installed vendors, and check their files against their digests
    Status(status::Args),
    /// Restore a vendor's previous version
    Rollback(install::RollbackArgs),
    /// Remove a vendor
    Uninstall(install::UninstallArgs),
    /// Diagnose why an operator does not load
    Doctor(doctor::Args),
}

impl NodeCommand {
    pub fn run(self, context: &crate::cli::output::CommandContext) -> Result<()> {
        match self {
            Self::Install(args) => args.run(context),
            Self::Status(args) => args.run(context),
            Self::Rollback(args) => args.run(context),
            Self::Uninstall(args) => args.run(context),
            Self::Doctor(args) => args.run(context),
        }
    }
}
