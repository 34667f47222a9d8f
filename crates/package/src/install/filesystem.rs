//! Makes, moves, syncs and deletes directories, whatever their modes and the umask.

use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use omni_core::process::create_command;
use rayon::prelude::*;

use super::destination::is_writable;

/// Syncing and deleting wait on the disk, which merges the requests that arrive together.
const DISK_THREAD_COUNT: usize = 32;

pub(super) fn path_exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

pub(super) fn read_inode(path: &Path) -> Option<String> {
    path.symlink_metadata().ok().map(|stat| stat.ino().to_string())
}

/// Creates the missing directories so that everyone can enter them. Returns them, innermost first.
pub(super) fn create_directories(path: &Path) -> Result<Vec<PathBuf>> {
    let missing_directories: Vec<PathBuf> =
        path.ancestors().take_while(|directory| !directory.exists()).map(PathBuf::from).collect();
    fs_err::create_dir_all(path)?;
    missing_directories.iter().try_for_each(|directory| set_mode(directory, 0o755))?;
    Ok(missing_directories)
}

/// Removes those of `directories` that are empty.
pub(super) fn remove_empty_directories(directories: &[PathBuf]) {
    for directory in directories {
        std::fs::remove_dir(directory).ok();
    }
}

pub(super) fn set_mode(path: &Path, mode: u32) -> Result<()> {
    Ok(fs_err::set_permissions(path, std::fs::Permissions::from_mode(mode))?)
}

/// Moving a directory rewrites its `..`, and stock installers leave directories that even their owner cannot write.
pub(super) fn make_movable(directory: &Path) -> Result<()> {
    let stat = fs_err::symlink_metadata(directory)?;
    if stat.is_dir() && !is_writable(directory) { set_mode(directory, stat.mode() | 0o700) } else { Ok(()) }
}

pub(super) fn move_tree(from: &Path, to: &Path) -> Result<()> {
    make_movable(from)?;
    match fs_err::rename(from, to) {
        Err(error) if error.kind() == std::io::ErrorKind::CrossesDevices => {
            let mut command = create_command("mv");
            command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
            let move_output = command.arg("-T").args([from, to]).output().context("Failed to run `mv`")?;
            ensure!(move_output.status.success(), "{}", String::from_utf8_lossy(&move_output.stderr).trim());
            Ok(())
        }
        result => Ok(result?),
    }
}

pub(super) fn remove_tree(tree: &Path) -> Result<()> {
    // Deleting by path is safe only in directories in which no other user can create a symbolic link.
    let user_id = rustix::process::geteuid().as_raw();
    let is_private = |stat: std::fs::Metadata| stat.uid() == user_id && stat.mode() & 0o022 == 0;
    let entries = walkdir::WalkDir::new(tree).follow_root_links(false).into_iter();
    let entries = entries
        .filter_entry(|entry| !entry.file_type().is_dir() || entry.path().symlink_metadata().is_ok_and(is_private));
    let files = entries.flatten().filter(|entry| entry.depth() > 0 && entry.file_type().is_file());
    // Files that remain are removed below.
    for_each_path(&Vec::from_iter(files.map(walkdir::DirEntry::into_path)), |path| Ok(std::fs::remove_file(path)?))
        .ok();
    if !path_exists(tree) || std::fs::remove_dir_all(tree).is_ok() {
        return Ok(());
    }
    if !tree.is_dir() {
        return fs_err::remove_file(tree).or_else(|error| if path_exists(tree) { Err(error.into()) } else { Ok(()) });
    }
    walkdir::WalkDir::new(tree).into_iter().flatten().try_for_each(|entry| make_movable(entry.path()))?;
    Ok(fs_err::remove_dir_all(tree)?)
}

/// Syncs these files alone: flushing the whole file system would wait for other programs' checkpoints.
pub(super) fn sync_tree(directory: &Path) -> Result<()> {
    let entries = walkdir::WalkDir::new(directory).into_iter().filter_entry(|entry| !entry.path_is_symlink());
    let paths: Vec<PathBuf> = entries.map(|entry| Ok(entry?.into_path())).collect::<Result<_>>()?;
    for_each_path(&paths, sync_path)
}

fn for_each_path(paths: &[PathBuf], process_path: fn(&Path) -> Result<()>) -> Result<()> {
    if paths.is_empty() {
        return Ok(());
    }
    let pool = rayon::ThreadPoolBuilder::new().num_threads(DISK_THREAD_COUNT.min(paths.len())).build()?;
    pool.install(|| paths.par_iter().try_for_each(|path| process_path(path)))
}

pub(super) fn sync_path(path: &Path) -> Result<()> {
    Ok(fs_err::File::open(path)?.sync_all()?)
}
