//! Lists a vendor's previous trees. Reading them needs no lock.

use std::path::{Path, PathBuf};

use super::InstallDestination;

pub(super) fn get_store_directory(destination: &InstallDestination, vendor: &str) -> PathBuf {
    destination.get_state_directory().join("vendors").join(vendor)
}

/// A vendor's earlier trees, latest first.
pub(super) fn list_previous_trees(destination: &InstallDestination, vendor: &str) -> Vec<PathBuf> {
    list_numbered_trees(&get_store_directory(destination, vendor).join("history"))
        .into_iter()
        .map(|(_, path)| path)
        .collect()
}

pub(super) fn list_numbered_trees(directory: &Path) -> Vec<(u64, PathBuf)> {
    let entries = std::fs::read_dir(directory).into_iter().flatten().flatten();
    let mut trees: Vec<_> =
        entries.filter_map(|entry| Some((entry.file_name().to_str()?.parse().ok()?, entry.path()))).collect();
    trees.sort_by(|a, b| b.cmp(a));
    trees
}
