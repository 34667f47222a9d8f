//! Watches one remote operation until it completes. Resumes dropped streams, and cancels it on interruption or timeout.

use std::collections::HashSet;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use api::capabilities_client::CapabilitiesClient;
use api::execution_client::ExecutionClient;
use api::execution_stage::Value as Stage;
use bazel_remote_apis::build::bazel::remote::execution::v2 as api;
use bazel_remote_apis::google::longrunning::operations_client::OperationsClient;
use bazel_remote_apis::google::longrunning::{CancelOperationRequest, Operation, operation};
use prost::Message;
use tonic::{Code, Status, Streaming};

use super::connection::{
    GrpcConnection, MAX_MESSAGE_BYTES, TRANSFER_TIMEOUT, create_timeout_status, extract_error_status,
};
use super::merkle::BlobId;
use super::{RemoteError, lock_mutex};

/// The interval at which a pending action checks `queue_timeout`.
const QUEUE_POLL_INTERVAL: Duration = Duration::from_millis(250);
/// After Ctrl-C, the time allowed to receive the operation's name, and again to cancel the operation.
const CANCEL_GRACE_PERIOD: Duration = Duration::from_secs(2);
/// The interval between liveness probes while a stream is idle.
const PROBE_INTERVAL: Duration = Duration::from_secs(60);

/// Worker activity for this build. An action queued behind another action of this build does not time out.
#[derive(Default)]
pub struct WorkerActivity(Mutex<WorkerActivityState>);

#[derive(Default)]
struct WorkerActivityState {
    /// The last time that a worker was executing an action.
    last_active_time: Option<Instant>,
    /// The platforms that no worker matched within `queue_timeout`.
    timed_out_platforms: HashSet<String>,
}

pub struct OperationWatcher<'a> {
    pub connection: &'a GrpcConnection,
    pub activity: &'a WorkerActivity,
    /// The action's platform properties, as text.
    pub platform: &'a str,
    pub queue_timeout: Duration,
    /// Called with the time that the action has been queued with no worker activity.
    pub report_queue_time: &'a dyn Fn(Duration),
}

impl OperationWatcher<'_> {
    pub(crate) fn execute_action(&self, action: BlobId) -> Result<api::ExecuteResponse, RemoteError> {
        let mut name = None;
        let response = self.poll_operation(action, &mut name);
        if let (Err(RemoteError::Interrupted | RemoteError::QueueTimeout), Some(name)) = (&response, name) {
            // `CancelOperation` is optional. A server without it cancels an operation that has no waiting client.
            let mut client = OperationsClient::new(self.connection.call_channel.clone());
            self.connection
                .wait_with_timeout(
                    CANCEL_GRACE_PERIOD,
                    CANCEL_GRACE_PERIOD,
                    client.cancel_operation(CancelOperationRequest { name }),
                )
                .ok();
        }
        response
    }

    fn poll_operation(&self, action: BlobId, name: &mut Option<String>) -> Result<api::ExecuteResponse, RemoteError> {
        if lock_mutex(&self.activity.0).timed_out_platforms.contains(self.platform) {
            return Err(RemoteError::QueueTimeout);
        }
        // The action counts as queued until the server reports another stage.
        let mut queued_since = Some(Instant::now());
        let (mut stream, mut backoff) = (None, self.connection.create_backoff());
        loop {
            self.connection.check_cancel()?;
            let grace_period = if name.is_none() { CANCEL_GRACE_PERIOD } else { Duration::ZERO };
            let next_update = self.wait_while_responsive(grace_period, queued_since, async {
                match &mut stream {
                    Some(stream) => receive_operation(stream).await,
                    None => receive_operation(stream.insert(self.open_stream(action, name.clone()).await?)).await,
                }
            })?;
            match next_update {
                Ok(operation) if operation.done => {
                    lock_mutex(&self.activity.0).last_active_time = Some(Instant::now());
                    return decode_response(operation);
                }
                Ok(operation) => {
                    backoff = self.connection.create_backoff();
                    let is_queued = decode_stage(&operation) == Stage::Queued;
                    queued_since = is_queued.then(|| queued_since.unwrap_or_else(Instant::now));
                    *name = Some(operation.name);
                    self.check_queue_timeout(queued_since)?;
                }
                Err(status) => {
                    stream = None;
                    // A restarted server may have lost the operation.
                    let is_unknown =
                        matches!(status.code(), Code::NotFound | Code::InvalidArgument | Code::Unimplemented);
                    if is_unknown && name.take().is_some() {
                        queued_since = Some(Instant::now());
                    } else {
                        self.connection.wait_before_retry(&mut backoff, &status)?;
                    }
                }
            }
        }
    }

    /// Waits for `future`. Fails if `queue_timeout` expires or the server stops responding.
    fn wait_while_responsive<T>(
        &self,
        grace_period: Duration,
        queued_since: Option<Instant>,
        future: impl Future<Output = T>,
    ) -> Result<T, RemoteError> {
        let deadline = async {
            loop {
                tokio::time::sleep(QUEUE_POLL_INTERVAL).await;
                if let Err(error) = self.check_queue_timeout(queued_since) {
                    return error;
                }
            }
        };
        let first_result = async {
            tokio::select! {
                value = future => Ok(value),
                error = deadline => Err(error),
                error = self.detect_unresponsive_server() => Err(error),
            }
        };
        self.connection
            .wait_with_timeout(Duration::MAX, grace_period, first_result)?
            .unwrap_or(Err(RemoteError::Interrupted))
    }

    /// Returns when a liveness probe times out. An idle stream is not an error, since an action may run for hours.
    async fn detect_unresponsive_server(&self) -> RemoteError {
        loop {
            tokio::time::sleep(PROBE_INTERVAL).await;
            let mut client = CapabilitiesClient::new(self.connection.call_channel.clone());
            let request = api::GetCapabilitiesRequest { instance_name: self.connection.instance.clone() };
            if tokio::time::timeout(TRANSFER_TIMEOUT, client.get_capabilities(request)).await.is_err() {
                return RemoteError::Unavailable(
                    self.connection.describe_status(&create_timeout_status(TRANSFER_TIMEOUT)),
                );
            }
        }
    }

    /// Starts `action`, or reattaches to the operation `name`.
    async fn open_stream(&self, action: BlobId, name: Option<String>) -> Result<Streaming<Operation>, Status> {
        let mut client =
            ExecutionClient::new(self.connection.stream_channel.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES);
        let request = api::ExecuteRequest {
            instance_name: self.connection.instance.clone(),
            action_digest: Some(action.to_message()),
            // The cache lookup has already missed, or returned an unusable result.
            skip_cache_lookup: true,
            ..Default::default()
        };
        let response = match name {
            Some(name) => client.wait_execution(api::WaitExecutionRequest { name }).await,
            None => client.execute(request).await,
        };
        Ok(response?.into_inner())
    }

    fn check_queue_timeout(&self, queued_since: Option<Instant>) -> Result<(), RemoteError> {
        let mut workers = lock_mutex(&self.activity.0);
        let Some(queue_start_time) = queued_since else {
            workers.last_active_time = Some(Instant::now());
            return Ok(());
        };
        let queue_time = workers
            .last_active_time
            .map_or(queue_start_time, |active_time| active_time.max(queue_start_time))
            .elapsed();
        if queue_time > self.queue_timeout {
            workers.timed_out_platforms.insert(self.platform.into());
            return Err(RemoteError::QueueTimeout);
        }
        (self.report_queue_time)(queue_time);
        Ok(())
    }
}

async fn receive_operation(stream: &mut Streaming<Operation>) -> Result<Operation, Status> {
    stream.message().await?.ok_or_else(|| Status::unavailable("the stream ended before the action"))
}

fn decode_stage(operation: &Operation) -> Stage {
    let metadata =
        operation.metadata.as_ref().map(|payload| api::ExecuteOperationMetadata::decode(payload.value.as_slice()));
    metadata.and_then(Result::ok).map_or(Stage::Unknown, |metadata| metadata.stage())
}

fn decode_response(operation: Operation) -> Result<api::ExecuteResponse, RemoteError> {
    match operation.result {
        Some(operation::Result::Response(payload)) => api::ExecuteResponse::decode(payload.value.as_slice())
            .map_err(|error| RemoteError::Corrupt(error.to_string())),
        // The API forbids this form, but servers use it for a canceled operation.
        Some(operation::Result::Error(status)) if extract_error_status(Some(&status)).is_some() => {
            Ok(api::ExecuteResponse { status: Some(status), ..Default::default() })
        }
        _ => Err(RemoteError::Corrupt("an operation completed without a response".into())),
    }
}
