//! Subtasks: commands that an action discovers while it runs, such as the compiles of a makefile.
//!
//! A subtask is a process of its action. It connects to the action's socket, waits for a job slot, and may look its
//! output file up under a key that it computes. While an action has subtasks, they use its job slot.

mod client;
mod protocol;
mod server;
mod store;

use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use omni_core::digest::Digest;

pub use client::Subtask;
pub(crate) use server::{SubtaskReport, SubtaskServer};
pub(crate) use store::{InFlightKeys, SubtaskStore};

/// The path of the socket. An action enables subtasks by having this variable, and the executor sets its value.
pub(crate) const SOCKET_VARIABLE: &str = "OMNI_PACK_SUBTASK_SOCKET";
/// The maximum number of subtasks that can run concurrently.
pub(crate) const JOB_LIMIT_VARIABLE: &str = "OMNI_PACK_SUBTASK_JOBS";

/// The interval at which a blocked thread checks whether its action has exited.
pub(crate) const EXIT_POLL_INTERVAL: Duration = Duration::from_millis(50);

/// A reserved job slot, which is released on drop.
pub(crate) type SlotGuard<'a> = Box<dyn Send + 'a>;

/// Grants job slots to the subtasks of one action.
pub(crate) trait SlotAllocator: Sync {
    fn get_job_limit(&self) -> usize;
    /// Blocks until a slot is free. Returns `None` once `has_exited` is set.
    fn acquire_slot(&self, has_exited: &AtomicBool) -> Option<SlotGuard<'_>>;
    /// Called when the action's last subtask ends, before that subtask's slot is released.
    fn resume_action(&self) {}
}

/// The resources that the subtasks of one action use.
pub(crate) struct SubtaskContext<'a> {
    pub slots: &'a dyn SlotAllocator,
    pub store: SubtaskStore<'a>,
    /// The origin of [`SubtaskResult::start_offset`].
    pub start_time: Instant,
}

/// The cache keys of a subtask. They must cover every input but the action's tools, environment and platform.
#[derive(Debug, Clone, Copy, serde::Serialize, serde::Deserialize)]
pub struct SubtaskKeys {
    pub exact: Digest,
    /// Leaves out inputs that can make the command fail, but cannot change its output.
    pub fallback: Option<Digest>,
}

/// A subtask that produced its output.
#[derive(Debug, Clone)]
pub struct SubtaskResult {
    pub label: String,
    pub is_cached: bool,
    /// The start time, relative to the start of the run.
    pub start_offset: Duration,
    pub duration: Duration,
}
