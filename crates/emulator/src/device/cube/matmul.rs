//! The Matmul library, which computes one base block of C at a time from matrices in any memory.

use super::fixpipe::{MatrixOutput, write_matrix};
use super::memory::{CubeBuffer, CubeTensor, SourceRows};
use super::mmad::{MAX_EXACT_DEPTH, check_types, round_to_hf32};
use super::narrow_floats::{decode_scale, load_values};
use super::quantize::{ScaleKind, SumConversion};
use super::side_buffers::{INDICES_PER_BYTE, SCALE_GROUP_LENGTH, expand_sparse_values};
use super::{FRACTAL_ROW_COUNT, SUM_ROW_BYTES};
use crate::device::abi::{InstructionCall, InstructionOperand, MemorySpace};
use crate::device::core::{AccessKind, BLOCK_BYTES, VectorCore};
use crate::device::element::ElementType::{self, F32, I32};
use crate::device::fault::{InstructionResult, check_field_range, require};
use crate::device::parameters::{MatmulCaptureParameters, MatmulInput, MatmulOutputParameters, MatmulParameters};
use crate::device::pipes::Pipe;

const SUM_BYTES: usize = 4;
const MAX_DEPTH: usize = 1 << 24;

/// `SetTensorA` and its relatives copy an input in the Unified Buffer, which the kernel may then reuse.
pub(super) fn capture_input(core: &mut VectorCore, call: &InstructionCall) -> InstructionResult {
    let MatmulCaptureParameters { key, size_bytes } = call.get_parameters();
    core.issue_instruction(Pipe::Store);
    let bytes = core.read_local(&call.operands[1], size_bytes)?;
    core.get_cube().captured_inputs.insert(key, bytes);
    Ok(())
}

/// Reads `outer_count` rows of A or columns of B, each with `depth` elements of `bit_width` bits. Returns them dense, in
/// the input's own order. `block_bytes` is the width of a column in NZ.
fn read_matrix(
    core: &mut VectorCore,
    input: &MatmulInput,
    [outer_count, depth]: [usize; 2],
    [bit_width, block_bytes]: [usize; 2],
) -> InstructionResult<Vec<u32>> {
    let order = |outer: usize, depth: usize| if input.is_depth_major { [depth, outer] } else { [outer, depth] };
    let ([row_count, row_length], [first_row, first_column]) =
        (order(outer_count, depth), order(input.first_index, input.first_depth));
    let row_stride = if input.is_nz { 0 } else { input.stride };
    require!(
        [row_length, first_column, row_stride].iter().all(|count| (count * bit_width).is_multiple_of(8)),
        Parameter,
        "needs rows of a whole number of bytes, but has {row_length} of {} elements of 4 bits",
        input.stride
    );
    let [row_bytes, first_byte, stride_bytes] =
        [row_length, first_column, row_stride].map(|count| count * bit_width / 8);
    let mut words = vec![0u32; (row_count * row_bytes).div_ceil(4)];
    let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut words);
    // An ND matrix is read as one column of whole rows, and an NZ matrix as columns that are one block wide.
    let mut start = 0;
    while start < row_bytes {
        let rows = if input.is_nz {
            let (block, lane) = ((first_byte + start) / block_bytes, (first_byte + start) % block_bytes);
            let offset_bytes = (block * input.stride + first_row) * block_bytes + lane;
            let row_bytes = (block_bytes - lane).min(row_bytes - start);
            SourceRows { offset_bytes, row_bytes, stride_bytes: block_bytes, row_count }
        } else {
            SourceRows { offset_bytes: first_row * stride_bytes + first_byte, row_bytes, stride_bytes, row_count }
        };
        core.read_rows_into(&input.tensor, rows, bytes[start..].chunks_mut(row_bytes))?;
        start += rows.row_bytes;
    }
    Ok(words)
}

/// Reads A or B, and applies its MX scales if it has any.
fn read_input(
    core: &mut VectorCore,
    [input, scales]: [&MatmulInput; 2],
    outer_count: usize,
    depth: usize,
) -> InstructionResult<Vec<f32>> {
    let element = input.tensor.element_type;
    if input.tensor.space == MemorySpace::Scalar {
        return Ok(vec![input.tensor.to_f64() as f32; outer_count * depth]);
    }
    let words = read_matrix(core, input, [outer_count, depth], [element.get_bit_width(), BLOCK_BYTES])?;
    let mut values = vec![0.0; outer_count * depth];
    load_values(element, bytemuck::cast_slice(&words), &mut values);
    if scales.tensor.space == MemorySpace::None {
        return Ok(values);
    }
    let pair_count = depth.div_ceil(2 * SCALE_GROUP_LENGTH);
    let words = read_matrix(core, scales, [outer_count, pair_count], [16, BLOCK_BYTES])?;
    let pairs = bytemuck::cast_slice::<u32, u8>(&words).as_chunks::<2>().0;
    for (index, value) in values.iter_mut().enumerate() {
        let (outer_index, depth_index) = if input.is_depth_major {
            (index % outer_count, index / outer_count)
        } else {
            (index / depth, index % depth)
        };
        let (pair_index, lane) = (depth_index / SCALE_GROUP_LENGTH / 2, depth_index / SCALE_GROUP_LENGTH % 2);
        let offset = if scales.is_depth_major {
            pair_index * outer_count + outer_index
        } else {
            outer_index * pair_count + pair_index
        };
        *value *= decode_scale(pairs[offset][lane]);
    }
    Ok(values)
}

/// Reads a B of which each row holds the two stored values of every four.
fn read_sparse_input(
    core: &mut VectorCore,
    parameters: &MatmulParameters,
    depth: usize,
) -> InstructionResult<Vec<f32>> {
    require!(!parameters.right.is_depth_major, Parameter, "needs a sparse B to be transposed");
    require!(depth.is_multiple_of(8), NotEmulated, "of a sparse B with a `singleCoreK` of {depth} is not emulated");
    let values = read_input(core, [&parameters.right, &parameters.right_scales], parameters.n, depth / 2)?;
    let widths = [8 / INDICES_PER_BYTE, BLOCK_BYTES / INDICES_PER_BYTE];
    let indices = read_matrix(core, &parameters.sparse_indices, [parameters.n, depth / 2], widths)?;
    Ok(expand_sparse_values(&values, bytemuck::cast_slice(&indices)))
}

/// Reads `count` elements of a bias or of quantization scales, from the element `first_index` on.
fn read_vector(
    core: &mut VectorCore,
    tensor: &InstructionOperand,
    first_index: usize,
    count: usize,
) -> InstructionResult<Vec<u8>> {
    let [offset_bytes, row_bytes] = [first_index, count].map(|count| tensor.element_type.get_total_bytes(count));
    let (mut bytes, rows) = (vec![0; row_bytes], SourceRows { offset_bytes, row_bytes, stride_bytes: 0, row_count: 1 });
    core.read_rows_into(tensor, rows, std::iter::once(bytes.as_mut_slice()))?;
    Ok(bytes)
}

/// Sets `products` to the product of two dense matrices, over the part `depths` of their common dimension `depth`.
/// That dimension is the inner one of an operand in memory, unless it is `depth_major`.
fn compute_products(
    [left, right]: &[Vec<f32>; 2],
    depth_major: [bool; 2],
    depth: usize,
    depths: std::ops::Range<usize>,
    products: &mut Vec<f32>,
) {
    assert!(depths.start < depths.end && depths.end <= depth);
    let (m, n) = (left.len() / depth, right.len() / depth);
    products.resize(m * n, 0.0);
    // The first element, and the strides of the other dimension and of the common one.
    let describe_operand = |values: &[f32], is_depth_major: bool| {
        let [outer_stride, depth_stride] = if is_depth_major { [1, values.len() / depth] } else { [depth, 1] };
        (values[depths.start * depth_stride..].as_ptr(), outer_stride as isize, depth_stride as isize)
    };
    let (a, b) = (describe_operand(left, depth_major[0]), describe_operand(right, depth_major[1]));
    let (k, output) = (depths.len(), products.as_mut_ptr());
    // SAFETY: the dimensions and strides are those of the three vectors.
    unsafe { matrixmultiply::sgemm(m, k, n, 1.0, a.0, a.1, a.2, b.0, b.2, b.1, 0.0, output, n as isize, 1) };
}

fn add_sums(sum_type: ElementType, left: u32, right: u32) -> u32 {
    match sum_type {
        I32 => left.cast_signed().saturating_add(right.cast_signed()).cast_unsigned(),
        _ => (f32::from_bits(left) + f32::from_bits(right)).to_bits(),
    }
}

/// Issues the reads of a step. The library orders them after the copies that fill L1.
fn issue_reads(core: &mut VectorCore, inputs: &[&InstructionOperand]) {
    if inputs.iter().any(|input| CubeBuffer::from_address(input.address).is_some() && input.space == MemorySpace::Local)
    {
        core.pipes.order_pipes(Pipe::Load, Pipe::CubeLoad);
        core.pipes.order_pipes(Pipe::CubeLoad, Pipe::Load);
    }
    core.issue_instruction(Pipe::Load);
}

/// `Iterate`, which leaves row-major sums in the object. The operands are a sum, the bias, and its first index.
pub(super) fn compute_block(core: &mut VectorCore, call: &InstructionCall) -> InstructionResult {
    let [sum_operand, bias, bias_index, ..] = &call.operands;
    let parameters: MatmulParameters = call.get_parameters();
    let MatmulParameters { m, n, left, right, left_scales, right_scales, .. } = parameters;
    let (sum_type, has_scales) = (sum_operand.element_type, left_scales.tensor.space != MemorySpace::None);
    check_types(core, [sum_type, left.tensor.element_type, right.tensor.element_type], has_scales)?;
    let depth = check_field_range("`singleCoreK`", parameters.k, MAX_DEPTH)?;
    require!(depth > 0, Parameter, "has a `singleCoreK` of 0");
    let (size_bytes, capacity) = (m * n * SUM_BYTES, core.get_soc().l0c_bytes as usize);
    require!(
        size_bytes <= capacity.min(parameters.sum_capacity),
        BufferOverflow,
        "has a base block of {m} x {n}, which needs {size_bytes} bytes, but L0C has {capacity}"
    );
    // SAFETY: the header passes its own array of `sum_capacity` bytes.
    let sums = unsafe { std::slice::from_raw_parts_mut(parameters.sums, m * n) };
    issue_reads(core, &[&left.tensor, &right.tensor]);
    let mut operands = [
        read_input(core, [&left, &left_scales], m, depth)?,
        match parameters.sparse_indices.tensor.space {
            MemorySpace::None => read_input(core, [&right, &right_scales], n, depth)?,
            _ => read_sparse_input(core, &parameters, depth)?,
        },
    ];
    if parameters.uses_hf32 && left.tensor.element_type == F32 {
        operands.iter_mut().for_each(|values| round_to_hf32(values, core.has_registers(), parameters.rounds_away));
    }
    if !parameters.accumulates {
        let mut initial_row = vec![0; n];
        if bias.space != MemorySpace::None {
            let element = bias.element_type;
            require!((element == I32) == (sum_type == I32), DataType, "does not add a bias of {element} to {sum_type}");
            let bytes = read_vector(core, bias, bias_index.address, n)?;
            initial_row = (0..n).map(|index| sum_type.encode_f64(element.read_f64(&bytes, index)) as u32).collect();
        }
        sums.chunks_exact_mut(n).for_each(|row| row.copy_from_slice(&initial_row));
    }
    let mut products = Vec::new();
    let depth_major = [left.is_depth_major, right.is_depth_major];
    for start in (0..depth).step_by(MAX_EXACT_DEPTH) {
        compute_products(&operands, depth_major, depth, start..depth.min(start + MAX_EXACT_DEPTH), &mut products);
        for (bits, product) in sums.iter_mut().zip(&products) {
            let product = if sum_type == I32 { (*product as i32).cast_unsigned() } else { product.to_bits() };
            *bits = add_sums(sum_type, *bits, product);
        }
    }
    Ok(())
}

/// Leaves row-major `sums` in L0C, as `Mmad` would.
fn write_sums(
    core: &mut VectorCore,
    destination: &InstructionOperand,
    sums: &[u32],
    parameters: &MatmulOutputParameters,
) -> InstructionResult {
    let tensor = CubeTensor::from_operand(destination, "localCmatrix", &[CubeBuffer::L0C])?;
    let column_height = parameters.m.next_multiple_of(FRACTAL_ROW_COUNT);
    core.pipes.order_pipes(Pipe::Load, Pipe::Matrix);
    core.issue_instruction(Pipe::Matrix);
    let size_bytes = parameters.padded_n / FRACTAL_ROW_COUNT * column_height * SUM_ROW_BYTES;
    let bytes = core.access_cube(tensor, 0..size_bytes, AccessKind::Write)?;
    let targets = bytemuck::cast_slice_mut::<u8, u32>(bytes);
    for (index, sum) in sums.iter().enumerate() {
        let (row, column) = (index / parameters.padded_n, index % parameters.padded_n);
        let target = &mut targets[(column / 16 * column_height + row) * 16 + column % 16];
        *target = if parameters.accumulates { add_sums(destination.element_type, *target, *sum) } else { *sum };
    }
    Ok(())
}

/// `GetTensorC`. The operands are the destination, a sum, the quantization scales, and their first index.
pub(super) fn write_block(core: &mut VectorCore, call: &InstructionCall) -> InstructionResult {
    let [destination, sum_operand, scale_operand, scale_index, ..] = &call.operands;
    let parameters: MatmulOutputParameters = call.get_parameters();
    let MatmulOutputParameters { m, n, padded_n, layout, splits_channels, sub_block_index, .. } = parameters;
    let mut sums = vec![0; m * padded_n];
    for (index, row) in sums.chunks_exact_mut(padded_n).enumerate() {
        // SAFETY: these rows are a part of the block that `compute_block` has checked against the header's array.
        let source = unsafe { std::slice::from_raw_parts(parameters.sums.add(index * parameters.sum_stride), n) };
        row[..n].copy_from_slice(source);
    }
    if CubeBuffer::from_address(destination.address) == Some(CubeBuffer::L0C) {
        return write_sums(core, destination, &sums, &parameters);
    }
    let types = [destination.element_type, sum_operand.element_type];
    let conversion = SumConversion::new(core, parameters.quantization_mode, types, parameters.applies_relu)?;
    let scales = match conversion.scale_kind {
        ScaleKind::None => Vec::new(),
        ScaleKind::Scalar => vec![scale_operand.address as u64],
        ScaleKind::PerColumn => {
            issue_reads(core, &[scale_operand]);
            let bytes = read_vector(core, scale_operand, scale_index.address, n)?;
            let scales = bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word));
            scales.chain(std::iter::repeat(0)).take(padded_n).collect()
        }
    };
    let data = conversion.convert_sums(sums, &scales);
    let pipe = if core.identity.is_cube { Pipe::Fix } else { Pipe::Store };
    core.pipes.order_pipes(Pipe::Load, pipe);
    core.pipes.order_pipes(pipe, pipe);
    core.issue_instruction(pipe);
    let stride_bytes = parameters.stride * destination.element_type.get_size_bytes();
    let output = MatrixOutput { row_length: padded_n, stride_bytes, layout, splits_channels, sub_block_index };
    write_matrix(core, destination, &data, output)
}
