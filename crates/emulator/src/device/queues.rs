//! `TPipe`'s buffers and queues. Each ownership transfer of a buffer sets a flag between two pipes.

use std::collections::VecDeque;
use std::ops::Range;

use super::FaultKind;
use super::abi::{CallSite, InstructionCall};
use super::core::{BLOCK_BYTES, VectorCore};
use super::fault::{InstructionResult, require, violate};
use super::parameters::{
    BufferPool, InitBufferParameters, InitPoolParameters, QueueParameters, ResetParameters, TagParameters,
};
use super::pipes::{HardEvent, Pipe, VectorClock};

/// The maximum number of buffers in a `TPipe`.
const MAX_BUFFER_COUNT: usize = 64;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum BufferState {
    Free,
    Allocated,
    Queued,
}

struct QueueBuffer {
    address_range: Range<usize>,
    state: BufferState,
    /// The call that put it in that state.
    last_call_site: CallSite,
    /// The flag that its next user waits for.
    flag: Option<(HardEvent, u8, VectorClock)>,
    tag: i64,
}

struct BufferQueue {
    /// The `TBufPool` that it came from, or 0.
    owner: i64,
    is_active: bool,
    depth: usize,
    /// From the pipe that fills a buffer to the one that empties it.
    event: HardEvent,
    buffers: Range<usize>,
    cursor: usize,
    queued_indices: VecDeque<usize>,
    last_dequeued_index: Option<usize>,
}

/// The kernel's handle for a queue or a buffer is its index plus one.
#[derive(Default)]
pub struct QueueTable {
    queues: Vec<BufferQueue>,
    buffers: Vec<QueueBuffer>,
    pipe_buffer_count: usize,
    /// The bytes that the `TPipe` has allocated; `None` until a `TPipe` exists.
    pub allocated_bytes: Option<usize>,
}

impl QueueTable {
    /// The addresses of the buffer that ends at `limit`.
    pub(crate) fn find_buffer_by_end(&self, limit: usize) -> Option<Range<usize>> {
        let mut recent_ranges =
            self.buffers.iter().rev().take(MAX_BUFFER_COUNT).map(|buffer| buffer.address_range.clone());
        recent_ranges.find(|bytes| bytes.end == limit && !bytes.is_empty())
    }

    fn get_queue(&mut self, call: &InstructionCall) -> InstructionResult<(&mut BufferQueue, &mut [QueueBuffer])> {
        let Some(queue) =
            self.queues.get_mut((call.get_parameters::<QueueParameters>().queue_handle as usize).wrapping_sub(1))
        else {
            violate!(Queue, "uses a queue that `InitBuffer` has not set up");
        };
        Ok((queue, &mut self.buffers))
    }

    fn get_buffer(&mut self, handle: i64) -> InstructionResult<(usize, &mut QueueBuffer)> {
        let index = (handle as usize).wrapping_sub(1);
        let Some(buffer) = self.buffers.get_mut(index) else {
            violate!(Queue, "received a tensor that was not allocated from a queue");
        };
        Ok((index, buffer))
    }
}

/// Whether a `TPosition` is in global memory; the only other choice is the Unified Buffer.
pub fn is_global(position: i64) -> InstructionResult<bool> {
    require!(matches!(position, 0 | 9..=11), NotEmulated, "uses a `TPosition` that is not emulated");
    Ok(position == 0)
}

fn get_transfer_event(source: i64, destination: i64) -> InstructionResult<HardEvent> {
    if let Some(event) = super::cube::find_queue_event(source, destination) {
        return Ok(event);
    }
    Ok(match (is_global(source)?, is_global(destination)?) {
        (true, _) => HardEvent(Pipe::Load, Pipe::Vector),
        (false, true) => HardEvent(Pipe::Vector, Pipe::Store),
        (false, false) => HardEvent(Pipe::Load, Pipe::Store),
    })
}

/// Allocates `buffer_count` buffers of `requested_bytes` from `pool`. Returns the first one's address and size.
fn allocate_from_pool(
    core: &mut VectorCore,
    call: &InstructionCall,
    pool: *mut BufferPool,
    buffer_count: usize,
    requested_bytes: i64,
) -> InstructionResult<(usize, usize)> {
    // SAFETY: the header passes the address of its `BufferPool`.
    let pool = unsafe { &mut *pool };
    let [start, next, end] = [pool.start, pool.next, pool.end].map(|address| address as usize);
    require!(pool.end != 0, Queue, "uses a `TBufPool` that `InitBufPool` has not initialized");
    let buffer_bytes = (requested_bytes as u32 as usize).next_multiple_of(BLOCK_BYTES);
    let (required_bytes, capacity) = (next - start + buffer_count * buffer_bytes, end - start);
    let cube_buffer = super::cube::CubeBuffer::from_address(start);
    if required_bytes > capacity {
        let pool_name = match cube_buffer {
            Some(buffer) => format!("its pool in {buffer}"),
            None if capacity == core.memory.len() => format!("the Unified Buffer of {}", core.get_soc().name),
            None => "its pool".to_owned(),
        };
        let format_message = || {
            format!("brings the buffers to {required_bytes} bytes, but {pool_name} has {capacity}. Use smaller tiles")
        };
        if cube_buffer.is_none() && capacity == core.memory.len() {
            // Any use of the excess is an error of its own. A pool's excess belongs to other buffers.
            core.pipes.hazards.add_warning(call.call_site, FaultKind::BufferOverflow, format_message);
        } else {
            core.pipes.hazards.report_hazard(call.call_site, FaultKind::BufferOverflow, format_message)?;
        }
    }
    pool.next += (buffer_count * buffer_bytes) as u64;
    if cube_buffer.is_none() {
        core.queues.allocated_bytes =
            core.queues.allocated_bytes.max(Some((pool.next as usize).saturating_sub(core.get_base_address())));
    }
    Ok((next, buffer_bytes))
}

pub(crate) fn init_pool(core: &mut VectorCore, call: &InstructionCall) -> InstructionResult {
    let InitPoolParameters { pool, size_bytes } = call.get_parameters();
    allocate_from_pool(core, call, pool, 1, size_bytes).map(drop)
}

pub(crate) fn init_buffer(core: &mut VectorCore, call: &InstructionCall) -> InstructionResult<u64> {
    let InitBufferParameters { pool, buffer_count, size_bytes, source_position, destination_position, depth, owner } =
        call.get_parameters();
    require!(
        (1..=MAX_BUFFER_COUNT as i64).contains(&buffer_count),
        Queue,
        "has a buffer count of {buffer_count}; the valid range is 1 to {MAX_BUFFER_COUNT}"
    );
    let (buffer_count, event) = (buffer_count as usize, get_transfer_event(source_position, destination_position)?);
    let (start, buffer_bytes) = allocate_from_pool(core, call, pool, buffer_count, size_bytes)?;
    let queue_table = &mut core.queues;
    queue_table.pipe_buffer_count += if owner == 0 { buffer_count } else { 0 };
    require!(
        queue_table.pipe_buffer_count <= MAX_BUFFER_COUNT,
        Queue,
        "takes a `TPipe` past its limit of {MAX_BUFFER_COUNT} buffers"
    );

    let buffers = queue_table.buffers.len()..queue_table.buffers.len() + buffer_count;
    queue_table.buffers.extend((0..buffer_count).map(|index| QueueBuffer {
        address_range: start + index * buffer_bytes..start + (index + 1) * buffer_bytes,
        state: BufferState::Free,
        last_call_site: call.call_site,
        flag: None,
        tag: -1,
    }));
    let depth = depth as usize;
    queue_table.queues.push(BufferQueue {
        owner,
        is_active: true,
        depth,
        event,
        buffers,
        cursor: 0,
        queued_indices: VecDeque::new(),
        last_dequeued_index: None,
    });
    Ok(queue_table.queues.len() as u64)
}

/// Waits for the pending flag of the buffer at `index`, and releases its event ID.
fn wait_for_buffer(core: &mut VectorCore, index: usize) {
    if let Some((event, id, clock)) = core.queues.buffers[index].flag.take() {
        core.pipes.merge_clock(event.1, clock);
        core.pipes.release_id(event, id);
    }
}

fn acquire_buffer(core: &mut VectorCore, call: &InstructionCall, index: usize) -> u64 {
    wait_for_buffer(core, index);
    let buffer = &mut core.queues.buffers[index];
    (buffer.state, buffer.last_call_site) = (BufferState::Allocated, call.call_site);
    // SAFETY: the header passes the address of two words.
    unsafe {
        *call.get_parameters::<QueueParameters>().address_range = [buffer.address_range.start, buffer.address_range.end]
    };
    index as u64 + 1
}

fn release_buffer(
    core: &mut VectorCore,
    call: &InstructionCall,
    state: BufferState,
    event: HardEvent,
) -> InstructionResult<usize> {
    let (index, buffer) = core.queues.get_buffer(call.get_parameters::<QueueParameters>().buffer_handle)?;
    require!(
        buffer.state != BufferState::Free,
        Queue,
        "received a tensor that {} has already freed",
        buffer.last_call_site
    );
    require!(
        buffer.state != BufferState::Queued,
        Queue,
        "received a tensor that is still queued by {}",
        buffer.last_call_site
    );
    (buffer.state, buffer.last_call_site) = (state, call.call_site);
    buffer.flag = Some((event, core.pipes.reserve_id(event)?, core.pipes.snapshot_clock(event.0)));
    Ok(index)
}

pub(crate) fn allocate_tensor(core: &mut VectorCore, call: &InstructionCall) -> InstructionResult<u64> {
    let (queue, buffers) = core.queues.get_queue(call)?;
    let (queue_buffers, buffer_count) = (&buffers[queue.buffers.clone()], queue.buffers.len());
    let mut candidate_slots = (0..buffer_count).map(|step| (queue.cursor + step) % buffer_count);
    let Some(slot) = candidate_slots.find(|slot| queue_buffers[*slot].state == BufferState::Free) else {
        violate!(
            Deadlock,
            "would wait for ever: all {buffer_count} of its queue's buffers are in use, one since {}; \
             `FreeTensor` is missing",
            queue_buffers[queue.cursor].last_call_site
        );
    };
    queue.cursor = (slot + 1) % buffer_count;
    let index = queue.buffers.start + slot;
    Ok(acquire_buffer(core, call, index))
}

pub(crate) fn free_tensor(core: &mut VectorCore, call: &InstructionCall) -> InstructionResult {
    let HardEvent(producer_pipe, consumer_pipe) = core.queues.get_queue(call)?.0.event;
    release_buffer(core, call, BufferState::Free, HardEvent(consumer_pipe, producer_pipe)).map(drop)
}

pub(crate) fn enqueue(core: &mut VectorCore, call: &InstructionCall) -> InstructionResult<u64> {
    let (queue, _) = core.queues.get_queue(call)?;
    let depth = queue.depth;
    require!(
        depth == 0 || queue.queued_indices.len() < depth,
        Queue,
        "overfills a queue of depth {depth}; `DeQue` is missing"
    );
    let QueueParameters { source_position, destination_position, .. } = call.get_parameters();
    let index =
        release_buffer(core, call, BufferState::Queued, get_transfer_event(source_position, destination_position)?)?;
    core.queues.get_queue(call)?.0.queued_indices.push_back(index);
    Ok(1)
}

pub(crate) fn dequeue(core: &mut VectorCore, call: &InstructionCall) -> InstructionResult<u64> {
    let (queue, buffers) = core.queues.get_queue(call)?;
    if let Some(index) = queue.queued_indices.pop_front() {
        queue.last_dequeued_index = Some(index);
        return Ok(acquire_buffer(core, call, index));
    }
    // CANN's queue of depth 1 keeps its last buffer, and returns it again without waiting.
    let is_repeatable = |index: &usize| queue.depth == 1 && buffers[*index].state == BufferState::Allocated;
    let Some(index) = queue.last_dequeued_index.filter(is_repeatable) else {
        violate!(Queue, "takes from an empty queue; `EnQue` is missing");
    };
    let format_message = || "takes from an empty queue of depth 1, and gets the previous tensor again".to_owned();
    core.pipes.hazards.add_warning(call.call_site, FaultKind::Queue, format_message);
    Ok(acquire_buffer(core, call, index))
}

pub(crate) fn get_queued_count(core: &mut VectorCore, call: &InstructionCall) -> InstructionResult<u64> {
    Ok(core.queues.get_queue(call)?.0.queued_indices.len() as u64)
}

pub(crate) fn has_idle_buffer(core: &mut VectorCore, call: &InstructionCall) -> InstructionResult<u64> {
    let (queue, buffers) = core.queues.get_queue(call)?;
    Ok(buffers[queue.buffers.clone()].iter().any(|buffer| buffer.state == BufferState::Free).into())
}

pub(crate) fn free_events(core: &mut VectorCore, call: &InstructionCall) -> InstructionResult {
    core.queues.get_queue(call)?.0.buffers.clone().for_each(|index| wait_for_buffer(core, index));
    Ok(())
}

/// Deactivates the queues of a `TPipe` or a `TBufPool`.
pub(crate) fn reset_queues(core: &mut VectorCore, call: &InstructionCall) -> InstructionResult {
    let ResetParameters { owner } = call.get_parameters();
    let owned_queues = core.queues.queues.iter_mut().filter(|queue| queue.is_active && queue.owner == owner);
    let buffers: Vec<usize> = owned_queues
        .flat_map(|queue| {
            queue.is_active = false;
            queue.buffers.clone()
        })
        .collect();
    buffers.into_iter().for_each(|index| wait_for_buffer(core, index));
    if owner == 0 {
        (core.queues.pipe_buffer_count, core.queues.allocated_bytes) = (0, Some(0));
        core.pipes.release_all_ids();
    }
    Ok(())
}

pub(crate) fn set_tag(core: &mut VectorCore, call: &InstructionCall) -> InstructionResult {
    let TagParameters { buffer_handle, tag } = call.get_parameters();
    core.queues.get_buffer(buffer_handle)?.1.tag = tag;
    Ok(())
}

pub(crate) fn get_tag(core: &mut VectorCore, call: &InstructionCall) -> InstructionResult<u64> {
    Ok(core.queues.get_buffer(call.get_parameters::<TagParameters>().buffer_handle)?.1.tag as u64)
}
