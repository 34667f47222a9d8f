//! `list`.

use anyhow::{Context, Result};
use indicatif::HumanBytes;
use semver::Version;
use serde_json::json;

use super::location::{READABLE_REPOSITORY_HELP, RepositoryLocationArgs};
use super::options::format_index_line;
use crate::cli::output::{CommandContext, format_table};
use crate::cli::package::TrustArgs;
use crate::cli::values;
use crate::release::{ChannelIndex, IndexEntry, RepositoryClient};

/// List a repository's channels and releases, or the files of one release
#[derive(clap::Args)]
#[command(mut_arg("repo", |repo| repo.help(READABLE_REPOSITORY_HELP)))]
pub struct Args {
    /// Only this channel [default: all]
    #[arg(long, value_name = "CHANNEL")]
    channel: Option<String>,
    /// List the files of this version, with their digests
    #[arg(id = "release_version", long = "version", value_name = "VERSION", value_parser = values::parse_version)]
    version: Option<Version>,
    #[command(flatten)]
    location: RepositoryLocationArgs,
    #[command(flatten)]
    trust: TrustArgs,
}

impl Args {
    pub fn run(self, context: &CommandContext) -> Result<()> {
        let client = self.location.open_client(context, self.channel.as_deref(), &self.trust)?;
        let channels = self.channel.map_or_else(|| client.list_channels(), |channel| Ok(vec![channel]))?;
        // A channel whose index is refused does not hide the others, but it fails the command.
        let (mut indexes, mut errors) = (Vec::new(), Vec::new());
        for channel in &channels {
            match client.inspect_channel(channel) {
                Ok(index) => indexes.push(index),
                Err(error) => errors.push(error),
            }
        }
        let last_error = errors.pop();
        errors.iter().for_each(|error| context.print_error(error));
        for error in indexes.iter().filter_map(|index| index.ensure_fresh().err()) {
            context.print_warning(error);
        }
        let result = match &self.version {
            _ if indexes.is_empty() && last_error.is_some() => Ok(()),
            Some(version) => print_release(context, &client, &indexes, version),
            None => {
                let document = json!({ "channels": Vec::from_iter(indexes.iter().map(ChannelIndex::to_summary_json)) });
                context.print_result(&document, || indexes.iter().map(format_channel).collect())
            }
        };
        last_error.map_or(result, Err)
    }
}

fn format_channel(index: &ChannelIndex) -> String {
    let format_row = |entry: &IndexEntry| {
        let state = entry.yanked.as_ref().map(|reason| format!("yanked: {reason}"));
        [format!("  {}", entry.version), entry.added.to_string(), state.unwrap_or_default()]
    };
    format_index_line(index) + &format_table(index.releases.iter().map(format_row))
}

fn print_release(
    context: &CommandContext,
    client: &RepositoryClient,
    indexes: &[ChannelIndex],
    version: &Version,
) -> Result<()> {
    let entry = indexes.iter().filter_map(|index| index.find(version)).min_by_key(|entry| entry.yanked.is_none());
    let entry = entry.with_context(|| format!("No listed channel has version {version}"))?;
    if let Some(reason) = &entry.yanked {
        context.print_warning(format!("{version} was yanked: {reason}"));
    }
    let release = client.read_release(entry)?;
    context.print_result(&json!({ "release": release, "yanked": entry.yanked }), || {
        let files = release.list_files();
        format_table(files.map(|file| [file.sha256.to_string(), HumanBytes(file.size).to_string(), file.name().into()]))
    })
}
