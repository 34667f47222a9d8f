//! The cube's values of `TPosition`, and the events of queues between them.

use super::memory::{CubeBuffer, check_soc};
use crate::device::abi::InstructionCall;
use crate::device::core::VectorCore;
use crate::device::fault::InstructionResult;
use crate::device::parameters::PositionParameters;
use crate::device::pipes::{HardEvent, Pipe};
use crate::device::queues;

const GLOBAL_POSITION: i64 = 0;
const TSCM_POSITION: i64 = 13;

fn find_buffer(position: i64) -> Option<CubeBuffer> {
    Some(match position {
        1 | 3 | 5 | TSCM_POSITION => CubeBuffer::L1,
        2 => CubeBuffer::L0A,
        4 => CubeBuffer::L0B,
        6 => CubeBuffer::Bias,
        7 => CubeBuffer::L0C,
        14 => CubeBuffer::Fixpipe,
        _ => return None,
    })
}

/// The producer and the consumer of a queue's buffers, if they are in the cube. A `TBuf` has one position twice.
pub fn find_queue_event(source: i64, destination: i64) -> Option<HardEvent> {
    Some(match (find_buffer(source), find_buffer(destination)) {
        (Some(CubeBuffer::L0C), _) => HardEvent(Pipe::Matrix, Pipe::Fix),
        (Some(_), Some(CubeBuffer::Fixpipe)) => HardEvent(Pipe::CubeLoad, Pipe::Fix),
        (Some(_), Some(_)) => HardEvent(Pipe::CubeLoad, Pipe::Matrix),
        (None, Some(CubeBuffer::L1)) if source == GLOBAL_POSITION => HardEvent(Pipe::Load, Pipe::CubeLoad),
        (None, Some(_)) if source == GLOBAL_POSITION => HardEvent(Pipe::Load, Pipe::Matrix),
        (None, Some(CubeBuffer::L1)) => HardEvent(Pipe::Store, Pipe::CubeLoad),
        _ => return None,
    })
}

/// Checks that a position is emulated. Returns the capacity of its buffer if that is the cube's, and otherwise 0.
pub fn get_position_capacity(core: &mut VectorCore, call: &InstructionCall) -> InstructionResult<u64> {
    let PositionParameters { position } = call.get_parameters();
    let Some(buffer) = find_buffer(position) else { return queues::is_global(position).map(|_| 0) };
    check_soc(core.get_soc())?;
    Ok(buffer.get_capacity(core.get_soc()) as u64)
}
