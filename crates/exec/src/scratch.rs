//! Temporary directories for actions.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::Cache;

/// The temporary directory of one action. It contains `work` (the working directory), `home`, `tmp` and `log`.
pub(crate) struct ScratchDirectory {
    pub root: PathBuf,
    pub should_keep: bool,
}

impl ScratchDirectory {
    /// Creates it in the system temporary directory, which is local and has a short path, or in `cache` if that is
    /// mounted `noexec`.
    pub fn new(cache: &Cache) -> Result<Self> {
        let system_temporary_directory = std::env::temp_dir();
        let noexec_flag = rustix::fs::StatVfsMountFlags::NOEXEC;
        let allows_execution =
            rustix::fs::statvfs(&system_temporary_directory).is_ok_and(|mount| !mount.f_flag.contains(noexec_flag));
        let parent = fs_err::canonicalize(if allows_execution {
            system_temporary_directory
        } else {
            cache.get_temporary_directory()
        })?;
        let owner_only_permissions = std::fs::Permissions::from_mode(0o700);
        let root = tempfile::Builder::new()
            .prefix("omni-pack-")
            .permissions(owner_only_permissions)
            .tempdir_in(parent)?
            .keep();
        let scratch = Self { root, should_keep: false };
        for name in ["work", "home", "tmp"] {
            fs_err::create_dir(scratch.root.join(name))?;
        }
        Ok(scratch)
    }

    pub fn get_work_directory(&self) -> PathBuf {
        self.root.join("work")
    }

    pub fn get_log_path(&self) -> PathBuf {
        self.root.join("log")
    }
}

impl Drop for ScratchDirectory {
    fn drop(&mut self) {
        if !self.should_keep {
            remove_directory(&self.root);
        }
    }
}

/// Removes `root` recursively, including the read-only directories that CANN's tools create. Ignores errors.
pub fn remove_directory(root: &Path) {
    if std::fs::remove_dir_all(root).is_err() {
        for directory in walkdir::WalkDir::new(root).into_iter().flatten().filter(|entry| entry.file_type().is_dir()) {
            std::fs::set_permissions(directory.path(), std::fs::Permissions::from_mode(0o700)).ok();
        }
        std::fs::remove_dir_all(root).ok();
    }
}
