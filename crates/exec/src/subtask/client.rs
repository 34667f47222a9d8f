//! The side of the protocol that runs in a subtask's process.

use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;

use anyhow::{Context, Result};

use super::protocol::{Connection, Request, Response, open_with_short_path};
use super::{JOB_LIMIT_VARIABLE, SOCKET_VARIABLE, SubtaskKeys};

/// A subtask that holds a job slot.
pub struct Subtask(Connection);

impl Subtask {
    /// Returns the maximum number of concurrent subtasks of the current action.
    pub fn get_job_limit() -> Result<usize> {
        Ok(read_variable(JOB_LIMIT_VARIABLE)?.parse()?)
    }

    /// Blocks until the scheduler grants a job slot.
    pub fn start() -> Result<Self> {
        let stream = open_with_short_path(Path::new(&read_variable(SOCKET_VARIABLE)?), UnixStream::connect)?;
        let mut connection = Connection::new(stream);
        connection.receive_message::<Response>()?;
        Ok(Self(connection))
    }

    /// Restores `output_path` from the cache and returns true, or returns false if the caller must create it and call
    /// [`Self::finish`]. An output from the fallback key is used only if `check_inputs` returns true.
    pub fn restore_output(
        &mut self,
        label: String,
        keys: Option<SubtaskKeys>,
        output_path: &Path,
        check_inputs: impl FnOnce() -> bool,
    ) -> Result<bool> {
        self.0.send_message(&Request::Lookup { label, keys, output_path: std::path::absolute(output_path)? })?;
        match self.0.receive_message()? {
            Response::FallbackHit if check_inputs() => self.send_exit_status(ExitStatus::default()).map(|()| true),
            Response::FallbackHit => {
                fs_err::remove_file(output_path)?;
                self.0.send_message(&Request::Reject).map(|()| false)
            }
            response => Ok(response == Response::Hit),
        }
    }

    /// Reports the `status` of the child process, caches its output on success, and releases the slot.
    pub fn finish(mut self, status: ExitStatus) -> Result<()> {
        self.send_exit_status(status)
    }

    fn send_exit_status(&mut self, status: ExitStatus) -> Result<()> {
        let peak_memory_bytes = get_children_peak_memory_bytes();
        self.0.send_message(&Request::Finish { raw_status: status.into_raw(), peak_memory_bytes })?;
        self.0.receive_message::<Response>().map(drop)
    }
}

fn read_variable(name: &str) -> Result<String> {
    std::env::var(name).with_context(|| format!("`{name}` is not set: the action does not enable subtasks"))
}

fn get_children_peak_memory_bytes() -> u64 {
    // SAFETY: `rusage` holds only integers, for which zero is valid.
    let mut usage: libc::rusage = unsafe { std::mem::zeroed() };
    // SAFETY: the pointer is to a live value of the type that `getrusage` fills in.
    unsafe { libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage) };
    u64::try_from(usage.ru_maxrss).unwrap_or(0) << 10
}
