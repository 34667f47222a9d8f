//! Commands for many nodes.

mod install;
mod interrupt;
mod node_args;
mod report;
mod rollback;
mod status;
mod wave_args;

use anyhow::Result;
use node_args::InventoryArgs;

use super::CommandContext;

#[derive(clap::Subcommand)]
pub enum ClusterCommand {
    /// Install, check and roll back on many nodes, over ssh
    #[command(subcommand)]
    Cluster(ClusterAction),
}

#[derive(clap::Subcommand)]
pub enum ClusterAction {
    /// Install one version on every node, or on none
    Install(Box<install::Args>),
    /// Show each node's installed vendors, and any drift or damage
    Status(status::Args),
    /// Restore the previous version on the nodes
    Rollback(rollback::Args),
    /// List the nodes of an inventory, without connecting to them
    Hosts(InventoryArgs),
    /// Serve a controller's requests on stdin
    #[command(hide = true)]
    Agent,
}

impl ClusterCommand {
    pub fn run(self, context: &CommandContext) -> Result<()> {
        let Self::Cluster(action) = self;
        match action {
            ClusterAction::Install(args) => args.run(context),
            ClusterAction::Status(args) => args.run(context),
            ClusterAction::Rollback(args) => args.run(context),
            ClusterAction::Hosts(args) => status::print_hosts(context, &args.load_hosts()?),
            ClusterAction::Agent => omni_package::node::serve_requests(),
        }
    }
}
