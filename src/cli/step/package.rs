//! The steps that make a package and its wheel.

use std::path::{Path, PathBuf};

use anyhow::Result;
use omni_core::files::read_json;
use omni_exec::MEMO_DIRECTORY_VARIABLE;
use omni_package::{BlockCache, PackSpec};

use crate::toolchain::identity::PACKAGE_IDENTITY;
use crate::torch::Wheel;

#[derive(clap::Subcommand)]
pub enum PackageStep {
    /// Complete the directory `tree`, audit it and write the package
    Pack { spec: PathBuf },
    /// Make a wheel of a module's files and a package
    Wheel { spec: PathBuf, module: PathBuf, package: PathBuf, output: PathBuf },
}

impl PackageStep {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Pack { spec } => {
                let directory = std::env::var_os(MEMO_DIRECTORY_VARIABLE).filter(|directory| !directory.is_empty());
                let block_cache =
                    directory.map(|directory| BlockCache { directory: directory.into(), identity: PACKAGE_IDENTITY });
                for warning in read_json::<PackSpec>(&spec)?.write_package(Path::new("."), block_cache.as_ref())? {
                    crate::cli::output::print_stderr(format!("warning: {warning}"));
                }
                Ok(())
            }
            Self::Wheel { spec, module, package, output } => {
                read_json::<Wheel>(&spec)?.write(&module, &package, &output)
            }
        }
    }
}
