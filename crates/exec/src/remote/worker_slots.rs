//! The job slots of a worker's host. They are file locks, so the subtasks of all its concurrent actions share them.

use std::fs::{File, TryLockError};
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;

use crate::subtask::{EXIT_POLL_INTERVAL, SlotAllocator, SlotGuard};
use crate::{Cache, ResourceLimits};

/// The memory that is assumed for a subtask, since a worker has no history of its actions.
const SUBTASK_MEMORY_BYTES: u64 = 2 << 30;

pub(super) struct WorkerSlots(Vec<std::path::PathBuf>);

impl WorkerSlots {
    /// Creates a lock file in `cache` for each subtask that `limits` allow.
    pub(super) fn create(cache: &Cache, limits: ResourceLimits) -> Result<Self> {
        // Several hosts may mount one cache.
        let directory = cache.root().join("slots").join(&*rustix::system::uname().nodename().to_string_lossy());
        fs_err::create_dir_all(&directory)?;
        let memory_limited_count = usize::try_from(limits.max_memory_bytes / SUBTASK_MEMORY_BYTES)?;
        let slot_count = limits.max_jobs.min(memory_limited_count).max(1);
        let paths: Vec<_> = (0..slot_count).map(|index| directory.join(index.to_string())).collect();
        for path in &paths {
            fs_err::OpenOptions::new().append(true).create(true).open(path)?;
        }
        Ok(Self(paths))
    }
}

impl SlotAllocator for WorkerSlots {
    fn get_job_limit(&self) -> usize {
        self.0.len()
    }

    fn acquire_slot(&self, has_exited: &AtomicBool) -> Option<SlotGuard<'_>> {
        while !has_exited.load(Ordering::Relaxed) {
            for path in &self.0 {
                let file = File::options().append(true).create(true).open(path).ok()?;
                match file.try_lock() {
                    Ok(()) => return Some(Box::new(file)),
                    Err(TryLockError::WouldBlock) => {}
                    Err(TryLockError::Error(_)) => return None,
                }
            }
            std::thread::sleep(EXIT_POLL_INTERVAL);
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn actions_of_one_host_share_slots_within_cpu_and_memory_limits() {
        let directory = tempfile::tempdir().unwrap();
        let cache = Cache::open(directory.path()).unwrap();
        let create_slots =
            |max_jobs, max_memory_bytes| WorkerSlots::create(&cache, ResourceLimits { max_jobs, max_memory_bytes });
        let limits = [(8, 64 << 30), (8, 6 << 30), (8, 0)];
        assert_eq!(limits.map(|(jobs, bytes)| create_slots(jobs, bytes).unwrap().get_job_limit()), [8, 3, 1]);

        let (slots, has_exited) = (create_slots(2, u64::MAX).unwrap(), AtomicBool::new(false));
        let _guards = [slots.acquire_slot(&has_exited).unwrap(), slots.acquire_slot(&has_exited).unwrap()];
        let other_slots = create_slots(3, u64::MAX).unwrap();
        let is_free = |path: &std::path::PathBuf| File::open(path).unwrap().try_lock().is_ok();
        assert_eq!(Vec::from_iter(other_slots.0.iter().map(is_free)), [false, false, true]);
    }
}
