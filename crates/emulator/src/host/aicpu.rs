//! A loaded AI CPU library, called through the C function of `cpp/host/omni/aicpu/support.cpp`.

use std::ffi::{CStr, CString, c_char};
use std::path::Path;

use anyhow::{Context, Result};
use libloading::os::unix;

/// The path of an emulated package's AI CPU library in the vendor tree.
pub const AICPU_LIBRARY_PATH: &str = "op_impl/cpu/aicpu_kernel/impl/libemulated_aicpu_kernels.so";

#[repr(C)]
pub(crate) struct RawTensor {
    pub dtype: i32,
    pub format: i32,
    pub rank: usize,
    pub dims: *const i64,
    pub data: *mut u8,
    pub size_bytes: usize,
}

#[repr(i32)]
#[derive(Clone, Copy)]
pub(crate) enum AttributeKind {
    Int,
    Float,
    Bool,
    Text,
    Ints,
    Floats,
    Bools,
}

#[repr(C)]
struct RawAttribute {
    kind: AttributeKind,
    name: *const c_char,
    items: *const i64,
    item_count: usize,
}

pub(crate) struct AicpuAttribute {
    pub name: CString,
    pub kind: AttributeKind,
    /// An item for each number, or for each byte of a text. A float is the bits of a double.
    pub items: Vec<i64>,
}

/// Each failure has the errors that the kernel logged.
pub(crate) enum AicpuStatus {
    Succeeded,
    Failed(String),
    NotRegistered,
    NotEmulated(String),
}

type RunFunction = unsafe extern "C" fn(
    op_type: *const c_char,
    tensors: *const RawTensor,
    input_count: usize,
    tensor_count: usize,
    attributes: *const RawAttribute,
    attribute_count: usize,
    errors: *mut *const c_char,
) -> i32;

pub(crate) struct AicpuLibrary(RunFunction);

impl AicpuLibrary {
    pub(crate) fn load(path: &Path) -> Result<Self> {
        // SAFETY: running the library's code is the purpose, and this is the type that `support.cpp` gives the
        // function. The library is never unloaded.
        unsafe {
            let library = unix::Library::open(Some(std::path::absolute(path)?), unix::RTLD_NOW | unix::RTLD_LOCAL)
                .with_context(|| format!("Failed to load `{}`", path.display()))?;
            Ok(Self(*std::mem::ManuallyDrop::new(library).get("omniAicpuRun")?))
        }
    }

    /// Runs the kernel of `op_type`. The inputs are the first `input_count` of `tensors`.
    ///
    /// # Safety
    /// The pointers of each tensor must be valid for its `rank` and `size_bytes`.
    pub(crate) unsafe fn run_kernel(
        &self,
        op_type: &CStr,
        tensors: &[RawTensor],
        input_count: usize,
        attributes: &[AicpuAttribute],
    ) -> AicpuStatus {
        let attributes = Vec::from_iter(attributes.iter().map(|AicpuAttribute { name, kind, items }| RawAttribute {
            kind: *kind,
            name: name.as_ptr(),
            items: items.as_ptr(),
            item_count: items.len(),
        }));
        let mut errors = std::ptr::null();
        // SAFETY: the caller vouches for the tensors, and the function always sets `errors` to a string.
        let (status, errors) = unsafe {
            let (op_type, count) = (op_type.as_ptr(), tensors.len());
            let status = self.0(
                op_type,
                tensors.as_ptr(),
                input_count,
                count,
                attributes.as_ptr(),
                attributes.len(),
                &mut errors,
            );
            (status, CStr::from_ptr(errors).to_string_lossy().trim_end().to_owned())
        };
        match status {
            0 => AicpuStatus::Succeeded,
            2 => AicpuStatus::NotRegistered,
            3 => AicpuStatus::NotEmulated(errors),
            _ => AicpuStatus::Failed(errors),
        }
    }
}
