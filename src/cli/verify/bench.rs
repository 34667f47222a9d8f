//! `bench`.

use std::path::PathBuf;

use anyhow::Result;
use omni_core::{files, format_count};
use omni_package::verification::{BenchProtocol, VerificationOptions};

use super::package::run_package_cases;
use super::target::OperatorTargetArgs;
use crate::cli::output::CommandContext;
use crate::cli::package::TrustArgs;
use crate::cli::progress::RunArgs;
use crate::verify::BenchRecord;

/// Measure an operator beside its baseline: device time on an NPU, counts of work on the emulator
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: OperatorTargetArgs,
    /// Measure the operator in this package, instead of building it
    #[arg(long, value_name = "PKG", conflicts_with_all = ["cann", "soc", "emulate"])]
    package: Option<PathBuf>,
    /// Measure only the cases whose names contain these parts, such as `decode/bfloat16`
    #[arg(long, value_name = "NAME")]
    case: Option<String>,
    /// The seed of the random inputs
    #[arg(long, default_value_t = 0, value_name = "N")]
    seed: u64,
    /// The number of untimed warm-up launches
    #[arg(long, default_value_t = 100, value_name = "N")]
    warmups: u32,
    /// The number of launches in each timed batch
    #[arg(long, default_value_t = 20, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1000))]
    samples: u32,
    /// The number of timed batches
    #[arg(long, default_value_t = 10, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    repeats: u32,
    /// Save the record, for a later `--against`
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Fail if a case is worse than in this earlier record
    #[arg(long, value_name = "FILE")]
    against: Option<PathBuf>,
    /// The maximum regression of a case, in percent
    #[arg(long, default_value_t = 5, value_name = "PERCENT", requires = "against")]
    max_regression: u32,
    #[command(flatten)]
    trust: TrustArgs,
    #[command(flatten)]
    run: RunArgs,
}

impl Args {
    pub fn run(self, context: &CommandContext) -> Result<()> {
        let baseline_record = self.against.as_deref().map(BenchRecord::read).transpose()?;
        let protocol =
            BenchProtocol { warmup_count: self.warmups, sample_count: self.samples, repeat_count: self.repeats };
        let options = VerificationOptions {
            seed: self.seed,
            case_filter: self.case.clone(),
            bench_protocol: Some(protocol),
            ..VerificationOptions::default()
        };
        let (record, name) = match &self.package {
            Some(path) => {
                let operators = std::slice::from_ref(&self.target.operator);
                let record = run_package_cases(context, path, operators, &options, &self.trust, &self.run)?;
                let name = record.operators[0].name.clone();
                (record, name)
            }
            None => self.target.run_cases(context, options, &self.run)?,
        };
        record.to_failure_error().map_or(Ok(()), Err)?;
        let bench_record = BenchRecord::from_verification_record(record, &name)?;
        context.print_result(&bench_record, || bench_record.render_markdown())?;
        if let Some(baseline_record) = &baseline_record {
            let compared_count = bench_record.ensure_no_regression(baseline_record, self.max_regression.into())?;
            context.print_note(format!(
                "no regression in the {} common to both records",
                format_count(compared_count, "case")
            ));
        }
        // Write `--out` after the comparison, so that a regression does not overwrite its baseline.
        self.out.map_or(Ok(()), |output_path| {
            files::write_atomic(&output_path, serde_json::to_string_pretty(&bench_record)? + "\n", 0o644)
        })
    }
}
