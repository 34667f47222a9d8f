//! `omni-pack.toml` and the manifests, read into typed operators.

mod attributes;
pub mod channel;
pub(crate) mod codegen;
pub mod config;
mod document;
mod load;
pub mod manifest;
mod model;
mod names;
mod operator;
pub mod options;
mod overrides;
mod paths;
pub mod python;
mod remote;
mod resolve;
mod resolve_python;
mod roots;
pub mod scaffold;
mod schema;
mod settings;
pub mod shape;
mod signature;
pub(crate) mod verify_spec;
mod version;

pub use document::Diagnostics;
pub use manifest::AclnnMode;
pub use model::{PackagingOptions, Workspace, WorkspaceMatrix};
pub(crate) use names::{to_camel_case, validate_identifier};
pub use operator::{
    AicpuSettings, CompileSettings, HostSettings, KernelSettings, OpDefSource, ResolvedOperator, SocVariant,
};
pub use remote::RemoteSpec;
pub use roots::SourceRoots;
pub(crate) use roots::{LIBRARIES_DIRECTORY, join_source_path};
pub use verify_spec::VerifySpec;
