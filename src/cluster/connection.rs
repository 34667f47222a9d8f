//! One ssh connection to one node, with the node program running on the node.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Child;
use std::time::{Duration, Instant};

use anyhow::{Context, Error, Result, anyhow, ensure};
use omni_core::error::Hint;
use omni_core::process::ChildCommand;
use omni_package::node::protocol::{self, LINE_PREFIX, NodeOperation, NodeReply, NodeRequest};
use omni_package::node::{PROTOCOL_VERSION, is_readable_within, read_log_tail};
use serde::de::DeserializeOwned;

use super::inventory::InventoryHost;
use super::shell;
use super::transport::TransportConfig;

const BOOTSTRAP_SCRIPT: &str = include_str!("bootstrap.sh");

/// The time to wait for the child to exit before killing it.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(10);
/// The maximum number of lines that a login script may print.
const MAX_BANNER_LINES: usize = 1000;

/// The connection closed or timed out. The result of the last request is unknown.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct ConnectionError {
    message: String,
    /// Whether a new connection may succeed.
    pub is_transient: bool,
}

impl ConnectionError {
    pub(crate) fn from_error(error: &Error) -> Option<&Self> {
        error.downcast_ref()
    }
}

/// Returns the hint for a known login or startup failure in `stderr`.
fn find_login_hint(stderr: &str) -> Option<&'static str> {
    let hints = [
        ("Host key verification failed", "Check the node's host key, and put it in `known_hosts`"),
        ("Permission denied (", "omni-pack never asks for a password: use a key, or `ssh-add` a locked one"),
        ("sudo: a password is required", "omni-pack never sends a password: allow this user `sudo` with `NOPASSWD`"),
        ("exec: ", "If the node's home is mounted `noexec`, set `cache_path` in the inventory"),
    ];
    hints.into_iter().find(|(pattern, _)| stderr.contains(pattern)).map(|(_, hint)| hint)
}

pub struct NodeConnection {
    child: Child,
    /// The child's stdin and stdout. Unlike a pipe, a socket has timeouts.
    socket: BufReader<UnixStream>,
    stderr: std::fs::File,
    /// Whether the node program has sent its greeting.
    is_ready: bool,
}

impl NodeConnection {
    /// Connects, and uploads the node program if it is not cached. Adds the upload's size to `uploaded_bytes`.
    pub fn open(host: &InventoryHost, transport: &TransportConfig, uploaded_bytes: &mut u64) -> Result<Self> {
        let mut connection = Self::spawn(shell::create_shell_command(host, transport), transport.timeout)?;
        connection.send_bytes(BOOTSTRAP_SCRIPT.as_bytes())?;
        let greeting = connection.read_protocol_line()?;
        let words: Vec<&str> = greeting.split_whitespace().collect();
        let glibc = words.get(3).and_then(|version| version.parse().ok());
        let arch = words.get(1).unwrap_or(&"").parse()?;
        let program = transport.programs.find_compatible(arch, glibc.as_ref())?;

        let cache_path = host.cache_path.clone().unwrap_or_default();
        let (cache_key, size_bytes) = (program.format_cache_key(arch, glibc.as_ref()), program.bytes.len());
        connection.send_bytes(
            format!("{PROTOCOL_VERSION} {cache_key} {size_bytes}\n{}\n", cache_path.display()).as_bytes(),
        )?;
        let (mut reply, mut upload) = (connection.read_protocol_line()?, program.bytes.as_slice());
        if reply == "send zstd" {
            upload = program.get_compressed_bytes();
            connection.send_bytes(format!("{}\n", upload.len()).as_bytes())?;
            reply = connection.read_protocol_line()?;
        }
        if reply == "send" {
            connection.send_bytes(upload)?;
            *uploaded_bytes += upload.len() as u64;
            reply = connection.read_protocol_line()?;
        }
        if reply != protocol::format_greeting() {
            let path = program.path.display();
            let error = anyhow!("`{path}` does not implement node protocol version {PROTOCOL_VERSION}");
            return Err(error.with_hint("Build it from the same commit as this omni-pack"));
        }
        connection.is_ready = true;
        Ok(connection)
    }

    fn spawn(mut command: ChildCommand, timeout: Duration) -> Result<Self> {
        let (controller_socket, child_socket) = UnixStream::pair()?;
        controller_socket.set_read_timeout(Some(timeout))?;
        controller_socket.set_write_timeout(Some(timeout))?;
        let stderr = tempfile::tempfile()?;
        command
            .stdin(OwnedFd::from(child_socket.try_clone()?))
            .stdout(OwnedFd::from(child_socket))
            .stderr(stderr.try_clone()?);
        let child =
            command.spawn().with_context(|| format!("Failed to start `{}`", command.get_program().display()))?;
        Ok(Self { child, socket: BufReader::new(controller_socket), stderr, is_ready: false })
    }

    /// Sends `request` and `payload`, and waits for the reply. After an error the connection is unusable.
    pub fn send_request<T: DeserializeOwned>(
        &mut self,
        request: &NodeRequest,
        payload: impl Read,
        transport: &TransportConfig,
    ) -> Result<NodeReply<T>> {
        self.send_bytes(format!("{}\n", serde_json::to_string(request)?).as_bytes())?;
        self.send_bytes(payload)?;
        if matches!(request.operation, NodeOperation::Activate { .. }) {
            self.wait_for_reply_or_hang_up(transport)?;
        }
        serde_json::from_str(&self.read_protocol_line()?).context("The node's reply is not a valid protocol message")
    }

    /// On cancellation, closes the write side: the node then kills its health command, rolls back, and still replies.
    fn wait_for_reply_or_hang_up(&mut self, transport: &TransportConfig) -> Result<()> {
        let start_time = Instant::now();
        while !is_readable_within(self.socket.get_ref(), Duration::from_millis(50)) {
            if transport.cancellation.is_requested() {
                self.socket.get_ref().shutdown(Shutdown::Write).ok();
                break;
            }
            if start_time.elapsed() > transport.timeout {
                return Err(self.create_connection_error(&ErrorKind::TimedOut.into()));
            }
        }
        Ok(())
    }

    fn send_bytes(&mut self, bytes: impl Read) -> Result<()> {
        let mut bytes = BufReader::with_capacity(1 << 18, bytes);
        while let chunk @ [_, ..] = bytes.fill_buf()? {
            let byte_count = chunk.len();
            self.socket.get_mut().write_all(chunk).map_err(|error| self.create_connection_error(&error))?;
            bytes.consume(byte_count);
        }
        Ok(())
    }

    /// Returns the next line that has the protocol prefix, skipping the output of login scripts.
    fn read_protocol_line(&mut self) -> Result<String> {
        for _ in 0..MAX_BANNER_LINES {
            let mut line = Vec::new();
            match self.socket.by_ref().take(protocol::MAX_LINE_BYTES).read_until(b'\n', &mut line) {
                Err(error) => return Err(self.create_connection_error(&error)),
                Ok(byte_count) => ensure!(
                    (byte_count as u64) < protocol::MAX_LINE_BYTES,
                    "The node's reply exceeds {} bytes",
                    protocol::MAX_LINE_BYTES
                ),
            }
            if line.pop() != Some(b'\n') {
                return Err(self.create_connection_error(&ErrorKind::UnexpectedEof.into()));
            }
            if let Some(message) = line.strip_prefix(LINE_PREFIX.as_bytes()) {
                return Ok(String::from_utf8_lossy(message).into_owned());
            }
        }
        Err(anyhow!("The node printed more than {MAX_BANNER_LINES} lines without the protocol prefix"))
    }

    fn create_connection_error(&mut self, cause: &io::Error) -> Error {
        if matches!(cause.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut) {
            self.child.kill().ok();
            return ConnectionError {
                message: "The node did not respond within `--timeout`".into(),
                is_transient: false,
            }
            .into();
        }
        self.close();
        let stderr_tail = read_log_tail(&self.stderr);
        let transient_patterns = ["closed", "reset", "Broken pipe", "not responding", "Killed by signal"];
        let is_transient =
            stderr_tail.is_empty() || transient_patterns.iter().any(|pattern| stderr_tail.contains(pattern));
        let message: String = if stderr_tail.is_empty() {
            "The connection ended".into()
        } else {
            format!("The connection ended: {stderr_tail}")
        };
        match find_login_hint(&stderr_tail).filter(|_| !self.is_ready) {
            Some(hint) => anyhow!(message).with_hint(hint),
            None => ConnectionError { message, is_transient }.into(),
        }
    }

    /// Sends EOF so that the node cleans up, then reaps the child.
    fn close(&mut self) {
        self.socket.get_ref().shutdown(Shutdown::Write).ok();
        let start_time = Instant::now();
        while matches!(self.child.try_wait(), Ok(None)) && start_time.elapsed() < SHUTDOWN_TIMEOUT {
            std::thread::sleep(Duration::from_millis(2));
        }
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

impl Drop for NodeConnection {
    fn drop(&mut self) {
        self.close();
    }
}
