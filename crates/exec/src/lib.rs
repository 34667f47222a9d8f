//! Executes a graph of actions through a content-addressed cache. Independent of Ascend and CANN.

mod action;
mod cache;
mod collect;
mod command_log;
mod dependency_file;
mod discovered;
mod dispatch;
mod executor;
mod failure;
mod gc;
mod history;
mod key;
mod limits;
mod local;
mod memo;
mod mutex;
mod options;
mod outputs;
mod precompiled_header;
mod process;
mod queue;
pub mod remote;
mod result;
mod run;
mod scheduler;
mod scratch;
mod shared_inputs;
mod stamp;
mod subtask;

pub use action::{
    Action, ActionGraph, ActionId, ActionInput, Blob, DO_NOT_CACHE_FILE, InputTree, MEMO_DIRECTORY_VARIABLE,
    SLOT_VARIABLE, Tool,
};
pub use cache::Cache;
pub use dependency_file::DEPENDENCY_FILE;
pub use discovered::{DISCOVERED_INPUTS_FILE, DO_NOT_SHARE_FILE};
pub use failure::{ActionFailure, FailureReason};
pub use gc::{CacheStats, RetentionPolicy};
pub use limits::ResourceLimits;
pub use local::build_search_path;
pub use memo::{get_cached_file_digest, get_cached_tree_digest, memoize};
pub use options::ExecutionOptions;
pub use precompiled_header::PrecompiledHeader;
pub use process::SYSTEM_PATH;
pub use result::{ActionCounts, ActionResult, ActionStatus, GraphResult};
pub use run::execute_graph;
pub use scheduler::{ProgressListener, SilentProgress};
pub use scratch::remove_directory;
pub use subtask::{Subtask, SubtaskKeys, SubtaskResult};
