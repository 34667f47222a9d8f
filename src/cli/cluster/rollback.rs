//! `cluster rollback`.

use anyhow::Result;
use omni_package::install::InstalledVersion;
use omni_package::node::protocol::InstallerOptions;

use super::interrupt;
use super::node_args::{NodeArgs, resolve_soc};
use super::report::{ClusterReport, NodeReportRow};
use super::wave_args::{WaveArgs, print_phase};
use crate::cli::node::ForceArgs;
use crate::cli::package::TrustArgs;
use crate::cli::{CommandContext, values};
use crate::cluster::rollback::ClusterRollback;

#[derive(clap::Args)]
pub struct Args {
    /// The vendor to roll back [default: the only one on the nodes]
    vendor: Option<String>,
    /// Roll back only the nodes that have this version [default: the one whose rollback makes all versions equal]
    #[arg(long, value_name = "VERSION", value_parser = values::parse_version)]
    from: Option<semver::Version>,
    /// The SoC of nodes where it cannot be detected
    #[arg(long)]
    soc: Option<String>,
    #[command(flatten)]
    force: ForceArgs,
    #[command(flatten)]
    trust: TrustArgs,
    /// Show the version that each node would restore, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    waves: WaveArgs,
    #[command(flatten)]
    nodes: NodeArgs,
}

impl Args {
    pub fn run(self, context: &CommandContext) -> Result<()> {
        let trust = &self.trust.load()?;
        let transport = self.nodes.create_transport(self.waves.compute_total_timeout())?;
        let options = InstallerOptions {
            force: self.force.to_checks(),
            register: false,
            soc: resolve_soc(self.soc.as_deref())?,
            hooks: self.waves.to_hooks(),
        };
        let mut cluster = self.nodes.create_cluster(&transport, &options)?;
        let rollback = ClusterRollback {
            vendor: self.vendor.as_deref(),
            from_version: self.from.as_ref(),
            trust,
            waves: self.waves.to_policy(),
            health: self.waves.to_health_command(),
            report_phase: print_phase,
            dry_run: self.dry_run,
        };
        let cancellation = &transport.cancellation;
        let rollback_report =
            interrupt::run_interruptible(context, cancellation, "completing the rollbacks in progress", || {
                rollback.run(&mut cluster, cancellation)
            })?;
        let create_row = |(node, (outcome, previous_version)): (_, (_, Option<InstalledVersion>))| {
            NodeReportRow::new(node, outcome, previous_version.as_ref().map(InstalledVersion::to_string))
        };
        let nodes = cluster.nodes.iter().zip(rollback_report.node_results).map(create_row).collect();
        let is_interrupted = cancellation.is_requested();
        ClusterReport {
            vendor: &rollback_report.vendor,
            version: &rollback_report.from_version,
            dry_run: self.dry_run,
            interrupted: is_interrupted,
            nodes,
            printed_warnings: Vec::new(),
        }
        .print_and_check(context)
    }
}
