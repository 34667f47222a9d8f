//! `fuzz`.

use anyhow::{Result, ensure};
use omni_core::format_count;
use omni_package::verification::{DerivedRecord, VerificationOptions};
use serde::Serialize;

use super::target::OperatorTargetArgs;
use crate::cli::output::CommandContext;
use crate::cli::progress::RunArgs;

/// Run derived cases of an operator with one seed after another, until one fails or the time is over
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: OperatorTargetArgs,
    /// How long to search, after the operator is built
    #[arg(long, default_value_t = 60, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=43_200))]
    seconds: u32,
    /// The first seed
    #[arg(long, default_value_t = 0, value_name = "N")]
    seed: u64,
    #[command(flatten)]
    run: RunArgs,
}

#[derive(Serialize)]
struct FuzzReport<'a> {
    operator: &'a str,
    #[serde(flatten)]
    derived: &'a DerivedRecord,
}

impl Args {
    pub fn run(self, context: &CommandContext) -> Result<()> {
        let options =
            VerificationOptions { seed: self.seed, fuzz_seconds: Some(self.seconds), ..VerificationOptions::default() };
        let (record, name) = self.target.run_cases(context, options, &self.run)?;
        record.to_failure_error().map_or(Ok(()), Err)?;
        let (mut derived, mut skip_reasons) = (DerivedRecord::default(), Vec::new());
        for operator in record.operators.iter().chain(&record.source_check).filter(|operator| operator.name == name) {
            derived.merge(operator.derived.clone());
            skip_reasons.extend(operator.skip_reasons.iter().map(|reason| format!(": {reason}")));
            operator.hazards.iter().for_each(|hazard| context.print_warning(hazard));
        }
        ensure!(derived.passed_count > 0, "No derived case of `{name}` ran{}", skip_reasons.concat());
        context.print_result(&FuzzReport { operator: &name, derived: &derived }, || {
            format!(
                "`{name}` passed {}; its tiling refused {} of {}",
                format_count(derived.passed_count, "derived case"),
                derived.refused_count,
                format_count(derived.tiling_call_count, "shape")
            )
        })
    }
}
