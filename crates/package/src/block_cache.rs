//! Stores the compressed blocks of packages, so that a repack compresses only the blocks whose files have changed.

use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use omni_core::digest::Digest;
use omni_core::files;

/// A directory of blocks. A missing or damaged block is compressed again, and a failure to store one is ignored.
#[derive(Debug, Clone)]
pub struct BlockCache {
    /// A block's path in it is `<first two digits of its key>/<key>`, and its modification time is that of its last use.
    pub directory: PathBuf,
    /// Identifies the code and the libraries that produce a block.
    pub identity: &'static str,
}

impl BlockCache {
    /// Returns the block that `description` determines. Calls `create_block` if it is not in the cache.
    pub(crate) fn get_or_create(
        &self,
        description: &[u8],
        create_block: impl FnOnce() -> Result<Vec<u8>>,
    ) -> Result<Vec<u8>> {
        let key = Digest::from_bytes([self.identity.as_bytes(), description].join(&0));
        let name = key.to_string();
        let path = self.directory.join(&name[..2]).join(&name);
        if let Some(block) = read_block(&path, key) {
            return Ok(block);
        }
        let block = create_block()?;
        write_block(&path, key, &block).ok();
        Ok(block)
    }
}

/// The trailer of a block's file. It detects damage, at a fraction of the cost of SHA-256.
fn compute_checksum(key: Digest, block: &[u8]) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(&key.0);
    hasher.update(block);
    hasher.finalize().to_le_bytes()
}

fn read_block(path: &Path, key: Digest) -> Option<Vec<u8>> {
    let (mut file, mut block) = (std::fs::File::open(path).ok()?, Vec::new());
    file.read_to_end(&mut block).ok()?;
    let checksum = block.split_off(block.len().checked_sub(4)?);
    file.set_modified(std::time::SystemTime::now()).ok();
    (checksum == compute_checksum(key, &block)).then_some(block)
}

fn write_block(path: &Path, key: Digest, block: &[u8]) -> io::Result<()> {
    let directory = files::get_parent_directory(path);
    std::fs::create_dir_all(directory)?;
    let permissions = std::fs::Permissions::from_mode(0o666);
    let mut file = tempfile::Builder::new().permissions(permissions).tempfile_in(directory)?;
    file.write_all(block)?;
    file.write_all(&compute_checksum(key, block))?;
    Ok(file.persist(path).map(drop)?)
}
