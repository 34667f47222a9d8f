//! The inner loops of `Mmad`. A column of fractals in L0C is already the tile of a GEMM micro-kernel, so sums are
//! accumulated in place; a general GEMM routine spends more time on packing such small operands than on multiplying.

use std::ops::Range;

use crate::device::element::each;

/// The width of a fractal in L0C.
const LANE_COUNT: usize = 16;

type Lanes = [f32; LANE_COUNT];

/// How a product is added to the bits of a sum.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum SumKind {
    Integer,
    Float,
    SaturatedFloat,
}

/// Adds the products of `ROWS` rows of `left`, which start `stride` apart, and `panel` to `sums`. Returns `ROWS`.
#[inline(always)]
fn multiply_rows<const ROWS: usize, const IS_FUSED: bool>(
    sums: &mut [[u32; LANE_COUNT]],
    (left, stride): (&[f32], usize),
    panel: &[Lanes],
    kind: SumKind,
) -> usize {
    let rows: [&[f32]; ROWS] = std::array::from_fn(|row| &left[row * stride..][..panel.len()]);
    let mut products = [[0.0; LANE_COUNT]; ROWS];
    each!(index < panel.len() => {
        let right = panel[index];
        each!(row < ROWS => {
            let (value, mut lanes) = (rows[row][index], products[row]);
            each!(lane < LANE_COUNT => {
                lanes[lane] = if IS_FUSED { value.mul_add(right[lane], lanes[lane]) } else { value * right[lane] + lanes[lane] };
            });
            products[row] = lanes;
        });
    });
    add_products(&mut sums[..ROWS], &{ products }, kind);
    ROWS
}

#[multiversion::multiversion(targets("x86_64+avx2+fma"))]
fn add_products(sums: &mut [[u32; LANE_COUNT]], products: &[Lanes], kind: SumKind) {
    let sums = sums.as_flattened_mut();
    let products = &products.as_flattened()[..sums.len()];
    match kind {
        SumKind::Float => {
            each!(index < sums.len() => sums[index] = (f32::from_bits(sums[index]) + products[index]).to_bits())
        }
        SumKind::Integer => each!(index < sums.len() => {
            sums[index] = sums[index].cast_signed().saturating_add(products[index] as i32).cast_unsigned();
        }),
        SumKind::SaturatedFloat => each!(index < sums.len() => {
            let sum = f32::from_bits(sums[index]) + products[index];
            sums[index] = if sum.is_nan() { 0 } else { sum.clamp(f32::MIN, f32::MAX).to_bits() };
        }),
    }
}

/// Adds A x B, over the part `depths` of K, to `sums`, which are in Nz with columns of `column_height` rows.
/// `operands` are A and the transpose of B, with rows of `stride` values.
#[multiversion::multiversion(targets("x86_64+avx2+fma"))]
pub(super) fn accumulate_products(
    sums: &mut [[u32; LANE_COUNT]],
    column_height: usize,
    operands: &[Vec<f32>; 2],
    stride: usize,
    depths: Range<usize>,
    kind: SumKind,
) {
    const IS_FUSED: bool = multiversion::target::target_cfg_f!(target_feature = "fma") || cfg!(target_arch = "aarch64");
    let [left, right] = operands;
    let (row_count, mut panel) = (left.len() / stride, vec![[0.0; LANE_COUNT]; depths.len()]);
    for (sums, right) in sums.chunks_exact_mut(column_height).zip(right.chunks_exact(LANE_COUNT * stride)) {
        for (lane, values) in right.chunks_exact(stride).take(LANE_COUNT).enumerate() {
            let (panel, values) = (&mut panel[..], &values[depths.clone()]);
            each!(index < panel.len() => panel[index][lane] = values[index]);
        }
        let mut row = 0;
        while row < row_count {
            let (sums, left) = (&mut sums[row..], (&left[row * stride + depths.start..], stride));
            // Six rows fill the 16 vector registers of AVX2.
            row += match row_count - row {
                8 | 4 | 5 => multiply_rows::<4, IS_FUSED>(sums, left, &panel, kind),
                6.. => multiply_rows::<6, IS_FUSED>(sums, left, &panel, kind),
                _ => multiply_rows::<1, IS_FUSED>(sums, left, &panel, kind),
            };
        }
    }
}
