//! The paths and types that the planner and the `step` commands share. Paths are relative to an action's directory.

use serde::{Deserialize, Serialize};

/// The prefix of an include directory inside the toolkit.
pub const TOOLKIT_VARIABLE: &str = "${cann}";
/// The prefix of an adapter option that is a source path.
pub const SOURCES_VARIABLE: &str = "${repo}";
pub const ARCH_VARIABLE: &str = "${arch}";

/// The library that registers an operator's definition.
pub const DEFINITION_LIBRARY: &str = ".job/libascend_all_ops.so";

/// The outputs of `op_build`, distributed into the directories below, all of which exist.
pub const GENERATED_DIRECTORY: &str = ".generated";
pub const INI_DIRECTORY: &str = ".generated/ini";
pub const API_SOURCES: &str = ".generated/api";
pub const API_HEADERS: &str = ".generated/api_headers";
pub const PROTO_SOURCES: &str = ".generated/proto";
pub const PROTO_HEADERS: &str = ".generated/proto_headers";
pub const FALLBACK_SOURCES: &str = ".generated/fallback";

pub const ADAPTER_SPEC: &str = ".job/adapter.json";
pub const ADAPTER_FILE: &str = ".job/adapter.py";
/// One operator's ops-info, or a directory of them.
pub const OPS_INFO: &str = ".job/ops-info";

/// The `SocName` to compile for.
pub const SOC_FILE: &str = ".job/soc.json";
pub const PARAMETERS_FILE: &str = ".job/param.json";
pub const TILING_LIBRARY: &str = ".job/customize/op_impl/ai_core/tbe/op_tiling/liboptiling.so";
pub const API_LIBRARY: &str = ".job/libcust_opapi.so";

pub const OUTPUT_DIRECTORY: &str = ".out";
/// Where the kernel driver runs, and leaves the files of a `dump_*` debug item in a directory named after the binary.
pub const DRIVER_DIRECTORY: &str = ".job/cwd";

/// Where an adapter looks for the workspace's files, from its own directory: in the package, and in a compile.
pub const SOURCES_FROM_ADAPTER: &str = "../ascendc";

#[derive(Debug, Serialize, Deserialize)]
pub struct AdapterSpec {
    /// The toolkit's name for the SoC.
    pub soc: String,
    /// The operator's ops-info, generated from its manifest.
    pub ini: String,
    /// The file to correct if the definition disagrees.
    pub manifest: String,
    pub options: Vec<String>,
    #[serde(rename = "include_dirs")]
    pub include_directories: Vec<String>,
}

/// The library that an object is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum LibraryRole {
    /// Loaded by `op_build`, and not shipped.
    Definition,
    Tiling,
    Proto,
    Api,
}

impl LibraryRole {
    /// A project from CANN's template has each source in all of these.
    pub const TEMPLATE_ROLES: [Self; 3] = [Self::Definition, Self::Tiling, Self::Proto];

    /// The path of this library's object, in an action that compiles for several libraries.
    pub fn get_object_path(self) -> String {
        format!("{OUTPUT_DIRECTORY}/{self:?}.o")
    }

    /// The macro definition that selects what `OP_ADD` registers in this library.
    pub fn get_define_flag(self) -> Option<&'static str> {
        match self {
            Self::Tiling => Some("-DOP_TILING_LIB"),
            Self::Proto => Some("-DOP_PROTO_LIB"),
            Self::Definition | Self::Api => None,
        }
    }
}
