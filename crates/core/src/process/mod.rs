//! The only way to create a child process. `clippy.toml` forbids `std::process::Command::new` elsewhere.

mod command;
mod secrets;

use std::ffi::OsStr;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

pub use command::{COMMAND_LOG_VARIABLE, ChildCommand, VERBOSE_VARIABLE, create_command};

/// Returns the executables called `name` in `PATH`, in search order.
pub fn find_programs(name: &str) -> impl Iterator<Item = PathBuf> {
    find_programs_in(name, &std::env::var_os("PATH").unwrap_or_default())
}

pub fn find_programs_in(name: &str, search_path: &OsStr) -> impl Iterator<Item = PathBuf> + use<> {
    let search_path = if name.contains('/') { OsStr::new(".") } else { search_path };
    let candidates: Vec<PathBuf> = std::env::split_paths(search_path)
        .filter_map(|directory| std::path::absolute(directory.join(name)).ok())
        .collect();
    candidates
        .into_iter()
        .filter(|path| path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0))
}
