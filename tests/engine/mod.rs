//! The engine, through the library, with shell commands as actions.

mod caching;
mod failures;
mod isolation;
mod properties;
mod scheduling;

use std::path::PathBuf;
use std::time::Duration;

use omni_exec::{
    Action, ActionGraph, ActionId, ActionInput, Cache, ExecutionOptions, FailureReason, GraphResult, ResourceLimits,
    SilentProgress,
};

use crate::common::wait_until;

/// A cache, and a directory outside the private directories where actions write traces.
struct EngineFixture {
    context: crate::common::TestContext,
    options: ExecutionOptions,
}

impl EngineFixture {
    fn new() -> Self {
        let options = ExecutionOptions {
            limits: ResourceLimits { max_jobs: 4, max_memory_bytes: 64 << 30 },
            explain: true,
            ..ExecutionOptions::default()
        };
        Self { context: crate::common::TestContext::with_empty_cache(), options }
    }

    fn open_cache(&self) -> Cache {
        Cache::open(self.context.get_cache_directory()).unwrap()
    }

    /// An action that runs `script`, with the traces' directory in `$T`, and must write `out`.
    fn create_shell_action(&self, label: &str, script: &str) -> Action {
        let mut action = Action::new("test", label);
        action.argv = ["sh", "-ec", script, label].map(String::from).into();
        action.env.insert("T".into(), self.context.resolve_path("").display().to_string());
        action.outputs.push("out".into());
        action
    }

    fn run(&self, graph: &ActionGraph) -> GraphResult {
        omni_exec::execute_graph(graph, &self.open_cache(), &self.options, &mut SilentProgress).unwrap()
    }

    fn run_action(&self, action: Action) -> GraphResult {
        self.run(&create_graph([action]))
    }

    /// The words that actions have appended to `$T/trace`.
    fn read_trace(&self) -> Vec<String> {
        std::fs::read_to_string(self.context.resolve_path("trace"))
            .unwrap_or_default()
            .split_whitespace()
            .map(String::from)
            .collect()
    }

    fn list_cache_files(&self, area: &str) -> Vec<PathBuf> {
        let entries = walkdir::WalkDir::new(self.open_cache().root().join(area)).into_iter().flatten();
        entries.filter(|entry| entry.file_type().is_file()).map(|entry| entry.path().to_owned()).collect()
    }
}

const FIRST_ACTION: ActionId = ActionId(0);
const SECOND_ACTION: ActionId = ActionId(1);

fn create_graph(actions: impl IntoIterator<Item = Action>) -> ActionGraph {
    ActionGraph { actions: actions.into_iter().collect(), ..ActionGraph::default() }
}

fn with_input(mut action: Action, path: &str, input: ActionInput) -> Action {
    action.inputs.insert(path.into(), input);
    action
}

fn create_output_input(id: ActionId) -> ActionInput {
    ActionInput::Output(id, "out".into())
}

fn read_output_text(run: &GraphResult, id: ActionId) -> String {
    String::from_utf8(run.read_output(id, "out").unwrap()).unwrap()
}

#[track_caller]
fn get_failure_reason(run: &GraphResult, id: ActionId) -> FailureReason {
    run[id].get_failure().expect("it should have failed").reason.clone()
}
