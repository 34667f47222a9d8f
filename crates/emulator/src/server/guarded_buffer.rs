//! Memory that detects accesses outside it, for code whose accesses the emulator does not see.

use std::ops::Range;

use anyhow::{Result, ensure};
use memmap2::MmapMut;

/// The size of the inaccessible range on each side. It is a multiple of every page size, and takes no memory.
const GUARD_BYTES: usize = 64 << 20;
const CANARY_BYTE: u8 = 0xa5;

/// The data ends where the second guard range starts. Canary bytes fill the rest of its first page.
pub(super) struct GuardedBuffer {
    mapping: MmapMut,
    data_range: Range<usize>,
}

impl GuardedBuffer {
    pub(super) fn from_bytes(bytes: &[u8]) -> Result<Self> {
        // SAFETY: `sysconf` has no preconditions.
        let page_bytes = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        let end = GUARD_BYTES + bytes.len().next_multiple_of(page_bytes);
        let (mut mapping, data_range) = (MmapMut::map_anon(end + GUARD_BYTES)?, end - bytes.len()..end);
        mapping[GUARD_BYTES..data_range.start].fill(CANARY_BYTE);
        mapping[data_range.clone()].copy_from_slice(bytes);
        for offset in [0, end] {
            // SAFETY: the range is whole pages of the mapping, which this type does not access again.
            let status =
                unsafe { libc::mprotect(mapping.as_mut_ptr().add(offset).cast(), GUARD_BYTES, libc::PROT_NONE) };
            ensure!(status == 0, "Failed to protect a guard range: {}", std::io::Error::last_os_error());
        }
        Ok(Self { mapping, data_range })
    }

    pub(super) fn get_bytes(&mut self) -> &mut [u8] {
        &mut self.mapping[self.data_range.clone()]
    }

    /// The addresses of the data, and those of the data with both guard ranges.
    pub(super) fn get_address_ranges(&self) -> [Range<usize>; 2] {
        let base = self.mapping.as_ptr() as usize;
        [base + self.data_range.start..base + self.data_range.end, base..base + self.mapping.len()]
    }

    /// How many bytes before the data the first changed canary byte is.
    pub(super) fn find_underrun_bytes(&self) -> Option<usize> {
        let canary = &self.mapping[GUARD_BYTES..self.data_range.start];
        canary.iter().position(|byte| *byte != CANARY_BYTE).map(|index| canary.len() - index)
    }
}
