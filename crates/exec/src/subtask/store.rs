//! Caches the outputs of subtasks, locally and on the remote server, and runs concurrent ones with equal keys once.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use anyhow::Result;
use omni_core::digest::Digest;

use super::EXIT_POLL_INTERVAL;
use crate::key::PreparedAction;
use crate::mutex::lock_mutex;
use crate::outputs::{ActionOutputs, OutputNode};
use crate::remote::{RemoteClient, RemoteMode};
use crate::{Action, Cache};

const OUTPUT_NAME: &str = "output";

/// The keys of the subtasks that are running.
#[derive(Default)]
pub struct InFlightKeys {
    keys: Mutex<HashSet<Digest>>,
    removal: Condvar,
}

/// Removes its key on drop.
pub(super) struct KeyGuard<'a>(&'a InFlightKeys, Digest);

impl InFlightKeys {
    /// Returns `None` if another subtask holds `key`.
    pub(super) fn try_lock_key(&self, key: Digest) -> Option<KeyGuard<'_>> {
        let is_inserted = lock_mutex(&self.keys).insert(key);
        is_inserted.then(|| KeyGuard(self, key))
    }

    /// Blocks until no subtask holds `key`, or `has_exited` is set.
    pub(super) fn wait_for_key(&self, key: Digest, has_exited: &AtomicBool) {
        let mut keys = lock_mutex(&self.keys);
        while keys.contains(&key) && !has_exited.load(Ordering::Relaxed) {
            keys = self.removal.wait_timeout(keys, EXIT_POLL_INTERVAL).unwrap_or_else(PoisonError::into_inner).0;
        }
    }
}

impl Drop for KeyGuard<'_> {
    fn drop(&mut self) {
        lock_mutex(&self.0.keys).remove(&self.1);
        self.0.removal.notify_all();
    }
}

pub struct SubtaskStore<'a> {
    pub cache: &'a Cache,
    pub remote: Option<&'a RemoteClient<'a>>,
    pub in_flight_keys: &'a InFlightKeys,
}

/// The cache entry of a subtask, as an action that is never executed, so that it has a local and a remote key.
pub(super) struct SubtaskEntry(Action);

impl SubtaskEntry {
    pub(super) fn new(parent: &Action, label: &str, key: Digest) -> Self {
        Self(Action {
            argv: vec!["subtask".into(), key.to_string()],
            env: parent.env.clone(),
            tools: parent.tools.clone(),
            platform: parent.platform.clone(),
            outputs: vec![OUTPUT_NAME.into()],
            ..Action::new(parent.class, format!("{}, {label}", parent.label))
        })
    }

    fn prepare_action(&self) -> PreparedAction<'_> {
        PreparedAction { action: &self.0, dependency_outputs: BTreeMap::new() }
    }

    pub(super) fn compute_key(&self) -> Digest {
        self.prepare_action().compute_key()
    }
}

impl SubtaskStore<'_> {
    /// Copies the cached output of `entry` to `path`. Returns `None` on a miss.
    pub(super) fn restore_output(&self, entry: &SubtaskEntry, path: &Path) -> Option<ActionOutputs> {
        let key = entry.compute_key();
        let fetch_result = || {
            let outputs = self.remote?.fetch_result(&entry.prepare_action())?;
            self.cache.insert_result(key, &outputs).ok().map(|()| outputs)
        };
        let outputs = self.cache.lookup_result(key).or_else(fetch_result)?;
        self.cache.restore_output(&outputs, OUTPUT_NAME, path).ok().map(|()| outputs)
    }

    /// Copies the file `path` into the cache, and returns it as the outputs of a subtask.
    pub(super) fn store_output(
        &self,
        path: &Path,
        duration: Duration,
        peak_memory_bytes: u64,
    ) -> Result<ActionOutputs> {
        let node = OutputNode::File { digest: self.cache.store_file(path)?, executable: false };
        let nodes = [(OUTPUT_NAME.into(), node)].into();
        Ok(ActionOutputs { nodes, duration, peak_memory_bytes, cacheable: true, ..Default::default() })
    }

    /// Uploads `outputs` if the run uploads results.
    pub(super) fn upload_output(&self, entry: &SubtaskEntry, outputs: &ActionOutputs, is_newly_executed: bool) {
        if let Some(remote) = self.remote.filter(|remote| remote.settings.mode == RemoteMode::Upload) {
            remote.upload_result(&entry.prepare_action(), outputs, is_newly_executed);
        }
    }
}
