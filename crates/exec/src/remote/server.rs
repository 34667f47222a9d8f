//! A server whose capabilities have been checked, and its action cache.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use api::action_cache_client::ActionCacheClient;
use api::capabilities_client::CapabilitiesClient;
use bazel_remote_apis::build::bazel::remote::execution::v2 as api;
use tonic::Code;

use super::connection::{GrpcChannel, GrpcConnection, MAX_MESSAGE_BYTES, METADATA_TIMEOUT};
use super::merkle::BlobId;
use super::storage::BlobStorageClient;
use super::{RemoteError, RemoteMode, RemoteSettings};
use crate::Cache;

/// The retry timeout of a cache-only server. It is short because local execution is the fallback.
const CACHE_RETRY_TIMEOUT: Duration = Duration::from_secs(1);

pub struct RemoteServer {
    pub connection: Arc<GrpcConnection>,
    pub storage: BlobStorageClient,
    pub accepts_uploads: bool,
}

impl RemoteServer {
    pub fn connect(
        settings: &RemoteSettings,
        cache: &Cache,
        cancel_flag: Arc<AtomicBool>,
    ) -> Result<Self, RemoteError> {
        let needs_execution = settings.mode == RemoteMode::Execute;
        let retry_timeout = if needs_execution { settings.retry_timeout } else { CACHE_RETRY_TIMEOUT };
        let connection =
            Arc::new(GrpcConnection::new(&settings.endpoint, &settings.credentials, retry_timeout, cancel_flag)?);
        let request = api::GetCapabilitiesRequest { instance_name: connection.instance.clone() };
        let client = CapabilitiesClient::new(connection.call_channel.clone());
        let capabilities = connection
            .call_with_retry(METADATA_TIMEOUT, async || client.clone().get_capabilities(request.clone()).await)?;
        if let Some(problem) = find_missing_capability(&capabilities, needs_execution) {
            return Err(RemoteError::Unavailable(problem.into()));
        }
        let capabilities = capabilities.cache_capabilities.unwrap_or_default();
        Ok(Self {
            storage: BlobStorageClient::new(connection.clone(), cache.clone(), &capabilities),
            connection,
            accepts_uploads: capabilities.action_cache_update_capabilities.is_none_or(|updates| updates.update_enabled),
        })
    }

    fn create_client(&self) -> ActionCacheClient<GrpcChannel> {
        ActionCacheClient::new(self.connection.call_channel.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES)
    }

    /// Returns the cached result of `action` if its exit code is 0. Some servers also cache failures.
    pub(crate) fn get_result(&self, action: BlobId) -> Result<Option<api::ActionResult>, RemoteError> {
        let request = api::GetActionResultRequest {
            instance_name: self.connection.instance.clone(),
            action_digest: Some(action.to_message()),
            ..Default::default()
        };
        match self
            .connection
            .call_with_retry(METADATA_TIMEOUT, async || self.create_client().get_action_result(request.clone()).await)
        {
            Err(RemoteError::Rejected(Code::NotFound, _)) => Ok(None),
            result => Ok(Some(result?).filter(|result| result.exit_code == 0)),
        }
    }

    pub(crate) fn put_result(&self, action: BlobId, result: api::ActionResult) -> Result<(), RemoteError> {
        let request = api::UpdateActionResultRequest {
            instance_name: self.connection.instance.clone(),
            action_digest: Some(action.to_message()),
            action_result: Some(result),
            ..Default::default()
        };
        self.connection
            .call_with_retry(METADATA_TIMEOUT, async || {
                self.create_client().update_action_result(request.clone()).await
            })
            .map(drop)
    }
}

/// Describes the first required capability that `capabilities` lacks.
fn find_missing_capability(capabilities: &api::ServerCapabilities, needs_execution: bool) -> Option<&'static str> {
    let sha256 = i32::from(api::digest_function::Value::Sha256);
    let execution = capabilities.execution_capabilities.as_ref().filter(|execution| execution.exec_enabled);
    if capabilities.low_api_version.as_ref().is_some_and(|min_version| min_version.major > 2) {
        Some("its minimum API version is above 2")
    } else if !capabilities.cache_capabilities.as_ref().is_some_and(|cache| cache.digest_functions.contains(&sha256)) {
        Some("it has no cache with SHA-256 digests")
    } else if !needs_execution {
        None
    } else if execution.is_none() {
        Some("it does not support execution; pass it with `--remote-cache`")
    } else if execution
        .is_some_and(|executor| executor.digest_function != sha256 && !executor.digest_functions.contains(&sha256))
    {
        Some("its workers do not use SHA-256 digests")
    } else if capabilities
        .high_api_version
        .as_ref()
        .is_some_and(|max_version| (max_version.major, max_version.minor) < (2, 1))
    {
        Some("execution needs version 2.1 of the API")
    } else {
        None
    }
}
