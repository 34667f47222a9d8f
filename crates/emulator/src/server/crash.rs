//! Reports the source lines at which tiling code or an AI CPU kernel crashes.

use std::ffi::{CStr, c_int};
use std::ops::Range;
use std::os::unix::net::UnixStream;
use std::sync::Mutex;

use omni_core::opp::layout;
use omni_core::target::Arch;

use super::protocol::DeviceReply;
use crate::device::call_stack::{CallStack, format_source_lines};

/// `kAbortedStatus` of `nnopbase.cpp`, by which the verifier tells a crash from a refusal.
const ABORTED_STATUS: i32 = -1;
const CRASH_SIGNALS: [c_int; 6] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGTRAP, libc::SIGABRT];
/// The handler allocates, so it deadlocks if the crash occurred inside the allocator.
const HANDLER_TIMEOUT_SECONDS: u32 = 10;

/// The socket that awaits the reply, and the code that is running.
static PENDING_REQUEST: Mutex<Option<(UnixStream, CrashContext)>> = Mutex::new(None);

#[derive(Clone)]
pub(super) struct CrashContext {
    /// Starts the message.
    pub subject: String,
    pub status: i32,
    /// The end of the path of the library that has the user's code.
    pub library_suffix: String,
    /// For each tensor: its name, its addresses, and those addresses with the inaccessible ranges around them.
    pub guarded_ranges: Vec<(String, [Range<usize>; 2])>,
}

impl CrashContext {
    fn describe_access(&self, address: usize) -> Option<String> {
        let (name, [data_range, _]) = self.guarded_ranges.iter().find(|(_, [_, range])| range.contains(&address))?;
        let (offset, size) = (address.wrapping_sub(data_range.start) as isize, data_range.len());
        Some(format!("an out-of-bounds access to byte {offset} of {name}, which has {size} bytes,"))
    }
}

/// Calls `run_tiling`. If it crashes, replies to `socket` with the call stack, and exits.
pub fn run_with_crash_report<T>(socket: &UnixStream, op_type: &str, run_tiling: impl FnOnce() -> T) -> T {
    let context = CrashContext {
        subject: format!("The tiling code of {op_type}"),
        status: ABORTED_STATUS,
        library_suffix: layout::get_tiling_library_path(Arch::HOST),
        guarded_ranges: Vec::new(),
    };
    run_with_context(socket, context, run_tiling)
}

pub(super) fn run_with_context<T>(socket: &UnixStream, context: CrashContext, run_code: impl FnOnce() -> T) -> T {
    if let Ok(mut request) = PENDING_REQUEST.lock() {
        *request = socket.try_clone().ok().map(|socket| (socket, context));
    }
    // SAFETY: zeros are a valid `sigaction`, and the handler has the signature that it requires.
    let previous_actions = CRASH_SIGNALS.map(|signal| unsafe {
        let (mut action, mut previous_action): (libc::sigaction, libc::sigaction) = std::mem::zeroed();
        action.sa_sigaction = report_crash as *const () as usize;
        action.sa_flags = libc::SA_RESETHAND | libc::SA_SIGINFO;
        libc::sigaction(signal, &action, &mut previous_action);
        previous_action
    });
    let result = run_code();
    for (signal, action) in CRASH_SIGNALS.into_iter().zip(previous_actions) {
        // SAFETY: `sigaction` returned this action.
        unsafe { libc::sigaction(signal, &action, std::ptr::null_mut()) };
    }
    result
}

extern "C" fn report_crash(signal: c_int, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
    // SAFETY: `strsignal` returns a string for every number.
    let signal_name = unsafe {
        libc::alarm(HANDLER_TIMEOUT_SECONDS);
        CStr::from_ptr(libc::strsignal(signal))
    };
    let Some((socket, context)) = PENDING_REQUEST.try_lock().ok().and_then(|mut request| request.take()) else {
        return;
    };
    let call_stack = format_source_lines(&CallStack::capture(true).find_source_lines(&context.library_suffix));
    // SAFETY: the system passes a valid `info`, which has an address for `SIGSEGV`.
    let access = (signal == libc::SIGSEGV).then(|| context.describe_access(unsafe { (*info).si_addr() } as usize));
    let cause = access.flatten().unwrap_or_else(|| signal_name.to_string_lossy().into());
    let text = format!("{} crashed: {cause}{call_stack}", context.subject);
    DeviceReply { status: context.status, is_last: true, workspace_size: 0, text }.send(&socket).ok();
    super::exit_immediately()
}
