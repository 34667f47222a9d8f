//! The options that select one operator of the workspace, and the cell to build it for.

use anyhow::Result;
use omni_core::target::CannVersion;
use omni_package::verification::{VerificationOptions, VerificationRecord};

use crate::build::BenchmarkRequest;
use crate::cli::output::CommandContext;
use crate::cli::progress::RunArgs;

#[derive(clap::Args)]
pub struct OperatorTargetArgs {
    /// The operator's name or type
    pub operator: String,
    /// The CANN release [default: the last of the workspace's matrix]
    #[arg(long, value_name = "RELEASE")]
    cann: Option<CannVersion>,
    /// The SoC [default: the first of the workspace's matrix]
    #[arg(long, value_name = "SOC")]
    soc: Option<String>,
    /// Use the emulator even if a toolkit is installed
    #[arg(long)]
    emulate: bool,
}

impl OperatorTargetArgs {
    /// Builds the operator and runs its cases. Returns the verification record and the operator's name.
    pub fn run_cases(
        &self,
        context: &CommandContext,
        options: VerificationOptions,
        run_args: &RunArgs,
    ) -> Result<(VerificationRecord, String)> {
        let workspace = context.load_workspace()?;
        let options = VerificationOptions {
            farm_npus: run_args.list_remote_npu_socs(&workspace)?,
            soc_names: Vec::from_iter(self.soc.clone()),
            ..options
        };
        let request = BenchmarkRequest {
            operator: &self.operator,
            cann: self.cann.clone(),
            soc: self.soc.clone(),
            emulate: self.emulate,
        };
        request.run(&workspace, options, &|graph, cache| run_args.with_workspace(&workspace).run(graph, cache))
    }
}
