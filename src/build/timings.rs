//! Where a build's time went: its critical path, and a trace in Chrome's Trace Event format.

use std::time::Duration;

use omni_exec::{ActionGraph, ActionId, ActionStatus, GraphResult};
use serde_json::{Value, json};

use super::report::BuildReport;
use super::summary::ActionSpan;

/// Returns the executed actions of the chain that ends last, in which each waited for its latest dependency.
pub(super) fn find_critical_path(graph: &ActionGraph, run: &GraphResult) -> Vec<ActionSpan> {
    let was_executed = |id: ActionId| matches!(run[id].status, ActionStatus::Executed | ActionStatus::Failed(_));
    let mut end_times: Vec<Duration> = Vec::with_capacity(graph.actions.len());
    let mut predecessors = Vec::with_capacity(graph.actions.len());
    for (index, action) in graph.actions.iter().enumerate() {
        let predecessor = action.collect_dependencies().into_iter().max_by_key(|id| end_times[id.0]);
        let result = &run[ActionId(index)];
        end_times.push(if was_executed(ActionId(index)) {
            result.start_offset + result.duration
        } else {
            predecessor.map_or(Duration::ZERO, |id| end_times[id.0])
        });
        predecessors.push(predecessor);
    }
    let last_id = (0..end_times.len()).map(ActionId).max_by_key(|id| end_times[id.0]);
    let ids = std::iter::successors(last_id, |id| predecessors[id.0]).filter(|id| was_executed(*id));
    let mut spans: Vec<_> = ids.map(|id| ActionSpan::from_action(graph, run, id)).collect();
    spans.reverse();
    spans
}

/// Returns a span for each device compile that ran locally or was restored from the cache.
pub(super) fn list_device_compiles(graph: &ActionGraph, run: &GraphResult) -> Vec<ActionSpan> {
    let subtasks =
        run.iter_distinct().flat_map(|(id, result)| result.subtasks.iter().map(move |subtask| (id, subtask)));
    subtasks
        .map(|(id, subtask)| ActionSpan {
            label: format!("{}, {}", graph.actions[id.0].label, subtask.label),
            class: if subtask.is_cached { "cached device compile" } else { "device compile" }.into(),
            start_seconds: subtask.start_offset.as_secs_f64(),
            duration_seconds: subtask.duration.as_secs_f64(),
            has_failed: false,
        })
        .collect()
}

impl BuildReport {
    /// Returns the trace. Actions and device compiles are two processes, whose threads are rows without overlaps.
    pub(crate) fn create_trace(&self) -> Value {
        let mut events = Vec::new();
        for (process_id, name, spans) in [(1, "Actions", &self.timeline), (2, "Device compiles", &self.device_compiles)]
        {
            events.push(json!({ "ph": "M", "name": "process_name", "pid": process_id, "args": { "name": name } }));
            for (lane_index, lane) in assign_lanes(spans).into_iter().enumerate() {
                events.extend(lane.into_iter().map(|span| {
                    json!({
                        "ph": "X", "name": span.label, "cat": span.class, "pid": process_id, "tid": lane_index + 1,
                        "ts": span.start_seconds * 1e6, "dur": span.duration_seconds * 1e6,
                        "args": { "failed": span.has_failed },
                    })
                }));
            }
        }
        json!({ "traceEvents": events })
    }
}

/// Puts each span in the first lane that is free when it starts.
pub(crate) fn assign_lanes(spans: &[ActionSpan]) -> Vec<Vec<&ActionSpan>> {
    let mut spans: Vec<&ActionSpan> = spans.iter().collect();
    spans.sort_by(|a, b| a.start_seconds.total_cmp(&b.start_seconds));
    let mut lanes: Vec<Vec<&ActionSpan>> = Vec::new();
    for span in spans {
        match lanes.iter_mut().find(|lane| {
            lane.last().is_none_or(|last| last.start_seconds + last.duration_seconds <= span.start_seconds)
        }) {
            Some(lane) => lane.push(span),
            None => lanes.push(vec![span]),
        }
    }
    lanes
}
