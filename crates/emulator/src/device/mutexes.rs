//! The ascend950's `Mutex`, which orders the pipes of one core in program order.

use std::collections::BTreeMap;

use super::abi::{CallSite, InstructionCall};
use super::core::VectorCore;
use super::fault::{InstructionResult, check_field_range, require, violate};
use super::parameters::MutexParameters;
use super::pipes::{Pipe, VectorClock};

const MAX_MUTEX_ID: usize = 31;

#[derive(Default)]
struct PipeMutex {
    /// The pipe that has locked it, and the call.
    owner: Option<(Pipe, CallSite)>,
    /// The instructions that had finished at the last unlock.
    clock: VectorClock,
}

#[derive(Default)]
pub struct MutexTable(BTreeMap<usize, PipeMutex>);

/// Returns `None` for a pipe of the other kind of core, on which the call does nothing.
fn parse_call(core: &VectorCore, call: &InstructionCall) -> InstructionResult<Option<(Pipe, usize)>> {
    let MutexParameters { pipe, mutex_id } = call.get_parameters();
    require!(core.has_registers(), DataType, "does not exist on {}", core.get_soc().name);
    let (pipe, id) = (Pipe::from_code(pipe)?, check_field_range("`MutexID`", mutex_id, MAX_MUTEX_ID)?);
    Ok(core.pipes.has_pipe(pipe).then_some((pipe, id)))
}

pub(crate) fn lock_mutex(core: &mut VectorCore, call: &InstructionCall) -> InstructionResult {
    let Some((pipe, id)) = parse_call(core, call)? else { return Ok(()) };
    let mutex = core.registers.mutexes.0.entry(id).or_default();
    if let Some((_, call_site)) = mutex.owner.replace((pipe, call.call_site)) {
        violate!(Deadlock, "would wait for ever: {call_site} has locked mutex {id}, and no `Unlock` follows it");
    }
    core.pipes.merge_clock(pipe, mutex.clock);
    Ok(())
}

pub(crate) fn unlock_mutex(core: &mut VectorCore, call: &InstructionCall) -> InstructionResult {
    let Some((pipe, id)) = parse_call(core, call)? else { return Ok(()) };
    let mutex = core.registers.mutexes.0.entry(id).or_default();
    let is_owner = mutex.owner.take().is_some_and(|(owner, _)| owner == pipe);
    require!(is_owner, Event, "unlocks mutex {id}, which `PIPE_{}` has not locked", pipe.get_name());
    mutex.clock = core.pipes.snapshot_clock(pipe);
    Ok(())
}
