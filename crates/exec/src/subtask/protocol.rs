//! The messages between a subtask and its action's executor, one JSON document for each line.

use std::io::{BufRead, BufReader, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use omni_core::files;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::SubtaskKeys;

#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    /// Declares the output file. Without `keys`, it is not cached.
    Lookup { label: String, keys: Option<SubtaskKeys>, output_path: PathBuf },
    /// Follows [`Response::FallbackHit`] if the restored output must not be used. A [`Self::Finish`] follows.
    Reject,
    /// Reports the command's wait status.
    Finish { raw_status: i32, peak_memory_bytes: u64 },
}

#[derive(PartialEq, Serialize, Deserialize)]
pub(super) enum Response {
    SlotGranted,
    /// The output was restored, and the subtask has ended.
    Hit,
    /// The output was restored from the fallback key.
    FallbackHit,
    Miss,
    Finished,
}

pub(super) struct Connection(BufReader<UnixStream>);

impl Connection {
    pub(super) fn new(stream: UnixStream) -> Self {
        Self(BufReader::new(stream))
    }

    pub(super) fn send_message(&mut self, message: &impl Serialize) -> Result<()> {
        Ok(self.0.get_mut().write_all((serde_json::to_string(message)? + "\n").as_bytes())?)
    }

    pub(super) fn receive_message<T: DeserializeOwned>(&mut self) -> Result<T> {
        let mut line = String::new();
        ensure!(self.0.read_line(&mut line)? > 0, "the subtask socket was closed");
        Ok(serde_json::from_str(&line)?)
    }
}

/// Calls `open_socket` with an alias of `path` that fits the 108 bytes of a socket address.
pub(super) fn open_with_short_path<T>(
    path: &Path,
    open_socket: impl FnOnce(PathBuf) -> std::io::Result<T>,
) -> Result<T> {
    let directory = std::fs::File::open(files::get_parent_directory(path));
    let file_name = path.file_name().unwrap_or_default();
    directory
        .and_then(|directory| {
            open_socket(Path::new(&format!("/proc/self/fd/{}", directory.as_raw_fd())).join(file_name))
        })
        .with_context(|| format!("Failed to open the subtask socket `{}`", path.display()))
}
