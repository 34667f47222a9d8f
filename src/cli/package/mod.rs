//! Commands on packages and keys.

mod diff;
mod image;
mod inspect;
mod key;
mod pack;
mod paths;
mod sign;

use anyhow::Result;
pub use diff::BreakingArgs;
pub use key::{SigningArgs, TrustArgs};
pub(crate) use sign::collect_release_inputs;

#[derive(clap::Subcommand)]
pub enum PackageCommand {
    /// Audit any vendor's tree or stock `.run`, and make it a signed, versioned package
    Pack(pack::Args),
    /// Show the contents of a package or a vendor's tree
    Inspect(inspect::Args),
    /// Show what changed between two packages or trees, and which changes are breaking
    Diff(diff::Args),
    /// Sign packages, and the records beside them
    Sign(sign::Args),
    /// Write a package as a container image, in an OCI image layout
    Image(image::Args),
    /// Generate signing keys, and manage trusted keys
    #[command(subcommand)]
    Key(key::KeyCommand),
}

impl PackageCommand {
    pub fn run(self, context: &crate::cli::output::CommandContext) -> Result<()> {
        match self {
            Self::Pack(args) => args.run(context),
            Self::Inspect(args) => args.run(context),
            Self::Diff(args) => args.run(context),
            Self::Sign(args) => args.run(context),
            Self::Image(args) => args.run(context),
            Self::Key(command) => command.run(context),
        }
    }
}
