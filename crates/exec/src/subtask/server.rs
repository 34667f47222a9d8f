//! Serves the subtasks of one running action.
//!
//! A connection is accepted only once it has a job slot. Until then it waits in the socket's backlog, so that the
//! numbers of threads and file descriptors follow the job limit and not the number of subtasks.

use std::os::unix::net::UnixListener;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, Once};
use std::thread::Scope;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use omni_core::process::ChildCommand;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::protocol::{Connection, Request, Response, open_with_short_path};
use super::store::SubtaskEntry;
use super::{EXIT_POLL_INTERVAL, JOB_LIMIT_VARIABLE, SOCKET_VARIABLE, SlotGuard, SubtaskContext, SubtaskResult};
use crate::Action;
use crate::mutex::lock_mutex;
use crate::outputs::ActionOutputs;

/// The soft limit of open files to request. The usual 1,024 is too low for some hundred jobs.
const OPEN_FILE_LIMIT: u64 = 16384;

/// The totals of an action's subtasks. A cached subtask contributes the usage of its original execution.
#[derive(Debug, Default)]
pub struct SubtaskReport {
    pub results: Vec<SubtaskResult>,
    pub total_duration: Duration,
    /// The peak of the largest subtask.
    pub peak_memory_bytes: u64,
    /// Whether a subtask's command received SIGKILL.
    pub was_killed: bool,
}

#[derive(Default)]
struct ServerState {
    /// The subtasks that have not ended.
    open_count: usize,
    /// The subtasks that hold a slot.
    running_count: usize,
    report: SubtaskReport,
}

pub struct SubtaskServer<'a> {
    context: &'a SubtaskContext<'a>,
    action: &'a Action,
    listener: UnixListener,
    has_exited: AtomicBool,
    state: Mutex<ServerState>,
}

/// A subtask that has not ended. It ends on drop.
struct OpenSubtask<'a> {
    server: &'a SubtaskServer<'a>,
    slot: Option<SlotGuard<'a>>,
}

/// Stops the server on drop, and thus also if the command's supervisor panics.
struct ShutdownGuard<'a>(&'a SubtaskServer<'a>);

/// A result to upload, and whether it was executed in this run.
type PendingUpload = (SubtaskEntry, ActionOutputs, bool);

impl<'a> SubtaskServer<'a> {
    /// Listens on `socket_path`, and sets the variables with which the subtasks of `command` find it.
    pub fn bind(
        context: &'a SubtaskContext<'a>,
        action: &'a Action,
        socket_path: &Path,
        command: &mut ChildCommand,
    ) -> Result<Self> {
        raise_open_file_limit();
        command.env(SOCKET_VARIABLE, socket_path).env(JOB_LIMIT_VARIABLE, context.slots.get_job_limit().to_string());
        let listener = open_with_short_path(socket_path, UnixListener::bind)?;
        Ok(Self { context, action, listener, has_exited: AtomicBool::new(false), state: Mutex::default() })
    }

    /// Serves subtasks until `run_command` returns, by which time the action's processes must have been killed.
    pub fn serve_during<T>(&self, run_command: impl FnOnce() -> Result<T>) -> Result<(T, SubtaskReport)> {
        let value = std::thread::scope(|scope| {
            let shutdown_guard = ShutdownGuard(self);
            let acceptor = std::thread::Builder::new().spawn_scoped(scope, || self.accept_connections(scope))?;
            let value = run_command();
            drop(shutdown_guard);
            acceptor.join().ok().context("internal error: the subtask server panicked")??;
            value
        })?;
        Ok((value, std::mem::take(&mut lock_mutex(&self.state).report)))
    }

    pub fn has_open_subtasks(&self) -> bool {
        lock_mutex(&self.state).open_count > 0
    }

    /// Whether the action makes no progress because its subtasks wait for other actions.
    pub fn is_blocked(&self) -> bool {
        let state = lock_mutex(&self.state);
        state.open_count > 0 && state.running_count == 0
    }

    /// Whether the server stopped after an error. The action must then be killed, since its subtasks would block.
    pub fn has_stopped(&self) -> bool {
        self.has_exited.load(Ordering::Relaxed)
    }

    fn accept_connections<'scope>(&'scope self, scope: &'scope Scope<'scope, '_>) -> Result<()> {
        let _shutdown_guard = ShutdownGuard(self);
        let timeout = Timespec::try_from(EXIT_POLL_INTERVAL)?;
        while !self.has_stopped() {
            match poll(&mut [PollFd::new(&self.listener, PollFlags::IN)], Some(&timeout)) {
                Ok(0) | Err(rustix::io::Errno::INTR) => continue,
                result => result?,
            };
            let mut subtask = OpenSubtask::new(self);
            if subtask.acquire_slot().is_err() {
                break;
            }
            let stream = match self.listener.accept() {
                Err(_) if self.has_stopped() => break,
                result => result.context("Failed to accept a subtask")?.0,
            };
            std::thread::Builder::new().spawn_scoped(scope, move || {
                // After an error the connection closes, which fails the subtask's process.
                for (entry, outputs, is_newly_executed) in subtask.serve(Connection::new(stream)).unwrap_or_default() {
                    self.context.store.upload_output(&entry, &outputs, is_newly_executed);
                }
            })?;
        }
        Ok(())
    }

    /// Adds a subtask that started at `start_time`. `cached_outputs` is its cache entry, if it hit.
    fn record_result(&self, label: String, start_time: Instant, cached_outputs: Option<&ActionOutputs>) {
        let (start_offset, duration) = (start_time - self.context.start_time, start_time.elapsed());
        let report = &mut lock_mutex(&self.state).report;
        report.total_duration += cached_outputs.map_or(duration, |outputs| outputs.duration);
        report.peak_memory_bytes =
            report.peak_memory_bytes.max(cached_outputs.map_or(0, |outputs| outputs.peak_memory_bytes));
        report.results.push(SubtaskResult { label, is_cached: cached_outputs.is_some(), start_offset, duration });
    }

    /// Records a [`Request::Finish`]. Returns the command's peak memory in bytes if it succeeded.
    fn record_exit(&self, request: Request) -> Result<Option<u64>> {
        let Request::Finish { raw_status, peak_memory_bytes } = request else { bail!("expected a `Finish` request") };
        let (status, report) = (ExitStatus::from_raw(raw_status), &mut lock_mutex(&self.state).report);
        report.was_killed |= status.signal() == Some(libc::SIGKILL) || status.code() == Some(128 + libc::SIGKILL);
        report.peak_memory_bytes = report.peak_memory_bytes.max(peak_memory_bytes);
        Ok(status.success().then_some(peak_memory_bytes))
    }
}

impl<'a> OpenSubtask<'a> {
    fn new(server: &'a SubtaskServer<'a>) -> Self {
        lock_mutex(&server.state).open_count += 1;
        Self { server, slot: None }
    }

    fn acquire_slot(&mut self) -> Result<()> {
        let server = self.server;
        let slot = (!server.has_stopped()).then(|| server.context.slots.acquire_slot(&server.has_exited));
        self.slot = Some(slot.flatten().context("the action has exited")?);
        lock_mutex(&server.state).running_count += 1;
        Ok(())
    }

    fn release_slot(&mut self) {
        lock_mutex(&self.server.state).running_count -= usize::from(self.slot.take().is_some());
    }

    fn serve(mut self, mut connection: Connection) -> Result<Vec<PendingUpload>> {
        let (server, mut start_time) = (self.server, Instant::now());
        let store = &server.context.store;
        connection.send_message(&Response::SlotGranted)?;
        let (label, keys, output_path) = match connection.receive_message()? {
            Request::Lookup { label, keys, output_path } => (label, keys, output_path),
            request => {
                server.record_exit(request)?;
                return connection.send_message(&Response::Finished).map(|()| Vec::new());
            }
        };
        let create_entry = |key| SubtaskEntry::new(server.action, &label, key);
        let entry = keys.map(|keys| create_entry(keys.exact));
        let fallback_entry = keys.and_then(|keys| keys.fallback).map(create_entry);
        let mut key_guard = None;
        if let Some(key) = entry.as_ref().map(SubtaskEntry::compute_key) {
            key_guard = store.in_flight_keys.try_lock_key(key);
            while key_guard.is_none() {
                self.release_slot();
                store.in_flight_keys.wait_for_key(key, &server.has_exited);
                self.acquire_slot()?;
                start_time = Instant::now();
                key_guard = store.in_flight_keys.try_lock_key(key);
            }
        }
        if let Some(outputs) = entry.as_ref().and_then(|entry| store.restore_output(entry, &output_path)) {
            server.record_result(label, start_time, Some(&outputs));
            connection.send_message(&Response::Hit)?;
            return Ok(Vec::from_iter(entry.map(|entry| (entry, outputs, false))));
        }
        let mut fallback_outputs = fallback_entry.as_ref().and_then(|entry| store.restore_output(entry, &output_path));
        connection.send_message(if fallback_outputs.is_some() { &Response::FallbackHit } else { &Response::Miss })?;
        let mut request = connection.receive_message()?;
        if matches!(request, Request::Reject) {
            (fallback_outputs, request) = (None, connection.receive_message()?);
        }
        let mut pending_uploads = Vec::new();
        if let Some(peak_memory_bytes) = server.record_exit(request)? {
            // The action validates its own outputs. A missing or empty file is only kept out of the cache.
            let has_output = output_path.metadata().is_ok_and(|metadata| metadata.len() > 0);
            let store_output = || store.store_output(&output_path, start_time.elapsed(), peak_memory_bytes).ok();
            let outputs = fallback_outputs.clone().or_else(|| (has_output && keys.is_some()).then(store_output)?);
            for (entry, outputs) in entry.into_iter().chain(fallback_entry).zip(outputs.iter().cycle()) {
                if store.cache.insert_result(entry.compute_key(), outputs).is_ok() {
                    pending_uploads.push((entry, outputs.clone(), true));
                }
            }
            server.record_result(label, start_time, fallback_outputs.as_ref());
        }
        drop(key_guard);
        connection.send_message(&Response::Finished)?;
        Ok(pending_uploads)
    }
}

impl Drop for OpenSubtask<'_> {
    fn drop(&mut self) {
        let mut state = lock_mutex(&self.server.state);
        state.open_count -= 1;
        state.running_count -= usize::from(self.slot.is_some());
        // Under the lock, so that the call precedes the slot request of the next subtask.
        if state.open_count == 0 {
            self.server.context.slots.resume_action();
        }
    }
}

impl Drop for ShutdownGuard<'_> {
    fn drop(&mut self) {
        self.0.has_exited.store(true, Ordering::Relaxed);
        // Wakes `poll` before its timeout.
        rustix::net::shutdown(&self.0.listener, rustix::net::Shutdown::Both).ok();
    }
}

fn raise_open_file_limit() {
    static RAISE_ONCE: Once = Once::new();
    RAISE_ONCE.call_once(|| {
        let limit = getrlimit(Resource::Nofile);
        let target_limit = limit.maximum.unwrap_or(u64::MAX).min(OPEN_FILE_LIMIT);
        let current = limit.current.map(|current| current.max(target_limit));
        setrlimit(Resource::Nofile, Rlimit { current, ..limit }).ok();
    });
}
