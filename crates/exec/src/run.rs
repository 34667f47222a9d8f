//! Executes a graph: looks its actions up in the cache, and dispatches the misses.

use anyhow::Result;

use crate::remote::RemoteClient;
use crate::scheduler::Scheduler;
use crate::{ActionGraph, Cache, ExecutionOptions, GraphResult, ProgressListener, dispatch};

/// Executes every action whose dependencies succeed. Returns an error for a malformed `graph` or an unusable execution
/// server; action failures are in the result.
pub fn execute_graph(
    graph: &ActionGraph,
    cache: &Cache,
    options: &ExecutionOptions,
    progress: &mut dyn ProgressListener,
) -> Result<GraphResult> {
    let mut scheduler = Scheduler::new(graph, cache, options, progress)?;
    scheduler.resolve_unblocked_actions();
    let remote = options.remote.as_ref().map(|settings| RemoteClient::new(settings, cache, options));
    if !scheduler.cache_misses.is_empty() || !scheduler.pending_uploads.is_empty() {
        dispatch::dispatch_actions(&mut scheduler, remote.as_ref());
    }
    if let Some(error) = remote.as_ref().and_then(RemoteClient::get_fatal_error) {
        return Err(error);
    }
    let results = scheduler.results.into_iter().map(Option::unwrap_or_default).collect();
    Ok(GraphResult {
        traffic: remote.as_ref().map(RemoteClient::get_traffic).unwrap_or_default(),
        cache: cache.clone(),
        results,
    })
}
