//! File operations that every module needs.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde::de::DeserializeOwned;

/// Reads a UTF-8 text file, and strips its byte-order mark.
pub fn read_text(path: &Path) -> Result<String> {
    let text = String::from_utf8(fs_err::read(path)?)
        .with_context(|| format!("`{}` is not UTF-8 text; save it as UTF-8", path.display()))?;
    Ok(text.strip_prefix('\u{feff}').map(str::to_owned).unwrap_or(text))
}

pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    serde_json::from_str(&read_text(path)?).with_context(|| format!("Failed to read `{}`", path.display()))
}

/// Parses a JSON document whose `format` is at most `max_format`. `name` identifies it in errors.
pub fn parse_versioned_json<T: DeserializeOwned>(
    bytes: &[u8],
    name: impl std::fmt::Display,
    max_format: u32,
) -> Result<T> {
    #[derive(serde::Deserialize)]
    struct VersionHeader {
        format: u32,
    }
    let format_read_error = || format!("Failed to read `{name}`");
    let VersionHeader { format } = serde_json::from_slice(bytes).with_context(format_read_error)?;
    anyhow::ensure!(
        format <= max_format,
        "`{name}` has format {format}, and this omni-pack reads up to {max_format}; upgrade it"
    );
    serde_json::from_slice(bytes).with_context(format_read_error)
}

/// Writes `bytes` to `path`, creating its parent directories.
pub fn write(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    fs_err::create_dir_all(get_parent_directory(path))?;
    Ok(fs_err::write(path, bytes)?)
}

/// Replaces `path` atomically: a concurrent reader, or one after a crash, sees the old contents or the new ones.
pub fn write_atomic(path: &Path, bytes: impl AsRef<[u8]>, mode: u32) -> Result<()> {
    fs_err::create_dir_all(get_parent_directory(path))?;
    let replace_file = || -> Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(get_parent_directory(path))?;
        file.write_all(bytes.as_ref())?;
        file.as_file().set_permissions(std::fs::Permissions::from_mode(mode))?;
        file.as_file().sync_data()?;
        file.persist(path)?;
        Ok(())
    };
    replace_file().with_context(|| format!("Failed to write `{}`", path.display()))
}

/// Appends `suffix` to the full file name of `path`, as for a signature file.
pub fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// Returns the parent directory of `path`, or `.` for a bare file name.
pub fn get_parent_directory(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Raises the soft limit on open files, usually 1,024, to the hard limit.
pub fn raise_open_file_limit() {
    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }).ok();
}

/// Lists the files of the embedded `directory` recursively, as relative path and contents.
pub fn list_embedded_files<'a>(directory: &'a include_dir::Dir<'a>) -> Vec<(&'a str, &'a [u8])> {
    let files = directory.files().filter_map(|file| Some((file.path().to_str()?, file.contents())));
    files.chain(directory.dirs().flat_map(list_embedded_files)).collect()
}
