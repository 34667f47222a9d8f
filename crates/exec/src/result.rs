//! The result of each action in a graph, and access to its outputs.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use omni_core::digest::Digest;

use crate::outputs::{ActionOutputs, OutputNode};
use crate::remote::TransferStats;
use crate::{ActionFailure, ActionId, Cache, SubtaskResult};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum ActionStatus {
    Cached,
    Executed,
    Failed(ActionFailure),
    /// A dependency failed, or the run was interrupted.
    #[default]
    Skipped,
}

#[derive(Debug, Clone, Default)]
pub struct ActionResult {
    pub status: ActionStatus,
    /// The action with the same key whose result this one reuses. Count and report only that action.
    pub duplicate_of: Option<ActionId>,
    /// The start time, relative to the start of the run.
    pub start_offset: Duration,
    /// The execution time in this run: zero for a cached or skipped action.
    pub duration: Duration,
    /// The reason for the cache miss, if `--explain` is set.
    pub explanation: Option<String>,
    /// Whether the result came from the remote cache.
    pub is_remote_cache_hit: bool,
    /// The name of the remote worker, or `None` for local execution.
    pub worker: Option<String>,
    /// The subtasks of a successful local execution.
    pub subtasks: Vec<SubtaskResult>,
    pub(super) outputs: Option<Arc<ActionOutputs>>,
}

impl ActionResult {
    pub fn is_success(&self) -> bool {
        self.outputs.is_some()
    }

    pub fn get_failure(&self) -> Option<&ActionFailure> {
        if let ActionStatus::Failed(failure) = &self.status { Some(failure) } else { None }
    }

    /// Returns the peak memory in bytes of the execution, which may belong to an earlier run.
    pub fn get_peak_memory_bytes(&self) -> Option<u64> {
        self.outputs.as_ref().map(|outputs| outputs.peak_memory_bytes)
    }
}

/// Actions with equal keys count once.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Serialize)]
pub struct ActionCounts {
    #[serde(rename = "ran")]
    pub executed_count: usize,
    #[serde(rename = "cached")]
    pub cached_count: usize,
    #[serde(rename = "failed")]
    pub failed_count: usize,
    #[serde(rename = "skipped")]
    pub skipped_count: usize,
}

/// A finished run: `run[id]` is an action's result. Outputs are named by their path in the private directory.
#[derive(Debug)]
pub struct GraphResult {
    /// The bytes sent to and received from the server.
    pub traffic: TransferStats,
    pub(super) cache: Cache,
    pub(super) results: Vec<ActionResult>,
}

impl std::ops::Index<ActionId> for GraphResult {
    type Output = ActionResult;

    fn index(&self, id: ActionId) -> &ActionResult {
        &self.results[id.0]
    }
}

impl GraphResult {
    /// Iterates over the results, omitting duplicates of another action.
    pub fn iter_distinct(&self) -> impl Iterator<Item = (ActionId, &ActionResult)> {
        let results = self.results.iter().enumerate().map(|(index, result)| (ActionId(index), result));
        results.filter(|(_, result)| result.duplicate_of.is_none())
    }

    pub fn iter_failures(&self) -> impl Iterator<Item = (ActionId, &ActionFailure)> {
        self.iter_distinct().filter_map(|(id, result)| Some((id, result.get_failure()?)))
    }

    pub fn count_actions(&self) -> ActionCounts {
        let mut counts = ActionCounts::default();
        for (_, result) in self.iter_distinct() {
            match result.status {
                ActionStatus::Executed => counts.executed_count += 1,
                ActionStatus::Cached => counts.cached_count += 1,
                ActionStatus::Failed(_) => counts.failed_count += 1,
                ActionStatus::Skipped => counts.skipped_count += 1,
            }
        }
        counts
    }

    /// Returns the combined stdout and stderr of the action `id`, whether it was executed, failed or was cached.
    pub fn read_log(&self, id: ActionId) -> Result<String> {
        let mut bytes = Vec::new();
        if let Some(path) = self[id].get_failure().and_then(|failure| failure.log_path.as_ref()) {
            bytes = fs_err::read(path)?;
        } else if let Some(digest) = self[id].outputs.as_ref().and_then(|outputs| outputs.log) {
            self.cache.copy_blob(digest, &mut bytes)?;
        }
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// Returns the digest of the output file `path`, without reading it.
    pub fn get_output_digest(&self, id: ActionId, path: &str) -> Result<Digest> {
        match self.get_outputs(id, path)?.nodes.get(path) {
            Some(OutputNode::File { digest, .. }) => Ok(*digest),
            _ => bail!("the action has no output file `{path}`"),
        }
    }

    pub fn read_output(&self, id: ActionId, path: &str) -> Result<Vec<u8>> {
        self.cache.read_blob(self.get_output_digest(id, path)?)
    }

    /// The files below an output directory, relative to it.
    pub fn list_output_files(&self, id: ActionId, directory: &str) -> Result<Vec<&str>> {
        let files = self
            .get_outputs(id, directory)?
            .iter_subtree(directory)
            .filter(|(_, node)| matches!(node, OutputNode::File { .. }));
        Ok(files.map(|(name, _)| name).collect())
    }

    /// Copies the output `path` to `destination`. Each file is verified, and replaces an existing one atomically.
    pub fn copy_output(&self, id: ActionId, path: &str, destination: &Path) -> Result<()> {
        self.cache.restore_output(self.get_outputs(id, path)?, path, destination)
    }

    fn get_outputs(&self, id: ActionId, path: &str) -> Result<&ActionOutputs> {
        self[id].outputs.as_deref().with_context(|| format!("the action that produces `{path}` did not succeed"))
    }
}
