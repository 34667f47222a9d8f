//! One vendor's trees in a root, and the renames that move them. The `.run`'s own script keeps the same state.
//!
//! | In `<state>/vendors/<vendor>/` | Holds |
//! |---|---|
//! | `staged` | a tree that is being written or swapped in |
//! | `ready` | a complete tree that is not yet activated |
//! | `swapping` | the inode of the tree that an exchange is moving to `staged` |
//! | `outgoing` | the earlier tree, between two renames |
//! | `history/<n>` | earlier trees; the highest is the latest |
//! | `undone` | the last tree that a rollback or a repair replaced |
//! | `foreign/<n>` | other installers' trees that a rollback or a repair replaced; only a purge deletes them |
//! | `position` | the index of an uninstalled vendor in `config.ini` |

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use omni_core::files;
use rustix::fs::{CWD, RenameFlags};
use rustix::io::Errno;

use super::filesystem::{
    create_directories, make_movable, move_tree, path_exists, read_inode, remove_empty_directories, remove_tree,
    sync_path,
};
use super::history::{get_store_directory, list_numbered_trees};
use super::lock::InstallLock;
use super::{InstallDestination, InstalledTree};

/// The number of previous versions to retain.
const MAX_HISTORY_LENGTH: usize = 3;

/// Holds the root's lock until dropped.
pub(super) struct VendorStore {
    /// `vendors/<vendor>`.
    pub target: PathBuf,
    directory: PathBuf,
    /// The directories that were created when it was opened.
    created_directories: Vec<PathBuf>,
    lock: InstallLock,
}

/// Whether `vendor` has an installed tree or a state directory in `destination`.
pub(super) fn has_vendor_state(destination: &InstallDestination, vendor: &str) -> bool {
    path_exists(&destination.get_vendors_directory().join(vendor)) || get_store_directory(destination, vendor).exists()
}

fn is_foreign(tree: &Path) -> bool {
    InstalledTree::open(tree).is_some_and(|tree| tree.is_foreign())
}

impl VendorStore {
    /// Waits for the lock, then completes or reverts the swap of a killed installer.
    pub fn open(destination: &InstallDestination, vendor: &str) -> Result<Self> {
        let lock = InstallLock::acquire(&destination.get_state_directory())?;
        let directory = get_store_directory(destination, vendor);
        let created_directories = [
            create_directories(&directory.join("history"))?,
            create_directories(&destination.get_vendors_directory())?,
        ]
        .concat();
        let store =
            Self { target: destination.get_vendors_directory().join(vendor), directory, created_directories, lock };
        store.recover_interrupted_swap()?;
        remove_tree(&store.get_path("staged"))?;
        Ok(store)
    }

    /// Restores the root to its state before [`Self::open`], after an install that failed before its swap.
    pub(crate) fn abort_install(self) {
        remove_tree(&self.get_path("staged")).ok();
        remove_empty_directories(&self.created_directories);
        self.lock.release_and_remove();
    }

    pub fn get_path(&self, name: &str) -> PathBuf {
        self.directory.join(name)
    }

    fn recover_interrupted_swap(&self) -> Result<()> {
        let (swap_marker_path, staged_path, outgoing_path) =
            (self.get_path("swapping"), self.get_path("staged"), self.get_path("outgoing"));
        if swap_marker_path.exists() {
            if read_inode(&staged_path)
                .is_some_and(|inode| files::read_text(&swap_marker_path).is_ok_and(|text| text == inode))
            {
                self.push_history(&staged_path)?;
            }
            fs_err::remove_file(swap_marker_path)?;
        }
        match (path_exists(&outgoing_path), path_exists(&self.target)) {
            (true, true) => self.push_history(&outgoing_path),
            (true, false) => move_tree(&outgoing_path, &self.target),
            (false, _) => Ok(()),
        }
    }

    /// Swaps `staged` in, and appends the replaced tree to the history.
    pub(crate) fn activate_staged_tree(&self) -> Result<()> {
        if let Some(inode) = read_inode(&self.target) {
            files::write_atomic(&self.get_path("swapping"), inode, 0o644)?;
        }
        let swap_result = self.swap_tree(&self.get_path("staged"));
        swap_result.and(self.recover_interrupted_swap())?;
        self.prune_history()
    }

    /// Swaps `tree` in. The replaced tree does not enter the history.
    ///
    /// Returns the path at which that tree is preserved, if another installer wrote it.
    pub(crate) fn replace_with(&self, tree: &Path) -> Result<Option<PathBuf>> {
        let preserved_path = self.swap_tree(tree).and_then(|replaced_tree| {
            let Some(replaced_tree) = replaced_tree else { return Ok(None) };
            let preserved_path = self.preserve_foreign(&replaced_tree)?;
            if preserved_path.is_none() {
                let undone_path = self.get_path("undone");
                self.preserve_foreign(&undone_path)?;
                self.delete_tree(&undone_path)?;
                move_tree(&replaced_tree, &undone_path)?;
            }
            Ok(preserved_path)
        });
        let recovery_result = self.recover_interrupted_swap();
        preserved_path.and_then(|path| recovery_result.map(|()| path))
    }

    /// Moves the installed tree to the history.
    pub(crate) fn move_to_history(&self) -> Result<()> {
        self.push_history(&self.target)?;
        sync_path(files::get_parent_directory(&self.target))?;
        self.prune_history()
    }

    /// Deletes this vendor's state directory.
    pub(crate) fn purge_state(&self) -> Result<()> {
        let trees = ["history", "foreign"].map(|name| list_numbered_trees(&self.get_path(name))).concat();
        trees.iter().try_for_each(|(_, tree)| self.delete_tree(tree))?;
        remove_tree(&self.directory)
    }

    /// Returns the new path of the replaced tree.
    fn swap_tree(&self, tree: &Path) -> Result<Option<PathBuf>> {
        let replaced_tree = if path_exists(&self.target) {
            make_movable(&self.target)?;
            match rustix::fs::renameat_with(CWD, tree, CWD, &self.target, RenameFlags::EXCHANGE) {
                Ok(()) => Some(tree.to_owned()),
                // NFS cannot exchange, and an overlay cannot rename a directory of a lower layer.
                Err(Errno::INVAL | Errno::NOSYS | Errno::XDEV | Errno::OPNOTSUPP) => {
                    move_tree(&self.target, &self.get_path("outgoing"))?;
                    move_tree(tree, &self.target)?;
                    Some(self.get_path("outgoing"))
                }
                Err(error) => {
                    return Err(error).with_context(|| format!("Failed to replace {}", self.target.display()));
                }
            }
        } else {
            move_tree(tree, &self.target)?;
            None
        };
        sync_path(files::get_parent_directory(&self.target))?;
        Ok(replaced_tree)
    }

    fn push_history(&self, tree: &Path) -> Result<()> {
        self.append_tree("history", tree).map(drop)
    }

    /// Moves `tree` to the next number in the state directory `name`, and returns that path.
    fn append_tree(&self, name: &str, tree: &Path) -> Result<PathBuf> {
        let directory = self.get_path(name);
        create_directories(&directory)?;
        let path = directory.join(
            list_numbered_trees(&directory).first().map_or(1, |(highest_number, _)| highest_number + 1).to_string(),
        );
        move_tree(tree, &path)?;
        Ok(path)
    }

    /// Moves `tree` to `foreign/<n>` if another installer wrote it, and returns that path.
    fn preserve_foreign(&self, tree: &Path) -> Result<Option<PathBuf>> {
        is_foreign(tree).then(|| self.append_tree("foreign", tree)).transpose()
    }

    /// A tree that omni-pack did not install is retained, since no package could restore it.
    fn prune_history(&self) -> Result<()> {
        let expired_trees =
            list_numbered_trees(&self.get_path("history")).into_iter().skip(MAX_HISTORY_LENGTH).map(|(_, tree)| tree);
        expired_trees.filter(|tree| !is_foreign(tree)).try_for_each(|tree| self.delete_tree(&tree))
    }

    /// Renames first, so that a half-deleted tree is never mistaken for a complete one.
    pub(crate) fn delete_tree(&self, tree: &Path) -> Result<()> {
        if path_exists(tree) {
            remove_tree(&self.get_path("trash"))?;
            move_tree(tree, &self.get_path("trash"))?;
        }
        remove_tree(&self.get_path("trash"))
    }
}
