//! A vendor tree as a map of entries, each validated to stay inside the tree.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::layout;

#[derive(Debug, Clone, Default)]
pub struct VendorTree {
    /// By path below `vendors/<vendor>/`.
    pub nodes: BTreeMap<String, VendorTreeNode>,
    /// The entries that were skipped because of [`layout::find_excluded_prefix`].
    pub excluded_paths: BTreeSet<String>,
}

#[derive(Debug, Clone)]
pub enum VendorTreeNode {
    File { source: FileContents, executable: bool },
    Symlink(String),
    EmptyDirectory,
}

#[derive(Debug, Clone)]
pub enum FileContents {
    Disk(PathBuf),
    Memory(Vec<u8>),
    /// The contents were discarded after scanning.
    Dropped,
}

impl FileContents {
    pub fn read_bytes(&self) -> Result<Cow<'_, [u8]>> {
        Ok(match self {
            Self::Disk(path) => fs_err::read(path)?.into(),
            Self::Memory(bytes) => bytes.into(),
            Self::Dropped => bail!("the bytes of a packaged file were not kept"),
        })
    }
}

impl VendorTree {
    /// Lists a directory, without what installers add to it and without excluded entries.
    pub fn read(root: &Path) -> Result<Self> {
        let mut tree = Self::default();
        let mut limiter = TreeSizeLimiter::default();
        let installer_paths = [root.join(layout::SET_ENV_SCRIPT), root.join(layout::RECORD_DIRECTORY)];
        let is_included = |entry: &walkdir::DirEntry| {
            let path = entry.path().strip_prefix(root).unwrap_or(entry.path()).to_string_lossy();
            let excluded_prefix = layout::find_excluded_prefix(&path);
            tree.excluded_paths.extend(excluded_prefix.map(str::to_owned));
            excluded_prefix.is_none() && !installer_paths.iter().any(|path| path == entry.path())
        };
        for entry in walkdir::WalkDir::new(root).min_depth(1).into_iter().filter_entry(is_included) {
            let entry = entry?;
            let path = require_utf8(entry.path().strip_prefix(root)?)?;
            let metadata = fs_err::symlink_metadata(entry.path())?;
            let node = if metadata.is_file() {
                VendorTreeNode::File {
                    source: FileContents::Disk(entry.into_path()),
                    executable: metadata.permissions().mode() & 0o100 != 0,
                }
            } else if metadata.is_symlink() {
                let target = require_utf8(&fs_err::read_link(entry.path())?)?;
                check_link(&path, &target)?;
                VendorTreeNode::Symlink(target)
            } else if !metadata.is_dir() {
                bail!("`{path}` is neither a file, a directory nor a link");
            } else if fs_err::read_dir(entry.path())?.next().is_none() {
                VendorTreeNode::EmptyDirectory
            } else {
                continue;
            };
            check_path(&path)?;
            limiter.add_entry(&path, if metadata.is_file() { metadata.len() } else { 0 })?;
            tree.nodes.insert(path, node);
        }
        Ok(tree)
    }

    pub fn insert_file(&mut self, path: impl Into<String>, bytes: impl Into<Vec<u8>>) {
        self.nodes.insert(
            path.into(),
            VendorTreeNode::File { source: FileContents::Memory(bytes.into()), executable: false },
        );
    }

    /// The bytes of a regular file, if there is one.
    pub fn read_file(&self, path: &str) -> Result<Option<Cow<'_, [u8]>>> {
        match self.nodes.get(path) {
            Some(VendorTreeNode::File { source, .. }) => source.read_bytes().map(Some),
            _ => Ok(None),
        }
    }

    /// Each SoC's kernel JSONs, by their paths below [`layout::KERNEL_DIRECTORY`].
    pub fn read_kernel_jsons(&self) -> Result<BTreeMap<String, BTreeMap<String, Value>>> {
        let mut socs: BTreeMap<String, BTreeMap<String, Value>> = BTreeMap::new();
        for path in self.nodes.keys().filter(|path| path.ends_with(".json")) {
            if let (Some((soc, relative_path)), Some(bytes)) = (layout::parse_kernel_path(path), self.read_file(path)?)
            {
                let json = serde_json::from_slice(&bytes).with_context(|| format!("`{path}` is not JSON"))?;
                socs.entry(soc.into()).or_default().insert(relative_path.into(), json);
            }
        }
        Ok(socs)
    }

    /// Whether any entry is a descendant of `path`.
    pub fn has_directory(&self, path: &str) -> bool {
        let prefix = format!("{path}/");
        self.nodes.range(prefix.clone()..).next().is_some_and(|(next_path, _)| next_path.starts_with(&prefix))
    }

    /// The entry that `path` names once its links are followed.
    pub fn resolve_symlinks(&self, path: &str) -> Option<String> {
        let mut path = path.to_owned();
        for _ in 0..40 {
            let Some(VendorTreeNode::Symlink(target)) = self.nodes.get(&path) else {
                return (self.has_directory(&path) || self.nodes.contains_key(&path)).then_some(path);
            };
            let mut parts: Vec<&str> = path.split('/').collect();
            parts.pop();
            for part in target.split('/').filter(|part| !matches!(*part, "" | ".")) {
                if part == ".." { parts.truncate(parts.len().checked_sub(1)?) } else { parts.push(part) }
            }
            path = parts.join("/");
        }
        None
    }
}

fn require_utf8(path: &Path) -> Result<String> {
    path.to_str().map(str::to_owned).with_context(|| format!("the name `{}` is not UTF-8", path.display()))
}

/// Fails unless `path` is relative and normalized, has no control character, and is at most 1,024 bytes long.
pub fn check_path(path: &str) -> Result<()> {
    ensure!(path.len() <= 1024, "a path of {} bytes is past the limit of 1024", path.len());
    ensure!(!path.contains(char::is_control), "the name {path:?} contains a control character");
    ensure!(
        path.split('/').all(|part| !matches!(part, "" | "." | "..")),
        "the entry `{path}` leaves the vendor's directory"
    );
    Ok(())
}

/// Fails if `target` can resolve outside the tree. `..` is allowed only at its start, since a later one could follow a
/// symlink.
pub fn check_link(path: &str, target: &str) -> Result<()> {
    let split_target = || target.split('/').filter(|part| !matches!(*part, "" | "."));
    let parent_count = split_target().take_while(|part| *part == "..").count();
    let is_contained =
        parent_count <= path.matches('/').count() && split_target().skip(parent_count).all(|part| part != "..");
    let is_valid_target =
        (1..=1024).contains(&target.len()) && !target.starts_with('/') && !target.contains(char::is_control);
    ensure!(
        is_contained && is_valid_target,
        "the link `{path}` leaves the vendor's directory: it points to {target:?}"
    );
    Ok(())
}

/// Enforces size limits on a tree or an archive. The limits are far above the size of any published package.
#[derive(Debug, Default)]
pub struct TreeSizeLimiter {
    entry_count: usize,
    total_bytes: u64,
}

impl TreeSizeLimiter {
    const MAX_ENTRIES: usize = 200_000;
    const MAX_FILE_GIB: u64 = 1;
    const MAX_TOTAL_GIB: u64 = 16;

    pub fn add_entry(&mut self, path: &str, size_bytes: u64) -> Result<()> {
        ensure!(
            size_bytes <= Self::MAX_FILE_GIB << 30,
            "`{path}` is past the limit of {} GiB for one file",
            Self::MAX_FILE_GIB
        );
        self.entry_count += 1;
        self.total_bytes += size_bytes;
        ensure!(self.entry_count <= Self::MAX_ENTRIES, "it is past the limit of {} entries", Self::MAX_ENTRIES);
        ensure!(
            self.total_bytes <= Self::MAX_TOTAL_GIB << 30,
            "it is past the limit of {} GiB unpacked",
            Self::MAX_TOTAL_GIB
        );
        Ok(())
    }
}
