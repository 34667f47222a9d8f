//! Library functions of whole rows and columns. They compute in `f64` and round once.

use super::Footprint;
use crate::device::abi::{InstructionCall, InstructionOperand, MemorySpace};
use crate::device::core::{AccessKind, BLOCK_BYTES, REPEAT_BYTES, VectorCore};
use crate::device::element::ElementType::*;
use crate::device::element::{TypeSet, TypeSupport};
use crate::device::fault::{InstructionResult, require};
use crate::device::parameters::{
    CumSumParameters, MatrixShape, PadParameters, RowReduceParameters, RowStatistics, SoftmaxParameters,
};

/// Rows in the Unified Buffer, each `stride` elements after the one before.
#[derive(Debug, Clone, Copy)]
pub struct LocalMatrix {
    pub row_count: usize,
    pub column_count: usize,
    pub row_stride: usize,
}

impl LocalMatrix {
    /// Validates `shape` and the source's type, and issues the instruction.
    pub(crate) fn issue_instruction(
        core: &mut VectorCore,
        call: &InstructionCall,
        shape: MatrixShape,
        support: TypeSupport,
    ) -> InstructionResult<Self> {
        let MatrixShape { row_count: rows, column_count: columns, row_stride: stride } = shape;
        core.check_type(call.operands[1].element_type, support)?;
        require!((1..=stride).contains(&columns), Parameter, "has rows of {columns} elements, {stride} apart");
        require!(rows <= core.memory.len(), Parameter, "has a row count of {rows}, which exceeds the Unified Buffer");
        core.issue_vector(rows * columns);
        Ok(Self { row_count: rows, column_count: columns, row_stride: stride })
    }

    pub(crate) fn from_row(columns: usize) -> Self {
        Self { row_count: 1, column_count: columns, row_stride: columns }
    }

    /// With the padding after each row, which many functions treat as extra columns before the ascend950.
    pub(crate) fn with_padding(self, core: &VectorCore) -> Self {
        if core.has_registers() { self } else { Self { column_count: self.row_stride, ..self } }
    }

    /// Where the tensor starts, and the index of each element from there.
    fn open(
        self,
        core: &mut VectorCore,
        tensor: &InstructionOperand,
        access_kind: AccessKind,
    ) -> InstructionResult<(usize, impl Iterator<Item = usize> + use<>)> {
        let (start, element) = (core.get_local_offset(tensor, BLOCK_BYTES)?, tensor.element_type);
        let rows = (0..self.row_count).map(move |row| row * self.row_stride..row * self.row_stride + self.column_count);
        let bytes = rows
            .clone()
            .map(|row| start + element.get_total_bytes(row.start)..start + element.get_total_bytes(row.end));
        Footprint::from_iter(bytes).record_access(core, tensor, access_kind)?;
        Ok((start, rows.flatten()))
    }

    pub fn read(self, core: &mut VectorCore, tensor: &InstructionOperand) -> InstructionResult<Vec<f64>> {
        let (start, indices) = self.open(core, tensor, AccessKind::Read)?;
        Ok(indices.map(|index| tensor.element_type.read_f64(&core.memory[start..], index)).collect())
    }

    /// Broadcasts a scalar operand, or `default_value` if the operand is absent.
    pub(crate) fn read_or(
        self,
        core: &mut VectorCore,
        operand: &InstructionOperand,
        default_value: f64,
    ) -> InstructionResult<Vec<f64>> {
        let value = match operand.space {
            MemorySpace::None => default_value,
            MemorySpace::Scalar => operand.to_f64(),
            _ => return self.read(core, operand),
        };
        Ok(vec![value; self.row_count * self.column_count])
    }

    pub fn write(self, core: &mut VectorCore, tensor: &InstructionOperand, values: &[f64]) -> InstructionResult {
        let (start, indices) = self.open(core, tensor, AccessKind::Write)?;
        for (index, value) in indices.zip(values) {
            tensor.element_type.write_integer(
                &mut core.memory[start..],
                index,
                tensor.element_type.encode_f64(*value).into(),
            );
        }
        Ok(())
    }
}

pub type RowFold = fn(&[f64]) -> f64;

pub(crate) const SUM: RowFold = |values| values.iter().sum();
pub(crate) const MEAN: RowFold = |values| SUM(values) / values.len() as f64;
pub(crate) const PRODUCT: RowFold = |values| values.iter().product();
pub(crate) const MAXIMUM: RowFold =
    |values| values.iter().fold(f64::NEG_INFINITY, |a, b| if a > *b || a.is_nan() { a } else { *b });
pub(crate) const MINIMUM: RowFold =
    |values| values.iter().fold(f64::INFINITY, |a, b| if a < *b || a.is_nan() { a } else { *b });

/// One result for each row, or for each column.
pub(crate) fn reduce_axis(core: &mut VectorCore, call: &InstructionCall, fold: RowFold) -> InstructionResult {
    let [destination, source, ..] = &call.operands;
    let RowReduceParameters { shape, is_along_rows } = call.get_parameters();
    let shape = LocalMatrix::issue_instruction(
        core,
        call,
        shape,
        TypeSupport(TypeSet::FLOATS.with_types(&[U8]), TypeSet::INTEGERS.with_types(&[F16, Bf16, F32])),
    )?;
    let values = shape.read(core, source)?;
    let get_column = |first| values.iter().skip(first).step_by(shape.column_count).copied().collect::<Vec<_>>();
    let results: Vec<f64> = match is_along_rows {
        false => (0..shape.column_count).map(|first| fold(&get_column(first))).collect(),
        true => values.chunks(shape.column_count).map(fold).collect(),
    };
    // A result of one repeat, or of two rows, takes a single step.
    let element_bytes = source.element_type.get_size_bytes();
    let is_multi_step = shape.row_count > 0
        && if !is_along_rows { shape.row_count > 2 } else { shape.column_count * element_bytes > REPEAT_BYTES };
    if is_multi_step {
        core.reuse_source(source, shape.row_count * shape.row_stride * element_bytes)?;
    }
    LocalMatrix::from_row(results.len()).write(core, destination, &results)?;
    core.use_scratch(if is_multi_step && !core.registers.scratch_buffer.reuses_source { BLOCK_BYTES } else { 0 })
}

pub(crate) fn compute_cumulative_sum(core: &mut VectorCore, call: &InstructionCall) -> InstructionResult {
    let [destination, source, last_row, ..] = &call.operands;
    let CumSumParameters { shape, is_along_rows, writes_last_row } = call.get_parameters();
    let shape = LocalMatrix::issue_instruction(core, call, shape, TypeSupport::FLOATS)?;
    let mut values = shape.read(core, source)?;
    let step = if is_along_rows { 1 } else { shape.column_count };
    for index in (step..values.len()).filter(|index| !is_along_rows || index % shape.column_count != 0) {
        values[index] = f64::from(values[index] as f32 + values[index - step] as f32);
    }
    shape.write(core, destination, &values)?;
    if let Some(row) = values.rchunks(shape.column_count).next().filter(|_| writes_last_row) {
        LocalMatrix::from_row(shape.column_count).write(core, last_row, row)?;
    }
    // Along rows, CANN transposes 16 of them at a time. It adds in `float`.
    core.use_scratch(match (is_along_rows, source.element_type) {
        (true, F32) => 2 * F32.get_total_bytes(16 * shape.column_count),
        (true, _) => 3 * F16.get_total_bytes(16 * shape.column_count),
        (false, F32) => 0,
        (false, _) => F32.get_total_bytes(values.len()),
    })
}

/// The bytes of each row of the source.
fn read_rows(core: &mut VectorCore, call: &InstructionCall) -> InstructionResult<(LocalMatrix, Vec<u8>)> {
    const TYPES: TypeSet = TypeSet::FLOATS.with_types(&[I16, U16, I32, U32]);
    let PadParameters { shape, .. } = call.get_parameters();
    let (shape, source) =
        (LocalMatrix::issue_instruction(core, call, shape, TypeSupport(TYPES, TYPES))?, &call.operands[1]);
    Ok((shape, core.read_local(source, source.element_type.get_total_bytes(shape.row_count * shape.row_stride))?))
}

/// Rows that fill their blocks keep their length, and the padding replaces what follows their valid elements.
pub(crate) fn pad_rows(core: &mut VectorCore, call: &InstructionCall) -> InstructionResult {
    let ([destination, _, pad_operand, ..], element_bytes) =
        (&call.operands, call.operands[0].element_type.get_size_bytes());
    let (shape, bytes) = read_rows(core, call)?;
    let PadParameters { left_padding, right_padding, .. } = call.get_parameters();
    let [valid_bytes, row, left_bytes, right_bytes] =
        [shape.column_count, shape.row_stride, left_padding, right_padding].map(|count| count * element_bytes);
    let is_aligned = row.is_multiple_of(BLOCK_BYTES);
    let is_valid_padding = if is_aligned {
        left_bytes == 0 && valid_bytes + right_bytes <= row
    } else {
        left_bytes + row + right_bytes == row.next_multiple_of(BLOCK_BYTES)
    };
    require!(
        is_valid_padding,
        Parameter,
        "cannot pad rows of {} elements by {left_padding} and {right_padding}: a row must end with its last block",
        shape.column_count
    );
    let (copied_bytes, padding) = (
        if is_aligned { valid_bytes } else { row },
        pad_operand.to_scalar_bytes()[..element_bytes].repeat((left_bytes + right_bytes) / element_bytes),
    );
    let padded = bytes.chunks(row).flat_map(|row| {
        [
            &padding[..left_bytes],
            &row[..copied_bytes],
            &padding[..right_bytes],
            row.get(copied_bytes + right_bytes..).unwrap_or_default(),
        ]
        .concat()
    });
    core.write_local(destination, &Vec::from_iter(padded))?;
    if is_aligned { Ok(()) } else { core.use_scratch_with_minimum(4 * REPEAT_BYTES, REPEAT_BYTES) }
}

pub(crate) fn unpad_rows(core: &mut VectorCore, call: &InstructionCall) -> InstructionResult {
    let (destination, (shape, bytes)) = (&call.operands[0], read_rows(core, call)?);
    let (copied_bytes, row) = (
        destination.element_type.get_total_bytes(shape.column_count),
        destination.element_type.get_total_bytes(shape.row_stride),
    );
    require!(
        row.is_multiple_of(BLOCK_BYTES),
        Alignment,
        "has rows of {row} bytes, which do not fill blocks of {BLOCK_BYTES}"
    );
    core.write_local(destination, &Vec::from_iter(bytes.chunks(row).flat_map(|row| &row[..copied_bytes]).copied()))
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SoftmaxKind {
    /// `SoftMax`, and `SoftmaxFlash`, which may continue from earlier statistics.
    Plain,
    /// The sum and the maximum are given.
    Simple,
    /// In base 10, as CANN's is.
    Log,
    /// `SoftmaxFlashV2`, which leaves the division to its caller.
    Unnormalized,
}

/// A value for each row of a softmax, which fills a block unless `is_packed`.
#[derive(Debug, Clone, Copy)]
struct StatisticsLayout {
    row_count: usize,
    is_packed: bool,
}

impl StatisticsLayout {
    fn issue_softmax(core: &mut VectorCore, call: &InstructionCall) -> InstructionResult<(LocalMatrix, Self)> {
        let SoftmaxParameters { shape, is_packed, is_fractal, .. } = call.get_parameters();
        require!(!is_fractal, NotEmulated, "in the NZ format is not emulated");
        let shape = LocalMatrix::issue_instruction(core, call, shape, TypeSupport::FLOATS)?;
        Ok((shape, Self { row_count: shape.row_count, is_packed }))
    }

    fn get_row_stride(self, tensor: &InstructionOperand) -> usize {
        if self.is_packed { 1 } else { BLOCK_BYTES / tensor.element_type.get_size_bytes() }
    }

    fn read(
        self,
        core: &mut VectorCore,
        tensor: &InstructionOperand,
        default_value: f64,
    ) -> InstructionResult<Vec<f64>> {
        LocalMatrix { row_count: self.row_count, column_count: 1, row_stride: self.get_row_stride(tensor) }.read_or(
            core,
            tensor,
            default_value,
        )
    }

    fn write(self, core: &mut VectorCore, tensor: &InstructionOperand, values: &[f64]) -> InstructionResult {
        let broadcast_values: Vec<f64> =
            values.iter().flat_map(|value| std::iter::repeat_n(*value, self.get_row_stride(tensor))).collect();
        if tensor.space == MemorySpace::None {
            Ok(())
        } else {
            LocalMatrix::from_row(broadcast_values.len()).write(core, tensor, &broadcast_values)
        }
    }
}

pub(crate) fn compute_softmax(core: &mut VectorCore, call: &InstructionCall, kind: SoftmaxKind) -> InstructionResult {
    let (shape, statistics) = StatisticsLayout::issue_softmax(core, call)?;
    let RowStatistics { sum, max, old_sum, old_max, rescale } = &call.get_parameters::<SoftmaxParameters>().statistics;
    let padded_shape = shape.with_padding(core);
    let mut values = padded_shape.read(core, &call.operands[1])?;
    let mut sums = statistics.read(core, old_sum, 0.0)?;
    let mut maxima = statistics.read(core, old_max, f64::NEG_INFINITY)?;
    let mut factors = Vec::new();
    for ((row, sum), max) in values.chunks_mut(padded_shape.column_count).zip(&mut sums).zip(&mut maxima) {
        let old_max = *max;
        if kind != SoftmaxKind::Simple {
            *max = MAXIMUM(&[old_max, MAXIMUM(&row[..shape.column_count])]);
        }
        row.iter_mut().for_each(|value| *value = (*value - *max).exp());
        if kind != SoftmaxKind::Simple {
            let factor = (old_max - *max).exp();
            let rescaled_sum = factor * *sum;
            *sum = rescaled_sum + SUM(&row[..shape.column_count]);
            factors.push(if kind == SoftmaxKind::Unnormalized { factor } else { rescaled_sum / *sum });
        }
        match kind {
            SoftmaxKind::Unnormalized => {}
            SoftmaxKind::Log => row.iter_mut().for_each(|value| *value = (*value / *sum).log10()),
            SoftmaxKind::Plain | SoftmaxKind::Simple => row.iter_mut().for_each(|value| *value /= *sum),
        }
    }
    let [destination, source, ..] = &call.operands;
    if source.element_type == F32 && source.address != destination.address {
        core.reuse_source(source, F32.get_total_bytes(shape.row_count * shape.row_stride))?;
    }
    padded_shape.write(core, destination, &values)?;
    statistics.write(core, sum, &sums)?;
    statistics.write(core, max, &maxima)?;
    statistics.write(core, rescale, &factors)?;
    core.use_scratch(match source.element_type {
        F32 if kind == SoftmaxKind::Simple => 0,
        F32 => BLOCK_BYTES,
        _ => F32.get_total_bytes(shape.column_count),
    })
}

/// `is_front` stops at each row's sum of gradient times output.
pub(crate) fn compute_softmax_gradient(
    core: &mut VectorCore,
    call: &InstructionCall,
    is_front: bool,
) -> InstructionResult {
    let [destination, outputs, gradients, ..] = &call.operands;
    let (shape, statistics) = StatisticsLayout::issue_softmax(core, call)?;
    let padded_shape = shape.with_padding(core);
    let (outputs, gradients) = (padded_shape.read(core, outputs)?, padded_shape.read(core, gradients)?);
    let products: Vec<f64> = outputs.iter().zip(&gradients).map(|(output, gradient)| output * gradient).collect();
    let sums: Vec<f64> =
        products.chunks(padded_shape.column_count).map(|row| SUM(&row[..shape.column_count])).collect();
    if is_front {
        statistics.write(core, destination, &sums)?;
    } else {
        let compute_gradient =
            |index: usize| (gradients[index] - sums[index / padded_shape.column_count]) * outputs[index];
        padded_shape.write(core, destination, &(0..outputs.len()).map(compute_gradient).collect::<Vec<_>>())?;
    }
    core.use_scratch(F32.get_total_bytes(shape.column_count))
}
