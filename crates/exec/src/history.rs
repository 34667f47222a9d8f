//! The last successful execution of each action, by label: its resource usage and its key fields.

use std::time::Duration;

use anyhow::Result;
use omni_core::digest::Digest;
use serde::{Deserialize, Serialize};

use crate::cache::CacheArea;
use crate::key::{KeyDescription, PreparedAction};
use crate::outputs::ActionOutputs;
use crate::{Action, Cache};

/// The maximum number of changes that an explanation lists.
const MAX_LISTED_CHANGES: usize = 5;

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct ActionResourceUsage {
    pub duration: Duration,
    #[serde(rename = "peak_memory")]
    pub peak_memory_bytes: u64,
}

/// The cost is a separate, small record, because a build with any cache miss reads it for every action.
fn compute_record_key(record_kind: &str, action: &Action) -> Digest {
    Digest::from_bytes([record_kind, action.class, &action.label].join("\0"))
}

/// `subtask_duration` is the sum over its subtasks, which unlike the elapsed time is independent of the job limit.
pub(crate) fn record_execution(
    cache: &Cache,
    prepared_action: &PreparedAction,
    key: Digest,
    outputs: &ActionOutputs,
    subtask_duration: Duration,
) -> Result<()> {
    let duration = outputs.duration.max(subtask_duration);
    let cost = ActionResourceUsage { duration, peak_memory_bytes: outputs.peak_memory_bytes };
    cache.write_record(CacheArea::History, compute_record_key("cost", prepared_action.action), &cost)?;
    cache.write_record(
        CacheArea::History,
        compute_record_key("inputs", prepared_action.action),
        &(key, prepared_action.describe_key()),
    )
}

pub(crate) fn read_cost(cache: &Cache, action: &Action) -> Option<ActionResourceUsage> {
    cache.read_record(CacheArea::History, compute_record_key("cost", action))
}

/// Describes why `prepared_action` missed the cache, by comparing its key fields with the previous execution's.
pub(crate) fn explain_cache_miss(cache: &Cache, prepared_action: &PreparedAction, key: Digest) -> String {
    if !prepared_action.action.cacheable {
        return "its result is never cached".into();
    }
    let Some((old_key, old_description)) = cache.read_record::<(Digest, KeyDescription)>(
        CacheArea::History,
        compute_record_key("inputs", prepared_action.action),
    ) else {
        return "the cache has no previous run of this action".into();
    };
    if old_key == key {
        if cache.lookup_result(key).is_some() {
            return "a file that it read outside its private directory changed".into();
        }
        return "its previous result was evicted or corrupt".into();
    }
    let changes = prepared_action.describe_key().list_changes_since(&old_description);
    match changes.len() {
        0 => "the order or structure of its inputs or outputs changed".into(),
        1..=MAX_LISTED_CHANGES => changes.join("; "),
        change_count => {
            format!("{}; and {} more", changes[..MAX_LISTED_CHANGES].join("; "), change_count - MAX_LISTED_CHANGES)
        }
    }
}
