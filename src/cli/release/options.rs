//! Options and index formatting that the commands which modify a repository share.

use anyhow::Result;
use omni_core::home::UserDirectories;
use omni_package::Signer;

use super::location::RepositoryLocationArgs;
use crate::cli::output::CommandContext;
use crate::cli::package::{SigningArgs, TrustArgs};
use crate::release::{AttemptScope, ChannelIndex, PublishTarget, Publisher, ReleaseAttempt, SweepResult};
use crate::workspace::Workspace;

#[derive(clap::Args)]
pub struct RepositoryArgs {
    #[command(flatten)]
    pub location: RepositoryLocationArgs,
    #[command(flatten)]
    signing: SigningArgs,
    #[command(flatten)]
    trust: TrustArgs,
}

impl RepositoryArgs {
    pub fn load_signer(&self) -> Result<Signer> {
        self.signing.load_release_signer()
    }

    pub(crate) fn open_publisher<'a>(&self, location: &str, signer: &'a Signer) -> Result<Publisher<'a>> {
        Publisher::open(
            location,
            signer,
            self.signing.get_key_change(),
            &self.trust.load()?,
            &UserDirectories::from_environment()?,
        )
    }

    /// Records `result` in the repository, for `serve` to show. This never changes the command's result.
    pub(crate) fn record_attempt(
        &self,
        context: &CommandContext,
        channel: &str,
        result: &Result<()>,
        scope: AttemptScope,
    ) {
        let location = self.location.find_repository_without_policy(context, Some(channel));
        let record_result =
            location.and_then(|location| ReleaseAttempt::record(&location, channel, result.as_ref().err(), scope));
        // After a failure, the cause is most likely the one that the command reports.
        if let (Ok(()), Err(error)) = (result, record_result) {
            context.print_warning(format!("the attempt is not recorded in the repository: {error:#}"));
        }
    }

    /// For a command that needs no policy.
    pub(crate) fn open_publisher_without_policy<'a>(
        &self,
        context: &CommandContext,
        channel: Option<&str>,
        signer: &'a Signer,
    ) -> Result<Publisher<'a>> {
        self.open_publisher(&self.location.find_repository_without_policy(context, channel)?, signer)
    }
}

#[derive(clap::Args)]
pub struct TargetArgs {
    /// Accept a release that lacks cells which the channel's latest has
    #[arg(long)]
    drop_cells: bool,
    /// Start the channel empty, although it or its repository was used on this machine before and no longer exists
    #[arg(long)]
    start_anew: bool,
    /// Replace the channel's signed policy with the workspace's, although that is weaker
    #[arg(long)]
    relax_policy: bool,
}

impl TargetArgs {
    pub(crate) fn create_target(&self, workspace: Option<&Workspace>, channel: &str) -> PublishTarget {
        let channel_spec = workspace.and_then(|workspace| workspace.channels.get(channel));
        PublishTarget {
            channel: channel.into(),
            declared_policy: channel_spec.map(|spec| spec.resolve_policy(channel)),
            drop_cells: self.drop_cells,
            start_anew: self.start_anew,
            relax_policy: self.relax_policy,
        }
    }
}

pub(crate) fn format_index_line(index: &ChannelIndex) -> String {
    let latest_text =
        index.find_latest().map_or("no release to install".into(), |entry| format!("latest {}", entry.version));
    format!("Channel `{}`: {latest_text}; serial {}, valid until {}\n", index.channel, index.serial, index.expires)
}

/// Warns about the releases that a sweep left although no channel lists them, and returns the removed versions.
pub(crate) fn report_sweep(context: &CommandContext, sweep_result: SweepResult) -> Vec<semver::Version> {
    if let Some(highest_version) = sweep_result.unlisted.last() {
        context.print_warning(format!(
            "the repository stores {} that no channel lists, up to {highest_version}; if an index was lost or is out of date, \
             restore it; otherwise `omni-pack prune` deletes them",
            omni_core::format_count(sweep_result.unlisted.len(), "release")
        ));
    }
    sweep_result.removed
}

pub(crate) fn format_pruned_lines(pruned_versions: &[semver::Version]) -> String {
    pruned_versions.iter().map(|version| format!("Pruned {version}\n")).collect()
}
