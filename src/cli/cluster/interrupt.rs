//! Handles SIGINT, SIGTERM and SIGHUP during an operation on nodes.

use std::time::{Duration, Instant};

use anyhow::{Error, Result, anyhow};
use omni_core::error::Hint;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::{Handle, Signals};

use crate::cli::CommandContext;
use crate::cli::output::print_stderr;
use crate::cluster::CancellationToken;

/// A repeated signal within this interval is ignored: `timeout` and a closing terminal send theirs twice.
const SIGNAL_DEBOUNCE_INTERVAL: Duration = Duration::from_secs(1);

/// Calls `run_operation`. A signal sets `cancellation` and prints `interrupt_message`. If no node is changed yet, or
/// on a second signal, the process exits immediately.
pub(crate) fn run_interruptible<T>(
    context: &CommandContext,
    cancellation: &CancellationToken,
    interrupt_message: &str,
    run_operation: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let handled_signals = [SIGINT, SIGTERM].into_iter().chain((!is_under_nohup()).then_some(SIGHUP));
    let mut signals = Signals::new(handled_signals.clone())?;
    for signal in handled_signals {
        // Set in the handler, so that it is visible before the exit of an `ssh` that received the same signal.
        signal_hook::flag::register(signal, cancellation.get_request_flag())?;
    }
    std::thread::scope(|scope| {
        let _handle_guard = SignalHandleGuard(signals.handle());
        scope.spawn(move || watch_signals(&mut signals, context, cancellation, interrupt_message));
        run_operation()
    })
}

struct SignalHandleGuard(Handle);

impl Drop for SignalHandleGuard {
    fn drop(&mut self) {
        self.0.close();
    }
}

fn watch_signals(
    signals: &mut Signals,
    context: &CommandContext,
    cancellation: &CancellationToken,
    interrupt_message: &str,
) {
    let mut signals = signals.forever();
    if signals.next().is_none() {
        return;
    }
    cancellation.request_stop();
    if !cancellation.is_changing() {
        exit_with_error(context, &anyhow!("Interrupted; no node was changed"));
    }
    print_stderr(format!("Interrupted; {interrupt_message}. Interrupt again to exit immediately"));
    let first_signal_time = Instant::now();
    if signals.any(|_| first_signal_time.elapsed() > SIGNAL_DEBOUNCE_INTERVAL) {
        let error = anyhow!("Interrupted again; the nodes may have different versions");
        exit_with_error(
            context,
            &error.with_hint("`cluster status` lists the versions, and `cluster rollback` restores a common one"),
        );
    }
}

fn exit_with_error(context: &CommandContext, error: &Error) -> ! {
    context.report_failure(error);
    std::process::exit(1)
}

fn is_under_nohup() -> bool {
    // SAFETY: All zeros is a valid `sigaction`, and without a new action the call only reads the present one.
    unsafe {
        let mut current_action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(SIGHUP, std::ptr::null(), &mut current_action) == 0
            && current_action.sa_sigaction == libc::SIG_IGN
    }
}
