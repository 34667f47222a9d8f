//! A tensor's bytes, with a guard band on each side.

use anyhow::{Result, bail};
use omni_core::opp::DType;

use crate::array::HostArray;
use crate::encoding::compute_size_bytes;
use crate::memory::allocate_zeroed;

/// A multiple of the alignment that `aclrtMalloc` gives, so that the tensor keeps it.
pub const GUARD_BYTES: usize = 512;

pub struct GuardedTensor {
    pub dtype: DType,
    pub shape: Vec<i64>,
    /// The buffer that is passed to the operator, including both guard bands.
    pub initial_buffer: Vec<u8>,
}

impl GuardedTensor {
    /// Creates a zeroed tensor with the dtype and shape of `array`. The guard bytes decode as NaN and depend on
    /// `tensor_index`, so that a copy of one tensor's guard band over another's is detected.
    pub fn new(array: &HostArray, tensor_index: usize) -> Self {
        let guard_pattern = [0x81 + (tensor_index % 0x70) as u8, 0xff].repeat(GUARD_BYTES / 2);
        let end = GUARD_BYTES + compute_size_bytes(array.dtype, array.data.len());
        let mut initial_buffer = allocate_zeroed(end + GUARD_BYTES);
        initial_buffer[..GUARD_BYTES].copy_from_slice(&guard_pattern);
        initial_buffer[end..].copy_from_slice(&guard_pattern);
        Self { dtype: array.dtype, shape: array.shape.clone(), initial_buffer }
    }

    pub fn get_initial_data_mut(&mut self) -> &mut [u8] {
        let end = self.initial_buffer.len() - GUARD_BYTES;
        &mut self.initial_buffer[GUARD_BYTES..end]
    }

    pub fn get_initial_data(&self) -> &[u8] {
        &self.initial_buffer[GUARD_BYTES..self.initial_buffer.len() - GUARD_BYTES]
    }

    /// Returns the tensor's data in `final_buffer`, the buffer after the launch. Fails if a guard band has changed.
    pub fn check_guards<'a>(&self, name: &str, final_buffer: &'a [u8]) -> Result<&'a [u8]> {
        let end = final_buffer.len() - GUARD_BYTES;
        let format_element_count = |byte_count: usize| {
            omni_core::format_count((byte_count * 8).div_ceil(self.dtype.get_bit_count()), "element")
        };
        let is_changed = |offset: &usize| final_buffer[*offset] != self.initial_buffer[*offset];
        if let Some(offset) = (end..final_buffer.len()).rfind(is_changed) {
            bail!("the operator wrote {} past the end of `{name}`", format_element_count(offset + 1 - end));
        }
        if let Some(offset) = (0..GUARD_BYTES).find(is_changed) {
            bail!("the operator wrote {} before the start of `{name}`", format_element_count(GUARD_BYTES - offset));
        }
        Ok(&final_buffer[GUARD_BYTES..end])
    }
}
