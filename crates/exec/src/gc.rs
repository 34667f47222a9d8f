//! Cache statistics, and garbage collection of the least recently used results.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use omni_core::digest::{Digest, encode_hex};
use omni_core::files;
use rayon::prelude::*;
use serde::Serialize;

use crate::cache::{CacheArea, CachedResult, decode_record};
use crate::{Cache, remove_directory};

#[derive(Debug, Serialize)]
pub struct CacheStats {
    pub path: PathBuf,
    #[serde(rename = "results")]
    pub result_count: usize,
    #[serde(rename = "blobs")]
    pub blob_count: usize,
    #[serde(rename = "bytes")]
    pub size_bytes: u64,
}

const DAY: Duration = Duration::from_hours(24);

/// Garbage collection retains results used within `max_age`, most recent first, up to `max_bytes`.
#[derive(Debug, Clone, Copy)]
pub struct RetentionPolicy {
    pub max_bytes: u64,
    pub max_age: Duration,
    /// Results used more recently than this are retained even beyond `max_bytes`.
    pub min_age: Duration,
}

impl RetentionPolicy {
    /// Retains one week of results, so that a matrix larger than `max_bytes` is not recompiled every night.
    const AUTOMATIC: Self = Self { max_bytes: 20 << 30, max_age: Duration::MAX, min_age: DAY.saturating_mul(7) };
}

#[derive(Debug, Serialize)]
pub struct GcReport {
    #[serde(rename = "removed_results")]
    pub removed_result_count: usize,
    pub freed_bytes: u64,
    #[serde(rename = "kept")]
    pub retained_stats: CacheStats,
}

struct CacheFile {
    area: CacheArea,
    name: Digest,
    size_bytes: u64,
    age: Duration,
}

impl Cache {
    pub fn compute_stats(&self) -> CacheStats {
        self.summarize_files(&self.list_files())
    }

    /// Takes the exclusive lock and applies `policy`. Calls `notify_waiting` first if a build holds the lock.
    pub fn collect_garbage(self, policy: RetentionPolicy, notify_waiting: impl FnOnce()) -> Result<GcReport> {
        self.lock_file.unlock()?;
        if self.lock_file.try_lock().is_err() {
            notify_waiting();
            self.lock_file.lock()?;
        }
        self.apply_retention_policy(policy)
    }

    /// Applies the automatic retention policy at most once a day. Does nothing if another build holds the lock.
    pub fn collect_garbage_if_due(self) -> Result<Option<GcReport>> {
        let marker = self.root().join("tidied");
        let age = marker.metadata().and_then(|marker| marker.modified()).ok().and_then(|time| time.elapsed().ok());
        if age.is_some_and(|age| age < DAY) || self.lock_file.unlock().is_err() || self.lock_file.try_lock().is_err() {
            return Ok(None);
        }
        files::write_atomic(&marker, "", 0o644)?;
        (self.compute_stats().size_bytes > RetentionPolicy::AUTOMATIC.max_bytes)
            .then(|| self.apply_retention_policy(RetentionPolicy::AUTOMATIC))
            .transpose()
    }

    /// The caller must hold the exclusive lock.
    fn apply_retention_policy(&self, policy: RetentionPolicy) -> Result<GcReport> {
        let (blobs, records): (Vec<_>, Vec<_>) =
            self.list_files().into_iter().partition(|file| file.area == CacheArea::Blobs);
        let (mut retained_files, mut expired_files, referenced_blobs) = self.partition_records(records, &blobs, policy);
        for blob in blobs {
            if referenced_blobs.contains(&blob.name) { &mut retained_files } else { &mut expired_files }.push(blob);
        }
        expired_files.par_iter().try_for_each(|file| fs_err::remove_file(self.get_entry_path(file.area, file.name)))?;
        for temporary_entry in fs_err::read_dir(self.get_temporary_directory())? {
            let path = temporary_entry?.path();
            fs_err::remove_file(&path).unwrap_or_else(|_| remove_directory(&path));
        }
        let memo_entries = std::fs::read_dir(self.get_memo_directory()).into_iter().flatten().flatten();
        memo_entries.filter(|entry| entry.file_name().len() != 2).for_each(|entry| remove_directory(&entry.path()));
        let CacheStats { result_count, size_bytes, .. } = self.summarize_files(&expired_files);
        Ok(GcReport {
            removed_result_count: result_count,
            freed_bytes: size_bytes,
            retained_stats: self.summarize_files(&retained_files),
        })
    }

    /// Returns the retained records, the expired records, and the blobs that the retained records reference.
    fn partition_records(
        &self,
        mut records: Vec<CacheFile>,
        blobs: &[CacheFile],
        policy: RetentionPolicy,
    ) -> (Vec<CacheFile>, Vec<CacheFile>, HashSet<Digest>) {
        records.sort_by_key(|record| record.age);
        let sizes: HashMap<Digest, u64> = blobs.iter().map(|blob| (blob.name, blob.size_bytes)).collect();
        let read_blobs_if_usable = |record: &CacheFile| {
            let is_recent = record.age < policy.max_age && policy.max_bytes > 0;
            let record_blobs = is_recent.then(|| self.read_referenced_blobs(record)).flatten()?;
            record_blobs.iter().all(|blob| sizes.contains_key(blob)).then_some(record_blobs)
        };
        let record_blobs: Vec<_> = records.par_iter().map(read_blobs_if_usable).collect();

        let (mut retained_files, mut expired_files, mut referenced_blobs, mut total_bytes) =
            (Vec::new(), Vec::new(), HashSet::new(), 0);
        for (record, record_blobs) in records.into_iter().zip(record_blobs) {
            if let Some(record_blobs) = record_blobs {
                total_bytes +=
                    record.size_bytes + record_blobs.difference(&referenced_blobs).map(|blob| sizes[blob]).sum::<u64>();
                if total_bytes <= policy.max_bytes || record.age < policy.min_age {
                    referenced_blobs.extend(record_blobs);
                    retained_files.push(record);
                    continue;
                }
            }
            expired_files.push(record);
        }
        (retained_files, expired_files, referenced_blobs)
    }

    /// Returns the blobs that `record` references, without updating its access time; `None` if it is corrupt.
    fn read_referenced_blobs(&self, record: &CacheFile) -> Option<HashSet<Digest>> {
        if record.area != CacheArea::Results {
            return Some(HashSet::new());
        }
        let entry: CachedResult =
            decode_record(record.name, &std::fs::read(self.get_entry_path(record.area, record.name)).ok()?)?;
        Some(entry.outputs.list_blobs().collect())
    }

    fn summarize_files(&self, files: &[CacheFile]) -> CacheStats {
        let count_files = |area| files.iter().filter(|file| file.area == area).count();
        let size_bytes = files.iter().map(|file| file.size_bytes).sum();
        CacheStats {
            path: self.root().into(),
            result_count: count_files(CacheArea::Results),
            blob_count: count_files(CacheArea::Blobs),
            size_bytes,
        }
    }

    fn list_files(&self) -> Vec<CacheFile> {
        let areas = [CacheArea::Results, CacheArea::Blobs, CacheArea::History, CacheArea::Memos];
        let shards: Vec<_> =
            areas.into_iter().flat_map(|area| (0..=u8::MAX).map(move |shard_index| (area, shard_index))).collect();
        let now = SystemTime::now();
        shards.into_par_iter().flat_map_iter(|(area, shard_index)| self.list_shard(area, shard_index, now)).collect()
    }

    /// Lists the files whose digest begins with the byte `shard_index`. Files with other names are ignored.
    fn list_shard(&self, area: CacheArea, shard_index: u8, now: SystemTime) -> impl Iterator<Item = CacheFile> {
        let read_cache_file = move |entry: std::fs::DirEntry| {
            let text = entry.file_name().into_string().ok()?;
            let name: Digest = text.parse().ok()?;
            let is_cache_file = name.0[0] == shard_index && !text.bytes().any(|digit| digit.is_ascii_uppercase());
            let metadata = entry.metadata().ok().filter(|metadata| is_cache_file && metadata.is_file())?;
            let age = now.duration_since(metadata.modified().ok()?).unwrap_or_default();
            Some(CacheFile { area, name, size_bytes: metadata.len(), age })
        };
        std::fs::read_dir(self.get_area_directory(area).join(encode_hex(&[shard_index])))
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(read_cache_file)
    }
}
