//! Finds the directory whose permissions keep a user from reaching a path.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use omni_core::files;
use rustix::fs::Access;
use rustix::io::Errno;

/// The outermost directory on the way to `directory`, itself included, that the current user may not enter.
pub fn find_blocking_directory(directory: &Path) -> Option<PathBuf> {
    let is_denied = |path: &&Path| rustix::fs::access(*path, Access::EXEC_OK) == Err(Errno::ACCESS);
    let outermost = directory.ancestors().take_while(is_denied).last()?;
    match outermost.read_link() {
        Ok(target) => find_blocking_directory(&files::get_parent_directory(outermost).join(target)),
        Err(_) => outermost.canonicalize().ok().filter(|path| path.is_dir()),
    }
}

/// The outermost directory on the way to `directory`, itself included, whose mode lacks `o+x`.
pub(super) fn find_private_directory(directory: &Path) -> Option<PathBuf> {
    let resolved = directory.canonicalize().ok()?;
    let is_private = |path: &&Path| path.metadata().is_ok_and(|stat| stat.mode() & 0o001 == 0);
    directory.ancestors().chain(resolved.ancestors()).filter(is_private).last().map(PathBuf::from)
}
