//! Tracks the bytes of the Unified Buffer that a buffer overrun has written.

use super::abi::CallSite;
use super::access_kind::AccessKind;
use super::history::RangeMap;

/// An access that extends past the end of its buffer.
#[derive(Debug, Clone, Copy)]
pub struct BufferOverrun {
    pub call_site: CallSite,
    pub access_kind: AccessKind,
    pub excess_bytes: usize,
    /// The end offset of the buffer that was overrun.
    pub buffer_end: usize,
}

impl BufferOverrun {
    pub fn is_write_past(&self, buffer_end: usize) -> bool {
        self.access_kind == AccessKind::Write && self.buffer_end == buffer_end
    }
}

/// The bytes that overruns have filled. Those that were since written in bounds map to `None`.
pub type OverrunMap = RangeMap<Option<BufferOverrun>>;
