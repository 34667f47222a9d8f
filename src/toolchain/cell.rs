//! A cell: one CANN release, one SoC and one host architecture, which yield one package.

use std::fmt::Display;
use std::sync::Arc;

use omni_cann::toolkit::{SocName, Toolkit};
use omni_core::target::{Arch, CannVersion, Soc};
use omni_exec::Tool;

#[derive(Debug, Clone)]
pub struct Cell {
    pub cann: CannVersion,
    /// The value of the package's `custom_opp_compiler_version`.
    pub compiler_version: String,
    pub soc: Arc<Soc>,
    pub arch: Arch,
    pub toolchain: Toolchain,
}

/// The toolchain that compiles a cell.
#[derive(Debug, Clone)]
pub enum Toolchain {
    Emulator,
    CannToolchain(Arc<CannToolchain>),
}

impl Cell {
    pub(crate) fn is_emulated(&self) -> bool {
        matches!(self.toolchain, Toolchain::Emulator)
    }
}

impl Display for Cell {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} with CANN {}", self.soc.name, self.cann)?;
        if self.arch == Arch::HOST { Ok(()) } else { write!(f, " on {}", self.arch) }
    }
}

/// The toolkit and tools that compile one cell.
#[derive(Debug)]
pub struct CannToolchain {
    pub toolkit: Toolkit,
    pub tool: Arc<Tool>,
    /// Empty when only the headers are used.
    pub python_tools: Vec<Arc<Tool>>,
    pub soc: SocName,
    /// The compiler for the host libraries, when the package is for another architecture.
    pub cross_compiler: Option<Arc<Tool>>,
    /// The cache identity of the toolkit's built-in operators.
    pub builtin_operators: Arc<Tool>,
}
