//! The requested build matrix, and the cells that it resolves to.

use std::sync::Arc;

use omni_core::target::{Arch, CannVersion, Soc};
use serde::Serialize;

use super::cell::Cell;

/// The requested releases, SoCs and architectures.
#[derive(Debug, Clone)]
pub struct MatrixRequest {
    /// Empty for every installed toolkit, or for the newest release on the emulator.
    pub cann: Vec<CannVersion>,
    pub socs: Vec<Arc<Soc>>,
    pub archs: Vec<Arch>,
    /// The command line lists the SoCs, so a SoC that no release can build is an error instead of a skipped cell.
    pub has_explicit_socs: bool,
    pub emulation: EmulationMode,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum EmulationMode {
    Never,
    /// When the machine has no toolkit at all.
    Fallback,
    Always,
}

#[derive(Debug, Default)]
pub struct ResolvedCells {
    pub cells: Vec<Cell>,
    pub skipped_cells: Vec<SkippedCell>,
    /// Warnings about these cells.
    pub notes: Vec<String>,
}

#[derive(Debug, Clone, Serialize)]
pub struct SkippedCell {
    pub cann: CannVersion,
    pub soc: String,
    pub arch: Arch,
    pub reason: String,
}
