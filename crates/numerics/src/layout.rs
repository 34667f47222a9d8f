//! Device layouts that differ from the row-major order of a reference: strided views and `FRACTAL_NZ`.

use std::ops::Range;

use anyhow::{Result, ensure};
use omni_core::opp::{DType, TensorFormat};

use crate::guard::GUARD_BYTES;

const FRACTAL_ROW_COUNT: usize = 16;
/// The length of a fractal's row, unless the format's name gives another.
const FRACTAL_ROW_BYTES: usize = 32;
/// It reads as NaN in every float type.
const GAP_BYTE: u8 = 0xff;

/// The arguments of `aclCreateTensor` that describe a view of a storage. Strides and offset count elements.
#[derive(Debug, Clone)]
pub struct TensorLayout {
    pub strides: Vec<i64>,
    pub offset: i64,
    pub storage_shape: Vec<i64>,
    kind: LayoutKind,
}

#[derive(Debug, Clone, Copy)]
enum LayoutKind {
    Contiguous,
    /// Each slice of the first dimension follows a gap of its own size.
    Strided {
        slice_bytes: usize,
        slice_count: usize,
    },
    /// Each matrix is stored as columns of `block_bytes`, with its rows padded to whole fractals.
    Fractal {
        matrix_count: usize,
        row_count: usize,
        row_bytes: usize,
        block_bytes: usize,
    },
}

/// The number of columns of a fractal of `format`; `None` unless it is `FRACTAL_NZ` or `FRACTAL_NZ_C0_<columns>`.
pub fn get_fractal_width(format: TensorFormat, dtype: DType) -> Option<usize> {
    match format.name().strip_prefix("FRACTAL_NZ")? {
        "" => Some(FRACTAL_ROW_BYTES * 8 / dtype.get_bit_count()),
        suffix => suffix.strip_prefix("_C0_")?.parse().ok(),
    }
}

impl TensorLayout {
    /// The layout of a tensor with the logical `shape`. `is_strided` has no effect on a fractal tensor, on elements
    /// of less than a byte, or if the first dimension has fewer than two slices.
    pub fn new(shape: &[i64], dtype: DType, format: TensorFormat, is_strided: bool) -> Result<Self> {
        let strides = (0..shape.len()).map(|axis| shape[axis + 1..].iter().product()).collect();
        let mut layout = Self { strides, offset: 0, storage_shape: shape.to_vec(), kind: LayoutKind::Contiguous };
        let bit_count = dtype.get_bit_count();
        if let (Some(width), [batch @ .., row_count, column_count]) = (get_fractal_width(format, dtype), shape) {
            let (row_count, column_count) = (*row_count as usize, *column_count as usize);
            ensure!(
                (column_count * bit_count).is_multiple_of(8),
                "the rows of a {dtype} tensor in {format} must be whole bytes, but have {column_count} elements"
            );
            let fractal_sizes =
                [column_count.div_ceil(width), row_count.div_ceil(FRACTAL_ROW_COUNT), FRACTAL_ROW_COUNT, width];
            layout.storage_shape = batch.iter().copied().chain(fractal_sizes.map(|size| size as i64)).collect();
            layout.kind = LayoutKind::Fractal {
                matrix_count: batch.iter().product::<i64>() as usize,
                row_count,
                row_bytes: column_count * bit_count / 8,
                block_bytes: width * bit_count / 8,
            };
        } else if is_strided && bit_count >= 8 && shape.first() > Some(&1) && !shape.contains(&0) {
            let slice_length = layout.strides[0];
            (layout.strides[0], layout.offset) = (2 * slice_length, slice_length);
            layout.storage_shape = vec![2 * slice_length * shape[0]];
            let slice_bytes = slice_length as usize * bit_count / 8;
            layout.kind = LayoutKind::Strided { slice_bytes, slice_count: shape[0] as usize };
        }
        Ok(layout)
    }

    /// Converts `buffer`, which has the elements in row-major order between two guard bands, to this layout. The
    /// padding of a fractal is zero. `None` if the layout is contiguous.
    #[inline(never)]
    pub fn create_storage(&self, buffer: &[u8]) -> Option<Vec<u8>> {
        let (storage_bytes, fill_byte) = match self.kind {
            LayoutKind::Contiguous => return None,
            LayoutKind::Strided { slice_bytes, slice_count } => (2 * slice_bytes * slice_count, GAP_BYTE),
            LayoutKind::Fractal { matrix_count, row_count, row_bytes, block_bytes } => {
                let padded_row_count = row_count.next_multiple_of(FRACTAL_ROW_COUNT);
                (matrix_count * padded_row_count * row_bytes.next_multiple_of(block_bytes), 0)
            }
        };
        let mut storage = copy_guard_bands(buffer, storage_bytes, fill_byte);
        self.visit_runs(|dense_range, storage_range| storage[storage_range].copy_from_slice(&buffer[dense_range]));
        Some(storage)
    }

    /// The inverse of [`Self::create_storage`], for a tensor of `data_bytes`. Fails if a gap of a view has changed.
    #[inline(never)]
    pub fn read_storage(&self, storage: Vec<u8>, data_bytes: usize) -> Result<Vec<u8>> {
        match self.kind {
            LayoutKind::Contiguous => return Ok(storage),
            LayoutKind::Strided { slice_bytes, slice_count } => {
                let mut gaps = storage[GUARD_BYTES..].chunks(slice_bytes).step_by(2).take(slice_count);
                ensure!(
                    gaps.all(|gap| gap.iter().all(|byte| *byte == GAP_BYTE)),
                    "the operator wrote into the gaps of a strided view, as if it were contiguous"
                );
            }
            LayoutKind::Fractal { .. } => {}
        }
        let mut buffer = copy_guard_bands(&storage, data_bytes, 0);
        self.visit_runs(|dense_range, storage_range| buffer[dense_range].copy_from_slice(&storage[storage_range]));
        Ok(buffer)
    }

    /// Calls `visit` with the row-major and the storage offsets of each run of bytes, counted with the guard band.
    fn visit_runs(&self, mut visit: impl FnMut(Range<usize>, Range<usize>)) {
        let mut visit_run = |dense_offset: usize, storage_offset: usize, length: usize| {
            let to_range = |offset| GUARD_BYTES + offset..GUARD_BYTES + offset + length;
            visit(to_range(dense_offset), to_range(storage_offset));
        };
        match self.kind {
            LayoutKind::Contiguous => {}
            LayoutKind::Strided { slice_bytes, slice_count } => {
                (0..slice_count)
                    .for_each(|index| visit_run(index * slice_bytes, (2 * index + 1) * slice_bytes, slice_bytes));
            }
            LayoutKind::Fractal { matrix_count, row_count, row_bytes, block_bytes } => {
                let (padded_row_count, block_count) =
                    (row_count.next_multiple_of(FRACTAL_ROW_COUNT), row_bytes.div_ceil(block_bytes));
                for row_index in 0..matrix_count * row_count {
                    for block_index in 0..block_count {
                        let column_index = row_index / row_count * block_count + block_index;
                        let storage_offset = (column_index * padded_row_count + row_index % row_count) * block_bytes;
                        let start = block_index * block_bytes;
                        visit_run(row_index * row_bytes + start, storage_offset, block_bytes.min(row_bytes - start));
                    }
                }
            }
        }
    }
}

/// A buffer of `data_bytes` times `fill_byte`, between the guard bands of `source`.
fn copy_guard_bands(source: &[u8], data_bytes: usize, fill_byte: u8) -> Vec<u8> {
    let mut buffer = Vec::with_capacity(data_bytes + 2 * GUARD_BYTES);
    buffer.extend_from_slice(&source[..GUARD_BYTES]);
    buffer.resize(GUARD_BYTES + data_bytes, fill_byte);
    buffer.extend_from_slice(&source[source.len() - GUARD_BYTES..]);
    buffer
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_buffer(data_bytes: usize) -> Vec<u8> {
        (0..data_bytes + 2 * GUARD_BYTES).map(|index| (index % 251) as u8 + 1).collect()
    }

    #[test]
    fn fractal_layout_stores_column_blocks_and_round_trips() {
        let layout = TensorLayout::new(&[2, 17, 40], DType::Int8, "FRACTAL_NZ".parse().unwrap(), false).unwrap();
        assert_eq!(layout.storage_shape, [2, 2, 2, 16, 32]);
        let buffer = create_buffer(2 * 17 * 40);
        let storage = layout.create_storage(&buffer).unwrap();
        // Element [1, 16, 35] is in the second column block of the second matrix.
        assert_eq!(storage[GUARD_BYTES + (3 * 32 + 16) * 32 + 3], buffer[GUARD_BYTES + (17 + 16) * 40 + 35]);
        assert_eq!(storage.iter().filter(|byte| **byte != 0).count(), buffer.len());
        assert_eq!(layout.read_storage(storage, 2 * 17 * 40).unwrap(), buffer);

        let layout = TensorLayout::new(&[1, 17], DType::Float32, "FRACTAL_NZ_C0_16".parse().unwrap(), false).unwrap();
        assert_eq!(layout.storage_shape, [2, 1, 16, 16]);
    }

    #[test]
    fn strided_layout_round_trips_and_detects_a_changed_gap() {
        let layout = TensorLayout::new(&[3, 5], DType::Float16, TensorFormat::ND, true).unwrap();
        assert_eq!((&layout.strides[..], layout.offset), (&[10, 1][..], 5));
        let buffer = create_buffer(30);
        let mut storage = layout.create_storage(&buffer).unwrap();
        assert_eq!(layout.read_storage(storage.clone(), 30).unwrap(), buffer);
        storage[GUARD_BYTES + 49] = 0;
        assert!(layout.read_storage(storage, 30).is_err());
    }
}
