//! The verify steps.

use std::path::PathBuf;

use anyhow::Result;

use crate::verify;

#[derive(clap::Subcommand)]
pub enum VerifyStep {
    /// Install the package with its own installer
    #[command(name = "verify-install")]
    Install { vendor: String },
    /// Run a job's cases
    #[command(name = "verify-cases")]
    Cases,
    /// Run each case that is written to stdin, for `verify-cases`
    #[command(name = "verify-worker")]
    Worker,
    /// Print the devices that the CANN installation in ROOT detects
    #[command(name = "verify-probe")]
    Probe { root: PathBuf },
    /// Write the record and the cases file
    #[command(name = "verify-record")]
    Record,
}

impl VerifyStep {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Install { vendor } => verify::install_package(&vendor),
            Self::Cases => verify::supervise_job(),
            Self::Worker => verify::run_worker(),
            Self::Probe { root } => verify::probe_devices(&root),
            Self::Record => verify::assemble_record(),
        }
    }
}
