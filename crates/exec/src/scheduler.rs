//! Tracks the state of each action in a graph. All state transitions happen on one thread.
//!
//! When an action's dependencies have finished, its key is computed. It then reuses the result of an action with the
//! same key, or a cached result, or is passed to `dispatch`.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use anyhow::{Result, ensure};
use omni_core::digest::Digest;
use rayon::prelude::*;

use crate::key::PreparedAction;
use crate::outputs::ActionOutputs;
use crate::remote::RemoteMode;
use crate::{ActionGraph, ActionId, ActionResult, ActionStatus, Cache, ExecutionOptions, FailureReason, history};

/// Smaller batches cost less than waking a thread.
const MIN_LOOKUPS_PER_THREAD: usize = 32;

/// Receives progress events, on the thread that executes the graph.
pub trait ProgressListener {
    fn on_started(&mut self, _id: ActionId) {}
    /// The action was killed, and will be retried with at most `job_limit` concurrent jobs.
    fn on_retry(&mut self, _id: ActionId, _job_limit: usize) {}
    /// A non-fatal remote error occurred.
    fn on_warning(&mut self, _text: &str) {}
    /// Called once for every action, unless the run is canceled.
    fn on_finished(&mut self, _id: ActionId, _result: &ActionResult) {}
}

pub struct SilentProgress;

impl ProgressListener for SilentProgress {}

/// An action that missed the cache.
pub(super) struct PendingAction<'a> {
    pub prepared_action: PreparedAction<'a>,
    pub key: Digest,
    pub explanation: Option<String>,
}

pub(super) struct Scheduler<'a> {
    pub graph: &'a ActionGraph,
    pub cache: &'a Cache,
    pub options: &'a ExecutionOptions,
    pub progress: &'a mut dyn ProgressListener,
    pub start_time: Instant,
    pub dependents: Vec<Vec<ActionId>>,
    /// For each action, the number of dependencies without a result.
    pending_dependency_counts: Vec<usize>,
    /// Actions whose dependencies all have results, and that have no key yet.
    unblocked_actions: Vec<ActionId>,
    /// The first action with each key.
    leaders: HashMap<Digest, ActionId>,
    /// Actions that wait for a leader's result.
    followers: HashMap<ActionId, Vec<(ActionId, PreparedAction<'a>)>>,
    /// Leaders that missed the cache and are not in the queue yet.
    pub cache_misses: Vec<ActionId>,
    /// Local cache hits to upload if the server does not have them.
    pub pending_uploads: Vec<(PreparedAction<'a>, Arc<ActionOutputs>)>,
    pub pending_actions: HashMap<ActionId, Arc<PendingAction<'a>>>,
    pub results: Vec<Option<ActionResult>>,
}

impl<'a> Scheduler<'a> {
    pub fn new(
        graph: &'a ActionGraph,
        cache: &'a Cache,
        options: &'a ExecutionOptions,
        progress: &'a mut dyn ProgressListener,
    ) -> Result<Self> {
        let action_count = graph.actions.len();
        let mut dependents = vec![Vec::new(); action_count];
        let mut pending_dependency_counts = Vec::with_capacity(action_count);
        for (index, action) in graph.actions.iter().enumerate() {
            let dependencies = action.collect_dependencies();
            for dependency in &dependencies {
                ensure!(dependency.0 < index, "`{}` depends on a later action in the graph", action.label);
                dependents[dependency.0].push(ActionId(index));
            }
            pending_dependency_counts.push(dependencies.len());
            if let Some(pool) = &action.pool {
                let has_slots = graph.pools.get(pool).is_some_and(|slots| !slots.is_empty());
                ensure!(has_slots, "`{}` needs a slot of the pool `{pool}`, which has none", action.label);
                let (label, slot_count) = (&action.label, action.pool_slot_count);
                ensure!(
                    slot_count <= graph.pools[pool].len(),
                    "`{label}` needs {slot_count} slots of the pool `{pool}`"
                );
            }
        }
        Ok(Self {
            graph,
            cache,
            options,
            progress,
            start_time: Instant::now(),
            dependents,
            unblocked_actions: (0..action_count)
                .filter(|index| pending_dependency_counts[*index] == 0)
                .map(ActionId)
                .collect(),
            pending_dependency_counts,
            leaders: HashMap::with_capacity(action_count),
            followers: HashMap::new(),
            cache_misses: Vec::new(),
            pending_uploads: Vec::new(),
            pending_actions: HashMap::new(),
            results: vec![None; action_count],
        })
    }

    pub(crate) fn is_canceled(&self) -> bool {
        self.options.cancel_flag.load(Ordering::Relaxed)
    }

    /// Resolves unblocked actions from the cache until only cache misses remain.
    pub(crate) fn resolve_unblocked_actions(&mut self) {
        while !self.unblocked_actions.is_empty() && !self.is_canceled() {
            let unblocked_actions = std::mem::take(&mut self.unblocked_actions);
            let leaders: Vec<_> = unblocked_actions.into_iter().filter_map(|id| self.prepare_action(id)).collect();
            let cache = self.cache;
            let lookup_leader = |(_, prepared_action, key): &(ActionId, PreparedAction, Digest)| {
                lookup_valid_result(cache, prepared_action, *key)
            };
            let cached_outputs: Vec<_> =
                leaders.par_iter().with_min_len(MIN_LOOKUPS_PER_THREAD).map(lookup_leader).collect();
            for ((id, prepared_action, key), outputs) in leaders.into_iter().zip(cached_outputs) {
                match outputs {
                    Some(outputs) => self.record_cache_hit(id, prepared_action, outputs),
                    None => self.record_cache_miss(id, prepared_action, key),
                }
            }
        }
    }

    /// Returns the prepared action and its key if `id` is the first with that key. Otherwise finishes it, or attaches
    /// it to its leader.
    fn prepare_action(&mut self, id: ActionId) -> Option<(ActionId, PreparedAction<'a>, Digest)> {
        let action = &self.graph.actions[id.0];
        let get_outputs = |id: ActionId| Some((id, self.results[id.0].as_ref()?.outputs.clone()?));
        let Some(dependency_outputs) = action.collect_dependencies().into_iter().map(get_outputs).collect() else {
            self.record_finished(id, ActionResult::default());
            return None;
        };
        let prepared_action = PreparedAction { action, dependency_outputs };
        if let Some((producer, path)) = prepared_action.find_missing_input() {
            let reason = format!("input `{path}` is not an output of `{}`", self.graph.actions[producer.0].label);
            let status = ActionStatus::Failed(FailureReason::Other(reason).into());
            self.record_finished(id, ActionResult { status, ..Default::default() });
            return None;
        }
        let key = prepared_action.compute_key();
        let leader = *self.leaders.entry(key).or_insert(id);
        if leader != id {
            self.attach_to_leader(id, prepared_action, leader);
            return None;
        }
        Some((id, prepared_action, key))
    }

    fn record_cache_hit(&mut self, id: ActionId, prepared_action: PreparedAction<'a>, outputs: ActionOutputs) {
        let outputs = Arc::new(outputs);
        if self.options.remote.as_ref().is_some_and(|remote| remote.mode == RemoteMode::Upload)
            && outputs.is_shareable()
        {
            self.pending_uploads.push((prepared_action, outputs.clone()));
        }
        self.record_finished(
            id,
            ActionResult { status: ActionStatus::Cached, outputs: Some(outputs), ..Default::default() },
        );
    }

    fn record_cache_miss(&mut self, id: ActionId, prepared_action: PreparedAction<'a>, key: Digest) {
        let explanation = self.options.explain.then(|| history::explain_cache_miss(self.cache, &prepared_action, key));
        self.pending_actions.insert(id, Arc::new(PendingAction { prepared_action, key, explanation }));
        self.cache_misses.push(id);
    }

    /// Assigns the result of `leader` to `id`, immediately or when `leader` finishes.
    fn attach_to_leader(&mut self, id: ActionId, prepared_action: PreparedAction<'a>, leader: ActionId) {
        let Some(result) = self.results[leader.0].clone() else {
            return self.followers.entry(leader).or_default().push((id, prepared_action));
        };
        if let (ActionStatus::Executed, Some(outputs)) = (&result.status, &result.outputs) {
            // This action may be the leader in a later build. History is advisory, so a write error is ignored.
            let subtask_duration = result.subtasks.iter().map(|subtask| subtask.duration).sum();
            let key = self.pending_actions[&leader].key;
            history::record_execution(self.cache, &prepared_action, key, outputs, subtask_duration).ok();
        }
        self.record_finished(id, ActionResult { duplicate_of: Some(leader), ..result });
    }

    pub(crate) fn record_finished(&mut self, id: ActionId, result: ActionResult) {
        self.progress.on_finished(id, &result);
        self.results[id.0] = Some(result);
        for dependent in &self.dependents[id.0] {
            self.pending_dependency_counts[dependent.0] -= 1;
            if self.pending_dependency_counts[dependent.0] == 0 {
                self.unblocked_actions.push(*dependent);
            }
        }
        for (follower, prepared_action) in self.followers.remove(&id).unwrap_or_default() {
            self.attach_to_leader(follower, prepared_action, id);
        }
    }
}

pub(super) fn lookup_valid_result(
    cache: &Cache,
    prepared_action: &PreparedAction,
    key: Digest,
) -> Option<ActionOutputs> {
    let outputs = prepared_action.action.cacheable.then(|| cache.lookup_result(key))??;
    outputs.discovered_inputs.are_unchanged(cache, prepared_action.action).then_some(outputs)
}
