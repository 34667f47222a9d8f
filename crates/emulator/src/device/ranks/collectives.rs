//! `GetHcclContext` and the collectives of the `Hccl` class.
//!
//! A collective runs when the last rank commits it. Its buffers belong to HCCL until a core of their rank waits for it.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use half::{bf16, f16};

use super::group::RankHandle;
use crate::device::abi::{CallSite, InstructionCall};
use crate::device::access_kind::AccessKind;
use crate::device::access_log::GlobalAccessKind;
use crate::device::barrier_state::LaunchClock;
use crate::device::core::VectorCore;
use crate::device::fault::{FaultKind, InstructionResult, check_field_range, require, violate};
use crate::device::opcodes::Opcode;
use crate::device::parameters::{HcclCommitParameters, HcclTaskParameters, HcclWindowParameters};
use crate::device::pipes::Pipe;
use crate::device::span::Span;

/// Folds an input into the results, with an `HcclReduceOp`.
type Reducer = fn(&mut [u8], &[u8], i64);

// Values of `HcclReduceOp`.
const SUM: i64 = 0;
const PRODUCT: i64 = 1;
const MAXIMUM: i64 = 2;
const MINIMUM: i64 = 3;

/// One rank's part of one repetition of a collective.
struct CommittedTask {
    call_site: CallSite,
    /// The number of earlier prepared collectives, and the repetition.
    id: (usize, usize),
    /// The `HcclDataType` and the `HcclReduceOp` of a reduction.
    reduction: Option<(i64, i64)>,
    /// By peer: what is sent to it, and where its data arrives.
    sent: Vec<Range<usize>>,
    received: Vec<Range<usize>>,
    clock: LaunchClock,
}

#[derive(Default)]
pub struct CollectiveQueue {
    /// By rank, in the order of their commits.
    tasks: Vec<Vec<CommittedTask>>,
    /// By rank, how many of its tasks it has waited for.
    awaited_counts: Vec<usize>,
    executed_count: usize,
    /// By rank and core, how many collectives it has prepared.
    prepared_counts: HashMap<(usize, usize), u64>,
}

impl Opcode {
    pub(crate) fn is_hccl(self) -> bool {
        (Self::GetHcclContext as u64..=Self::HcclQuery as u64).contains(&(self as u64))
    }
}

pub fn execute_instruction(core: &mut VectorCore, call: &InstructionCall) -> InstructionResult<u64> {
    let handle = require_rank(core)?;
    match call.call_site.opcode {
        Opcode::GetHcclContext => Ok(handle.context_address as u64),
        Opcode::HcclGetWindow => {
            let HcclWindowParameters { rank, window_index } = call.get_parameters();
            Ok(handle.windows[check_field_range("rank", rank, handle.windows.len() - 1)?][window_index] as u64)
        }
        Opcode::HcclPrepare => {
            let mut state = handle.lock();
            let count = state.collectives.prepared_counts.entry((handle.rank, core.index)).or_default();
            Ok(std::mem::replace(count, *count + 1))
        }
        Opcode::HcclWait => {
            while !poll_task(core, handle, call)? {}
            Ok(0)
        }
        Opcode::HcclQuery => poll_task(core, handle, call).map(u64::from),
        _ => commit_task(core, handle, call).map(|()| 0),
    }
}

fn require_rank<'a>(core: &VectorCore<'a>) -> InstructionResult<&'a RankHandle> {
    let Some(handle) = core.get_rank() else {
        violate!(
            Launch,
            "needs a communicator. Name its attribute with `MC2().HcclGroup` in the definition, and pass the name from \
             `HcclGetCommName`; in a manifest, set `verify.devices` and `verify.rank_attrs`"
        );
    };
    Ok(handle)
}

fn commit_task(core: &mut VectorCore, handle: &RankHandle, call: &InstructionCall) -> InstructionResult {
    let HcclCommitParameters { task, segments, data_type, reduce_operation, is_reduction } = call.get_parameters();
    require!(
        !is_reduction || (SUM..=MINIMUM).contains(&reduce_operation),
        Parameter,
        "has the `HcclReduceOp` {reduce_operation}"
    );
    require!(
        !is_reduction || find_reducer(data_type).is_some(),
        DataType,
        "cannot reduce the `HcclDataType` {data_type}"
    );
    // SAFETY: the header passes, for each rank, the address and the size of what is sent and of what is received.
    let segments = unsafe { std::slice::from_raw_parts(segments, handle.windows.len()) };
    core.issue_instruction(Pipe::Scalar);
    core.acquire_exclusive_access()?;
    let (mut sent, mut received) = (Vec::new(), Vec::new());
    for &[send_address, send_bytes, receive_address, receive_bytes] in segments {
        let check_range = |address, size_bytes, access_kind| match size_bytes {
            0 => Ok(0..0),
            _ => core.check_global(address, size_bytes, access_kind, 0),
        };
        sent.push(check_range(send_address, send_bytes, AccessKind::Read)?);
        received.push(check_range(receive_address, receive_bytes, AccessKind::Write)?);
    }
    // The cores that fill the buffer must have finished.
    for range in sent.iter().filter(|range| !range.is_empty()) {
        core.pipes.check_access(range.clone().into(), AccessKind::Read, |_| false)?;
        let instruction = core.pipes.get_current_instruction();
        core.access_log.record_access(range.clone().into(), GlobalAccessKind::Read, core.call_site, instruction);
    }
    let task = CommittedTask {
        call_site: call.call_site,
        id: (task.sequence_number, task.repetition),
        reduction: is_reduction.then_some((data_type, reduce_operation)),
        sent,
        received,
        clock: core.snapshot_launch_clock(),
    };
    let mut state = handle.lock();
    state.idle_poll_count = 0;
    state.collectives.add_task(handle.rank, task)
}

/// Returns whether the task of `call` has run. If it has not, the other ranks have run meanwhile.
fn poll_task(core: &mut VectorCore, handle: &RankHandle, call: &InstructionCall) -> InstructionResult<bool> {
    let HcclTaskParameters { sequence_number, repetition } = call.get_parameters();
    core.yield_to_other_cores()?;
    let mut state = handle.lock();
    let queue = &mut state.collectives;
    let index = queue.tasks[handle.rank].iter().rposition(|task| task.id == (sequence_number, repetition));
    if let Some(index) = index.filter(|index| *index < queue.executed_count) {
        queue.awaited_counts[handle.rank] = queue.awaited_counts[handle.rank].max(index + 1);
        for (rank, tasks) in queue.tasks.iter().enumerate() {
            handle.merge_clock(Arc::make_mut(&mut core.access_log.clock), rank, &tasks[index].clock);
        }
        return Ok(true);
    }
    let is_late = |tasks: &Vec<CommittedTask>| index.is_some_and(|index| tasks.len() <= index);
    let late_rank = queue.tasks.iter().position(is_late).unwrap_or(handle.rank);
    drop(state);
    handle.yield_to_other_ranks(|| format!("rank {late_rank} has not committed this collective"))?;
    Ok(false)
}

impl CollectiveQueue {
    pub fn new(rank_count: usize) -> Self {
        Self {
            tasks: (0..rank_count).map(|_| Vec::new()).collect(),
            awaited_counts: vec![0; rank_count],
            ..Self::default()
        }
    }

    fn add_task(&mut self, rank: usize, task: CommittedTask) -> InstructionResult {
        require!(
            self.tasks[rank].iter().all(|other| other.id != task.id),
            Parameter,
            "is committed by two cores of one rank. Use the `Hccl` object on one kind of core only"
        );
        let index = self.tasks[rank].len();
        self.tasks[rank].push(task);
        let task = &self.tasks[rank][index];
        for (peer, other) in self.tasks.iter().enumerate().filter_map(|(peer, tasks)| Some((peer, tasks.get(index)?))) {
            let call_site = other.call_site;
            require!(
                (call_site.opcode, other.reduction) == (task.call_site.opcode, task.reduction),
                Deadlock,
                "does not match the collective or the reduction that rank {peer} commits at this point, {call_site}"
            );
            let [own_bytes, peer_bytes] = [
                [task.sent[peer].len(), task.received[peer].len()],
                [other.received[rank].len(), other.sent[rank].len()],
            ];
            require!(
                own_bytes == peer_bytes,
                Parameter,
                "sends {} bytes to rank {peer} and receives {}, but there {call_site} receives {} and sends {}",
                own_bytes[0],
                own_bytes[1],
                peer_bytes[0],
                peer_bytes[1]
            );
        }
        if self.tasks.iter().all(|tasks| tasks.len() > index) {
            execute_collective(&Vec::from_iter(self.tasks.iter().map(|tasks| &tasks[index])));
            self.executed_count = index + 1;
        }
        Ok(())
    }
}

/// Moves the data of all ranks. No core may be running.
fn execute_collective(tasks: &[&CommittedTask]) {
    let Some((reducer, operation)) =
        tasks[0].reduction.and_then(|(data_type, operation)| Some((find_reducer(data_type)?, operation)))
    else {
        for (rank, task) in tasks.iter().enumerate() {
            for (peer, range) in task.received.iter().enumerate().filter(|(_, range)| !range.is_empty()) {
                // SAFETY: both ranges have passed their rank's bounds check, and have one size.
                unsafe { (range.start as *mut u8).copy_from(tasks[peer].sent[rank].start as *const u8, range.len()) };
            }
        }
        return;
    };
    // A reduction may be in place, so every result is computed before one is stored.
    let reduce_for_rank = |rank: usize| {
        let ranges = tasks.iter().map(|task| &task.sent[rank]).filter(|range| !range.is_empty());
        // SAFETY: the ranges have passed their rank's bounds check, and are not written while the slices exist.
        let mut inputs =
            ranges.map(|range| unsafe { std::slice::from_raw_parts(range.start as *const u8, range.len()) });
        let mut result = inputs.next().unwrap_or_default().to_vec();
        inputs.for_each(|input| reducer(&mut result, input, operation));
        result
    };
    let is_all_reduce = tasks[0].call_site.opcode == Opcode::HcclAllReduce;
    let results = Vec::from_iter((0..if is_all_reduce { 1 } else { tasks.len() }).map(reduce_for_rank));
    for (task, result) in tasks.iter().zip(results.iter().cycle()).filter(|(_, result)| !result.is_empty()) {
        // SAFETY: the range has passed the bounds check, and has the size of each input.
        unsafe { (task.received[0].start as *mut u8).copy_from_nonoverlapping(result.as_ptr(), result.len()) };
    }
}

/// `data_type` is an `HcclDataType`.
fn find_reducer(data_type: i64) -> Option<Reducer> {
    macro_rules! define_reducer {
        ($type:ty, $add:expr, $multiply:expr) => {
            |results, input, operation| {
                for (result, value) in results.as_chunks_mut().0.iter_mut().zip(input.as_chunks().0) {
                    let (left, right) = (<$type>::from_le_bytes(*result), <$type>::from_le_bytes(*value));
                    let combined: $type = match operation {
                        SUM => $add(left, right),
                        PRODUCT => $multiply(left, right),
                        MAXIMUM => left.max(right),
                        _ => left.min(right),
                    };
                    *result = combined.to_le_bytes();
                }
            }
        };
    }
    use std::ops::{Add, Mul};
    Some(match data_type {
        0 => define_reducer!(i8, i8::wrapping_add, i8::wrapping_mul),
        1 => define_reducer!(i16, i16::wrapping_add, i16::wrapping_mul),
        2 => define_reducer!(i32, i32::wrapping_add, i32::wrapping_mul),
        3 => define_reducer!(f16, f16::add, f16::mul),
        4 => define_reducer!(f32, f32::add, f32::mul),
        5 => define_reducer!(i64, i64::wrapping_add, i64::wrapping_mul),
        11 => define_reducer!(bf16, bf16::add, bf16::mul),
        _ => return None,
    })
}

impl VectorCore<'_> {
    /// Checks that an access leaves alone the buffers of the collectives that its rank has not waited for.
    pub(super) fn check_pending_collectives(
        &mut self,
        handle: &RankHandle,
        span: Span,
        kind: GlobalAccessKind,
    ) -> InstructionResult {
        let queue = &handle.lock().collectives;
        for task in &queue.tasks[handle.rank][queue.awaited_counts[handle.rank]..] {
            // A kernel may copy its own part itself, with `SetSkipLocalRankCopy`.
            let is_remote = |(peer, _): &(usize, _)| *peer != handle.rank || task.reduction.is_some();
            let received = task.received.iter().enumerate().filter(is_remote).map(|(_, range)| range);
            let mut ranges = received.chain(task.sent.iter().filter(|_| kind != GlobalAccessKind::Read));
            if let Some(overlap) = ranges.find_map(|range| span.iter_rows_within(range.clone()).next()) {
                let location = self.describe_global_address(overlap.start);
                let verb = if kind == GlobalAccessKind::Read { "reads" } else { "writes" };
                self.pipes.hazards.report_hazard(self.call_site, FaultKind::Race, || {
                    format!("{verb} {location}, which {} may still be using. Call `Wait` first", task.call_site)
                })?;
            }
        }
        Ok(())
    }
}
