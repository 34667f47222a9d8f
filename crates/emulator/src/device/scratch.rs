//! The scratch memory of CANN's library functions.
//!
//! The emulator's functions need none. They check that the kernel has provided it, and write poison
//! in the bytes that CANN's would have written. The sizes are those of the ascend910b, whose functions are sequences of
//! vector instructions. Where a size depends on unmodeled inputs, it is CANN's minimum.

use super::FaultKind;
use super::abi::{InstructionCall, InstructionOperand, MemorySpace};
use super::core::{AccessKind, BLOCK_BYTES, REPEAT_BYTES, VectorCore};
use super::element::ElementType;
use super::fault::InstructionResult;
use super::opcodes::Opcode as Op;
use super::parameters::{MathParameters, ScratchParameters};
use super::span::Span;

/// The scratch settings for the next library function.
#[derive(Debug, Clone, Copy, Default)]
pub struct ScratchBuffer {
    /// `sharedTmpBuffer` and its size. Without one, the function uses the memory that `TPipe` has not allocated.
    buffer: Option<(InstructionOperand, usize)>,
    /// `isReuseSource`.
    pub reuses_source: bool,
}

pub(crate) fn set_scratch_buffer(core: &mut VectorCore, call: &InstructionCall) -> InstructionResult {
    let ScratchParameters { size_bytes, reuses_source } = call.get_parameters();
    let buffer = (call.operands[0].space == MemorySpace::Local).then_some((call.operands[0], size_bytes));
    core.registers.scratch_buffer = ScratchBuffer { buffer, reuses_source };
    Ok(())
}

/// How an element-wise function divides its scratch space: into equal planes, whose capacity is the number of
/// elements in one pass. So a large buffer is written in stripes, not from its start alone.
#[derive(Debug, Clone, Copy)]
pub struct ScratchLayout {
    plane_count: usize,
    /// The number of leading planes that are written. The others hold masks or are unused.
    written_plane_count: usize,
    /// Bytes for each element.
    element_bytes: usize,
    /// The size of a plane is a multiple of this.
    alignment_bytes: usize,
    /// Bytes before the first plane.
    offset_bytes: usize,
    /// Whether the planes are no larger than the elements need.
    is_packed: bool,
}

impl ScratchLayout {
    pub const fn new(count: usize, width: usize, unit: usize) -> Self {
        Self {
            plane_count: count,
            written_plane_count: count,
            element_bytes: width,
            alignment_bytes: unit,
            offset_bytes: 0,
            is_packed: false,
        }
    }

    const fn from_plane_count(count: usize, width: usize) -> Self {
        Self::new(count, width, 32 * width)
    }

    const fn with_written_planes(self, filled: usize) -> Self {
        Self { written_plane_count: filled, ..self }
    }

    const fn with_packing(self) -> Self {
        Self { is_packed: true, ..self }
    }

    /// Returns the layout for `opcode`, or `None` if it needs no scratch space.
    pub(crate) fn from_opcode(opcode: Op, call: &InstructionCall, reuses_source: bool) -> Option<Self> {
        let [destination, first, second, ..] = &call.operands;
        let element = destination.element_type;
        let is_variant = || call.get_parameters::<MathParameters>().variant != 0;
        let (size_bytes, is_narrow) = (element.get_size_bytes(), element.get_size_bytes() == 2);
        let make_float_layout = |wide_plane_count, narrow_plane_count| {
            Self::from_plane_count(if is_narrow { narrow_plane_count } else { wide_plane_count }, 4)
        };
        // The source replaces one plane, and releases differ in which.
        let apply_source_reuse = |layout: Self| match reuses_source && !is_narrow {
            true => Self { plane_count: layout.plane_count - 1, ..layout.with_written_planes(1) },
            false => layout,
        };
        let make_gelu_layout = |count| {
            if is_narrow && is_variant() {
                Self::from_plane_count(count + 1, 4)
            } else {
                Self::from_plane_count(count, size_bytes)
            }
        };
        let layout = match opcode {
            Op::Sin | Op::Cos => apply_source_reuse(make_float_layout(3, 4)),
            Op::Tan => make_float_layout(4, 5).with_packing(),
            Op::Asin | Op::Acos => make_float_layout(4, 3).with_written_planes(2),
            Op::Atan | Op::Erfc => make_float_layout(5, 6),
            Op::Sinh | Op::Tanh => make_float_layout(1, 2),
            Op::Cosh => make_float_layout(2, 3),
            Op::Asinh => make_float_layout(3, 3).with_packing(),
            Op::Acosh | Op::Atanh => make_float_layout(1, 2).with_packing(),
            Op::Erf => make_float_layout(3, 4),
            Op::Lgamma => apply_source_reuse(make_float_layout(8, 13).with_written_planes(6)),
            Op::Digamma => apply_source_reuse(make_float_layout(7, 8).with_written_planes(6)),
            Op::ExpLibrary if is_variant() => {
                apply_source_reuse(Self { alignment_bytes: 4 * BLOCK_BYTES / size_bytes, ..make_float_layout(3, 4) })
            }
            Op::Log2 | Op::Floor | Op::Round => make_float_layout(0, 1),
            Op::Ceil | Op::Trunc => make_float_layout(1, 1).with_written_planes(is_narrow.into()),
            Op::Fmod => make_float_layout(1, 4).with_written_planes(is_narrow.into()),
            Op::Frac | Op::AxpyLibrary => make_float_layout(0, 2),
            Op::Sign => Self::from_plane_count(3, size_bytes).with_written_planes(0),
            Op::Power => {
                let scalar_plane_count =
                    usize::from(first.space == MemorySpace::Scalar || second.space == MemorySpace::Scalar);
                let (layout, skipped) = if element == ElementType::I32 {
                    (make_float_layout(6 + scalar_plane_count, 0), 0)
                } else {
                    (make_float_layout(4 + scalar_plane_count, 7), REPEAT_BYTES)
                };
                Self { offset_bytes: skipped, ..layout.with_written_planes(layout.plane_count - 1) }
            }
            Op::Xor => Self::from_plane_count(1, size_bytes),
            Op::Sigmoid => Self::new(1, size_bytes, size_bytes),
            Op::Gelu => make_gelu_layout(2),
            Op::FasterGelu => make_gelu_layout(1),
            Op::FasterGeluV2 => make_gelu_layout(3),
            Op::GeGLU => make_float_layout(0, 2).with_packing(),
            Op::SwiGLU => Self { alignment_bytes: 2 * BLOCK_BYTES, ..make_float_layout(0, 3).with_packing() },
            Op::ReGlu => make_float_layout(0, 3),
            Op::AscendQuant => Self::from_plane_count(1, 2),
            Op::SelectWithBytesMask => Self::new(1, 2, BLOCK_BYTES),
            _ => return None,
        };
        (layout.plane_count > 0).then_some(layout)
    }
}

impl VectorCore<'_> {
    fn uses_scratch_memory(&self) -> bool {
        self.get_soc().aicore == 220
    }

    /// Uses the first bytes of the scratch space. Like [`Self::use_planes`], it follows the instruction's other uses.
    pub(crate) fn use_scratch(&mut self, length_bytes: usize) -> InstructionResult {
        self.use_scratch_with_minimum(length_bytes, length_bytes)
    }

    /// [`Self::use_scratch`], for a function that requires `min_bytes` but may write only `length_bytes`.
    pub(crate) fn use_scratch_with_minimum(&mut self, min_bytes: usize, length_bytes: usize) -> InstructionResult {
        self.access_scratch(min_bytes, |_| (0..length_bytes).into())
    }

    /// Uses the scratch space for `element_count` elements.
    pub(crate) fn use_planes(&mut self, layout: ScratchLayout, element_count: usize) -> InstructionResult {
        let ScratchLayout {
            plane_count: count,
            written_plane_count: filled,
            element_bytes: width,
            alignment_bytes: unit,
            offset_bytes: skipped,
            is_packed,
        } = layout;
        self.access_scratch(skipped + count * unit, |size_bytes| {
            let stride_bytes = (size_bytes - skipped) / count / unit * unit;
            let length_bytes = stride_bytes.min(element_count * width);
            Span::from_rows(skipped, length_bytes, if is_packed { length_bytes } else { stride_bytes }, filled)
        })
    }

    /// `get_written_span` maps the size of the scratch buffer to the bytes that are written.
    fn access_scratch(&mut self, min_bytes: usize, get_written_span: impl FnOnce(usize) -> Span) -> InstructionResult {
        let explicit_buffer = self.registers.scratch_buffer.buffer;
        let Some((tensor, size_bytes)) =
            explicit_buffer.or_else(|| self.get_stack_buffer()).filter(|_| min_bytes > 0 && self.uses_scratch_memory())
        else {
            return Ok(());
        };
        if size_bytes < min_bytes {
            let format_message = || match explicit_buffer {
                Some(_) => format!("needs at least {min_bytes} bytes of scratch space, but is given {size_bytes}"),
                None => format!(
                    "needs at least {min_bytes} bytes of scratch space, but `InitBuffer` has left {size_bytes} of \
                     the Unified Buffer. Use smaller tiles, or pass a `sharedTmpBuffer`"
                ),
            };
            return self.pipes.hazards.report_hazard(self.call_site, FaultKind::BufferOverflow, format_message);
        }
        let span = get_written_span(size_bytes).shift_by(self.get_local_offset(&tensor, BLOCK_BYTES)?);
        if self.is_in_use(span) {
            let format_message = || "overwrites its own operands: its scratch space must not overlap them".to_owned();
            return self.pipes.hazards.report_hazard(self.call_site, FaultKind::Overlap, format_message);
        }
        self.poison_span(&tensor, span)
    }

    /// Uses the first bytes of a source, if the kernel allows that. It comes after reading them and before any result.
    pub(crate) fn reuse_source(&mut self, source: &InstructionOperand, length_bytes: usize) -> InstructionResult {
        if !self.registers.scratch_buffer.reuses_source || !self.uses_scratch_memory() {
            return Ok(());
        }
        let start = self.get_local_offset(source, BLOCK_BYTES)?;
        self.poison_span(source, (start..start + length_bytes).into())
    }

    /// Records a write to `span` and makes it uninitialized.
    pub(crate) fn poison_span(&mut self, tensor: &InstructionOperand, span: Span) -> InstructionResult {
        self.record_local_access(tensor, span, AccessKind::Write)?;
        span.iter_rows().for_each(|row| self.poison_local_bytes(row));
        Ok(())
    }
}
