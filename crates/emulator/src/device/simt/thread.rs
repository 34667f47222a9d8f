//! One SIMT thread: its coroutine, and the functions that the kernel's code calls on it.

use std::cell::Cell;
use std::ffi::c_void;
use std::ops::Range;

use corosensei::{Coroutine, CoroutineResult, Yielder};

use super::WARP_SIZE;
use super::kernel_image::KernelImage;
use super::memory::{AccessChecker, ThreadAccessKind, get_local_offset};
use super::stack::{RESERVED_BYTES, ThreadStack};
use super::warp::LaneRequest;
use crate::device::abi::{CallSite, InstructionCall};
use crate::device::code_location::{CallStack, CodeLocation};
use crate::device::core::VectorCore;
use crate::device::fault::{FaultKind, InstructionResult, Violation, require};
use crate::device::instructions::OpcodeDecoder;
use crate::device::opcodes::Opcode;
use crate::device::parameters::{SimtLaunchParameters, SimtThreadParameters};
use crate::device::signals;

/// After this many atomic operations and `volatile` reads with no write, a thread lets other warps and cores run.
const MAX_POLL_COUNT: u32 = 256;

/// Why a thread has stopped running.
pub enum Suspension {
    /// It waits for the other lanes of its warp, at its position.
    Converging(LaneRequest),
    /// It waits at its position for the threads with these indices.
    AtBarrier(Range<usize>, CallSite),
    Spinning,
    Finished,
    Failed(Box<Violation>),
}

/// The events of `omni/simt_hooks.h`.
#[repr(u32)]
#[derive(Clone, Copy, PartialEq, Eq)]
#[allow(dead_code, reason = "the hooks pass these values")]
pub enum HookEvent {
    Read,
    Write,
    VolatileRead,
    VolatileWrite,
    UnalignedRead,
    UnalignedWrite,
    BasicBlock,
}

/// A point in the kernel's code: an address, and the frame pointer of its function.
#[derive(Clone, Copy)]
struct CodePoint {
    address: usize,
    frame: usize,
}

/// The last basic block that a function call has entered.
struct FrameTrace {
    block: CodePoint,
    return_address: usize,
}

pub struct ThreadContext {
    yielder: *const Yielder<u64, Suspension>,
    stack: Range<usize>,
    /// Where it waits: the return addresses of its frames, outermost first. Unoptimized code is in source order, with
    /// a loop's condition after its body, so a lane with a lower position has not yet reached this one.
    pub position: Vec<usize>,
    frame_traces: Vec<FrameTrace>,
    poll_count: u32,
    /// The thread has made no access since its last fence.
    follows_fence: bool,
}

/// A coroutine that runs one thread after another.
pub struct Fiber {
    coroutine: Coroutine<u64, Suspension, (), ThreadStack>,
    pub context: ThreadContext,
}

/// What the threads of a block share.
pub struct BlockState<'a, 'b> {
    pub core: &'a mut VectorCore<'b>,
    pub launch: SimtLaunchParameters,
    pub image: KernelImage,
    pub checker: AccessChecker,
    pub thread_count: usize,
    /// A thread has executed `asc_threadfence` since the core last ordered its accesses before those of other cores.
    pub has_pending_fence: bool,
    /// Whether the core has done that, and still runs alone.
    pub has_released: bool,
    /// A thread has read global memory atomically or as `volatile`.
    pub has_polled_global: bool,
}

/// The thread that is running. Its pointers are valid until its fiber is suspended.
#[derive(Clone, Copy)]
struct RunningThread {
    block: *mut BlockState<'static, 'static>,
    context: *mut ThreadContext,
    index: usize,
}

thread_local! {
    static RUNNING_THREAD: Cell<Option<RunningThread>> = const { Cell::new(None) };
}

impl Fiber {
    pub fn new(launch: &SimtLaunchParameters) -> std::io::Result<Box<Self>> {
        let stack = ThreadStack::allocate()?;
        let context = ThreadContext {
            yielder: std::ptr::null(),
            stack: stack.get_addresses(),
            position: Vec::new(),
            frame_traces: Vec::new(),
            poll_count: 0,
            follows_fence: false,
        };
        // SAFETY: `omni/simt.h` passes a function of this type.
        let entry = unsafe { std::mem::transmute::<*const (), unsafe extern "C" fn(*const c_void)>(launch.entry) };
        let closure = launch.closure;
        let coroutine = Coroutine::with_stack(stack, move |yielder, _| {
            loop {
                let Some(thread) = RUNNING_THREAD.get() else { return };
                let context = thread.get_context();
                (context.yielder, context.poll_count, context.follows_fence) = (yielder, 0, false);
                context.frame_traces.clear();
                signals::set_abort_handler(Some(abort_thread));
                // SAFETY: the closure is the entry's argument, and lives until the launch returns.
                unsafe { entry(closure.cast()) };
                signals::set_abort_handler(None);
                yielder.suspend(Suspension::Finished);
            }
        });
        Ok(Box::new(Self { coroutine, context }))
    }

    /// Runs the thread `index` until it stops. `result` is that of the operation at which it waited.
    pub fn resume(&mut self, block: &mut BlockState, index: usize, result: u64) -> InstructionResult<Suspension> {
        let (width, height) = (block.launch.size_x as u32, block.launch.size_y as u32);
        let row_index = index as u32 / width;
        // SAFETY: the header passes the address of `threadIdx`.
        unsafe { *block.launch.thread_index = [index as u32 % width, row_index % height, row_index / height] };
        let context = &raw mut self.context;
        RUNNING_THREAD.set(Some(RunningThread { block: std::ptr::from_mut(block).cast(), context, index }));
        let coroutine_result = self.coroutine.resume(result);
        RUNNING_THREAD.set(None);
        match coroutine_result {
            CoroutineResult::Yield(Suspension::Failed(violation)) => Err(violation),
            CoroutineResult::Yield(suspension) => block.checker.complete_write(block.core).map(|()| suspension),
            CoroutineResult::Return(()) => unreachable!("a fiber is resumed only with a running thread"),
        }
    }
}

impl Drop for Fiber {
    fn drop(&mut self) {
        // SAFETY: no frame on the fiber's stack owns anything.
        unsafe { self.coroutine.force_reset() };
    }
}

/// Leaves a thread that has received a signal. The core reports the signal in place of this violation.
unsafe extern "C" fn abort_thread() -> ! {
    let thread = RUNNING_THREAD.get().expect("the handler is set only in a thread");
    let block = thread.get_block();
    block.core.call_site = block.checker.get_last_site().unwrap_or(block.core.call_site);
    thread.fail(Box::new(Violation { rule: FaultKind::Crash, text: String::new() }))
}

/// `omniSimtHook`.
pub extern "C" fn handle_event(address: usize, size_bytes: usize, code_address: usize, frame: usize, event: HookEvent) {
    let Some(thread) = RUNNING_THREAD.get() else { return };
    let point = CodePoint { address: code_address, frame };
    let stack = &thread.get_context().stack;
    if event == HookEvent::BasicBlock {
        thread.run_unguarded(|| thread.enter_basic_block(point));
    } else if frame < stack.start + RESERVED_BYTES {
        let text = format!("in thread {} overflows its stack", thread.index);
        thread.run_unguarded(|| Err::<(), _>(Box::new(Violation { rule: FaultKind::Crash, text })));
    } else if !stack.contains(&address) && !thread.get_block().image.contains_address(address) {
        let (kind, alignment) = match event {
            HookEvent::Read => (ThreadAccessKind::Read, size_bytes.min(8)),
            HookEvent::Write => (ThreadAccessKind::Write, size_bytes.min(8)),
            HookEvent::VolatileRead => (ThreadAccessKind::VolatileRead, size_bytes.min(8)),
            HookEvent::VolatileWrite => (ThreadAccessKind::VolatileWrite, size_bytes.min(8)),
            HookEvent::UnalignedRead => (ThreadAccessKind::Read, 1),
            _ => (ThreadAccessKind::Write, 1),
        };
        thread.run_unguarded(|| {
            if matches!(event, HookEvent::VolatileRead | HookEvent::VolatileWrite) {
                thread.converge(point, LaneRequest::from_opcode(Opcode::SimtAccess));
            }
            thread.access_memory(point, address..address.saturating_add(size_bytes), kind, alignment)
        });
    }
}

/// Replaces the core's function for instructions while its threads run.
pub extern "C" fn execute_in_thread(call: &InstructionCall) -> u64 {
    let thread = RUNNING_THREAD.get().expect("the function is installed only while threads run");
    thread.run_unguarded(|| thread.execute_instruction(call))
}

impl RunningThread {
    /// The reference must not be used after a suspension.
    fn get_block(self) -> &'static mut BlockState<'static, 'static> {
        // SAFETY: `Fiber::resume` has lent the block to this thread, and does not use it until the thread stops.
        unsafe { &mut *self.block }
    }

    /// The reference must not be used after a suspension.
    fn get_context(self) -> &'static mut ThreadContext {
        // SAFETY: the same as for `get_block`.
        unsafe { &mut *self.context }
    }

    fn suspend(self, suspension: Suspension) -> u64 {
        // SAFETY: the yielder lives on the fiber's stack.
        unsafe { &*self.get_context().yielder }.suspend(suspension)
    }

    fn fail(self, violation: Box<Violation>) -> ! {
        self.suspend(Suspension::Failed(violation));
        unreachable!("a failed thread is not resumed")
    }

    /// Runs the emulator's own code, which a signal must not leave. An error stops the thread.
    #[inline]
    fn run_unguarded<T>(self, function: impl FnOnce() -> InstructionResult<T>) -> T {
        signals::set_abort_handler(None);
        let result = function().unwrap_or_else(|violation| self.fail(violation));
        signals::set_abort_handler(Some(abort_thread));
        result
    }

    /// The call of the function that has `frame`, if its caller is in the kernel.
    #[inline(always)]
    fn find_caller(self, frame: usize) -> Option<CodePoint> {
        let stack = &self.get_context().stack;
        // SAFETY: the frame is on the thread's stack. It starts with the caller's frame pointer and the return address.
        let [frame, address] =
            (stack.start..stack.end - 16).contains(&frame).then(|| unsafe { *(frame as *const [usize; 2]) })?;
        self.get_block().image.segments.contains(&address).then_some(CodePoint { address, frame })
    }

    #[inline]
    fn capture_call_stack(self, point: CodePoint) -> CallStack {
        let mut call_stack = CallStack::default();
        let mut next_point = Some(point);
        for entry in &mut call_stack {
            let Some(point) = next_point else { break };
            (*entry, next_point) = (point.address, self.find_caller(point.frame));
        }
        call_stack
    }

    fn suspend_at(self, point: CodePoint, suspension: Suspension) -> u64 {
        let position = &mut self.get_context().position;
        position.clear();
        position.extend(
            std::iter::successors(Some(point), |point| self.find_caller(point.frame)).map(|point| point.address),
        );
        position.reverse();
        self.suspend(suspension)
    }

    fn converge(self, point: CodePoint, request: LaneRequest) -> u64 {
        self.suspend_at(point, Suspension::Converging(request))
    }

    /// Waits for the other lanes after a backward jump, so that no lane starts the next iteration of a loop alone.
    fn enter_basic_block(self, block: CodePoint) -> InstructionResult {
        let return_address = self.find_caller(block.frame).map_or(0, |caller| caller.address);
        let traces = &mut self.get_context().frame_traces;
        while traces.pop_if(|trace| trace.block.frame < block.frame).is_some() {}
        let previous_trace = traces.pop_if(|trace| trace.block.frame == block.frame);
        traces.push(FrameTrace { block, return_address });
        if let Some(trace) = previous_trace
            && trace.return_address == return_address
            && block.address <= trace.block.address
        {
            self.converge(trace.block, LaneRequest::from_opcode(Opcode::NoInstruction));
        }
        Ok(())
    }

    #[inline]
    fn access_memory(
        self,
        point: CodePoint,
        addresses: Range<usize>,
        kind: ThreadAccessKind,
        alignment: usize,
    ) -> InstructionResult {
        // A store right after a fence sets a flag, even if it is not `volatile`.
        let is_flag = std::mem::take(&mut self.get_context().follows_fence) && kind == ThreadAccessKind::Write;
        let kind = if is_flag { ThreadAccessKind::VolatileWrite } else { kind };
        match kind {
            ThreadAccessKind::Read => {}
            ThreadAccessKind::Write => self.get_context().poll_count = 0,
            _ => self.synchronize_access(addresses.start, kind)?,
        }
        let (call_stack, block) = (self.capture_call_stack(point), self.get_block());
        block.checker.select_site(call_stack, kind)?;
        block.checker.check_access(block.core, self.index, addresses, alignment)
    }

    /// Orders an atomic or `volatile` access with those of other warps and cores.
    fn synchronize_access(self, address: usize, kind: ThreadAccessKind) -> InstructionResult {
        let context = self.get_context();
        context.poll_count = if kind == ThreadAccessKind::VolatileWrite { 0 } else { context.poll_count + 1 };
        if context.poll_count > MAX_POLL_COUNT {
            context.poll_count = 0;
            self.suspend(Suspension::Spinning);
        }
        let block = self.get_block();
        block.checker.ordering.record_acquisition(self.index / WARP_SIZE);
        if get_local_offset(block.core, address).is_some() {
            return Ok(());
        }
        block.has_polled_global |= kind != ThreadAccessKind::VolatileWrite;
        if kind != ThreadAccessKind::VolatileRead && std::mem::take(&mut block.has_pending_fence) && !block.has_released
        {
            block.has_released = true;
            block.yield_to_other_cores()?;
        }
        let is_atomic = matches!(kind, ThreadAccessKind::Accumulate | ThreadAccessKind::Exchange);
        if is_atomic && !block.core.barrier_state.has_exclusive_access {
            block.checker.complete_write(block.core)?;
            block.core.acquire_exclusive_access()?;
        }
        Ok(())
    }

    fn execute_instruction(self, call: &InstructionCall) -> InstructionResult<u64> {
        let (opcode, block) = (call.call_site.opcode, self.get_block());
        if !(Opcode::SimtBarrier as u64..=Opcode::SimtIsLocal as u64).contains(&(opcode as u64)) {
            block.core.call_site = if call.call_site.has_location() { call.call_site } else { block.core.call_site };
            require!(opcode != Opcode::SimtLaunch, Launch, "is called from a SIMT thread");
            return OpcodeDecoder::new(false).decode(opcode).run(block.core, call);
        }
        let SimtThreadParameters { value, argument, frame } = call.get_parameters();
        let point = self.find_caller(frame).unwrap_or(CodePoint { address: 0, frame });
        let (address, is_local) = (value as usize, self.get_context().stack.contains(&(value as usize)));
        let access_memory = |kind| {
            let size_bytes = argument as usize;
            let addresses = address..address.saturating_add(size_bytes);
            if is_local { Ok(0) } else { self.access_memory(point, addresses, kind, size_bytes.min(8)).map(|()| 0) }
        };
        match opcode {
            Opcode::SimtAccumulate => access_memory(ThreadAccessKind::Accumulate),
            Opcode::SimtExchange => access_memory(ThreadAccessKind::Exchange),
            Opcode::SimtUncachedLoad => access_memory(ThreadAccessKind::VolatileRead),
            Opcode::SimtIsLocal => Ok(is_local.into()),
            Opcode::SimtBarrier | Opcode::SimtGridBarrier => {
                let end = if argument == 0 { block.thread_count } else { address + argument as usize };
                let threads = address..end.min(block.thread_count);
                let location = CodeLocation::intern(block.image.library_id, self.capture_call_stack(point));
                Ok(self
                    .suspend_at(point, Suspension::AtBarrier(threads, CallSite::from_code_location(opcode, location))))
            }
            _ => {
                self.get_context().follows_fence |= opcode == Opcode::SimtFence;
                block.has_pending_fence |= opcode == Opcode::SimtFence && value != 0;
                Ok(self.converge(point, LaneRequest { opcode, value, argument }))
            }
        }
    }
}

impl BlockState<'_, '_> {
    /// Lets the other cores run, and orders this core's accesses so far before their later ones.
    pub fn yield_to_other_cores(&mut self) -> InstructionResult {
        self.checker.flush_accesses(self.core)?;
        self.core.yield_to_other_cores()
    }
}
