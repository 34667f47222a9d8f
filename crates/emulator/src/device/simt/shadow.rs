//! Shadow memory: the last accesses of a block's threads to each element.

use std::cell::Cell;
use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};
use std::ops::Range;

use super::WARP_SIZE;

/// Small, so that scattered accesses cost little.
pub const PAGE_BYTES: usize = 256;

/// The largest element that one cell covers is `1 << MAX_CELL_SHIFT` bytes.
const MAX_CELL_SHIFT: u32 = 4;

/// An access, or several reads that are not ordered with one another.
#[derive(Clone, Copy, Default)]
pub struct AccessStamp {
    /// 0 if there was no access.
    pub time: u32,
    /// The index of a thread, with a flag if other threads have read too.
    pub threads: u16,
    pub site_index: u16,
}

impl AccessStamp {
    const SEVERAL_LANES: u16 = 1 << 14;
    const SEVERAL_WARPS: u16 = 1 << 15;

    pub fn get_thread_index(self) -> usize {
        usize::from(self.threads % Self::SEVERAL_LANES)
    }

    pub fn has_several_warps(self) -> bool {
        self.threads & Self::SEVERAL_WARPS != 0
    }

    /// The stamp that stands for this access and for `later_stamp`.
    pub fn merge(self, later_stamp: Self) -> Self {
        let is_same_warp = self.get_thread_index() / WARP_SIZE == later_stamp.get_thread_index() / WARP_SIZE;
        let flag = if is_same_warp { Self::SEVERAL_LANES } else { Self::SEVERAL_WARPS };
        Self { time: later_stamp.time, threads: self.threads | flag, ..self }
    }
}

/// An element's last write, then its last other accesses.
pub type ShadowCell = [AccessStamp; 2];

/// In this order, the fields that each access reads share a cache line.
#[repr(C, align(64))]
pub struct ShadowPage {
    pub address: usize,
    /// Addresses that have passed the bounds check. They may extend past the page.
    pub valid_addresses: Range<usize>,
    /// Each cell covers `1 << cell_shift` bytes.
    pub cell_shift: u32,
    first_cell_index: usize,
    /// Whether it is in `Shadow::modified_pages`.
    is_modified: bool,
    /// The values that the block has written. Memory may already hold those of another core.
    pub written_bytes: [u8; PAGE_BYTES],
}

impl ShadowPage {
    /// The indices of the cells that cover `addresses`, which lie in the page.
    #[inline]
    pub fn get_cell_indices(&self, addresses: Range<usize>) -> Range<usize> {
        let get_index = |address: usize| self.first_cell_index + ((address - self.address) >> self.cell_shift);
        get_index(addresses.start)..get_index(addresses.end)
    }
}

/// Hashes a page number with one multiplication.
#[derive(Default)]
struct PageHasher(u64);

impl Hasher for PageHasher {
    fn write(&mut self, _: &[u8]) {
        unreachable!("keys are `usize`");
    }

    fn write_usize(&mut self, page_number: usize) {
        let product = (page_number as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        self.0 = product ^ (product >> 32);
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

#[derive(Default)]
pub struct Shadow {
    page_indices: HashMap<usize, usize, BuildHasherDefault<PageHasher>>,
    pub pages: Vec<ShadowPage>,
    pub cells: Vec<ShadowCell>,
    modified_pages: Vec<usize>,
    last_page_index: usize,
}

thread_local! {
    /// An empty shadow with the allocations of this thread's previous block.
    static SPARE_SHADOW: Cell<Shadow> = Cell::default();
}

impl Shadow {
    pub fn take_spare() -> Self {
        SPARE_SHADOW.take()
    }

    pub fn store_as_spare(mut self) {
        self.page_indices.clear();
        self.pages.clear();
        self.cells.clear();
        self.modified_pages.clear();
        SPARE_SHADOW.set(self);
    }

    /// Returns the index of the page of `addresses`, with cells that are small enough for them.
    #[inline]
    pub fn prepare_page(&mut self, addresses: &Range<usize>) -> usize {
        let cell_shift = (addresses.start | addresses.end).trailing_zeros().min(MAX_CELL_SHIFT);
        let page_number = addresses.start / PAGE_BYTES;
        // Adjacent threads use the same pages in the same order, which is the order of their creation.
        let has_page =
            |index: &usize| self.pages.get(*index).is_some_and(|page| page.address == page_number * PAGE_BYTES);
        let predicted_index = [self.last_page_index + 1, self.last_page_index].into_iter().find(has_page);
        let page_index = predicted_index.or_else(|| self.page_indices.get(&page_number).copied());
        let page_index = page_index.unwrap_or_else(|| self.add_page(page_number, cell_shift));
        self.last_page_index = page_index;
        let page = &mut self.pages[page_index];
        if !page.is_modified {
            page.is_modified = true;
            self.modified_pages.push(page_index);
        }
        if cell_shift < page.cell_shift {
            let (old_first_index, split_shift) = (page.first_cell_index, page.cell_shift - cell_shift);
            (page.first_cell_index, page.cell_shift) = (self.cells.len(), cell_shift);
            for index in 0..PAGE_BYTES >> cell_shift {
                self.cells.push(self.cells[old_first_index + (index >> split_shift)]);
            }
        }
        page_index
    }

    #[inline(never)]
    fn add_page(&mut self, page_number: usize, cell_shift: u32) -> usize {
        let first_cell_index = self.cells.len();
        self.cells.resize(first_cell_index + (PAGE_BYTES >> cell_shift), ShadowCell::default());
        self.page_indices.insert(page_number, self.pages.len());
        self.pages.push(ShadowPage {
            address: page_number * PAGE_BYTES,
            valid_addresses: 0..0,
            cell_shift,
            first_cell_index,
            is_modified: false,
            written_bytes: [0; PAGE_BYTES],
        });
        self.pages.len() - 1
    }

    /// The indices of the pages that were accessed since the previous call, by address.
    pub fn take_modified_pages(&mut self) -> Vec<usize> {
        let mut page_indices = std::mem::take(&mut self.modified_pages);
        page_indices.iter().for_each(|page_index| self.pages[*page_index].is_modified = false);
        page_indices.sort_by_cached_key(|page_index| self.pages[*page_index].address);
        page_indices
    }
}
