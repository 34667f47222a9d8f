//! Resolves includes that assume the layout of CANN's CMake, which copies kernel directories side by side.
//!
//! Sources stay at their own paths. A forwarding header is placed where the compiler looks for such an include.

use crate::workspace::join_source_path;

/// The staged directory that holds the kernel include directories' contents.
const SHARED_DIRECTORY: &str = "common";

/// Splits `../<directory name>/<path>`, with any number of `..`, into the directory name and the path.
pub(crate) fn split_staged_include(include: &str) -> Option<(&str, &str)> {
    let remainder = include.trim_start_matches("./").strip_prefix("../")?.trim_start_matches("../");
    remainder.trim_start_matches("ascendc/").split_once('/')
}

/// The source paths that `include` may mean, in order of precedence.
pub(crate) fn list_staged_paths(include: &str, staged_directories: &[String], include_dirs: &[String]) -> Vec<String> {
    let Some((name, path)) = split_staged_include(include) else { return Vec::new() };
    let directories = staged_directories.iter().filter(|directory| directory.rsplit('/').next() == Some(name));
    let directories = directories.flat_map(|directory| [format!("{directory}/op_kernel"), directory.clone()]);
    let shared_directories =
        include_dirs.iter().filter(|directory| name == SHARED_DIRECTORY && !directory.starts_with("${"));
    directories.chain(shared_directories.cloned()).filter_map(|directory| join_source_path(&directory, path)).collect()
}

/// The text of a header at the source path `path` that includes the source path `target`.
pub(super) fn generate_forwarding_header(path: &str, target: &str) -> String {
    format!("#include \"{}{target}\"\n", "../".repeat(path.matches('/').count()))
}
