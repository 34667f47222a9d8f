//! The library's normalizations and their gradients. They compute in `f64` and round once.

use super::rows::{LocalMatrix, SUM};
use crate::device::abi::{InstructionCall, MemorySpace};
use crate::device::core::{BLOCK_BYTES, REPEAT_BYTES, VectorCore};
use crate::device::element::ElementType::*;
use crate::device::element::{TypeSet, TypeSupport};
use crate::device::fault::{InstructionResult, require};
use crate::device::parameters::{
    MatrixShape, NormalizationOperands, NormalizationParameters, WelfordFinalizeParameters, WelfordUpdateParameters,
};
use crate::device::scratch::ScratchLayout;

const TYPES: TypeSupport = TypeSupport(TypeSet::FLOATS, TypeSet::FLOATS.with_types(&[Bf16]));

impl NormalizationOperands {
    fn compute_rstd(&self, variance: f64) -> f64 {
        1.0 / (variance + self.epsilon.to_f64()).sqrt()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NormalizationKind {
    /// Normalizes each row without subtracting its mean.
    Rms,
    /// Normalizes each row.
    Layer,
    /// Like `Layer`, but the sums include the padding, while the divisor counts only the valid columns.
    PaddedLayer,
    /// Normalizes each group of rows, which are channels.
    Group,
    /// Normalizes each column.
    Batch,
}

fn issue_normalization(
    core: &mut VectorCore,
    call: &InstructionCall,
    shape: MatrixShape,
) -> InstructionResult<LocalMatrix> {
    let shape = LocalMatrix::issue_instruction(core, call, shape, TYPES)?;
    require!(
        call.operands[1].element_type.get_total_bytes(shape.row_stride).is_multiple_of(BLOCK_BYTES),
        Alignment,
        "has rows of {} elements, which do not fill blocks of {BLOCK_BYTES} bytes",
        shape.row_stride
    );
    Ok(shape)
}

pub(crate) fn normalize_tensor(
    core: &mut VectorCore,
    call: &InstructionCall,
    kind: NormalizationKind,
) -> InstructionResult {
    let [destination, source, ..] = &call.operands;
    let NormalizationParameters { shape, operands, scratch_float_count, channel_count, group_count } =
        call.get_parameters();
    let unpadded_shape @ LocalMatrix { row_count, column_count, .. } = issue_normalization(core, call, shape)?;
    let shape @ LocalMatrix { column_count: padded_column_count, .. } = unpadded_shape.with_padding(core);
    let rows_in_set =
        if kind == NormalizationKind::Group { channel_count.checked_div(group_count).unwrap_or(0) } else { 1 };
    require!(
        kind != NormalizationKind::Group || rows_in_set > 0 && rows_in_set * group_count == channel_count,
        Parameter,
        "cannot divide {channel_count} channels into {group_count} groups"
    );
    let (set_count, weight_count) = match kind {
        NormalizationKind::Group => (row_count / rows_in_set, channel_count),
        NormalizationKind::Batch => (column_count, row_count),
        _ => (row_count, padded_column_count),
    };
    let get_set_index = |index| {
        if kind == NormalizationKind::Batch {
            index % padded_column_count
        } else {
            index / padded_column_count / rows_in_set
        }
    };
    let has_row_weights = matches!(kind, NormalizationKind::Group | NormalizationKind::Batch);
    let get_weight_index = |index| if has_row_weights { index / padded_column_count } else { index } % weight_count;
    let summed_column_count = if kind == NormalizationKind::PaddedLayer { padded_column_count } else { column_count };
    let compute_means = |values: &[f64], power| {
        let mut sums = vec![0.0; set_count];
        let terms = values.iter().enumerate().filter(|(index, _)| index % padded_column_count < summed_column_count);
        terms.for_each(|(index, value)| sums[get_set_index(index)] += value.powi(power));
        Vec::from_iter(sums.iter().map(|sum| sum / (row_count * column_count / set_count) as f64))
    };

    let mut values = shape.read(core, source)?;
    if operands.residual.space != MemorySpace::None {
        let alpha = operands.alpha.to_f64();
        values
            .iter_mut()
            .zip(shape.read(core, &operands.residual)?)
            .for_each(|(x, residual)| *x = alpha * *x + residual);
    }
    let gamma = LocalMatrix::from_row(weight_count).read_or(core, &operands.gamma, 1.0)?;
    let beta = LocalMatrix::from_row(weight_count).read_or(core, &operands.beta, 0.0)?;
    let statistics = LocalMatrix::from_row(set_count);
    let has_input_statistics = operands.input_mean.space != MemorySpace::None;
    let mean = match has_input_statistics || kind == NormalizationKind::Rms {
        true => statistics.read_or(core, &operands.input_mean, 0.0)?,
        false => compute_means(&values, 1),
    };
    values.iter_mut().enumerate().for_each(|(index, value)| *value -= mean[get_set_index(index)]);
    let variance =
        if has_input_statistics { statistics.read(core, &operands.input_variance)? } else { compute_means(&values, 2) };
    let rstd = Vec::from_iter(variance.iter().map(|variance| operands.compute_rstd(*variance)));
    for (index, value) in values.iter_mut().enumerate() {
        let result =
            *value * rstd[get_set_index(index)] * gamma[get_weight_index(index)] + beta[get_weight_index(index)];
        *value =
            if kind == NormalizationKind::Group && index % padded_column_count >= column_count { 0.0 } else { result };
    }

    if source.element_type == F32 {
        core.reuse_source(source, F32.get_total_bytes(values.len()))?;
    }
    shape.write(core, destination, &values)?;
    for (tensor, values) in [(&operands.mean, mean), (&operands.variance, variance), (&operands.rstd, rstd)] {
        if tensor.space != MemorySpace::None {
            statistics.write(core, tensor, &values)?;
        }
    }
    // Without a scratch size from the tiling, CANN needs at least two rows.
    core.use_scratch(F32.get_total_bytes(if scratch_float_count > 0 {
        scratch_float_count
    } else {
        2 * padded_column_count
    }))
}

/// `LayerNormGrad`.
pub(crate) fn compute_gradient(core: &mut VectorCore, call: &InstructionCall) -> InstructionResult {
    let [destination, source, gradients, normalized, _] = &call.operands;
    let NormalizationParameters { shape, operands, .. } = call.get_parameters();
    let unpadded_shape @ LocalMatrix { row_count, column_count, .. } = issue_normalization(core, call, shape)?;
    let shape @ LocalMatrix { column_count: padded_column_count, .. } = unpadded_shape.with_padding(core);
    let (mut values, mut gradients) = (shape.read(core, source)?, shape.read(core, gradients)?);
    let gamma = LocalMatrix::from_row(padded_column_count).read(core, &operands.gamma)?;
    let mean = LocalMatrix::from_row(row_count).read(core, &operands.input_mean)?;
    let variance = LocalMatrix::from_row(row_count).read(core, &operands.input_variance)?;
    let compute_mean = |terms: &[f64]| SUM(terms) / column_count as f64;
    for (row, (values, gradients)) in
        values.chunks_mut(padded_column_count).zip(gradients.chunks_mut(padded_column_count)).enumerate()
    {
        let rstd = operands.compute_rstd(variance[row]);
        values.iter_mut().for_each(|value| *value = (*value - mean[row]) * rstd);
        gradients.iter_mut().zip(&gamma).for_each(|(gradient, gamma)| *gradient *= gamma);
        let products = Vec::from_iter(values.iter().zip(&*gradients).map(|(value, gradient)| value * gradient));
        let (product_mean, gradient_mean, value_mean) =
            (compute_mean(&products), compute_mean(gradients), compute_mean(values));
        for (gradient, value) in gradients.iter_mut().zip(&*values) {
            *gradient = rstd * (*gradient - gradient_mean - product_mean * (value - value_mean));
        }
    }
    shape.write(core, destination, &gradients)?;
    shape.write(core, normalized, &values)?;
    core.use_scratch(F32.get_total_bytes(padded_column_count))
}

/// `LayerNormGradBeta`.
pub(crate) fn compute_weight_gradients(core: &mut VectorCore, call: &InstructionCall) -> InstructionResult {
    let [gamma_gradient, gradients, normalized, beta_gradient, _] = &call.operands;
    let NormalizationParameters { shape, .. } = call.get_parameters();
    let shape = issue_normalization(core, call, shape)?.with_padding(core);
    let (gradients, normalized) = (shape.read(core, gradients)?, shape.read(core, normalized)?);
    let (mut gamma, mut beta) = (vec![0.0; shape.column_count], vec![0.0; shape.column_count]);
    for (index, (gradient, value)) in gradients.iter().zip(normalized).enumerate() {
        gamma[index % shape.column_count] += gradient * value;
        beta[index % shape.column_count] += gradient;
    }
    let row = LocalMatrix { row_count: 1, ..shape };
    row.write(core, gamma_gradient, &gamma)?;
    row.write(core, beta_gradient, &beta)?;
    core.use_scratch(F32.get_total_bytes(shape.column_count))
}

/// Adds one more sample to each lane's mean, and to its sum of squared deviations.
pub(crate) fn update_welford(core: &mut VectorCore, call: &InstructionCall) -> InstructionResult {
    let [new_means, source, new_squares, old_means, old_squares] = &call.operands;
    let WelfordUpdateParameters { shape, sample_reciprocal: weight, is_in_place } = call.get_parameters();
    let shape = issue_normalization(core, call, shape)?;
    require!(shape.row_count == 1, Parameter, "has an `rnLength` of {}; it must be 1", shape.row_count);
    // `isInplace` copies the state of the lanes that have no sample.
    let state_shape = if is_in_place { LocalMatrix::from_row(shape.row_stride) } else { shape };
    let (mut means, mut squares) = (state_shape.read(core, old_means)?, state_shape.read(core, old_squares)?);
    for ((value, mean), squares) in shape.read(core, source)?.into_iter().zip(&mut means).zip(&mut squares) {
        // Rounds after each step, as CANN does, because the errors accumulate across calls.
        let (value, old_mean) = (value as f32, *mean as f32);
        let new_mean = old_mean + (value - old_mean) * weight;
        (*mean, *squares) = (new_mean.into(), (*squares as f32 + (value - old_mean) * (value - new_mean)).into());
    }
    let reuses_source = core.registers.scratch_buffer.reuses_source;
    let plane_count = if source.element_type == F32 { 2 - usize::from(reuses_source) } else { 3 };
    if source.element_type == F32 {
        core.reuse_source(source, F32.get_total_bytes(shape.column_count))?;
    }
    state_shape.write(core, new_means, &means)?;
    state_shape.write(core, new_squares, &squares)?;
    core.use_planes(ScratchLayout::new(plane_count, 4, REPEAT_BYTES), shape.column_count)
}

/// Merges the lanes into one mean and one variance.
pub(crate) fn finalize_welford(core: &mut VectorCore, call: &InstructionCall) -> InstructionResult {
    let [total_mean, means, total_variance, squares, counts] = &call.operands;
    let parameters @ WelfordFinalizeParameters { shape, .. } = call.get_parameters();
    let shape = issue_normalization(core, call, shape)?;
    let (means, squares) = (shape.read(core, means)?, shape.read(core, squares)?);
    let is_uniform =
        counts.space == MemorySpace::None && (parameters.tail_lane_count == 0 || parameters.tail_sample_count == 0);
    let get_sample_count = |lane| match lane < parameters.head_lane_count {
        _ if is_uniform => parameters.sample_count,
        true => parameters.head_sample_count,
        false => parameters.tail_sample_count,
    };
    let sample_counts = match counts.space {
        MemorySpace::None => (0..shape.column_count).map(|lane| get_sample_count(lane) as f64).collect(),
        _ => shape.read(core, counts)?,
    };
    let compute_weighted_sum =
        |term: &dyn Fn(f64) -> f64| means.iter().zip(&sample_counts).map(|(mean, n)| n * term(*mean)).sum::<f64>();
    let mean = match is_uniform {
        true => SUM(&means) * f64::from(parameters.lane_reciprocal),
        false => compute_weighted_sum(&|mean| mean) * f64::from(parameters.sample_reciprocal),
    };
    let variance = (SUM(&squares) + compute_weighted_sum(&|lane_mean| (lane_mean - mean).powi(2)))
        * f64::from(parameters.variance_factor);
    // Before the ascend950, zeros fill each result's block.
    let result = LocalMatrix::from_row(if core.has_registers() { 1 } else { BLOCK_BYTES / 4 });
    for (tensor, value) in [(total_mean, mean), (total_variance, variance)] {
        result.write(core, tensor, &[value, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0])?;
    }
    core.use_scratch_with_minimum(4 * REPEAT_BYTES, BLOCK_BYTES)
}
