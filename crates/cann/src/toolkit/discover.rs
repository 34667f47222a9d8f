//! Finds the CANN installs of this machine.

use std::path::{Path, PathBuf};

use anyhow::Result;
use indexmap::IndexSet;
use omni_core::home::UserDirectories;

use super::install_info::find_install_info;
use super::{Toolkit, ToolkitRegistry};

/// A CANN installation. `toolkit` is an error if it cannot be used for building.
#[derive(Debug)]
pub struct DiscoveredToolkit {
    pub root: PathBuf,
    /// The interpreter that `toolchain add --python` named.
    pub python: Option<PathBuf>,
    pub toolkit: Result<Toolkit>,
}

/// Lists the registered toolkits, then those under `OMNI_PACK_TOOLKITS` or the default prefixes.
pub fn discover_toolkits(home: &UserDirectories) -> Result<Vec<DiscoveredToolkit>> {
    let registry = ToolkitRegistry::load(home)?;
    let mut roots: IndexSet<PathBuf> = registry.toolkits.iter().map(|entry| entry.root.clone()).collect();
    roots.extend(list_search_prefixes().iter().flat_map(|prefix| find_toolkit_roots(prefix)));
    let open_toolkit = |root: PathBuf| {
        let python = registry.toolkits.iter().find(|entry| entry.root == root).and_then(|entry| entry.python.clone());
        DiscoveredToolkit {
            toolkit: Toolkit::open(&root),
            root,
            python: python.filter(|path| !path.as_os_str().is_empty()),
        }
    };
    Ok(roots.into_iter().map(open_toolkit).collect())
}

fn list_search_prefixes() -> Vec<PathBuf> {
    let mut prefixes: Vec<PathBuf> = match std::env::var_os("OMNI_PACK_TOOLKITS") {
        Some(list) => std::env::split_paths(&list).collect(),
        None => {
            let sourced_root = std::env::var_os("ASCEND_HOME_PATH").map(PathBuf::from);
            let user_prefix = std::env::home_dir().map(|home| home.join("Ascend"));
            [sourced_root, user_prefix, Some("/usr/local/Ascend".into())].into_iter().flatten().collect()
        }
    };
    prefixes.retain(|prefix| !prefix.as_os_str().is_empty());
    prefixes
}

/// The real roots of the installs at or under `prefix`.
pub fn find_toolkit_roots(prefix: &Path) -> Vec<PathBuf> {
    let mut roots: Vec<PathBuf> = ["", "ascend-toolkit", "nnae", "nnrt"]
        .iter()
        .flat_map(|family| std::fs::read_dir(prefix.join(family)).into_iter().flatten().flatten())
        .map(|entry| entry.path())
        .chain([prefix.to_owned()])
        .filter_map(|directory| resolve_root(&directory))
        .collect();
    roots.sort();
    roots.dedup();
    roots
}

/// `latest` is a directory of links into a release, so resolve a file inside it and not the directory.
fn resolve_root(directory: &Path) -> Option<PathBuf> {
    let info = find_install_info(directory)?.canonicalize().ok()?;
    let parent_directory = info.parent()?;
    Some(
        if parent_directory.as_os_str().as_encoded_bytes().ends_with(b"-linux") {
            parent_directory.parent()?
        } else {
            parent_directory
        }
        .to_owned(),
    )
}
