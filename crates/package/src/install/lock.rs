//! One installer at a time in a root, whether it is this program or a package's own script.
//!
//! `flock` is released when its holder exits, but a node may lack that program. So every installer also holds the
//! link `holder`, which reads `flock <pid>` or `plain <pid>`.

use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;

use super::filesystem::{create_directories, remove_empty_directories, remove_tree};

pub(super) struct InstallLock {
    state_directory: PathBuf,
    /// The directories that were created when it was opened.
    created_directories: Vec<PathBuf>,
    has_flock: bool,
    removes_files: bool,
    _file: fs_err::File,
}

impl InstallLock {
    /// Blocks until the lock is acquired.
    pub(crate) fn acquire(state_directory: &Path) -> Result<Self> {
        loop {
            if let Some(lock) = Self::try_acquire(state_directory)? {
                return Ok(lock);
            }
            std::thread::sleep(Duration::from_millis(100));
        }
    }

    fn try_acquire(state_directory: &Path) -> Result<Option<Self>> {
        let created_directories = create_directories(state_directory)?;
        let (path, holder_path) = (state_directory.join("lock"), state_directory.join("holder"));
        let file = fs_err::OpenOptions::new().append(true).create(true).open(&path)?;
        let has_flock = file.file().lock().is_ok();
        // The previous holder may have removed the lock file.
        if path.metadata().ok().map(|stat| stat.ino()) != Some(file.metadata()?.ino()) {
            return Ok(None);
        }
        let (kind, current_pid) = (if has_flock { "flock" } else { "plain" }, std::process::id().to_string());
        if let Ok(text) = std::fs::read_link(&holder_path) {
            let (holder_kind, pid) = text.to_str().and_then(|text| text.split_once(' ')).unwrap_or(("plain", "none"));
            if [kind, holder_kind] != ["flock"; 2] && pid != current_pid && Path::new("/proc").join(pid).is_dir() {
                return Ok(None);
            }
            remove_tree(&holder_path)?;
        }
        match fs_err::os::unix::fs::symlink(format!("{kind} {current_pid}"), &holder_path) {
            Ok(()) => Ok(Some(Self {
                state_directory: state_directory.into(),
                created_directories,
                has_flock,
                removes_files: false,
                _file: file,
            })),
            Err(error) if error.kind() == ErrorKind::AlreadyExists && !holder_path.exists() => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// Releases the lock, and removes its file and directories if it created them.
    pub(crate) fn release_and_remove(mut self) {
        self.removes_files = true;
    }
}

impl Drop for InstallLock {
    fn drop(&mut self) {
        std::fs::remove_file(self.state_directory.join("holder")).ok();
        // Without the `flock`, another installer could be holding the file by now.
        if self.removes_files && self.has_flock && !self.created_directories.is_empty() {
            std::fs::remove_file(self.state_directory.join("lock")).ok();
            remove_empty_directories(&self.created_directories);
        }
    }
}
