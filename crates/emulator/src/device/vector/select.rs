//! Comparisons, which make bit masks, and `Select`, which follows them.

use std::cmp::Ordering;

use super::{Lanes, MAX_REPEAT_COUNT, MAX_U8_FIELD, MAX_U16_FIELD, OperandView, VectorShape, as_bytes, as_bytes_mut};
use crate::device::abi::{ExtentKind, InstructionCall, InstructionOperand, MemorySpace, VectorExtent};
use crate::device::core::{AccessKind, BLOCK_BYTES, REPEAT_BYTES, VectorCore};
use crate::device::element::ElementType::*;
use crate::device::element::{ElementType, TypeSet, TypeSupport, each, fill_pattern};
use crate::device::fault::{InstructionResult, require};
use crate::device::parameters::{CompareParameters, SelectParameters};
use crate::device::pipes::Pipe;

/// How far from the end of the Unified Buffer CANN keeps its own temporaries.
const RESERVED_BYTES: usize = 8192;

pub(crate) fn get_bit(bits: &[u8], index: usize) -> bool {
    bits[index / 8] >> (index % 8) & 1 == 1
}

pub(crate) fn set_bit(bits: &mut [u8], index: usize, value: bool) {
    bits[index / 8] = bits[index / 8] & !(1 << (index % 8)) | u8::from(value) << (index % 8);
}

/// Calls `store_result` with each lane's index and whether it satisfies the `CMPMODE`.
pub(crate) fn compare_lanes(
    mode: i64,
    element: ElementType,
    left: &Lanes,
    right: &Lanes,
    mut store_result: impl FnMut(usize, bool),
) {
    let is_satisfied = |order: Option<Ordering>| match mode {
        0 => order == Some(Ordering::Less),
        1 => order == Some(Ordering::Greater),
        2 => order == Some(Ordering::Equal),
        3 => order.is_some_and(Ordering::is_le),
        4 => order.is_some_and(Ordering::is_ge),
        _ => order != Some(Ordering::Equal),
    };
    let (left, right, element_count) = (as_bytes(left), as_bytes(right), REPEAT_BYTES / element.get_size_bytes());
    if element.is_float() {
        let (mut a, mut b) = ([0.0; REPEAT_BYTES], [0.0; REPEAT_BYTES]);
        element.load_floats(left, &mut a[..element_count]);
        element.load_floats(right, &mut b[..element_count]);
        each!(lane < element_count => store_result(lane, is_satisfied(a[lane].partial_cmp(&b[lane]))));
    } else {
        let order = |lane| element.read_integer(left, lane).partial_cmp(&element.read_integer(right, lane));
        each!(lane < element_count => store_result(lane, is_satisfied(order(lane))));
    }
}

/// A source that is a tensor, or one value in every lane.
struct SelectSource {
    view: Option<OperandView>,
    lanes: Lanes,
}

impl SelectSource {
    fn open(core: &mut VectorCore, operand: &InstructionOperand, shape: &VectorShape) -> InstructionResult<Self> {
        let mut lanes = Lanes::default();
        if operand.space == MemorySpace::Scalar {
            fill_pattern(as_bytes_mut(&mut lanes), &operand.to_scalar_bytes()[..operand.element_type.get_size_bytes()]);
            return Ok(Self { view: None, lanes });
        }
        Ok(Self {
            view: Some(OperandView::open(core, operand, shape, (MAX_U16_FIELD, MAX_U8_FIELD), AccessKind::Read)?),
            lanes,
        })
    }

    fn load(&mut self, memory: &[u8], shape: &VectorShape, repeat: usize) -> &mut Lanes {
        if let Some(view) = self.view {
            view.gather(memory, shape, repeat, as_bytes_mut(&mut self.lanes));
        }
        &mut self.lanes
    }
}

pub(crate) fn compare_tensors(core: &mut VectorCore, call: &InstructionCall) -> InstructionResult {
    let ([destination, left, right, ..], mode) = (&call.operands, call.get_parameters::<CompareParameters>().mode);
    let element = left.element_type;
    core.check_type(
        element,
        TypeSupport(TypeSet::FLOATS.with_types(&[I32]), TypeSet::INTEGERS.with_types(&[F16, Bf16, F32])),
    )?;
    require!(core.has_registers() || element != I32 || mode == 2, DataType, "compares int32_t only for equality");

    // Before the ascend950, a comparison into memory has no mask, and does whole repeats only.
    let lane_count = REPEAT_BYTES / element.get_size_bytes();
    let shape = match call.extent {
        _ if core.has_registers() || destination.space == MemorySpace::None => {
            VectorShape::new(core, &call.extent, element, MAX_REPEAT_COUNT)?
        }
        VectorExtent { kind: ExtentKind::Count, low, .. } => {
            let mask = core.registers.mask;
            let shape = VectorShape::new(
                core,
                &VectorExtent { low: low - low % lane_count as u64, ..call.extent },
                element,
                MAX_REPEAT_COUNT,
            )?;
            core.registers.mask = mask;
            shape
        }
        VectorExtent { repeat_count: repeats, .. } => {
            VectorShape::from_count(super::check_repeat_count(repeats, MAX_REPEAT_COUNT)? * lane_count, lane_count)
        }
    };
    core.issue_vector(shape.count_elements());
    let (mut left, mut right) = (SelectSource::open(core, left, &shape)?, SelectSource::open(core, right, &shape)?);
    let mut bits = vec![0; shape.repeat_count * lane_count / 8];
    for repeat in 0..shape.repeat_count {
        let (left, right) = (left.load(core.memory, &shape, repeat), right.load(core.memory, &shape, repeat));
        compare_lanes(mode, element, left, right, |lane, is_true| {
            set_bit(
                &mut bits,
                repeat * lane_count + lane,
                is_true && shape.get_active_runs(repeat).iter().any(|run| run.contains(&lane)),
            );
        });
    }
    if destination.space == MemorySpace::None {
        bits.resize(16, 0);
        core.registers.compare_mask.copy_from_slice(&bits);
        return Ok(());
    }
    bits.truncate(shape.contiguous_count.map_or(usize::MAX, |element_count| element_count.div_ceil(8)));
    core.write_local(destination, &bits)
}

pub(crate) fn get_register(core: &mut VectorCore, call: &InstructionCall) -> InstructionResult {
    core.issue_vector(0);
    core.write_local(&call.operands[0], &{ core.registers.compare_mask })
}

pub(crate) fn set_register(core: &mut VectorCore, call: &InstructionCall) -> InstructionResult {
    core.issue_vector(0);
    let bytes = core.access_tensor_prefix(&call.operands[0], 16, AccessKind::Read)?;
    core.registers.compare_mask.copy_from_slice(&core.memory[bytes]);
    Ok(())
}

pub(crate) fn select_elements(core: &mut VectorCore, call: &InstructionCall) -> InstructionResult {
    let [destination, true_source, mut false_source, mut mask, _] = call.operands;
    let reuses_bits = call.get_parameters::<SelectParameters>().mode == 0;
    let element = destination.element_type;
    core.check_type(element, TypeSupport(TypeSet::FLOATS, TypeSet::ANY))?;
    let shape = VectorShape::new(core, &call.extent, element, MAX_REPEAT_COUNT)?;
    let register = core.registers.compare_mask;
    let word = u64::from_le_bytes(*register.first_chunk().expect("it has 16 bytes")) as usize;
    if mask.space != MemorySpace::None && false_source.space != MemorySpace::None && !core.has_registers() {
        // CANN passes the mask's address or the scalar through its temporaries, between barriers.
        core.pipes.order_pipes(Pipe::Vector, Pipe::Vector);
        if !reuses_bits {
            let start = core.memory.len() - RESERVED_BYTES;
            core.poison_local_bytes(start..start + element.get_total_bytes(BLOCK_BYTES));
        }
    }
    core.issue_vector(shape.count_elements());
    if false_source.space == MemorySpace::None {
        false_source =
            InstructionOperand { space: MemorySpace::Scalar, element_type: element, address: word, ..false_source };
    }
    if mask.space == MemorySpace::None && !reuses_bits {
        let base = core.memory.as_ptr() as usize;
        mask = InstructionOperand {
            space: MemorySpace::Local,
            address: base + word.wrapping_sub(base) as u32 as usize,
            ..mask
        };
    }
    let step = if reuses_bits { 0 } else { shape.lane_count };
    let last_repeat = shape.repeat_count.saturating_sub(1);
    let bits = match mask.space {
        MemorySpace::None => register.to_vec(),
        _ if shape.repeat_count == 0 => Vec::new(),
        _ => core.read_local(
            &mask,
            shape.get_active_end(0).max(last_repeat * step + shape.get_active_end(last_repeat)).div_ceil(8),
        )?,
    };

    let (mut true_source, mut false_source) =
        (SelectSource::open(core, &true_source, &shape)?, SelectSource::open(core, &false_source, &shape)?);
    let view = OperandView::open(core, &destination, &shape, (MAX_U8_FIELD, MAX_U8_FIELD), AccessKind::Write)?;
    let element_bytes = element.get_size_bytes();
    for repeat in 0..shape.repeat_count {
        // A scalar's lanes serve every repeat, so the result is a copy.
        let mut result_lanes = *true_source.load(core.memory, &shape, repeat);
        let result = as_bytes_mut(&mut result_lanes);
        let false_source = as_bytes(false_source.load(core.memory, &shape, repeat));
        for lane in (0..shape.get_active_end(repeat)).filter(|lane| !get_bit(&bits, repeat * step + lane)) {
            result[lane * element_bytes..][..element_bytes]
                .copy_from_slice(&false_source[lane * element_bytes..][..element_bytes]);
        }
        view.scatter(core.memory, &shape, repeat, result);
    }
    if call.extent.kind == ExtentKind::Count && call.operands[2].space == MemorySpace::Local {
        core.pipes.order_pipes(Pipe::Vector, Pipe::Vector);
    }
    Ok(())
}
