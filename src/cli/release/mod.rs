//! Commands on releases and repositories.

mod bisect;
mod changes;
mod channel;
mod download;
mod filter;
mod list;
mod location;
mod maintain;
mod mirror;
mod options;
mod publish;
mod selector;
mod serve;

use anyhow::Result;
pub(super) use location::RepositoryLocationArgs;
pub use selector::ReleaseSelectorArgs;

#[derive(clap::Subcommand)]
pub enum ReleaseCommand {
    Release(Box<channel::Args>),
    Publish(publish::PublishArgs),
    List(list::Args),
    Download(download::Args),
    Bisect(Box<bisect::Args>),
    Changes(changes::Args),
    Promote(publish::PromoteArgs),
    Yank(maintain::YankArgs),
    Refresh(maintain::RefreshArgs),
    Prune(maintain::PruneArgs),
    Mirror(mirror::Args),
    Serve(serve::Args),
}

impl ReleaseCommand {
    pub fn run(self, context: &crate::cli::output::CommandContext) -> Result<()> {
        match self {
            Self::Release(args) => args.run(context),
            Self::Publish(args) => args.run(context),
            Self::List(args) => args.run(context),
            Self::Download(args) => args.run(context),
            Self::Bisect(args) => args.run(context),
            Self::Changes(args) => args.run(context),
            Self::Promote(args) => args.run(context),
            Self::Yank(args) => args.run(context),
            Self::Refresh(args) => args.run(context),
            Self::Prune(args) => args.run(context),
            Self::Mirror(args) => args.run(context),
            Self::Serve(args) => args.run(context),
        }
    }
}
