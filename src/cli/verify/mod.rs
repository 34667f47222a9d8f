//! Commands that run operators.

mod bench;
mod fuzz;
mod package;
mod selection;
mod target;
mod test;

use anyhow::Result;
pub(crate) use package::run_package_cases;
pub use selection::CaseSelectionArgs;

#[derive(clap::Subcommand)]
pub enum VerifyCommand {
    Verify(package::Args),
    Test(test::Args),
    Fuzz(fuzz::Args),
    Bench(bench::Args),
}

impl VerifyCommand {
    pub fn run(self, context: &crate::cli::output::CommandContext) -> Result<()> {
        match self {
            Self::Verify(args) => args.run(context),
            Self::Test(args) => args.run(context),
            Self::Fuzz(args) => args.run(context),
            Self::Bench(args) => args.run(context),
        }
    }
}
