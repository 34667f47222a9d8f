//! A loaded and validated workspace.

use std::path::PathBuf;
use std::sync::Arc;

use indexmap::IndexMap;
use omni_core::target::{Arch, CannVersion, Soc, TargetCatalog};

use super::operator::ResolvedOperator;
use super::remote::RemoteSpec;
use super::roots::SourceRoots;
use super::{channel, config};

#[derive(Debug)]
pub struct Workspace {
    pub directory: PathBuf,
    pub version: semver::Version,
    pub packaging: PackagingOptions,
    pub matrix: WorkspaceMatrix,
    pub torch: config::TorchNames,
    pub channels: IndexMap<String, channel::ChannelSpec>,
    /// The built-in releases and SoCs, and the workspace's own.
    pub catalog: TargetCatalog,
    pub roots: SourceRoots,
    pub remote: RemoteSpec,
    /// In order of name.
    pub operators: Vec<ResolvedOperator>,
}

/// Options that apply to a whole package.
#[derive(Debug, Clone, Default)]
pub struct PackagingOptions {
    pub vendor: String,
    /// The workspace has only some of the vendor's operators.
    pub is_partial: bool,
    pub ship_sources: bool,
    /// A directory below `op_api/include` for the aclnn headers.
    pub api_header_dir: Option<String>,
    /// The name of a header that includes every aclnn header.
    pub umbrella_header: Option<String>,
    pub aicpu_library: String,
    /// By library name, the sources of a stub that is linked against and is not packaged.
    pub link_stubs: IndexMap<String, Vec<String>>,
}

/// The default build matrix. An empty list selects values from the installed toolkits and the manifests.
#[derive(Debug, Clone, Default)]
pub struct WorkspaceMatrix {
    pub cann: Vec<CannVersion>,
    pub soc: Vec<Arc<Soc>>,
    pub arch: Vec<Arch>,
    pub emulator_fallback: bool,
}
