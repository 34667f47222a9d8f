//! Maps source paths to file system paths.

use std::collections::BTreeMap;
use std::path::PathBuf;

/// Below this directory, source paths name a header library and then a file in it.
pub(crate) const LIBRARIES_DIRECTORY: &str = ".libraries";

#[derive(Debug, Clone, Default)]
pub struct SourceRoots {
    pub root: PathBuf,
    /// Header libraries by name, wherever they are checked out.
    pub libraries: BTreeMap<String, PathBuf>,
    /// By kernel entry, the directories that its includes reach as `../<name>/`.
    pub staged_directories: BTreeMap<String, Vec<String>>,
}

impl SourceRoots {
    pub(crate) fn get_real_path(&self, path: &str) -> PathBuf {
        let find_in_library = || {
            let path = path.strip_prefix(LIBRARIES_DIRECTORY)?.strip_prefix('/')?;
            let (name, relative_path) = path.split_once('/').unwrap_or((path, ""));
            Some(self.libraries.get(name)?.join(relative_path))
        };
        find_in_library().unwrap_or_else(|| self.root.join(path))
    }
}

/// Joins `relative_path` to the source directory `directory` and normalizes it; `None` if it leaves the root, which is `.`.
pub(crate) fn join_source_path(directory: &str, relative_path: &str) -> Option<String> {
    if relative_path.starts_with('/') {
        return None;
    }
    let mut components = Vec::new();
    for component in directory.split('/').chain(relative_path.split('/')) {
        match component {
            "" | "." => {}
            ".." => components.truncate(components.len().checked_sub(1)?),
            _ => components.push(component),
        }
    }
    Some(if components.is_empty() { ".".into() } else { components.join("/") })
}
