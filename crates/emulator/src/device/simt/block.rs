//! Schedules the threads of a block. A warp runs until all its lanes have ended, spin or wait at a barrier.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::WARP_SIZE;
use super::kernel_image::KernelImage;
use super::memory::AccessChecker;
use super::thread::{self, BlockState, Fiber, Suspension};
use super::warp::{self, LaneRequest};
use crate::device::abi::{CallSite, InstructionCall};
use crate::device::code_location::CodeLocation;
use crate::device::core::VectorCore;
use crate::device::fault::{FaultKind, InstructionResult, require, violate};
use crate::device::multicore;
use crate::device::opcodes::Opcode;
use crate::device::parameters::{SimtLaunchParameters, SyncAllParameters};

const MAX_THREAD_COUNT: usize = 2048;

/// After this many passes in which a lane spins, the lanes that wait for it only to reconverge go on, since one of
/// them may hold its lock.
const MAX_SPIN_PASS_COUNT: usize = 256;

struct Thread {
    /// `None` if it is ready to run.
    suspension: Option<Suspension>,
    /// The result of the operation at which it has waited.
    result: u64,
    /// `None` before it starts and after it ends.
    fiber: Option<Box<Fiber>>,
}

impl Thread {
    fn get_position(&self) -> &[usize] {
        self.fiber.as_ref().map_or(&[], |fiber| &fiber.context.position)
    }

    fn get_lane_request(&self) -> Option<LaneRequest> {
        if let Some(Suspension::Converging(request)) = self.suspension { Some(request) } else { None }
    }

    fn get_barrier(&self) -> Option<(&Range<usize>, CallSite)> {
        if let Some(Suspension::AtBarrier(threads, call_site)) = &self.suspension {
            Some((threads, *call_site))
        } else {
            None
        }
    }

    fn is_finished(&self) -> bool {
        matches!(self.suspension, Some(Suspension::Finished))
    }

    fn is_spinning(&self) -> bool {
        matches!(self.suspension, Some(Suspension::Spinning))
    }
}

struct ThreadBlock<'a, 'b> {
    state: BlockState<'a, 'b>,
    threads: Vec<Thread>,
    #[allow(clippy::vec_box, reason = "a fiber's context must not move")]
    idle_fibers: Vec<Box<Fiber>>,
    /// For each warp, the number of consecutive passes that ended with a spinning lane.
    spin_pass_counts: Vec<usize>,
}

/// Executes `asc_vf_call` for a SIMT function.
pub fn run_thread_block(core: &mut VectorCore, call: &InstructionCall) -> InstructionResult {
    let launch: SimtLaunchParameters = call.get_parameters();
    let image = KernelImage::find(launch.entry as usize);
    // SAFETY: `omni/simt.h` passes the frame of a function that `asc_vf_call` calls, and both have frame pointers.
    let launch_address = unsafe { *(*(launch.frame as *const *const usize)).add(1) };
    let location = CodeLocation::intern(image.library_id, [launch_address, 0, 0, 0]);
    let launch_site = CallSite::from_code_location(Opcode::SimtLaunch, location);
    core.call_site = launch_site;
    let thread_count = launch.size_x.saturating_mul(launch.size_y).saturating_mul(launch.size_z);
    require!(
        thread_count <= MAX_THREAD_COUNT,
        Parameter,
        "has {thread_count} threads; the limit is {MAX_THREAD_COUNT}"
    );
    core.issue_vector(thread_count);
    let checker = AccessChecker::new(thread_count, image.library_id, launch.static_buffers.cast());
    let mut block = ThreadBlock {
        state: BlockState {
            core,
            launch,
            image,
            checker,
            thread_count,
            has_pending_fence: false,
            has_released: false,
            has_polled_global: false,
        },
        threads: (0..thread_count).map(|_| Thread { suspension: None, result: 0, fiber: None }).collect(),
        idle_fibers: Vec::new(),
        spin_pass_counts: vec![0; thread_count.div_ceil(WARP_SIZE)],
    };
    // SAFETY: the header passes the addresses of two function pointers. All cores store the same hook.
    let execute_in_core = unsafe {
        AtomicUsize::from_ptr(launch.hook).store(thread::handle_event as *const () as usize, Ordering::Relaxed);
        launch.execute.replace(thread::execute_in_thread as *const () as usize)
    };
    let result = block.run_threads(call);
    // SAFETY: the same as above.
    unsafe { launch.execute.write(execute_in_core) };
    result.map(|()| block.state.core.call_site = launch_site)
}

impl ThreadBlock<'_, '_> {
    fn run_threads(&mut self, call: &InstructionCall) -> InstructionResult {
        loop {
            (0..self.spin_pass_counts.len()).try_for_each(|warp_index| self.run_warp(warp_index))?;
            let has_released_barrier = self.release_barriers(call)?;
            if self.threads.iter().any(Thread::is_spinning) {
                if std::mem::take(&mut self.state.has_polled_global) {
                    self.state.yield_to_other_cores()?;
                }
                self.threads
                    .iter_mut()
                    .filter(|thread| thread.is_spinning())
                    .for_each(|thread| thread.suspension = None);
            } else if !has_released_barrier {
                break;
            }
            let is_timed_out = self.state.core.launch_state.is_timed_out.load(Ordering::Relaxed);
            require!(!is_timed_out, TimeLimit, "was still running at the kernel's time limit");
        }
        if let Some((_, call_site)) = self.threads.iter().find_map(Thread::get_barrier) {
            self.state.core.call_site = call_site;
            violate!(Deadlock, "would wait for ever: other threads wait at the barrier of another group");
        }
        // A block that starts later may read what this one has released.
        if self.state.has_released {
            self.state.yield_to_other_cores()
        } else {
            self.state.checker.flush_accesses(self.state.core)
        }
    }

    fn run_warp(&mut self, warp_index: usize) -> InstructionResult {
        let indices = warp_index * WARP_SIZE..self.threads.len().min((warp_index + 1) * WARP_SIZE);
        loop {
            for index in indices.clone() {
                if self.threads[index].suspension.is_none() {
                    self.run_thread(index)?;
                }
            }
            let lanes = &mut self.threads[indices.clone()];
            let converging_lanes =
                lanes.iter().filter_map(|lane| Some((lane.get_position(), lane.get_lane_request()?)));
            let Some((position, operation)) = converging_lanes.min_by_key(|(position, _)| *position) else {
                return Ok(());
            };
            let spin_pass_count = &mut self.spin_pass_counts[warp_index];
            if lanes.iter().any(Thread::is_spinning) {
                *spin_pass_count += 1;
                let needs_all_lanes =
                    !matches!(operation.opcode, Opcode::NoInstruction | Opcode::SimtAccess | Opcode::SimtFence);
                if *spin_pass_count <= MAX_SPIN_PASS_COUNT || needs_all_lanes {
                    return Ok(());
                }
            } else if operation.opcode != Opcode::NoInstruction && operation.opcode != Opcode::SimtAccess {
                *spin_pass_count = 0;
            }
            let requests = std::array::from_fn(|lane_index| {
                lanes.get(lane_index).filter(|lane| lane.get_position() == position)?.get_lane_request()
            });
            let results = warp::execute_operation(operation, &requests);
            for (lane_index, lane) in lanes.iter_mut().enumerate().filter(|(index, _)| requests[*index].is_some()) {
                (lane.suspension, lane.result) = (None, results[lane_index]);
            }
            let ordering = &mut self.state.checker.ordering;
            if !matches!(operation.opcode, Opcode::NoInstruction | Opcode::SimtAccess) {
                ordering.record_convergence(warp_index);
            }
            if operation.opcode == Opcode::SimtFence {
                ordering.record_release(warp_index);
            }
        }
    }

    fn run_thread(&mut self, index: usize) -> InstructionResult {
        let thread = &mut self.threads[index];
        let fiber = thread.fiber.take().or_else(|| self.idle_fibers.pop());
        let mut fiber = match fiber.map_or_else(|| Fiber::new(&self.state.launch), Ok) {
            Ok(fiber) => fiber,
            Err(error) => violate!(Launch, "cannot allocate the stack of thread {index}: {error}"),
        };
        thread.suspension = Some(fiber.resume(&mut self.state, index, thread.result)?);
        if thread.is_finished() {
            self.idle_fibers.push(fiber);
        } else {
            thread.fiber = Some(fiber);
        }
        Ok(())
    }

    /// Releases each barrier that no thread can still reach. Returns whether there was one.
    fn release_barriers(&mut self, call: &InstructionCall) -> InstructionResult<bool> {
        let mut groups = Vec::from_iter(self.threads.iter().filter_map(|thread| Some(thread.get_barrier()?.0.clone())));
        groups.dedup();
        let mut has_released = false;
        for group in groups {
            let threads = &self.threads[group.clone()];
            let is_waiting = |thread: &Thread| thread.get_barrier().is_some_and(|(threads, _)| *threads == group);
            if !threads.iter().all(|thread| is_waiting(thread) || thread.is_finished()) {
                continue;
            }
            let Some(call_site) = self.check_barrier(group.clone())? else { continue };
            if call_site.opcode == Opcode::SimtGridBarrier {
                self.state.checker.flush_accesses(self.state.core)?;
                (self.state.core.call_site, self.state.has_released) = (call_site, false);
                let parameters = SyncAllParameters { core_count: 0, is_vector_only: true };
                call.run_with_parameters(&parameters, |call| multicore::sync_all(self.state.core, call))?;
            }
            let waiting_threads = self.threads[group.clone()].iter_mut().filter(|thread| !thread.is_finished());
            waiting_threads.for_each(|thread| thread.suspension = None);
            self.state.checker.ordering.record_barrier(group);
            has_released = true;
        }
        Ok(has_released)
    }

    /// Checks that all threads of `group` wait at one barrier, and returns its site.
    fn check_barrier(&mut self, group: Range<usize>) -> InstructionResult<Option<CallSite>> {
        let mut threads = group.clone().zip(&self.threads[group]);
        let Some((index, thread, call_site)) =
            threads.clone().find_map(|(index, thread)| Some((index, thread, thread.get_barrier()?.1)))
        else {
            return Ok(None);
        };
        if let Some((other_index, other)) = threads.find(|(_, other)| other.get_position() != thread.get_position()) {
            self.state.core.call_site = call_site;
            self.state.core.pipes.hazards.report_hazard(call_site, FaultKind::Synchronization, || {
                let other_state =
                    other.get_barrier().map_or("has ended".into(), |(_, site)| format!("waits at {site}"));
                format!(
                    "in thread {index} may wait for ever: thread {other_index} {other_state}. All threads must reach \
                     the same barrier"
                )
            })?;
        }
        Ok(Some(call_site))
    }
}
