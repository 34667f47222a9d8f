//! The address of a Remote Execution API server.

use std::fmt::Display;
use std::str::FromStr;

use anyhow::{Context, Error, Result, bail, ensure};

/// `grpc://HOST:PORT` or `grpcs://HOST:PORT`, and after a `/` the name of one of the server's instances.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RemoteEndpoint {
    pub uses_tls: bool,
    /// `HOST:PORT`.
    pub authority: String,
    pub instance: String,
}

impl FromStr for RemoteEndpoint {
    type Err = Error;

    /// Errors never repeat `text`, which may contain a password.
    fn from_str(text: &str) -> Result<Self> {
        const EXPECTED_FORMAT: &str = "expected `grpcs://HOST:PORT`, or `grpc://HOST:PORT` for a server without TLS";
        let url = reqwest::Url::parse(text).ok().context(EXPECTED_FORMAT)?;
        let uses_tls = match url.scheme() {
            "grpc" => false,
            "grpcs" => true,
            _ => bail!(EXPECTED_FORMAT),
        };
        ensure!(
            url.username().is_empty() && url.password().is_none() && url.query().is_none() && url.fragment().is_none(),
            "a server URL must not contain a password or a query; credentials go in `credentials.toml`"
        );
        let host = url.host_str().context(EXPECTED_FORMAT)?.to_lowercase();
        let port = url.port().unwrap_or(if uses_tls { 443 } else { 80 });
        Ok(Self { uses_tls, authority: format!("{host}:{port}"), instance: url.path().trim_matches('/').into() })
    }
}

impl Display for RemoteEndpoint {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}://{}", if self.uses_tls { "grpcs" } else { "grpc" }, self.authority)?;
        if self.instance.is_empty() { Ok(()) } else { write!(f, "/{}", self.instance) }
    }
}

omni_core::string_serde!(RemoteEndpoint);
