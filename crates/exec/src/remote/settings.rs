//! How a run uses a server.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::{RemoteCredentials, RemoteEndpoint};
use crate::Action;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RemoteMode {
    /// Reads the remote cache and writes nothing to it.
    Read,
    /// Reads the remote cache and uploads the results that it lacks.
    Upload,
    /// Reads the remote cache and executes the misses on workers.
    Execute,
}

/// Returns an action's platform properties, with the server's property names.
pub type PlatformResolver = Arc<dyn Fn(&Action) -> BTreeMap<String, String> + Send + Sync>;

#[derive(Clone)]
pub struct RemoteSettings {
    pub endpoint: RemoteEndpoint,
    pub credentials: RemoteCredentials,
    pub mode: RemoteMode,
    /// The maximum number of concurrent remote executions.
    pub max_jobs: usize,
    /// The maximum time that actions stay queued while no worker executes any action of this run.
    pub queue_timeout: Duration,
    /// How long calls to an unresponsive execution server are retried.
    pub retry_timeout: Duration,
    /// The variables that the server sets when it starts omni-pack on a worker.
    pub environment: BTreeMap<String, String>,
    pub resolve_platform: PlatformResolver,
    /// Whether workers can resolve an action's tools. Other actions execute locally.
    pub can_run_remotely: fn(&Action) -> bool,
}

impl std::fmt::Debug for RemoteSettings {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:?} at {}", self.mode, self.endpoint)
    }
}
