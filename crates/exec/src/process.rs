//! Runs a command in a process group that cannot outlive this process.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Child, ExitStatus, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{PoisonError, RwLock, RwLockReadGuard};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use omni_core::process::{ChildCommand, create_command};
use rustix::process::{Pid, Signal, kill_process, kill_process_group, setpgid};

use crate::{FailureReason, limits};

pub const SYSTEM_PATH: &str = "/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin";

/// The interval between checks of a running command's memory usage and stop conditions.
const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// The script's stdin closes when this process exits for any reason. It then kills its process group and removes `$0`.
const GUARD_SCRIPT: &str = r#"trap '' TERM HUP; read -r _; kill -s TERM 0; rm -rf "$0"; kill -s KILL 0"#;

/// A child forked while another thread writes an executable inherits the open descriptor until its `exec`. Running that
/// executable meanwhile fails with `ETXTBSY`.
static SPAWN_LOCK: RwLock<()> = RwLock::new(());

/// Blocks spawning while the returned guard exists. Hold it while an executable is open for writing.
pub(crate) fn block_spawning() -> RwLockReadGuard<'static, ()> {
    SPAWN_LOCK.read().unwrap_or_else(PoisonError::into_inner)
}

fn spawn_child(command: &mut ChildCommand) -> io::Result<Child> {
    let _spawn_guard = SPAWN_LOCK.write().unwrap_or_else(PoisonError::into_inner);
    command.spawn()
}

pub struct ProcessExit {
    /// The exit status, or the reason why the command was killed.
    pub status: Result<ExitStatus, FailureReason>,
    pub duration: Duration,
    /// The largest sampled sum of resident memory over the process tree.
    pub sampled_memory_bytes: u64,
    /// The peak resident memory of the largest process.
    pub max_process_bytes: u64,
}

/// The leader of a command's process group. Until it is reaped, the group ID cannot be reused.
pub(crate) struct ProcessGroupGuard(Child);

impl ProcessGroupGuard {
    /// If this process exits before the guard is dropped, the guard removes `scratch_directory`.
    pub(crate) fn start(scratch_directory: &Path) -> io::Result<Self> {
        let mut command = create_command("/bin/sh");
        command.args(["-c", GUARD_SCRIPT]).arg(scratch_directory).env_clear().env("PATH", SYSTEM_PATH).process_group(0);
        let guard = spawn_child(command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()))?;
        // Under qemu, `spawn` returns before the child has created its group. If the group exists, this call fails
        // harmlessly.
        setpgid(Some(Pid::from_child(&guard)), None).ok();
        Ok(Self(guard))
    }
}

impl Drop for ProcessGroupGuard {
    fn drop(&mut self) {
        kill_process_group(Pid::from_child(&self.0), Signal::KILL).ok();
        self.0.wait().ok();
    }
}

/// Runs `command` until it exits or `find_stop_reason`, called with the elapsed time, returns a reason. Then kills its
/// process group. If this process exits first, the group is killed and `scratch_directory` is removed. Memory is sampled
/// only while `should_sample_memory` returns true.
pub(crate) fn run_supervised(
    command: &mut ChildCommand,
    scratch_directory: &Path,
    find_stop_reason: impl Fn(Duration) -> Option<FailureReason>,
    should_sample_memory: impl Fn() -> bool,
) -> Result<ProcessExit> {
    let guard = ProcessGroupGuard::start(scratch_directory).context("could not start `/bin/sh`")?;
    command.process_group(Pid::from_child(&guard.0).as_raw_pid());
    let start_time = Instant::now();
    let child =
        spawn_child(command).with_context(|| format!("could not start `{}`", command.get_program().display()))?;
    let pid = Pid::from_child(&child);
    let (sender, exit_receiver) = mpsc::channel();
    std::thread::Builder::new().spawn(move || sender.send(reap_child(pid)))?;

    let mut stop_reason = None;
    let mut sampled_memory_bytes = 0;
    loop {
        match exit_receiver.recv_timeout(POLL_INTERVAL) {
            Err(RecvTimeoutError::Timeout) => {}
            wait_result => {
                let (status, max_process_bytes) = wait_result??;
                return Ok(ProcessExit {
                    status: stop_reason.map_or(Ok(status), Err),
                    duration: start_time.elapsed(),
                    sampled_memory_bytes,
                    max_process_bytes,
                });
            }
        }
        if should_sample_memory() {
            let resident_bytes: u64 = list_process_tree(pid).into_iter().filter_map(read_resident_bytes).sum();
            sampled_memory_bytes = sampled_memory_bytes.max(resident_bytes);
        }
        stop_reason = stop_reason.or_else(|| find_stop_reason(start_time.elapsed()));
        if stop_reason.is_some() {
            // Kill each descendant as well as the group, since a descendant may have created another process group.
            for member in list_process_tree(pid) {
                kill_process(member, Signal::KILL).ok();
            }
        }
    }
}

/// Waits for `pid`. Returns its exit status and the peak resident bytes of the largest process in its tree.
fn reap_child(pid: Pid) -> io::Result<(ExitStatus, u64)> {
    let mut status = 0;
    // SAFETY: `rusage` holds only integers, for which zero is valid.
    let mut usage: libc::rusage = unsafe { std::mem::zeroed() };
    // SAFETY: both pointers are to live values of the types that `wait4` fills in.
    while unsafe { libc::wait4(pid.as_raw_pid(), &mut status, 0, &mut usage) } < 0 {
        let error = io::Error::last_os_error();
        if error.kind() != io::ErrorKind::Interrupted {
            return Err(error);
        }
    }
    Ok((ExitStatus::from_raw(status), u64::try_from(usage.ru_maxrss).unwrap_or(0) << 10))
}

/// A process and its descendants, parents first.
fn list_process_tree(root: Pid) -> Vec<Pid> {
    let mut process_ids = vec![root];
    let mut visited_count = 0;
    while let Some(pid) = process_ids.get(visited_count).copied() {
        visited_count += 1;
        for thread in std::fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten() {
            let children = std::fs::read_to_string(thread.path().join("children")).unwrap_or_default();
            process_ids.extend(children.split_whitespace().filter_map(|child| Pid::from_raw(child.parse().ok()?)));
        }
    }
    process_ids
}

fn read_resident_bytes(pid: Pid) -> Option<u64> {
    // SAFETY: `sysconf` has no preconditions.
    let page_bytes = u64::try_from(unsafe { libc::sysconf(libc::_SC_PAGESIZE) }).ok()?;
    Some(limits::read_number(Path::new(&format!("/proc/{pid}/statm")), 1)? * page_bytes)
}
