//! CANN releases, SoCs and the programs that build for them: which cells exist.

mod cann;
mod cell;
mod host;
pub mod identity;
mod installation;
mod listing;
mod matrix;
mod python_step;
mod resolve;
pub(crate) mod user_python;

pub(crate) use cann::find_compiler_for_arch;
pub use cell::{CannToolchain, Cell, Toolchain};
pub use host::HostTools;
pub use installation::ToolkitInstallation;
pub(crate) use installation::{register_toolkits, unregister_toolkits};
pub use listing::ToolkitStatus;
pub(crate) use listing::list_toolkits;
pub use matrix::{EmulationMode, MatrixRequest, ResolvedCells, SkippedCell};
pub(crate) use python_step::exec_python;
