//! The memory of a communicator: each rank's windows, and the context that `GetHcclContext` returns.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use omni_core::target::Soc;

use crate::device::MemoryRegion;

/// The most ranks that the context of ascend910b can describe.
pub const MAX_RANK_COUNT: usize = 32;

/// `winExpSize`: the window in which kernels keep their flags.
const STATUS_WINDOW_BYTES: usize = 1 << 20;
/// Separates the parts of the mapping, so that an overrun of one is in no other.
const GAP_BYTES: usize = 1 << 20;
const CONTEXT_BYTES: usize = 16 << 10;
/// Where a device maps its memory. Some kernels test their pointers for it.
const PREFERRED_ADDRESS: usize = 0x1240 << 32;

/// Offsets in `HcclOpResParam`, the context of ascend910_93.
const STATUS_WINDOW_OFFSET: usize = 176;
const REMOTE_TABLE_OFFSET: usize = 2984;
/// Where each context keeps the `HcclRankRelationResV2` structs that its table points to.
const RELATIONS_OFFSET: usize = 8 << 10;
const RELATION_BYTES: usize = 64;

/// Zeroed at first, and kept from one launch to the next.
pub struct HcclWindows {
    address: usize,
    pub rank_count: usize,
    window_bytes: usize,
}

impl HcclWindows {
    /// `window_bytes` is the size of each rank's input window, and of its output window.
    pub fn new(soc: &Soc, rank_count: usize, window_bytes: usize) -> Result<Self> {
        ensure!(
            (1..=MAX_RANK_COUNT).contains(&rank_count),
            "{rank_count} ranks were given; the limit is {MAX_RANK_COUNT}"
        );
        let size_bytes = rank_count * get_rank_bytes(window_bytes);
        let (protection, flags) =
            (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE);
        // SAFETY: without `MAP_FIXED` the address is a hint, so no existing mapping is replaced.
        let mapping = unsafe { libc::mmap(PREFERRED_ADDRESS as *mut _, size_bytes, protection, flags, -1, 0) };
        if mapping == libc::MAP_FAILED {
            return Err(std::io::Error::last_os_error()).context(format!("Cannot map {size_bytes} bytes of windows"));
        }
        let windows = Self { address: mapping.expose_provenance(), rank_count, window_bytes };
        for rank in 0..rank_count {
            let words = windows.build_context(soc, rank);
            // SAFETY: the context lies in the new mapping, and has as many words.
            unsafe { (windows.get_context(rank) as *mut usize).copy_from_nonoverlapping(words.as_ptr(), words.len()) };
        }
        Ok(windows)
    }

    pub(super) fn get_addresses(&self) -> Range<usize> {
        self.address..self.address + self.rank_count * get_rank_bytes(self.window_bytes)
    }

    /// The addresses of the input, output and status windows of `rank`.
    pub(super) fn get_windows(&self, rank: usize) -> [usize; 3] {
        let start = self.address + rank * get_rank_bytes(self.window_bytes);
        [start, start + self.window_bytes, start + 2 * self.window_bytes + GAP_BYTES]
    }

    pub(super) fn get_context(&self, rank: usize) -> usize {
        self.get_windows(rank)[2] + STATUS_WINDOW_BYTES + GAP_BYTES
    }

    /// What the kernel of `own_rank` may access.
    pub(super) fn list_regions(&self, own_rank: usize) -> Vec<MemoryRegion> {
        let context = MemoryRegion {
            name: "HCCL context".into(),
            address: self.get_context(own_rank),
            size_bytes: CONTEXT_BYTES,
        };
        let list_rank_regions = |rank| {
            let kinds = [("In", self.window_bytes), ("Out", self.window_bytes), ("Exp", STATUS_WINDOW_BYTES)];
            kinds.into_iter().zip(self.get_windows(rank)).map(move |((kind, size_bytes), address)| MemoryRegion {
                name: format!("windows{kind}[{rank}]"),
                address,
                size_bytes,
            })
        };
        (0..self.rank_count).flat_map(list_rank_regions).chain([context]).collect()
    }

    /// The context as 64-bit words. A word with two 32-bit fields has the first in its low half.
    fn build_context(&self, soc: &Soc, own_rank: usize) -> Vec<usize> {
        let mut words = vec![0; CONTEXT_BYTES / 8];
        words[2..4].copy_from_slice(&[own_rank | self.rank_count << 32, self.window_bytes]);
        if soc.name != "ascend910_93" {
            // `HcclCombineOpParam`, with the arrays `windowsIn` and `windowsOut`.
            let array_length = if soc.aicore == 310 { 2 * MAX_RANK_COUNT } else { MAX_RANK_COUNT };
            for rank in 0..self.rank_count {
                [words[4 + rank], words[4 + array_length + rank], _] = self.get_windows(rank);
            }
            return words;
        }
        let [input, output, status] = self.get_windows(own_rank);
        words[4..6].copy_from_slice(&[input, output]);
        let table_layout = REMOTE_TABLE_OFFSET | 16 << 32;
        words[STATUS_WINDOW_OFFSET / 8..][..3].copy_from_slice(&[STATUS_WINDOW_BYTES, status, table_layout]);
        words[REMOTE_TABLE_OFFSET / 8 - 1] = self.rank_count << 32;
        // As on a device, the table has no entry for the rank itself.
        for rank in (0..self.rank_count).filter(|rank| *rank != own_rank) {
            let (offset, [input, output, status]) = (RELATIONS_OFFSET + rank * RELATION_BYTES, self.get_windows(rank));
            words[REMOTE_TABLE_OFFSET / 8 + 2 * rank + 1] = self.get_context(own_rank) + offset;
            words[offset / 8..][..4].copy_from_slice(&[rank | rank << 32, input, output, status]);
        }
        words
    }
}

impl Drop for HcclWindows {
    fn drop(&mut self) {
        // SAFETY: this is the mapping of `new`, and a launch borrows the windows while it uses them.
        unsafe { libc::munmap(self.address as *mut _, self.get_addresses().len()) };
    }
}

fn get_rank_bytes(window_bytes: usize) -> usize {
    2 * window_bytes + STATUS_WINDOW_BYTES + 4 * GAP_BYTES
}
