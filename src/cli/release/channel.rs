//! `release`.

use std::path::PathBuf;

use anyhow::Result;
use omni_package::Compression;

use super::options::{RepositoryArgs, TargetArgs};
use crate::cli::output::CommandContext;
use crate::cli::pipeline::{print_problems, with_pipeline};
use crate::cli::progress::RunArgs;
use crate::plan::BuildRequest;
use crate::release::{AttemptScope, ChannelBuild, ReleaseDraft, ReleaseInputs};

/// Build the whole matrix from a clean commit, verify and sign it, and publish it to a channel
#[derive(clap::Args)]
pub struct Args {
    /// The channel, whose policy is `[channels.<name>]` in `omni-pack.toml`
    #[arg(long, value_name = "CHANNEL")]
    channel: String,
    /// The directory for the packages and reports [default: the workspace's `dist/<channel>`]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// `zstd` makes packages a third of the size; running the `.run` directly then requires `zstd`
    #[arg(long, value_enum, default_value_t)]
    compression: Compression,
    /// Also build, sign and publish a PyTorch wheel of each package
    #[arg(long)]
    torch: bool,
    #[command(flatten)]
    repository: RepositoryArgs,
    #[command(flatten)]
    target_args: TargetArgs,
    #[command(flatten)]
    run: RunArgs,
}

impl Args {
    pub fn run(self, context: &CommandContext) -> Result<()> {
        let result = self.build_and_publish(context);
        self.repository.record_attempt(context, &self.channel, &result, AttemptScope::AnyChannel);
        result
    }

    fn build_and_publish(&self, context: &CommandContext) -> Result<()> {
        let workspace = context.load_workspace()?;
        let location = self.repository.location.find_repository(Some(&workspace), Some(&self.channel))?;
        let channel_build = ChannelBuild::new(&workspace, &self.channel, self.out.clone(), Some(location.as_ref()))?;
        let signer = self.repository.load_signer()?;
        let publisher = self.repository.open_publisher(&location, &signer)?;
        let target = self.target_args.create_target(Some(&workspace), &self.channel);
        // Detect a wrong key or an unreachable repository before the build, which can take hours.
        publisher.load_index(&target)?;

        let request = BuildRequest { compression: self.compression, torch: self.torch, ..BuildRequest::default() };
        let (report, build, version) =
            with_pipeline(context, &workspace, &self.run, &signer, |pipeline| channel_build.run(pipeline, request))?;
        print_problems(context, &report);
        let packages: Vec<PathBuf> = report.packages.iter().map(|package| package.path.clone()).collect();
        let draft = if packages.is_empty() {
            ReleaseDraft::from_failed_build(version, build)
        } else {
            let wheels = Vec::from_iter(report.packages.iter().filter_map(|package| package.wheel_path.clone()));
            publisher.read_draft(&ReleaseInputs::collect(&packages, &wheels, false)?)?
        };
        super::publish::publish_draft(context, &publisher, draft, &target, Some(&channel_build.output_directory))?;
        channel_build.mark_published()
    }
}
