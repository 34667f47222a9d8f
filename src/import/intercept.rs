//! The CMake commands that the importer translates itself, so that the interpreter does not run them.

use super::cmake::CmakeInvocation;
use super::declarations::is_source_declaration;
use super::template;

/// Directories whose CMake files describe nothing that is imported.
const IGNORED_DIRECTORIES: [&str; 7] = ["framework", "test", "tests", "testcases", "examples", "docs", "benchmark"];

/// Whether the importer translates `invocation` itself, instead of running the repository's implementation of it.
pub(crate) fn is_intercepted(invocation: &CmakeInvocation) -> bool {
    let name = invocation.name.as_str();
    let is_vendor_command = ["add_ops_", "npu_op_", "add_kernel_sources", "enable_pypto", "require_pypto", "ascendc_"]
        .iter()
        .any(|prefix| name.starts_with(prefix));
    is_vendor_command
        || is_source_declaration(invocation)
        || is_ignored_directory(invocation)
        || is_flags_assignment(invocation)
        || template::is_command(invocation)
}

/// Whether `invocation` calls one of the vendor's functions that add an operator's host sources.
pub(super) fn is_modules_command(invocation: &CmakeInvocation) -> bool {
    invocation.name.starts_with("add_") && invocation.name.contains("_modules_sources")
}

pub(super) fn is_ignored_directory(invocation: &CmakeInvocation) -> bool {
    invocation.name == "add_subdirectory"
        && IGNORED_DIRECTORIES.iter().any(|name| std::path::Path::new(invocation.get_first_argument()).ends_with(name))
}

pub(super) fn is_flags_assignment(invocation: &CmakeInvocation) -> bool {
    invocation.name == "set"
        && ["CMAKE_CXX_FLAGS", "CMAKE_CXX_FLAGS_RELEASE"].contains(&invocation.get_first_argument())
}
