//! `file(GLOB)` and `file(GLOB_RECURSE)`.

use std::path::Path;

/// The files and directories that match `pattern`; or the files, at any depth, whose names match its last part.
pub(crate) fn find_glob_matches(pattern: &Path, is_recursive: bool) -> Vec<String> {
    let Some(Ok(name)) = pattern.file_name().map(|name| glob::Pattern::new(&name.to_string_lossy())) else {
        return Vec::new();
    };
    // An existing directory is matched literally, even if its name contains glob characters.
    let parent = omni_core::files::get_parent_directory(pattern);
    let directories =
        if parent.is_dir() { vec![parent.to_string_lossy().into()] } else { find_glob_matches(parent, false) };
    let depth = if is_recursive { usize::MAX } else { 1 };
    let walk_directory = |directory| walkdir::WalkDir::new(directory).min_depth(1).max_depth(depth).sort_by_file_name();
    let entries = directories.iter().flat_map(walk_directory).flatten();
    let entries = entries.filter(|entry| name.matches(&entry.file_name().to_string_lossy()));
    let entries = entries.filter(|entry| !is_recursive || entry.path().is_file());
    entries.map(|entry| entry.path().to_string_lossy().into()).collect()
}
