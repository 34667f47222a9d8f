//! The errors of remote calls.

/// The failure of a remote call.
#[derive(Debug, thiserror::Error)]
pub enum RemoteError {
    #[error("it was interrupted")]
    Interrupted,
    /// The server is unreachable after the retry timeout, or lacks a required capability.
    #[error("{0}")]
    Unavailable(String),
    #[error("access denied: {0}")]
    AccessDenied(String),
    #[error("{1}")]
    Rejected(tonic::Code, String),
    #[error("the server has evicted a required blob")]
    Evicted,
    #[error("a file of {size_bytes} bytes exceeds the server's `max_cas_blob_size_bytes`, {limit_bytes}")]
    BlobTooLarge { size_bytes: u64, limit_bytes: u64 },
    #[error("the server's response is corrupt: {0}")]
    Corrupt(String),
    #[error("no worker accepted the action within `queue_timeout`")]
    QueueTimeout,
    #[error("{0:#}")]
    Local(anyhow::Error),
}

impl From<anyhow::Error> for RemoteError {
    fn from(error: anyhow::Error) -> Self {
        Self::Local(error)
    }
}
