//! Installed CANN toolkits: discovery, installation, layout and environment.

mod builtins;
mod discover;
mod environment;
mod install;
mod install_info;
mod installation;
mod python;
mod registry;

pub use builtins::BuiltinFiles;
pub use discover::{DiscoveredToolkit, discover_toolkits, find_toolkit_roots};
pub use install::install_toolkit;
pub use install_info::read_installed_release;
pub use installation::{AICPU_COMPILER, SocName, TOOL_NAME, Toolkit, ToolkitGeneration, ensure_shell_safe_path};
pub use python::ToolkitPython;
pub use registry::ToolkitRegistry;
