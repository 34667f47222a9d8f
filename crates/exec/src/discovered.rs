//! Inputs outside the private directory that are known only once an action has run, such as imported Python modules.
//!
//! The key cannot include them. The result records their digests, and is a cache hit only while those match.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use omni_core::digest::Digest;

use crate::outputs::DiscoveredInputs;
use crate::stamp::FileStamp;
use crate::{Action, Cache, get_cached_file_digest};

/// An action appends each such absolute path to this file, followed by NUL. A path may be absent or a directory.
pub const DISCOVERED_INPUTS_FILE: &str = ".discovered-inputs";
/// An action creates this file if a discovered path is not covered by any tool identity. Its result is then not
/// uploaded.
pub const DO_NOT_SHARE_FILE: &str = ".do-not-share";

impl DiscoveredInputs {
    /// Reads the list in `work_directory`. `None` if an input cannot be digested, or changed after `start_marker` did.
    pub(super) fn from_list_file(
        cache: &Cache,
        action: &Action,
        work_directory: &Path,
        start_marker: &Path,
    ) -> Result<Option<Self>> {
        let list_path = work_directory.join(DISCOVERED_INPUTS_FILE);
        if !list_path.exists() {
            return Ok(Some(Self::default()));
        }
        let list = fs_err::read(list_path)?;
        let paths: BTreeSet<&[u8]> = list.split(|byte| *byte == 0).filter(|path| !path.is_empty()).collect();
        let get_change_time = |metadata: &std::fs::Metadata| (metadata.ctime(), metadata.ctime_nsec());
        let start_time = get_change_time(&fs_err::metadata(start_marker)?);
        let record_state = |path: &[u8]| {
            let path = OsStr::from_bytes(path).to_str()?;
            let Ok(metadata) = Path::new(path).metadata() else { return Some((path.to_owned(), None)) };
            let digest = compute_digest(cache, Path::new(path))?;
            let is_unchanged = get_change_time(&Path::new(path).metadata().ok()?) <= start_time;
            is_unchanged.then(|| (path.to_owned(), Some((FileStamp::from_metadata(&metadata), digest))))
        };
        let is_machine_specific = work_directory.join(DO_NOT_SHARE_FILE).exists();
        let states: Option<_> = paths.into_iter().map(record_state).collect();
        Ok(states.map(|states| Self { states, tool_paths: list_tool_paths(action), is_machine_specific }))
    }

    /// Records the present contents of the files `paths`, which `action` has read.
    pub(super) fn from_files<'a>(action: &Action, paths: impl Iterator<Item = &'a String>) -> Result<Self> {
        let record_state = |path: &String| {
            let stamp = FileStamp::from_metadata(&fs_err::metadata(path)?);
            Ok((path.clone(), Some((stamp, Digest::from_file(Path::new(path))?))))
        };
        let states = paths.map(record_state).collect::<Result<_>>()?;
        Ok(Self { states, tool_paths: list_tool_paths(action), is_machine_specific: true })
    }

    /// Whether `action` would read the recorded contents again.
    pub(super) fn are_unchanged(&self, cache: &Cache, action: &Action) -> bool {
        let is_unchanged =
            |(path, state): (&String, &Option<(FileStamp, Digest)>)| match (Path::new(path).metadata().ok(), state) {
                (Some(metadata), Some((stamp, digest))) => {
                    FileStamp::from_metadata(&metadata) == *stamp
                        || compute_digest(cache, Path::new(path)) == Some(*digest)
                }
                (metadata, state) => metadata.is_none() && state.is_none(),
            };
        self.states.is_empty() || (self.tool_paths == list_tool_paths(action) && self.states.iter().all(is_unchanged))
    }
}

fn list_tool_paths(action: &Action) -> Vec<String> {
    action.tools.iter().map(|tool| tool.path.display().to_string()).collect()
}

/// The digest of a regular file's bytes, or of the names in a directory.
fn compute_digest(cache: &Cache, path: &Path) -> Option<Digest> {
    if !path.is_dir() {
        return path.is_file().then(|| get_cached_file_digest(cache, path).ok())?;
    }
    let names = path.read_dir().ok()?.map(|entry| Some(PathBuf::from(entry.ok()?.file_name())));
    let mut names: BTreeSet<PathBuf> = names.collect::<Option<_>>()?;
    names.remove(Path::new("__pycache__"));
    Some(Digest::from_bytes(Vec::from_iter(names.iter().map(|name| name.as_os_str().as_bytes())).join(&0)))
}
