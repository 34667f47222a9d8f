//! Device memory.

use anyhow::Result;
use omni_core::opp::TensorFormat;
use omni_numerics::{GUARD_BYTES, GuardedTensor, TensorLayout, allocate_zeroed_bytes};

use super::runtime::{AclRuntime, call_acl};

const HOST_TO_DEVICE: usize = 1;
const DEVICE_TO_HOST: usize = 2;
const HUGE_PAGES_FIRST: usize = 0;

pub struct DeviceAllocation<'a> {
    runtime: &'a AclRuntime,
    pub address: usize,
    pub size_bytes: usize,
}

impl<'a> DeviceAllocation<'a> {
    /// Allocates `size_bytes` of device memory. The address is null if `size_bytes` is 0.
    pub fn new(runtime: &'a AclRuntime, size_bytes: usize) -> Result<Self> {
        let mut address = 0_usize;
        if size_bytes > 0 {
            call_acl!(runtime, "aclrtMalloc", &raw mut address, size_bytes, HUGE_PAGES_FIRST)?;
        }
        Ok(Self { runtime, address, size_bytes })
    }

    /// Fills it with bytes that are NaN in every float type.
    pub(crate) fn fill_with_poison(&self) -> Result<()> {
        if self.size_bytes == 0 {
            Ok(())
        } else {
            call_acl!(self.runtime, "aclrtMemset", self.address, self.size_bytes, 0xff_i64, self.size_bytes)
        }
    }
}

impl Drop for DeviceAllocation<'_> {
    fn drop(&mut self) {
        if self.address != 0 {
            call_acl!(self.runtime, "aclrtFree", self.address).ok();
        }
    }
}

pub struct DeviceTensor<'a> {
    pub host_tensor: &'a GuardedTensor,
    pub format: TensorFormat,
    /// The shape of `host_tensor`, with the padding rows.
    pub shape: Vec<i64>,
    pub layout: TensorLayout,
    memory: DeviceAllocation<'a>,
    /// The address of the copy of `host_tensor`. Its first guard band lies in the padding rows, if there are any.
    buffer_address: usize,
}

impl<'a> DeviceTensor<'a> {
    /// The tensor starts with `padding_row_count` rows that are never written. An empty host buffer gets no memory.
    pub fn new(
        runtime: &'a AclRuntime,
        host_tensor: &'a GuardedTensor,
        format: TensorFormat,
        padding_row_count: i64,
        is_strided: bool,
    ) -> Result<Self> {
        let mut shape = host_tensor.shape.clone();
        let padding_element_count = padding_row_count * shape.iter().skip(1).product::<i64>();
        let padding_bytes = padding_element_count as usize * host_tensor.dtype.get_bit_count() / 8;
        shape.iter_mut().take(1).for_each(|row_count| *row_count += padding_row_count);
        let layout = TensorLayout::new(&shape, host_tensor.dtype, format, is_strided)?;
        let has_memory = !host_tensor.initial_buffer.is_empty();
        let storage = has_memory.then(|| layout.create_storage(&host_tensor.initial_buffer)).flatten();
        let buffer = storage.as_ref().unwrap_or(&host_tensor.initial_buffer);
        let (source, size_bytes) = (buffer.as_ptr(), buffer.len());
        let memory = DeviceAllocation::new(runtime, padding_bytes + size_bytes)?;
        let buffer_address = memory.address + padding_bytes;
        if size_bytes > 0 {
            call_acl!(runtime, "aclrtMemcpy", buffer_address, size_bytes, source, size_bytes, HOST_TO_DEVICE)?;
        }
        Ok(Self { host_tensor, format, shape, layout, memory, buffer_address })
    }

    pub(crate) fn get_data_address(&self) -> usize {
        if self.memory.address == 0 { 0 } else { self.memory.address + GUARD_BYTES }
    }

    /// Copies the device buffer to the host, in row-major order and with the guard bands.
    pub(crate) fn copy_to_host(&self) -> Result<Vec<u8>> {
        let runtime = self.memory.runtime;
        let size_bytes = self.memory.address + self.memory.size_bytes - self.buffer_address;
        let mut bytes = allocate_zeroed_bytes(size_bytes);
        call_acl!(
            runtime,
            "aclrtMemcpy",
            bytes.as_mut_ptr(),
            size_bytes,
            self.buffer_address,
            size_bytes,
            DEVICE_TO_HOST
        )?;
        self.layout.read_storage(bytes, self.host_tensor.get_initial_data().len())
    }
}
