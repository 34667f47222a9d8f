//! The options that select cells and operators.

use omni_core::target::{Arch, CannVersion};

use crate::plan::BuildRequest;
use crate::toolchain::EmulationMode;

/// Each list is separated by commas, or its option is repeated.
#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "Selection")]
#[group(id = "cells")]
pub struct CellSelectionArgs {
    /// CANN releases, such as `8.1,9.0` [default: the workspace's matrix]
    #[arg(long, value_delimiter = ',', value_name = "RELEASES")]
    cann: Vec<CannVersion>,
    /// SoCs, such as `ascend910b,ascend950` [default: the workspace's matrix]
    #[arg(long, value_delimiter = ',', value_name = "SOCS")]
    soc: Vec<String>,
    /// Host architectures [default: the workspace's matrix, or this machine's]
    #[arg(long, value_delimiter = ',', value_name = "ARCHS")]
    arch: Vec<Arch>,
    /// Only these operators and what they depend on, in packages named `-partial`
    #[arg(long, value_delimiter = ',', value_name = "OPERATORS")]
    op: Vec<String>,
    /// A package for each of these groups, as the vendor `<vendor>_<group>`
    #[arg(long, value_delimiter = ',', value_name = "GROUPS")]
    group: Vec<String>,
    /// Compile for the CPU emulator, in packages named `-emulated`
    #[arg(long)]
    emulate: bool,
    /// Also build a wheel of each package, which registers its operators with PyTorch
    #[arg(long)]
    torch: bool,
}

impl CellSelectionArgs {
    pub(crate) fn into_request(self) -> BuildRequest {
        BuildRequest {
            cann: self.cann,
            socs: self.soc,
            archs: self.arch,
            operators: self.op,
            groups: self.group,
            emulation: self.emulate.then_some(EmulationMode::Always),
            torch: self.torch,
            ..BuildRequest::default()
        }
    }
}
