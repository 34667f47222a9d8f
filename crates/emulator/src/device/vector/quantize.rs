//! Quantization and its inverses: a scale and an offset for each group of a matrix's rows and columns.

use super::rows::LocalMatrix;
use super::{Footprint, MAX_REPEAT_COUNT, MAX_U8_FIELD, MAX_U16_FIELD, OperandView, VectorShape, cast, elementwise};
use crate::device::abi::{InstructionCall, InstructionOperand, MemorySpace};
use crate::device::arithmetic::IDENTITY;
use crate::device::core::{AccessKind, BLOCK_BYTES, VectorCore};
use crate::device::element::ElementType::*;
use crate::device::element::{ElementType, RoundingMode, TypeSet, TypeSupport};
use crate::device::fault::{InstructionResult, require, violate};
use crate::device::parameters::{CastDeqParameters, RescaleParameters};
use crate::device::span::Span;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RescaleKind {
    /// `source * scale + offset`. To `int8_t` the intermediate type is `half`.
    Quant,
    /// The same in `float`.
    Quantize,
    /// `source * scale`.
    Dequant,
    /// `(source + offset) * scale`. From an integer to `half` it computes in `half`.
    AntiQuant,
    /// The same in `float`.
    AntiQuantize,
}

const QUANTIZED_TYPES: TypeSet = TypeSet::from_types(&[I8, E5M2, E4M3]);
const FLOAT_TYPES_WITH_BF16: TypeSet = TypeSet::FLOATS.with_types(&[Bf16]);
pub(crate) const QUANTIZE_SOURCE_SUPPORT: TypeSupport = TypeSupport(TypeSet::FLOATS, FLOAT_TYPES_WITH_BF16);

impl RescaleKind {
    /// The types of its result and of its source.
    fn get_type_support(self) -> (TypeSupport, TypeSupport) {
        match self {
            Self::Quant | Self::Quantize => {
                (TypeSupport(TypeSet::from_types(&[I8]), QUANTIZED_TYPES), QUANTIZE_SOURCE_SUPPORT)
            }
            Self::Dequant => (
                TypeSupport(FLOAT_TYPES_WITH_BF16, FLOAT_TYPES_WITH_BF16),
                TypeSupport(TypeSet::from_types(&[I32]), TypeSet::from_types(&[I32, F32])),
            ),
            Self::AntiQuant | Self::AntiQuantize => (
                TypeSupport(TypeSet::from_types(&[F16, Bf16]), FLOAT_TYPES_WITH_BF16),
                TypeSupport(TypeSet::from_types(&[I8, I4]), QUANTIZED_TYPES.with_types(&[I4])),
            ),
        }
    }

    /// The type that each step rounds to.
    fn get_intermediate_type(self, destination_type: ElementType, source_type: ElementType) -> ElementType {
        match (self, destination_type, source_type) {
            (Self::Quant, I8, _) | (Self::AntiQuant, F16, I8 | I4) => F16,
            _ => F32,
        }
    }

    pub(crate) fn rescale_value(self, precision: ElementType, source: f64, scale: f64, offset: f64) -> f64 {
        let round_value = |value: f64| f64::from(precision.round(value, RoundingMode::Even));
        match self {
            Self::AntiQuant | Self::AntiQuantize => {
                round_value(round_value(round_value(source) + round_value(offset)) * round_value(scale))
            }
            _ => round_value(round_value(round_value(source) * round_value(scale)) + round_value(offset)),
        }
    }
}

/// The scales or the offsets, of which a scalar or an absent operand gives equal ones.
fn read_factors(
    core: &mut VectorCore,
    operand: &InstructionOperand,
    group_count: usize,
) -> InstructionResult<Vec<f64>> {
    if operand.space == MemorySpace::Local && operand.element_type == U64 {
        // Each is a `float`, followed by settings that do not apply.
        return LocalMatrix { row_count: group_count, column_count: 1, row_stride: 2 }
            .read(core, &InstructionOperand { element_type: F32, ..*operand });
    }
    LocalMatrix::from_row(group_count).read_or(core, operand, 0.0)
}

pub(crate) fn rescale_tensor(core: &mut VectorCore, call: &InstructionCall, kind: RescaleKind) -> InstructionResult {
    let [destination, source, scales, offsets, _] = &call.operands;
    let RescaleParameters { shape, destination_stride, group_row_count, group_column_count, round_mode } =
        call.get_parameters();
    let (destination_type, source_type) = (destination.element_type, source.element_type);
    cast::check_emulated(core, source_type, destination_type)?;
    core.check_type(destination_type, kind.get_type_support().0)?;
    let shape = LocalMatrix::issue_instruction(core, call, shape, kind.get_type_support().1)?;
    require!(
        (shape.row_stride * source_type.get_bit_width()).is_multiple_of(8 * BLOCK_BYTES)
            || shape.row_count <= 1
            || scales.space == MemorySpace::Scalar,
        Alignment,
        "has rows of {} elements, which do not fill blocks of {BLOCK_BYTES} bytes",
        shape.row_stride
    );
    let get_group_size =
        |requested_size, axis_size: usize| if requested_size == 0 { axis_size.max(1) } else { requested_size };
    let (group_row_count, group_column_count) =
        (get_group_size(group_row_count, shape.row_count), get_group_size(group_column_count, shape.column_count));
    let groups_per_row = shape.column_count.div_ceil(group_column_count);
    let group_count = shape.row_count.div_ceil(group_row_count) * groups_per_row;
    let is_grouped =
        group_row_count > 1 && group_count > groups_per_row || group_column_count > 1 && groups_per_row > 1;
    require!(
        !is_grouped || core.has_registers() || offsets.space == MemorySpace::None && group_column_count == 1,
        NotEmulated,
        "with groups of scales is not emulated on {}, where CANN's uses only the first group of some shapes",
        core.get_soc().name
    );
    let mut values = shape.read(core, source)?;
    let (scales, offsets) = (read_factors(core, scales, group_count)?, read_factors(core, offsets, group_count)?);
    let (precision, rounding) =
        (kind.get_intermediate_type(destination_type, source_type), cast::decode_round_mode(round_mode)?.rounding);
    for (index, value) in values.iter_mut().enumerate() {
        let group = index / shape.column_count / group_row_count * groups_per_row
            + index % shape.column_count / group_column_count;
        let result = kind.rescale_value(precision, *value, scales[group], offsets[group]);
        *value = match destination_type {
            I8 => rounding.to_integer(result).clamp(-128.0, 127.0),
            E5M2 | E4M3 => result.clamp(-destination_type.get_max_finite(), destination_type.get_max_finite()),
            _ => result,
        };
    }
    if shape.column_count < shape.with_padding(core).column_count && shape.row_count > 1 {
        // The columns that have no scale have undefined values.
        let start = core.get_local_offset(destination, BLOCK_BYTES)?;
        let rows = Span::from_rows(
            start,
            destination_type.get_total_bytes(shape.row_stride),
            destination_type.get_total_bytes(destination_stride),
            shape.row_count,
        );
        core.poison_span(destination, rows)?;
    }
    LocalMatrix { row_stride: destination_stride, ..shape }.write(core, destination, &values)?;
    core.use_scratch(match kind {
        _ if values.is_empty() => 0,
        RescaleKind::Quant | RescaleKind::Quantize => F16.get_total_bytes(shape.column_count),
        RescaleKind::Dequant => F32.get_total_bytes(shape.column_count),
        RescaleKind::AntiQuant | RescaleKind::AntiQuantize => {
            usize::from(destination_type == Bf16 || group_row_count == 1 && group_column_count > 1) * BLOCK_BYTES
        }
    })
}

/// `CastDeq`. From `int16_t`, each block gives half a block of bytes.
pub(crate) fn cast_by_register(core: &mut VectorCore, call: &InstructionCall) -> InstructionResult {
    const LANES: usize = BLOCK_BYTES / 2;
    let [destination, source, ..] = &call.operands;
    let CastDeqParameters { has_lane_scales, writes_upper_half } = call.get_parameters();
    match (source.element_type, destination.element_type) {
        (I32, F16) => return elementwise::compute_and_convert(core, call, &IDENTITY, cast::get_dequantization(core)?),
        (I16, I8 | U8) => {}
        (source_side, destination_side) => violate!(DataType, "does not convert {source_side} to {destination_side}"),
    }
    let shape = VectorShape::new(core, &call.extent, I16, MAX_REPEAT_COUNT)?;
    core.issue_vector(shape.count_elements());
    let settings = match core.registers.dequantize_scale.filter(|register| register.element_type == U64) {
        Some(table) if table.space == MemorySpace::Local && has_lane_scales => core.read_local(&table, 8 * LANES)?,
        Some(word) if word.space == MemorySpace::Scalar && !has_lane_scales => word.to_scalar_bytes().repeat(LANES),
        _ if has_lane_scales => violate!(Parameter, "with `isVecDeq` needs `SetDeqScale` of a tensor before it"),
        _ => violate!(Parameter, "needs `SetDeqScale` of a scale, an offset and a sign before it"),
    };
    let source_side = OperandView::open(core, source, &shape, (MAX_U16_FIELD, MAX_U8_FIELD), AccessKind::Read)?;
    let destination_side = OperandView::new(
        core,
        &InstructionOperand { element_type: I16, ..*destination },
        &shape,
        (MAX_U16_FIELD, MAX_U8_FIELD),
    )?;
    let mut results = Vec::new();
    for repeat in 0..shape.repeat_count {
        for lane in shape.get_active_runs(repeat).iter().cloned().flatten() {
            let get_block_offset = |view: &OperandView| {
                view.start + repeat * view.repeat_stride_bytes + lane / LANES * view.block_stride_bytes
            };
            let setting = U64.read_integer(&settings, lane % LANES) as u64;
            // The scale keeps ten bits of its mantissa, and the offset has nine bits in all.
            let (scale, offset) = (f32::from_bits(setting as u32 & !0x1fff), (setting << 18) as i64 >> 55);
            let (min_value, max_value) =
                if setting >> 46 & 1 == 1 { I8.get_integer_range() } else { U8.get_integer_range() };
            let product = I16.read_f64(&core.memory[get_block_offset(&source_side)..], lane % LANES) * f64::from(scale);
            let result = ((product + offset as f64).round_ties_even() as i128).clamp(min_value, max_value);
            results.push((
                get_block_offset(&destination_side) + usize::from(writes_upper_half) * LANES + lane % LANES,
                result as u8,
            ));
        }
    }
    Footprint::from_iter(results.iter().map(|(offset_bytes, _)| *offset_bytes..offset_bytes + 1)).record_access(
        core,
        destination,
        AccessKind::Write,
    )?;
    results.into_iter().for_each(|(offset_bytes, byte)| core.memory[offset_bytes] = byte);
    Ok(())
}
