//! The side effects of library functions. In CANN each is a sequence of instructions, which keeps
//! intermediate values in memory, resets the mask, and has barriers of its own.

use super::FaultKind;
use super::abi::{ExtentKind, InstructionCall, InstructionOperand, MemorySpace};
use super::arithmetic::ElementwiseOperation;
use super::core::VectorCore;
use super::element::ElementType;
use super::fault::InstructionResult;
use super::opcodes::Opcode as Op;
use super::pipes::Pipe;
use super::scratch::{ScratchBuffer, ScratchLayout};
use super::vector::{MaskRegister, elementwise};

pub fn run(
    core: &mut VectorCore,
    call: &InstructionCall,
    function: impl FnOnce(&mut VectorCore) -> InstructionResult<u64>,
) -> InstructionResult<u64> {
    let opcode = call.call_site.opcode;
    if has_overlapping_source(call) && !supports_in_place(opcode, core.registers.scratch_buffer) {
        if is_exactly_in_place(call) && reads_source_once(opcode, core.registers.scratch_buffer) {
            let format_message =
                || "is called in place, which CANN's source allows but its documentation forbids".to_owned();
            core.pipes.hazards.add_warning(call.call_site, FaultKind::Overlap, format_message);
        } else {
            let format_message = || "does not work in place: its destination must not overlap a source".to_owned();
            core.pipes.hazards.report_hazard(call.call_site, FaultKind::Overlap, format_message)?;
        }
    }
    core.registers.mask = MaskRegister::default();
    if starts_with_barrier(opcode) {
        core.pipes.order_pipes(Pipe::Vector, Pipe::Vector);
    }
    let result = function(core);
    core.registers.scratch_buffer = ScratchBuffer::default();
    if ends_with_barrier(opcode, call.operands[0].element_type) {
        core.pipes.order_pipes(Pipe::Vector, Pipe::Vector);
    }
    result
}

pub(crate) fn run_elementwise(
    core: &mut VectorCore,
    call: &InstructionCall,
    operation: &ElementwiseOperation,
) -> InstructionResult {
    let (opcode, source, element_count) = (call.call_site.opcode, &call.operands[1], call.extent.low as usize);
    elementwise::compute_elementwise(core, call, operation)?;
    if let Some(planes) = ScratchLayout::from_opcode(opcode, call, core.registers.scratch_buffer.reuses_source)
        .filter(|_| element_count > 0)
    {
        core.use_planes(planes, element_count)?;
    }
    if matches!(opcode, Op::Cos | Op::Lgamma | Op::Digamma)
        && source.element_type == ElementType::F32
        && !has_overlapping_source(call)
    {
        core.reuse_source(source, source.element_type.get_total_bytes(element_count))?;
    }
    Ok(())
}

fn has_overlapping_source(call: &InstructionCall) -> bool {
    let element_count = if call.extent.kind == ExtentKind::Count { call.extent.low as usize } else { 1 };
    let get_end_address = |tensor: &InstructionOperand| {
        tensor.address.saturating_add(element_count.saturating_mul(tensor.element_type.get_size_bytes()))
    };
    let [destination, sources @ ..] = &call.operands;
    let mut tensors = sources.iter().filter(|source| source.space == MemorySpace::Local);
    tensors.any(|source| source.address < get_end_address(destination) && destination.address < get_end_address(source))
}

fn is_exactly_in_place(call: &InstructionCall) -> bool {
    let [destination, source, ..] = &call.operands;
    (destination.address, destination.element_type) == (source.address, source.element_type)
}

/// Whether CANN's function has finished reading each source element when it first writes the destination's.
fn reads_source_once(opcode: Op, scratch_buffer: ScratchBuffer) -> bool {
    match opcode {
        Op::Sigmoid | Op::Tanh | Op::Sinh | Op::Cosh | Op::Erf | Op::Log | Op::Log2 | Op::Log10 => true,
        Op::Floor | Op::Ceil | Op::ClampMin | Op::ClampMax => true,
        Op::Sin | Op::Cos => !scratch_buffer.reuses_source,
        _ => false,
    }
}

/// Most functions store intermediate values in the destination, so it must not overlap a source.
fn supports_in_place(opcode: Op, scratch_buffer: ScratchBuffer) -> bool {
    const IN_PLACE_PREFIXES: [&str; 8] =
        ["Gelu", "FasterGelu", "SoftMax", "Softmax", "AscendQuant", "Select", "LayerNormGrad", "WelfordUpdate"];
    match opcode {
        Op::Round | Op::Trunc | Op::CumSum | Op::SimpleSoftMax | Op::Pad | Op::UnPad => true,
        Op::RmsNorm | Op::LayerNorm | Op::GroupNorm | Op::BatchNorm => true,
        Op::DeepNorm => scratch_buffer.reuses_source,
        _ => IN_PLACE_PREFIXES.iter().any(|prefix| opcode.get_name().starts_with(prefix)),
    }
}

/// Whether, for some type or shape, a `PipeBarrier<PIPE_V>` precedes its first use of the source.
fn starts_with_barrier(opcode: Op) -> bool {
    matches!(
        opcode,
        Op::Sigmoid
            | Op::SwiGLU
            | Op::GeGLU
            | Op::ReGlu
            | Op::Sign
            | Op::Fmod
            | Op::Power
            | Op::Lgamma
            | Op::Digamma
            | Op::SelectWithBytesMask
            | Op::Broadcast
            | Op::BroadCast
            | Op::TopK
            | Op::Pad
            | Op::SoftMax
            | Op::SimpleSoftMax
            | Op::LogSoftMax
            | Op::SoftmaxFlash
            | Op::SoftmaxFlashV2
            | Op::AscendQuantChannels
            | Op::AscendDequant
            | Op::AscendAntiQuant
            | Op::LayerNormRstd
            | Op::LayerNormGradBeta
            | Op::GroupNorm
            | Op::Normalize
            | Op::WelfordUpdate
            | Op::WelfordFinalize
    )
}

/// Whether a `PipeBarrier<PIPE_V>` follows its last write, for some shape.
fn ends_with_barrier(opcode: Op, element: ElementType) -> bool {
    !matches!(
        (opcode, element),
        (Op::Acos | Op::Log10 | Op::Mean, _) | (Op::Log2, ElementType::F32) | (Op::Atanh, ElementType::F16)
    )
}
