//! Copies into and out of L1, other than those to L0A and L0B.

use super::FRACTAL_BYTES;
use super::memory::CubeBuffer::{self, Bias, Fixpipe, L0A, L0B, L1};
use super::memory::{CubeTensor, is_in_unified_buffer};
use crate::device::abi::{InstructionCall, MemorySpace};
use crate::device::copy::write_global_row;
use crate::device::core::{AccessKind, BLOCK_BYTES, POISON, VectorCore};
use crate::device::element::{ElementType, fill_pattern};
use crate::device::fault::{InstructionResult, check_field_range, require};
use crate::device::parameters::{CopyParameters, NzCopyParameters, PaddedCopyParameters};
use crate::device::pipes::Pipe;
use crate::device::span::Span;

const MAX_U15_FIELD: usize = 32767;
const MAX_U16_FIELD: usize = 65535;
const MAX_NZ_FIELD: usize = 16384;

/// Checks a stride, which matters only if there are at least two items.
pub(super) fn check_stride(name: &str, value: i64, count: usize, max_value: usize) -> InstructionResult<usize> {
    if count > 1 { check_field_range(name, value, max_value) } else { Ok(0) }
}

/// `DataCopy` to L1, and from L1 to global memory, the bias table or the Fixpipe buffer.
pub(super) fn copy_blocks(core: &mut VectorCore, call: &InstructionCall) -> InstructionResult {
    let [destination, source, ..] = &call.operands;
    let CopyParameters { block_count, block_length, source_gap, destination_gap } = call.get_parameters();
    let row_count = check_field_range("`blockCount`", block_count, 4095)?;
    let block_length = check_field_range("`blockLen`", block_length, MAX_U16_FIELD)?;
    let source_gap = check_stride("`srcStride`", source_gap, row_count, MAX_U16_FIELD)?;
    let destination_gap = check_stride("`dstStride`", destination_gap, row_count, MAX_U16_FIELD)?;
    let is_950 = core.has_registers();
    let (pipe, unit_bytes) = match (CubeBuffer::from_address(destination.address), source.space) {
        (_, MemorySpace::Global) => (Pipe::Load, BLOCK_BYTES),
        (Some(Bias), _) => (Pipe::CubeLoad, if is_950 { 32 } else { 64 }),
        (Some(Fixpipe), _) => (Pipe::Fix, if is_950 { 64 } else { 128 }),
        _ => (Pipe::Store, BLOCK_BYTES),
    };
    let row_bytes = block_length * unit_bytes;
    if row_count == 0 || row_bytes == 0 {
        return Ok(());
    }
    require!(
        row_count == 1 || pipe != Pipe::Fix,
        NotEmulated,
        "with a `blockCount` of {row_count} to the Fixpipe buffer is not emulated"
    );
    core.issue_instruction(pipe);
    core.report.copy_instruction_count += 1;
    let mut data = core.read_source_rows(source, row_bytes, row_bytes + source_gap * BLOCK_BYTES, row_count)?;
    let gap_bytes = destination_gap * unit_bytes;
    if destination.space == MemorySpace::Global {
        let stride_bytes = row_bytes + gap_bytes;
        let mut rows = data.chunks_exact(row_bytes).enumerate();
        return rows
            .try_for_each(|(index, row)| write_global_row(core, destination.address + index * stride_bytes, row));
    }
    let buffers: &[CubeBuffer] =
        if pipe == Pipe::Load || is_in_unified_buffer(source) { &[L1] } else { &[Bias, Fixpipe] };
    let tensor = CubeTensor::from_operand(destination, "dst", buffers)?;
    let (source_type, destination_type) = (source.element_type, destination.element_type);
    if source_type != destination_type {
        let is_widened = source_type == ElementType::F16 || source_type == ElementType::Bf16 && is_950;
        require!(
            tensor.buffer == Bias && is_widened && destination_type == ElementType::F32,
            DataType,
            "does not convert {source_type} to {destination_type} on {}",
            core.get_soc().name
        );
        data = (0..data.len() / 2).flat_map(|index| source_type.read_float(&data, index).to_le_bytes()).collect();
    }
    core.write_cube_rows(tensor, &data, data.len() / row_count, data.len() / row_count + gap_bytes)
}

/// The ascend950's `DataCopyPad` from global memory to L1.
pub(super) fn copy_padded(core: &mut VectorCore, call: &InstructionCall) -> InstructionResult {
    let [destination, source, pad_operand, ..] = &call.operands;
    let parameters: PaddedCopyParameters = call.get_parameters();
    require!(
        core.has_registers() && source.space == MemorySpace::Global,
        Parameter,
        "with a buffer of the cube copies only from global memory to L1, and only on ascend950"
    );
    let element_bytes = source.element_type.get_size_bytes();
    let row_count = check_field_range("`blockCount`", parameters.block_count, 4095)?;
    let row_bytes = check_field_range("`blockLen`", parameters.block_length, (1 << 21) - 1)?;
    let max_padding = BLOCK_BYTES / element_bytes;
    let left_bytes = check_field_range("`leftPadding`", parameters.left_padding, max_padding)? * element_bytes;
    let right_bytes = check_field_range("`rightPadding`", parameters.right_padding, max_padding)? * element_bytes;
    let source_stride =
        check_stride("`blockLen` + `srcStride`", parameters.source_gap + row_bytes as i64, row_count, 1 << 40)?;
    let gap_bytes = check_stride("`dstStride`", parameters.destination_gap, row_count, MAX_U16_FIELD)? * BLOCK_BYTES;
    if row_count == 0 || row_bytes == 0 {
        return Ok(());
    }
    let tensor = CubeTensor::from_operand(destination, "dst", &[L1])?;
    core.issue_instruction(Pipe::Load);
    core.report.copy_instruction_count += 1;
    let data = core.read_source_rows(source, row_bytes, source_stride, row_count)?;
    let (left_bytes, row_bytes, right_bytes) =
        if parameters.is_compact { (0, data.len(), 0) } else { (left_bytes, row_bytes, right_bytes) };
    let padded_bytes = (left_bytes + row_bytes + right_bytes).next_multiple_of(BLOCK_BYTES);
    let mut padded_rows = vec![POISON; data.len() / row_bytes * padded_bytes];
    if pad_operand.space == MemorySpace::Scalar {
        fill_pattern(&mut padded_rows, &pad_operand.to_scalar_bytes()[..element_bytes]);
    }
    for (padded_row, row) in padded_rows.chunks_exact_mut(padded_bytes).zip(data.chunks_exact(row_bytes)) {
        padded_row[left_bytes..][..row_bytes].copy_from_slice(row);
    }
    core.write_cube_rows(tensor, &padded_rows, padded_bytes, padded_bytes + gap_bytes)
}

/// The ascend950's `DataCopyL1ToUB`. The third operand is `subBlockId`.
pub(super) fn copy_to_vector_core(core: &mut VectorCore, call: &InstructionCall) -> InstructionResult {
    let [destination, source, sub_block, ..] = &call.operands;
    let CopyParameters { block_count, block_length, source_gap, destination_gap } = call.get_parameters();
    let row_count = check_field_range("`blockCount`", block_count, 4095)?;
    let row_bytes = check_field_range("`blockLen`", block_length, MAX_U16_FIELD)? * BLOCK_BYTES;
    let source_stride = row_bytes + check_stride("`srcGap`", source_gap, row_count, MAX_U16_FIELD)? * BLOCK_BYTES;
    let stride_bytes = row_bytes + check_stride("`dstGap`", destination_gap, row_count, MAX_U16_FIELD)? * BLOCK_BYTES;
    if row_count == 0 || row_bytes == 0 {
        return Ok(());
    }
    core.get_local_offset(destination, BLOCK_BYTES)?;
    core.issue_instruction(Pipe::CubeLoad);
    core.report.copy_instruction_count += 1;
    let data = core.read_source_rows(source, row_bytes, source_stride, row_count)?;
    core.write_vector_rows(destination, sub_block.address, &data, [row_bytes, stride_bytes])
}

/// `DataCopy` with `Nd2NzParams` or `Dn2NzParams`. The last block of each row is padded with zeros.
pub(super) fn copy_to_nz(core: &mut VectorCore, call: &InstructionCall) -> InstructionResult {
    let [destination, source, ..] = &call.operands;
    let parameters: NzCopyParameters = call.get_parameters();
    let max_source_field = if core.has_registers() { (1 << 40) - 1 } else { MAX_U16_FIELD };
    let element_bytes = source.element_type.get_size_bytes();
    let matrix_count = check_field_range("`ndNum`", parameters.matrix_count, 4095)?;
    let row_count = check_field_range("`nValue`", parameters.row_count, MAX_NZ_FIELD)?;
    let row_length = check_field_range("`dValue`", parameters.column_count, max_source_field)?;
    let (row_bytes, column_count) = (row_length * element_bytes, (row_length * element_bytes).div_ceil(BLOCK_BYTES));
    let line_count = if parameters.is_column_major { row_length } else { row_count };
    let source_stride = check_stride("`srcDValue`", parameters.source_stride, line_count, max_source_field)?;
    let source_matrix_stride =
        check_stride("`srcNdMatrixStride`", parameters.source_matrix_stride, matrix_count, max_source_field)?;
    let matrix_stride = check_stride("`dstNzMatrixStride`", parameters.matrix_stride, matrix_count, max_source_field)?;
    let column_stride = check_stride("`dstNzC0Stride`", parameters.column_stride, column_count, MAX_NZ_FIELD)?;
    let row_stride = check_stride("`dstNzNStride`", parameters.row_stride, row_count, MAX_NZ_FIELD)?;
    if row_count == 0 || row_length == 0 {
        return Ok(());
    }
    let tensor = CubeTensor::from_operand(destination, "dst", &[L1])?;
    core.issue_instruction(if is_in_unified_buffer(source) { Pipe::Store } else { Pipe::Load });
    core.report.copy_instruction_count += 1;
    for matrix_index in 0..matrix_count {
        let source = source.offset_by(matrix_index * source_matrix_stride * element_bytes);
        let line_bytes = row_count * row_bytes / line_count;
        let mut data = core.read_source_rows(&source, line_bytes, source_stride * element_bytes, line_count)?;
        if parameters.is_column_major {
            data = transpose_elements(&data, row_count, element_bytes);
        }
        let tensor = tensor.offset_by(matrix_index * matrix_stride * element_bytes);
        if core.cube.is_none() {
            for index in 0..column_count {
                let mut column = vec![0; row_count * BLOCK_BYTES];
                let range = index * BLOCK_BYTES..row_bytes.min((index + 1) * BLOCK_BYTES);
                for (block, row) in column.chunks_exact_mut(BLOCK_BYTES).zip(data.chunks_exact(row_bytes)) {
                    block[..range.len()].copy_from_slice(&row[range.clone()]);
                }
                let tensor = tensor.offset_by(index * column_stride * BLOCK_BYTES);
                core.write_cube_rows(tensor, &column, BLOCK_BYTES, row_stride.max(1) * BLOCK_BYTES)?;
            }
            continue;
        }
        // Dense columns form one span.
        let (span, span_count) = match row_stride {
            0 | 1 => (Span::from_rows(0, row_count * BLOCK_BYTES, column_stride * BLOCK_BYTES, column_count), 1),
            _ => (Span::from_rows(0, BLOCK_BYTES, row_stride * BLOCK_BYTES, row_count), column_count),
        };
        for index in 0..span_count {
            core.access_cube(tensor, span.shift_by(index * column_stride * BLOCK_BYTES), AccessKind::Write)?;
        }
        let blocks = core.get_cube().memory.get_bytes(tensor).as_chunks_mut::<BLOCK_BYTES>().0;
        for (row_index, row) in data.chunks_exact(row_bytes).enumerate() {
            let (whole_blocks, tail) = row.as_chunks::<BLOCK_BYTES>();
            for (column_index, block) in whole_blocks.iter().enumerate() {
                blocks[row_index * row_stride + column_index * column_stride] = *block;
            }
            if !tail.is_empty() {
                let block = &mut blocks[row_index * row_stride + whole_blocks.len() * column_stride];
                block.fill(0);
                block[..tail.len()].copy_from_slice(tail);
            }
        }
    }
    Ok(())
}

/// Transposes a row-major matrix whose rows have `row_length` elements.
pub(super) fn transpose_elements(data: &[u8], row_length: usize, element_bytes: usize) -> Vec<u8> {
    let get_column = |index: usize| data.chunks_exact(element_bytes).skip(index).step_by(row_length);
    (0..row_length).flat_map(get_column).flatten().copied().collect()
}

/// `InitConstValue`, which counts in blocks in L1, and in fractals in L0A and L0B.
pub(super) fn fill_blocks(core: &mut VectorCore, call: &InstructionCall) -> InstructionResult {
    let [destination, value, ..] = &call.operands;
    let CopyParameters { block_count, block_length, destination_gap, .. } = call.get_parameters();
    let element = destination.element_type;
    require!(matches!(element.get_bit_width(), 16 | 32), DataType, "takes 16-bit and 32-bit types, not {element}");
    let buffers: &[CubeBuffer] = if core.has_registers() { &[L1] } else { &[L1, L0A, L0B] };
    let tensor = CubeTensor::from_operand(destination, "dst", buffers)?;
    let (pipe, unit_bytes) =
        if tensor.buffer == L1 { (Pipe::Load, BLOCK_BYTES) } else { (Pipe::CubeLoad, FRACTAL_BYTES) };
    let row_count = check_field_range("`repeatTimes`", block_count, MAX_U15_FIELD)?;
    let row_bytes = check_field_range("`blockNum`", block_length, MAX_U15_FIELD)? * unit_bytes;
    let gap_bytes = check_stride("`dstGap`", destination_gap, row_count, MAX_U15_FIELD)? * unit_bytes;
    core.issue_instruction(pipe);
    let span = Span::from_rows(0, row_bytes, row_bytes + gap_bytes, row_count);
    let (bytes, pattern) = (core.access_cube(tensor, span, AccessKind::Write)?, value.to_scalar_bytes());
    span.iter_rows().for_each(|row| fill_pattern(&mut bytes[row], &pattern[..element.get_size_bytes()]));
    Ok(())
}
