//! The `--force` option of the commands that change a node.

use omni_package::install::ForcedChecks;

#[derive(clap::Args)]
pub struct ForceArgs {
    /// Override the named checks, or all of them: soc, cann, arch, glibc, libstdcxx, kernel_path, aicpu_name, partial,
    /// in_use, damaged
    #[arg(long, value_name = "CHECK,...", num_args = 0..=1, require_equals = true, default_missing_value = "all")]
    force: Vec<ForcedChecks>,
}

impl ForceArgs {
    /// The union of every `--force` on the command line.
    pub(crate) fn to_checks(&self) -> ForcedChecks {
        self.force.iter().flat_map(|checks| checks.iter()).collect()
    }
}
