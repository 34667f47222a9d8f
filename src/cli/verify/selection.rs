//! The options that select cases and their inputs.

use omni_package::verification::VerificationOptions;

/// The options that select cases and their inputs.
#[derive(clap::Args)]
#[group(id = "cases")]
pub struct CaseSelectionArgs {
    /// The seed of the random inputs
    #[arg(long, default_value_t = 0, value_name = "N")]
    seed: u64,
    /// Run each case with this many seeds, from `--seed` upwards
    #[arg(long, default_value_t = 1, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=10_000))]
    seeds: u32,
    /// Run only the cases whose names contain these parts, such as `decode` or `decode/bfloat16`; `derived` adds the derived cases
    #[arg(long, value_name = "NAME")]
    case: Option<String>,
}

impl CaseSelectionArgs {
    pub(crate) fn to_options(&self) -> VerificationOptions {
        VerificationOptions {
            seed: self.seed,
            seed_count: self.seeds,
            case_filter: self.case.clone(),
            ..VerificationOptions::default()
        }
    }
}
