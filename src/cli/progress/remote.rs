//! The options that name a server, joined with the workspace's `[remote]` and the user's credentials.

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use omni_core::error::UsageError;
use omni_core::home::UserDirectories;
use omni_exec::remote::{RemoteCredentials, RemoteEndpoint, RemoteMode, RemoteSettings};

use crate::workspace::RemoteSpec;

const DEFAULT_JOB_COUNT: usize = 64;
const DEFAULT_QUEUE_TIMEOUT_SECONDS: u32 = 300;
const DEFAULT_RETRY_TIMEOUT_SECONDS: u32 = 60;

// URLs are parsed as strings and hidden from the help, since clap would print one that contains a password.
#[derive(Debug, Clone, Default, clap::Args)]
#[command(next_help_heading = "Remote cache and execution")]
pub struct RemoteArgs {
    /// Run actions on the workers of this Remote Execution API server: `grpcs://HOST:PORT`, or `grpc://` without TLS
    #[arg(long, env = "OMNI_PACK_REMOTE", hide_env_values = true, value_name = "URL")]
    remote: Option<String>,
    /// Read cached results from this server, and run the other actions locally
    #[arg(long, env = "OMNI_PACK_REMOTE_CACHE", hide_env_values = true, value_name = "URL")]
    remote_cache: Option<String>,
    /// Upload results that the remote cache lacks
    #[arg(long)]
    remote_upload: bool,
    /// Actions on the server at once, running or queued [default: 64]
    #[arg(long, value_name = "N")]
    remote_jobs: Option<NonZeroUsize>,
    /// Use no server, overriding the workspace and the environment
    #[arg(long)]
    no_remote: bool,
    #[arg(skip)]
    pub spec: RemoteSpec,
}

impl RemoteArgs {
    /// The server, and whether it runs actions. An option replaces both of the workspace's addresses.
    pub(crate) fn resolve_server(&self) -> Result<Option<(RemoteEndpoint, bool)>> {
        if self.no_remote {
            return Ok(None);
        }
        let parse_endpoint = |option: &str, text: &Option<String>| {
            let text = text.as_deref().filter(|text| !text.is_empty());
            text.map(str::parse::<RemoteEndpoint>)
                .transpose()
                .map_err(|error| UsageError(format!("`{option}`: {error}")))
        };
        let endpoints =
            match (parse_endpoint("--remote", &self.remote)?, parse_endpoint("--remote-cache", &self.remote_cache)?) {
                (None, None) => (self.spec.executor.clone(), self.spec.cache.clone()),
                endpoints => endpoints,
            };
        Ok(match endpoints {
            (Some(executor), Some(cache)) if executor != cache => {
                bail!(UsageError(format!(
                    "The remote executor is also the cache; specify {executor} or {cache}, not both"
                )))
            }
            (Some(executor), _) => Some((executor, true)),
            (None, cache) => cache.map(|cache| (cache, false)),
        })
    }

    pub(crate) fn create_settings(&self) -> Result<Option<RemoteSettings>> {
        let Some((endpoint, is_executor)) = self.resolve_server()? else {
            ensure!(
                self.no_remote || !self.remote_upload,
                UsageError("`--remote-upload` needs `--remote-cache URL`".into())
            );
            return Ok(None);
        };
        let to_duration = |configured_seconds: Option<NonZeroU32>, default_seconds: u32| {
            Duration::from_secs(configured_seconds.map_or(default_seconds, u32::from).into())
        };
        let spec = self.spec.clone();
        Ok(Some(RemoteSettings {
            credentials: load_credentials(&endpoint)?,
            endpoint,
            mode: match (is_executor, self.remote_upload) {
                (true, _) => RemoteMode::Execute,
                (false, true) => RemoteMode::Upload,
                (false, false) => RemoteMode::Read,
            },
            max_jobs: self.remote_jobs.or(spec.jobs).map_or(DEFAULT_JOB_COUNT, usize::from),
            queue_timeout: to_duration(spec.queue_timeout, DEFAULT_QUEUE_TIMEOUT_SECONDS),
            retry_timeout: to_duration(spec.retry_timeout, DEFAULT_RETRY_TIMEOUT_SECONDS),
            environment: spec.environment.clone().unwrap_or_default(),
            resolve_platform: Arc::new(move |action| spec.get_platform_properties(action)),
            can_run_remotely: crate::build::can_run_on_worker,
        }))
    }
}

fn load_credentials(endpoint: &RemoteEndpoint) -> Result<RemoteCredentials> {
    let explicit_path = std::env::var_os("OMNI_PACK_CREDENTIALS").filter(|path| !path.is_empty()).map(PathBuf::from);
    let default_path =
        Some(UserDirectories::from_environment()?.config.join("credentials.toml")).filter(|path| path.exists());
    explicit_path
        .or(default_path)
        .map_or_else(|| Ok(RemoteCredentials::default()), |path| RemoteCredentials::load(&path, endpoint))
}
