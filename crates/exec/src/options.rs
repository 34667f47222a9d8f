//! The settings of one graph execution.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use crate::{ResourceLimits, remote};

#[derive(Debug, Clone)]
pub struct ExecutionOptions {
    pub limits: ResourceLimits,
    /// Records why each executed action missed the cache.
    pub explain: bool,
    /// Overrides the timeout of every action.
    pub timeout: Option<Duration>,
    /// Leaves the private directories of failed actions in place.
    pub keep_failed: bool,
    /// When set, running actions are killed and no more start. Finished results remain cached.
    pub cancel_flag: Arc<AtomicBool>,
    /// The remote cache or remote execution server.
    pub remote: Option<remote::RemoteSettings>,
}

impl Default for ExecutionOptions {
    fn default() -> Self {
        Self {
            limits: ResourceLimits::detect(),
            explain: false,
            timeout: None,
            keep_failed: false,
            cancel_flag: Arc::default(),
            remote: None,
        }
    }
}
