//! The structures that a kernel's object and the emulator exchange. `omni/abi.h` has the C++ definitions.

#![allow(dead_code, reason = "the C++ side constructs these values, or reads them")]

use std::ffi::{CStr, c_char};
use std::fmt::Display;

use super::KernelSourceLocation;
use super::code_location::CodeLocation;
use super::element::ElementType;
use super::opcodes::Opcode;

/// Increase this when a struct in this file, or the meaning of a parameter, changes.
pub const VERSION: u64 = 2;

/// A string constant in the kernel's object.
#[repr(transparent)]
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct StaticCString(pub usize);

impl StaticCString {
    pub fn as_str(&self) -> &str {
        if self.0 == 0 {
            return "";
        }
        // SAFETY: the headers pass only NUL-terminated strings, and their object stays loaded during a launch.
        unsafe { CStr::from_ptr(self.0 as *const c_char) }.to_str().unwrap_or("?")
    }
}

/// The opcode and the source location of an API call.
#[repr(C)]
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct CallSite {
    pub opcode: Opcode,
    file: StaticCString,
    line: i64,
}

impl CallSite {
    pub(crate) const NONE: Self = Self { opcode: Opcode::NoInstruction, file: StaticCString(0), line: 0 };

    /// The `line` of a site whose `file` is the address of a [`CodeLocation`].
    const CODE_LOCATION_LINE: i64 = -1;

    pub(crate) fn from_code_location(opcode: Opcode, location: &'static CodeLocation) -> Self {
        Self { opcode, file: StaticCString(std::ptr::from_ref(location) as usize), line: Self::CODE_LOCATION_LINE }
    }

    pub(crate) fn has_location(&self) -> bool {
        self.file.0 != 0
    }

    pub(crate) fn to_location(self) -> Option<KernelSourceLocation> {
        if self.line == Self::CODE_LOCATION_LINE {
            // SAFETY: only `from_code_location` sets this line.
            return unsafe { &*(self.file.0 as *const CodeLocation) }.resolve();
        }
        self.has_location()
            .then(|| KernelSourceLocation { file: self.file.as_str().to_owned(), line: self.line as u32 })
    }
}

impl Display for CallSite {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "`{}`", self.opcode.get_name())?;
        self.to_location().map_or(Ok(()), |location| write!(f, " at {location}"))
    }
}

#[repr(u32)]
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MemorySpace {
    None,
    Local,
    Global,
    Scalar,
    Register,
}

#[repr(C)]
#[derive(Debug, Clone, Copy)]
pub struct InstructionOperand {
    pub space: MemorySpace,
    pub element_type: ElementType,
    /// A scalar's bits, or else a pointer.
    pub address: usize,
    /// For a local tensor, the end of its buffer, or 0. For a global one, the base address from `SetGlobalBuffer`.
    pub bound_address: usize,
    pub block_stride: i64,
    pub repeat_stride: i64,
}

impl InstructionOperand {
    /// Returns the same tensor, starting `offset_bytes` later.
    pub(crate) fn offset_by(&self, offset_bytes: usize) -> Self {
        Self { address: self.address.wrapping_add(offset_bytes), ..*self }
    }

    /// A scalar's bytes, followed by zeros.
    pub(crate) fn to_scalar_bytes(self) -> [u8; 8] {
        (self.address as u64).to_le_bytes()
    }

    /// A scalar's value.
    pub fn to_f64(self) -> f64 {
        self.element_type.read_f64(&self.to_scalar_bytes(), 0)
    }
}

#[repr(u64)]
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ExtentKind {
    None,
    /// The first `low` elements, with no gaps.
    Count,
    /// The first `low` elements of each repeat.
    Length,
    Bits,
    /// The current value of the mask register.
    MaskRegister,
}

/// Which elements a vector instruction works on.
#[repr(C)]
#[derive(Debug, Clone, Copy)]
pub struct VectorExtent {
    pub kind: ExtentKind,
    pub low: u64,
    pub high: u64,
    pub repeat_count: i64,
}

#[repr(C)]
#[derive(Debug, Clone, Copy)]
pub struct InstructionCall {
    pub call_site: CallSite,
    pub extent: VectorExtent,
    /// The destination comes first.
    pub operands: [InstructionOperand; 5],
    /// With `parameter_address`, refers to a struct of the `parameters` module.
    pub parameter_type_id: u64,
    pub parameter_address: usize,
}

#[repr(C)]
pub struct CoreStartInfo {
    pub execute: extern "C" fn(&InstructionCall) -> u64,
    pub arguments: *const usize,
    pub system_workspace: usize,
    pub user_workspace: usize,
    pub unified_buffer: usize,
    pub tiling_key: u64,
    pub core_index: i64,
    pub block_count: i64,
    pub cores_per_block: i64,
}

#[repr(u64)]
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum KernelAttributeKind {
    TilingKey,
    DefaultTaskType,
    TaskType,
    HazardsWarn,
    CubeBranch,
    CubeInstruction,
}

#[repr(C)]
pub struct KernelAttribute {
    pub kind: KernelAttributeKind,
    pub key: u64,
    pub value: u64,
    pub next: *const KernelAttribute,
}

#[repr(C)]
pub struct KernelExports {
    pub version: u64,
    pub auto_sync: u64,
    pub argument_count: u64,
    pub attributes: *const *const KernelAttribute,
    pub run: unsafe extern "C" fn(&CoreStartInfo),
    pub abort: unsafe extern "C" fn() -> !,
}
