//! The remote cache and remote execution, against a real server.

mod access;
mod caching;
mod execution;
mod fake_server;
pub mod farm;
mod faults;
mod protocol;
mod workspace;

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use omni_exec::remote::{RemoteCredentials, RemoteMode, RemoteSettings};
use omni_exec::{Action, ActionGraph, ActionId, ActionInput, Cache, ExecutionOptions, GraphResult, ProgressListener};

use crate::common::TestContext;

const FIRST_ACTION: ActionId = ActionId(0);

/// Every kind of output: a program, a link, an empty file and directory, and a file too large for a batch.
const ALL_OUTPUT_KINDS_SCRIPT: &str = "echo printed; mkdir -p out/empty out/a/b; : >out/a/nothing; echo x >out/a/b/run
    chmod +x out/a/b/run; ln -s b/run out/a/link; seq 700000 >out/large";

/// A client with an empty local cache, which executes graphs through the library.
struct RemoteClientFixture {
    context: TestContext,
    options: ExecutionOptions,
    warnings: WarningRecorder,
}

#[derive(Default)]
struct WarningRecorder(Vec<String>);

impl ProgressListener for WarningRecorder {
    fn on_warning(&mut self, text: &str) {
        self.0.push(text.into());
    }
}

impl RemoteClientFixture {
    fn without_remote() -> Self {
        Self {
            context: TestContext::with_empty_cache(),
            options: ExecutionOptions::default(),
            warnings: WarningRecorder::default(),
        }
    }

    fn new(url: &str, mode: RemoteMode) -> Self {
        let mut client = Self::without_remote();
        client.options.remote = Some(RemoteSettings {
            endpoint: url.parse().unwrap(),
            credentials: RemoteCredentials::default(),
            mode,
            max_jobs: 16,
            queue_timeout: Duration::from_secs(60),
            retry_timeout: Duration::from_secs(30),
            environment: BTreeMap::new(),
            resolve_platform: Arc::new(|action| action.platform.clone()),
            can_run_remotely: |_| true,
        });
        client
    }

    fn get_settings_mut(&mut self) -> &mut RemoteSettings {
        self.options.remote.as_mut().unwrap()
    }

    fn try_run(&mut self, actions: &[Action]) -> anyhow::Result<GraphResult> {
        let graph = ActionGraph { actions: actions.into(), pools: [("device".into(), vec!["7".into()])].into() };
        omni_exec::execute_graph(
            &graph,
            &Cache::open(self.context.get_cache_directory()).unwrap(),
            &self.options,
            &mut self.warnings,
        )
    }

    fn run(&mut self, action: &Action) -> GraphResult {
        self.try_run(std::slice::from_ref(action)).unwrap()
    }

    #[track_caller]
    fn assert_single_warning(&self, text: &str) {
        assert!(matches!(&self.warnings.0[..], [warning] if warning.contains(text)), "{:?}", self.warnings.0);
    }
}

/// An action that runs `script`, and must write `out`.
fn create_shell_action(script: &str) -> Action {
    let mut action = Action::new("test", "the action");
    action.argv = ["sh", "-ec", script].map(String::from).into();
    action.outputs.push("out".into());
    action
}

/// Creates a shell action with the directory of `context` in `$T`.
fn create_traced_action(context: &TestContext, script: &str) -> Action {
    Action { env: [("T".into(), context.resolve_path("").display().to_string())].into(), ..create_shell_action(script) }
}

fn with_input(mut action: Action, path: &str, input: ActionInput) -> Action {
    action.inputs.insert(path.into(), input);
    action
}

#[track_caller]
fn read_output_text(run: &GraphResult, id: ActionId) -> String {
    assert!(run[id].is_success(), "{:?}\n{}", run[id].status, run.read_log(id).unwrap());
    String::from_utf8(run.read_output(id, "out").unwrap()).unwrap()
}

#[track_caller]
fn get_failure_text(run: &GraphResult) -> String {
    run[FIRST_ACTION].get_failure().expect("it should have failed").reason.to_string()
}

/// Returns the first action's log, and the mode and contents of each of its restored output files.
fn snapshot_result(run: &GraphResult) -> (String, BTreeMap<PathBuf, String>) {
    let directory = tempfile::tempdir().unwrap();
    run.copy_output(FIRST_ACTION, "out", directory.path()).unwrap();
    let describe_entry = |entry: walkdir::DirEntry| {
        let (path, metadata) = (entry.path(), entry.path().symlink_metadata().unwrap());
        let content =
            (std::fs::read_link(path).ok(), std::fs::read(path).ok().map(omni_core::digest::Digest::from_bytes));
        (path.strip_prefix(&directory).unwrap().into(), format!("{:o} {content:?}", metadata.permissions().mode()))
    };
    (
        run.read_log(FIRST_ACTION).unwrap(),
        walkdir::WalkDir::new(&directory).into_iter().map(Result::unwrap).map(describe_entry).collect(),
    )
}

/// What `seq` prints.
fn format_sequence(line_count: u32) -> String {
    (1..=line_count).map(|number| format!("{number}\n")).collect()
}
