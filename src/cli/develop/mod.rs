//! Commands on a workspace.

mod build;
mod check;
mod init;
mod new;
mod plan;
mod schema;
mod selection;

use anyhow::Result;

use super::output::CommandContext;

#[derive(clap::Subcommand)]
pub enum DevelopCommand {
    Init(init::Args),
    New(new::Args),
    Check(Box<check::Args>),
    Plan(plan::Args),
    Build(Box<build::Args>),
    Schema(schema::Args),
}

impl DevelopCommand {
    pub fn run(self, context: &CommandContext) -> Result<()> {
        match self {
            Self::Init(args) => args.run(context),
            Self::New(args) => args.run(context),
            Self::Check(args) => args.run(context),
            Self::Plan(args) => args.run(context),
            Self::Build(args) => args.run(context),
            Self::Schema(args) => args.run(context),
        }
    }
}
