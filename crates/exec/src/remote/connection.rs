//! Blocking gRPC calls to one server, with retries, timeouts and cancellation.

use std::error::Error as _;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bazel_remote_apis::build::bazel::remote::execution::v2 as api;
use omni_core::retry::Backoff;
use prost::Message;
use tonic::metadata::{MetadataMap, MetadataValue};
use tonic::service::Interceptor;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::Channel;
use tonic::{Code, Request, Response, Status};
use uuid::Uuid;

use super::{RemoteCredentials, RemoteEndpoint, RemoteError};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// The timeout of a call that transfers no blob.
pub(crate) const METADATA_TIMEOUT: Duration = Duration::from_secs(15);
/// The timeout of a call that transfers a batch of blobs.
pub(crate) const TRANSFER_TIMEOUT: Duration = Duration::from_secs(120);
/// The interval at which a pending call checks the cancel flag.
const CANCEL_POLL_INTERVAL: Duration = Duration::from_millis(50);
/// The maximum size of a response message.
pub(crate) const MAX_MESSAGE_BYTES: usize = 64 << 20;

pub type GrpcChannel = InterceptedService<Channel, HeaderInterceptor>;

#[derive(Clone)]
pub struct HeaderInterceptor(Arc<MetadataMap>);

impl Interceptor for HeaderInterceptor {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        request.metadata_mut().as_mut().extend(self.0.as_ref().as_ref().clone());
        Ok(request)
    }
}

pub struct GrpcConnection {
    pub instance: String,
    /// The channel for short calls.
    pub call_channel: GrpcChannel,
    /// The channel for streams that last as long as an action. Servers limit the concurrent streams of a connection, so
    /// these must not block short calls.
    pub stream_channel: GrpcChannel,
    credentials: RemoteCredentials,
    /// How long a failing call is retried.
    retry_timeout: Duration,
    cancel_flag: Arc<AtomicBool>,
    runtime: tokio::runtime::Runtime,
}

impl GrpcConnection {
    /// Creates the channels, which connect on first use.
    pub fn new(
        endpoint: &RemoteEndpoint,
        credentials: &RemoteCredentials,
        retry_timeout: Duration,
        cancel_flag: Arc<AtomicBool>,
    ) -> anyhow::Result<Self> {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
        let scheme = if endpoint.uses_tls { "https" } else { "http" };
        let mut target = Channel::from_shared(format!("{scheme}://{}", endpoint.authority))?
            .connect_timeout(CONNECT_TIMEOUT)
            .tcp_keepalive(Some(Duration::from_secs(30)))
            .initial_stream_window_size(8 << 20)
            .initial_connection_window_size(32 << 20);
        if endpoint.uses_tls {
            let host = target.uri().host().unwrap_or_default().trim_matches(['[', ']']).to_owned();
            target = target.tls_config(credentials.create_tls_config().domain_name(host))?;
        }
        let tool = api::ToolDetails { tool_name: "omni-pack".into(), tool_version: env!("CARGO_PKG_VERSION").into() };
        let request_metadata = api::RequestMetadata {
            tool_details: Some(tool),
            tool_invocation_id: Uuid::new_v4().to_string(),
            ..Default::default()
        };
        let mut headers = credentials.headers.clone();
        let request_metadata = MetadataValue::from_bytes(&request_metadata.encode_to_vec());
        headers.insert_bin("build.bazel.remote.execution.v2.requestmetadata-bin", request_metadata);
        let headers = HeaderInterceptor(Arc::new(headers));
        let create_channel = || {
            let _runtime_guard = runtime.enter();
            InterceptedService::new(target.connect_lazy(), headers.clone())
        };
        let (call_channel, stream_channel) = (create_channel(), create_channel());
        let (instance, credentials) = (endpoint.instance.clone(), credentials.clone());
        Ok(Self { instance, call_channel, stream_channel, credentials, retry_timeout, cancel_flag, runtime })
    }

    pub(crate) fn check_cancel(&self) -> Result<(), RemoteError> {
        if self.cancel_flag.load(Ordering::Relaxed) { Err(RemoteError::Interrupted) } else { Ok(()) }
    }

    /// Blocks on `future`, and returns `None` after `timeout`. After cancellation, `future` has `grace_period` to
    /// finish.
    pub(crate) fn wait_with_timeout<T>(
        &self,
        timeout: Duration,
        grace_period: Duration,
        future: impl Future<Output = T>,
    ) -> Result<Option<T>, RemoteError> {
        let cancellation = async {
            while self.check_cancel().is_ok() {
                tokio::time::sleep(CANCEL_POLL_INTERVAL).await;
            }
            tokio::time::sleep(grace_period).await;
        };
        self.runtime.block_on(async {
            tokio::select! {
                biased;
                result = tokio::time::timeout(timeout, future) => Ok(result.ok()),
                () = cancellation => Err(RemoteError::Interrupted),
            }
        })
    }

    /// Calls `send_request` with `timeout` for each attempt, and retries transient failures until the retry timeout.
    pub(crate) fn call_with_retry<T>(
        &self,
        timeout: Duration,
        mut send_request: impl AsyncFnMut() -> Result<Response<T>, Status>,
    ) -> Result<T, RemoteError> {
        let mut backoff = self.create_backoff();
        loop {
            self.check_cancel()?;
            match self
                .wait_with_timeout(timeout, Duration::ZERO, send_request())?
                .unwrap_or_else(|| Err(create_timeout_status(timeout)))
            {
                Ok(response) => return Ok(response.into_inner()),
                Err(status) => self.wait_before_retry(&mut backoff, &status)?,
            }
        }
    }

    pub(crate) fn create_backoff(&self) -> Backoff {
        Backoff::with_timeout(self.retry_timeout)
    }

    /// Sleeps for the next delay of `backoff`. Fails if `status` is not retryable or `backoff` is exhausted.
    pub(crate) fn wait_before_retry(&self, backoff: &mut Backoff, status: &Status) -> Result<(), RemoteError> {
        // A proxy rejects with an HTTP status, which tonic exposes only at the end of the message.
        let denial_status =
            ["401 Unauthorized", "403 Forbidden"].into_iter().find(|text| status.message().ends_with(text));
        if let Some(text) = denial_status {
            return Err(RemoteError::AccessDenied(text.into()));
        } else if !is_retryable(status.code()) {
            return Err(self.classify_rejection(status));
        }
        let delay = backoff.next().ok_or_else(|| RemoteError::Unavailable(self.describe_status(status)))?;
        self.wait_with_timeout(delay, Duration::ZERO, std::future::pending::<()>()).map(drop)
    }

    fn classify_rejection(&self, status: &Status) -> RemoteError {
        match status.code() {
            Code::Unauthenticated | Code::PermissionDenied => RemoteError::AccessDenied(self.describe_status(status)),
            code => RemoteError::Rejected(code, self.describe_status(status)),
        }
    }

    pub(crate) fn describe_status(&self, status: &Status) -> String {
        // The last source of a transport error is its root cause.
        let cause = std::iter::successors(status.source(), |error| (*error).source()).last();
        let text = cause.map_or_else(|| format!("{} ({:?})", status.message(), status.code()), ToString::to_string);
        self.credentials.redact_secrets(text.trim().to_owned())
    }
}

pub fn is_retryable(code: Code) -> bool {
    use Code::{Aborted, Cancelled, DeadlineExceeded, Internal, ResourceExhausted, Unavailable, Unknown};
    matches!(code, Unavailable | Unknown | Cancelled | DeadlineExceeded | Aborted | Internal | ResourceExhausted)
}

pub(crate) fn create_timeout_status(timeout: Duration) -> Status {
    Status::deadline_exceeded(format!("no response within {} s", timeout.as_secs()))
}

/// Converts a non-OK `status` embedded in a response. An absent status means success.
pub(crate) fn extract_error_status(status: Option<&bazel_remote_apis::google::rpc::Status>) -> Option<Status> {
    status.filter(|status| status.code != 0).map(|status| Status::new(status.code.into(), &status.message))
}
