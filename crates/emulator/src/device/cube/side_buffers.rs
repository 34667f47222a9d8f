//! The buffers that accompany L0A and L0B: the scales of MX formats, and the indices of sparse matrices.
//!
//! Their addresses are a fixed fraction of those of their matrices, whose accesses stand for theirs in the checks.

use super::memory::CubeBuffer::{L0A, L0B};
use super::memory::CubeTensor;
use super::narrow_floats::decode_scale;
use super::{FRACTAL_BYTES, FRACTAL_ROW_COUNT};
use crate::device::abi::InstructionCall;
use crate::device::core::{BLOCK_BYTES, POISON, VectorCore};
use crate::device::fault::{InstructionResult, check_field_range, require};
use crate::device::parameters::{FractalLoadParameters, TileLoadParameters};
use crate::device::pipes::Pipe;

/// The elements that share one scale. Scales are stored in pairs.
pub(super) const SCALE_GROUP_LENGTH: usize = 32;

const L0_BYTES: usize = 64 << 10;
const SCALE_ADDRESS_DIVISOR: usize = 16;
/// An index has 2 bits.
pub(super) const INDICES_PER_BYTE: usize = 4;

pub(super) struct SideBuffers {
    /// For L0A and L0B.
    scales: [Vec<u8>; 2],
    indices: Vec<u8>,
}

impl Default for SideBuffers {
    fn default() -> Self {
        let scales = vec![POISON; L0_BYTES / SCALE_ADDRESS_DIVISOR];
        Self { scales: [scales.clone(), scales], indices: vec![POISON; L0_BYTES / INDICES_PER_BYTE] }
    }
}

impl SideBuffers {
    /// Multiplies the rows of the matrix at `tensor`, each of `depth` values, by their scales.
    pub fn apply_scales(&self, tensor: CubeTensor, values: &mut [f32], depth: usize) -> InstructionResult {
        let scales = &self.scales[usize::from(tensor.buffer == L0B)][tensor.offset / SCALE_ADDRESS_DIVISOR..];
        let pair_count = depth / (2 * SCALE_GROUP_LENGTH);
        for (row, values) in values.chunks_exact_mut(depth).enumerate() {
            for (index, group) in values.chunks_exact_mut(SCALE_GROUP_LENGTH).enumerate() {
                let fractal_index = row / FRACTAL_ROW_COUNT * pair_count + index / 2;
                let offset = fractal_index * BLOCK_BYTES + row % FRACTAL_ROW_COUNT * 2 + index % 2;
                require!(
                    offset < scales.len(),
                    BufferOverflow,
                    "reads past the end of the scales of {}",
                    tensor.buffer
                );
                let scale = decode_scale(scales[offset]);
                group.iter_mut().for_each(|value| *value *= scale);
            }
        }
        Ok(())
    }

    /// The indices of the `row_count` rows of the matrix at `tensor`, in row-major order.
    pub fn get_indices(&self, tensor: CubeTensor, row_count: usize, column_count: usize) -> Vec<u8> {
        let blocks =
            self.indices[tensor.offset / INDICES_PER_BYTE..].as_chunks::<{ BLOCK_BYTES / INDICES_PER_BYTE }>().0;
        let get_row = |row: usize| (0..column_count).flat_map(move |column| blocks[column * row_count + row]);
        (0..row_count).flat_map(get_row).collect()
    }
}

/// Spreads each pair of `values` over four elements, as its pair of `indices` selects.
pub(super) fn expand_sparse_values(values: &[f32], indices: &[u8]) -> Vec<f32> {
    let mut expanded_values = vec![0.0; 2 * values.len()];
    let groups = expanded_values.as_chunks_mut::<4>().0.iter_mut();
    for (index, (group, pair)) in groups.zip(values.as_chunks::<2>().0).enumerate() {
        let bits = usize::from(indices[index / 2] >> (index % 2 * 4));
        group[bits & 3] += pair[0];
        group[(1 + (bits >> 2 & 3)) % 4] += pair[1];
    }
    expanded_values
}

/// The part of the MX form of `LoadData` that `LoadData2DMxParams` describes, in fractals of 16 pairs of scales.
pub(super) fn load_scales(core: &mut VectorCore, call: &InstructionCall) -> InstructionResult {
    let parameters: TileLoadParameters = call.get_parameters();
    let destination = CubeTensor::from_operand(&call.operands[0], "dst", &[L0A, L0B])?;
    let row_count = check_field_range("`xStep`", parameters.row_step, 255)?;
    let row_bytes = check_field_range("`yStep`", parameters.column_step, 255)? * BLOCK_BYTES;
    let source_stride = check_field_range("`srcStride`", parameters.source_stride, 65535)? * BLOCK_BYTES;
    let stride_bytes = check_field_range("`dstStride`", parameters.destination_stride, 65535)? * BLOCK_BYTES;
    if row_count == 0 || row_bytes == 0 {
        return Ok(());
    }
    core.issue_instruction(Pipe::CubeLoad);
    let source =
        call.operands[1].offset_by(parameters.first_row * source_stride + parameters.first_column * BLOCK_BYTES);
    let data = core.read_source_rows(&source, row_bytes, source_stride, row_count)?;
    let scales = &mut core.get_cube().side_buffers.scales[usize::from(destination.buffer == L0B)];
    let start = destination.offset / SCALE_ADDRESS_DIVISOR;
    let excess_bytes = (start + (row_count - 1) * stride_bytes + row_bytes).saturating_sub(scales.len());
    require!(
        excess_bytes == 0,
        BufferOverflow,
        "writes {excess_bytes} bytes past the end of the scales of {}",
        destination.buffer
    );
    for (index, row) in data.chunks_exact(row_bytes).enumerate() {
        scales[start + index * stride_bytes..][..row_bytes].copy_from_slice(row);
    }
    Ok(())
}

/// `LoadDataWithSparse`, which loads consecutive fractals and their indices.
pub(super) fn load_sparse_fractals(core: &mut VectorCore, call: &InstructionCall) -> InstructionResult {
    let [destination, source, indices, ..] = &call.operands;
    let parameters: FractalLoadParameters = call.get_parameters();
    require!(!core.has_registers(), DataType, "does not exist on {}", core.get_soc().name);
    let destination = CubeTensor::from_operand(destination, "dst", &[L0B])?;
    let size_bytes = check_field_range("`repeatTimes`", parameters.repeat_count, 255)? * FRACTAL_BYTES;
    let offset_bytes = check_field_range("`startIndex`", parameters.start_index, 65535)? * FRACTAL_BYTES;
    if size_bytes == 0 {
        return Ok(());
    }
    core.issue_instruction(Pipe::CubeLoad);
    core.report.copy_instruction_count += 1;
    let data = core.read_source_rows(&source.offset_by(offset_bytes), size_bytes, 0, 1)?;
    core.write_cube_rows(destination, &data, size_bytes, 0)?;
    let indices = indices.offset_by(offset_bytes / INDICES_PER_BYTE);
    let data = core.read_source_rows(&indices, size_bytes / INDICES_PER_BYTE, 0, 1)?;
    core.get_cube().side_buffers.indices[destination.offset / INDICES_PER_BYTE..][..data.len()].copy_from_slice(&data);
    Ok(())
}
