//! Memoizes expensive computations until their input files change.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::Result;
use omni_core::digest::{Digest, Hasher};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Cache;
use crate::cache::CacheArea;
use crate::stamp::FileStamp;

/// The digest of a large file, such as a compiler, read only when the file has changed.
pub fn get_cached_file_digest(cache: &Cache, path: &Path) -> Result<Digest> {
    memoize(cache, "file digest", &[path], || Ok(Digest::from_file(path)?))
}

/// Returns the digest of the file names and contents under `subpaths` of `root`, skipping absent ones. Each call stats
/// every file, but reads the contents only after a change.
pub fn get_cached_tree_digest(cache: &Cache, root: &Path, subpaths: &[String]) -> Result<Digest> {
    let mut files = Vec::new();
    for part in subpaths {
        list_files(root.join(part), None, &mut files);
    }
    files.sort_by(|a, b| a.0.as_os_str().cmp(b.0.as_os_str()));
    let mut stamp_hasher = Hasher::default();
    for (path, metadata) in &files {
        stamp_hasher.update(path.as_os_str().as_encoded_bytes());
        stamp_hasher.update(FileStamp::from_metadata(metadata).to_bytes());
    }
    let name = stamp_hasher.finish();
    if let Some(digest) = cache.read_record(CacheArea::Memos, name) {
        return Ok(digest);
    }
    let is_stable = files.iter().all(|(_, metadata)| is_ctime_stable(metadata));
    let mut content_hasher = Hasher::default();
    for (path, _) in &files {
        content_hasher.update(path.strip_prefix(root)?.as_os_str().as_encoded_bytes());
        // A file that this user cannot read cannot affect this user's build.
        content_hasher.update(Digest::from_file(path).map_or([0; 32], |digest| digest.0));
    }
    let digest = content_hasher.finish();
    if is_stable {
        cache.write_record(CacheArea::Memos, name, &digest)?;
    }
    Ok(digest)
}

/// Follows symlinks to files. Follows a symlink to a directory only at the root, since nested ones can form cycles.
fn list_files(path: PathBuf, link_metadata: Option<Metadata>, files: &mut Vec<(PathBuf, Metadata)>) {
    let is_link = link_metadata.as_ref().is_some_and(Metadata::is_symlink);
    let Some(metadata) = link_metadata.filter(|_| !is_link).or_else(|| path.metadata().ok()) else { return };
    if metadata.is_file() {
        files.push((path, metadata));
    } else if !is_link && !path.ends_with("__pycache__") {
        for entry in std::fs::read_dir(&path).into_iter().flatten().flatten() {
            list_files(entry.path(), entry.metadata().ok(), files);
        }
    }
}

/// Returns the result of `compute_value`, which is called again only after one of `paths` is written, replaced, created
/// or removed. `memo_key` must identify the computation and all its other inputs. Errors are not cached.
pub fn memoize<T: Serialize + DeserializeOwned>(
    cache: &Cache,
    memo_key: &str,
    paths: &[impl AsRef<Path>],
    compute_value: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let mut hasher = Hasher::default();
    hasher.update(memo_key);
    for path in paths {
        hasher.update([0]);
        hasher.update(std::path::absolute(path)?.as_os_str().as_encoded_bytes());
    }
    let name = hasher.finish();
    let metadata: Vec<_> = paths.iter().map(|path| path.as_ref().metadata().ok()).collect();
    let stamps: Vec<Option<FileStamp>> =
        metadata.iter().map(|metadata| metadata.as_ref().map(FileStamp::from_metadata)).collect();
    if let Some((recorded_stamps, value)) = cache.read_record::<(Vec<Option<FileStamp>>, T)>(CacheArea::Memos, name)
        && recorded_stamps == stamps
    {
        return Ok(value);
    }
    let is_stable = metadata.iter().flatten().all(is_ctime_stable);
    let value = compute_value()?;
    if is_stable {
        cache.write_record(CacheArea::Memos, name, &(stamps, &value))?;
    }
    Ok(value)
}

/// Whether the ctime is older than the file system's clock resolution, so that a further write would change it.
fn is_ctime_stable(metadata: &Metadata) -> bool {
    let clock_resolution = Duration::from_millis(if metadata.ctime_nsec() == 0 { 2000 } else { 10 });
    let change_time = Duration::new(metadata.ctime().unsigned_abs(), metadata.ctime_nsec().unsigned_abs() as u32);
    (SystemTime::UNIX_EPOCH + change_time).elapsed().is_ok_and(|age| age > clock_resolution)
}
