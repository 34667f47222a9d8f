//! Action counts and timings of a build.

use omni_exec::{ActionCounts, ActionGraph, ActionId, ActionResult, ActionStatus, GraphResult};
use serde::{Deserialize, Serialize};

const MAX_SLOWEST_KERNELS: usize = 5;

#[derive(Debug, Serialize)]
pub struct BuildActionCounts {
    #[serde(flatten)]
    pub counts: ActionCounts,
    #[serde(rename = "kernels_compiled")]
    pub compiled_kernel_count: usize,
    /// The device compiles of the kernel actions that ran on this machine.
    #[serde(rename = "device_compiles_ran")]
    pub executed_compile_count: usize,
    #[serde(rename = "device_compiles_cached")]
    pub cached_compile_count: usize,
}

#[derive(Debug, Serialize)]
pub struct SlowKernel {
    pub label: String,
    #[serde(rename = "seconds")]
    pub duration_seconds: f64,
    /// Each tiling key is a separate compilation within the kernel action.
    #[serde(rename = "tiling_keys")]
    pub tiling_key_count: Option<usize>,
}

/// An action that ran; `start` and the duration are in seconds.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ActionSpan {
    pub label: String,
    pub class: String,
    #[serde(rename = "start")]
    pub start_seconds: f64,
    #[serde(rename = "seconds")]
    pub duration_seconds: f64,
    #[serde(rename = "failed")]
    pub has_failed: bool,
}

impl BuildActionCounts {
    pub(super) fn from_run(graph: &ActionGraph, run: &GraphResult) -> Self {
        let count_subtasks = |is_cached| {
            let subtasks = run.iter_distinct().flat_map(|(_, result)| &result.subtasks);
            subtasks.filter(|subtask| subtask.is_cached == is_cached).count()
        };
        Self {
            counts: run.count_actions(),
            compiled_kernel_count: iter_compiled_kernels(graph, run).count(),
            executed_compile_count: count_subtasks(false),
            cached_compile_count: count_subtasks(true),
        }
    }
}

impl ActionSpan {
    pub(super) fn from_action(graph: &ActionGraph, run: &GraphResult, id: ActionId) -> Self {
        Self {
            label: graph.actions[id.0].label.clone(),
            class: graph.actions[id.0].class.to_owned(),
            start_seconds: run[id].start_offset.as_secs_f64(),
            duration_seconds: run[id].duration.as_secs_f64(),
            has_failed: !run[id].is_success(),
        }
    }
}

fn iter_compiled_kernels<'a>(
    graph: &ActionGraph,
    run: &'a GraphResult,
) -> impl Iterator<Item = (ActionId, &'a ActionResult)> {
    run.iter_distinct()
        .filter(|(id, result)| result.status == ActionStatus::Executed && graph.actions[id.0].class == "kernel")
}

pub(super) fn find_slowest_kernels(graph: &ActionGraph, run: &GraphResult) -> Vec<SlowKernel> {
    let mut kernels: Vec<_> = iter_compiled_kernels(graph, run).collect();
    kernels.sort_by_key(|(_, result)| std::cmp::Reverse(result.duration));
    let create_entry = |&(id, result): &(ActionId, &ActionResult)| SlowKernel {
        label: graph.actions[id.0].label.clone(),
        duration_seconds: result.duration.as_secs_f64(),
        tiling_key_count: count_tiling_keys(graph, run, id),
    };
    kernels.iter().take(MAX_SLOWEST_KERNELS).map(create_entry).collect()
}

/// Counts the `kernelList` entries of the kernel's JSON, an output of the kernel action or of its first dependent.
fn count_tiling_keys(graph: &ActionGraph, run: &GraphResult, kernel: ActionId) -> Option<usize> {
    let dependent_action = (kernel.0..graph.actions.len())
        .map(ActionId)
        .find(|id| graph.actions[id.0].collect_dependencies().contains(&kernel));
    [kernel].into_iter().chain(dependent_action).find_map(|id| {
        let mut files = graph.actions[id.0].outputs.iter().flat_map(|output| {
            let file_names = run.list_output_files(id, output).unwrap_or_default().into_iter();
            file_names.map(move |name| if name.is_empty() { output.clone() } else { format!("{output}/{name}") })
        });
        let bytes = run.read_output(id, &files.find(|path| path.ends_with(".json"))?).ok()?;
        Some(serde_json::from_slice::<serde_json::Value>(&bytes).ok()?["kernelList"].as_array()?.len())
    })
}

pub(super) fn create_timeline(graph: &ActionGraph, run: &GraphResult) -> Vec<ActionSpan> {
    let executed_actions = run
        .iter_distinct()
        .filter(|(_, result)| matches!(result.status, ActionStatus::Executed | ActionStatus::Failed(_)));
    executed_actions.map(|(id, _)| ActionSpan::from_action(graph, run, id)).collect()
}
