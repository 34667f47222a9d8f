//! Error types from which the worker decides whether it can run another case.

/// The user's code reported an error, and its process can run another case.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct UserCodeError(pub String);

#[derive(Debug, thiserror::Error)]
#[error("the reference failed")]
pub struct ReferenceError;
