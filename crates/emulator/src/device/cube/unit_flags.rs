//! The flags with which `Mmad` and `Fixpipe` pass each fractal of L0C to one another.

use super::SUM_FRACTAL_BYTES;
use crate::device::abi::CallSite;
use crate::device::core::VectorCore;
use crate::device::fault::{FaultKind, InstructionResult, require};
use crate::device::pipes::{Pipe, VectorClock};
use crate::device::span::Span;

#[derive(Clone, Copy)]
struct UnitFlag {
    /// Whether the fractal is ready for `Fixpipe`.
    is_set: bool,
    /// The instruction that last changed the flag, and the clock of its end.
    call_site: CallSite,
    clock: VectorClock,
}

/// By fractal. `None` is a flag that no instruction has set.
#[derive(Default)]
pub(super) struct UnitFlags(Vec<Option<UnitFlag>>);

impl UnitFlags {
    pub fn clear(&mut self) {
        self.0.iter_mut().flatten().for_each(|flag| flag.is_set = false);
    }
}

/// Makes the current instruction wait for the fractals of `span`, in L0C. A `mode` of 3 also inverts their flags.
pub(super) fn apply_unit_flag(core: &mut VectorCore, mode: i64, span: Span) -> InstructionResult {
    require!(matches!(mode, 0 | 2 | 3), Parameter, "has a `unitFlag` of {mode}; the hardware takes 0, 2 or 3");
    if mode == 0 {
        return Ok(());
    }
    let (pipe, call_site) = (core.pipes.get_current_pipe(), core.call_site);
    let (expects_set, fractal_count) = (pipe == Pipe::Fix, core.get_soc().l0c_bytes as usize / SUM_FRACTAL_BYTES);
    let rows = span.iter_rows_within(0..fractal_count * SUM_FRACTAL_BYTES);
    let mut indices =
        Vec::from_iter(rows.flat_map(|row| row.start / SUM_FRACTAL_BYTES..row.end.div_ceil(SUM_FRACTAL_BYTES)));
    indices.dedup();
    core.get_cube().unit_flags.0.resize(fractal_count, None);
    for index in &indices {
        let flag = core.get_cube().unit_flags.0[*index];
        if flag.is_some_and(|flag| flag.is_set) != expects_set {
            core.pipes.hazards.report_hazard(call_site, FaultKind::Deadlock, || {
                let cause = match flag {
                    Some(flag) if flag.is_set => format!("no `Fixpipe` has read it with 3 since {}", flag.call_site),
                    _ => "no `Mmad` has written it with 3".to_owned(),
                };
                format!("would wait for ever for the `unitFlag` of fractal {index} in L0C: {cause}")
            })?;
        }
        core.pipes.merge_clock(pipe, flag.map(|flag| flag.clock).unwrap_or_default());
    }
    if mode == 3 {
        let flag = UnitFlag { is_set: !expects_set, call_site, clock: core.pipes.snapshot_clock(pipe) };
        indices.into_iter().for_each(|index| core.get_cube().unit_flags.0[index] = Some(flag));
    }
    Ok(())
}
