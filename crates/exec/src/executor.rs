//! The interface between the scheduler and the local and remote executors.

use std::sync::atomic::AtomicBool;
use std::time::Duration;

use crate::ActionFailure;
use crate::key::PreparedAction;
use crate::outputs::ActionOutputs;
use crate::subtask::SubtaskReport;

pub struct ExecutionRequest<'a> {
    pub prepared_action: &'a PreparedAction<'a>,
    /// The reserved slot of the action's pool.
    pub slot: Option<&'a str>,
    pub timeout: Duration,
    /// When set, the executor must stop the action promptly.
    pub cancel_flag: &'a AtomicBool,
}

pub struct ExecutionResult {
    pub outputs: ActionOutputs,
    /// The name of the remote worker, or `None` for local execution.
    pub worker: Option<String>,
    /// Empty for remote execution.
    pub subtasks: SubtaskReport,
}

pub trait Executor: Sync {
    /// Executes `job` and stores its output blobs in the cache. Each call has a dedicated thread.
    fn execute(&self, job: &ExecutionRequest) -> Result<ExecutionResult, ActionFailure>;
}
