//! What a package is built for: a CANN release, a SoC and a host architecture.

mod arch;
mod cann_version;
mod catalog;
mod soc;

pub use arch::Arch;
pub use cann_version::{CannRange, CannVersion};
pub use catalog::{CatalogFile, TargetCatalog, ToolkitArchive};
pub use soc::{Soc, SocDevice};
