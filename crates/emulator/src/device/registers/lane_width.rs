//! Changes the width of the lanes of a register.

use crate::device::element::each;
use crate::device::vector::Lanes;

/// Converts each lane of `$from` bytes to one of `$to`, as unsigned integers.
macro_rules! resize {
    ($lanes:expr, $sizes:expr, $($from:ty => $to:ty),+) => {
        match $sizes {
            $((from, to) if (from, to) == (size_of::<$from>(), size_of::<$to>()) => {
                let mut result = Lanes::default();
                let source: &[$from] = bytemuck::cast_slice($lanes);
                let target: &mut [$to] = bytemuck::cast_slice_mut(&mut result);
                each!(lane < source.len().min(target.len()) => target[lane] = source[lane] as $to);
                result
            })+
            _ => *$lanes,
        }
    };
}

/// Packs the low `destination_bytes` of each lane of `source_bytes`.
pub(crate) fn narrow_lanes(lanes: &Lanes, source_bytes: usize, destination_bytes: usize) -> Lanes {
    resize!(lanes, (source_bytes, destination_bytes), u32 => u16, u32 => u8, u16 => u8, u64 => u32)
}

/// The reverse of [`narrow_lanes`], with zeros for the high bytes.
pub(crate) fn widen_lanes(lanes: &Lanes, source_bytes: usize, destination_bytes: usize) -> Lanes {
    resize!(lanes, (source_bytes, destination_bytes), u16 => u32, u8 => u32, u8 => u16, u32 => u64)
}
