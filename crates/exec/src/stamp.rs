//! Detects that a file changed without reading it.

use std::os::unix::fs::MetadataExt;

use serde::{Deserialize, Serialize};

/// Inode, size and ctime. Any write or replacement changes them, and no program can reset a file's ctime.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct FileStamp(u64, u64, i64, i64);

impl FileStamp {
    pub fn from_metadata(metadata: &std::fs::Metadata) -> Self {
        Self(metadata.ino(), metadata.len(), metadata.ctime(), metadata.ctime_nsec())
    }

    pub(crate) fn to_bytes(self) -> Vec<u8> {
        [self.0.to_le_bytes(), self.1.to_le_bytes(), self.2.to_le_bytes(), self.3.to_le_bytes()].concat()
    }
}
