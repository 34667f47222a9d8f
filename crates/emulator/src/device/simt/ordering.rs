//! Which earlier accesses of a block's threads are ordered before a new one.

use std::ops::Range;

use super::WARP_SIZE;
use super::shadow::AccessStamp;

/// The times of a warp's last synchronizations. Each orders the accesses that have an earlier time.
#[derive(Clone, Default)]
struct WarpTimes {
    /// A warp operation, which orders the warp's own lanes.
    convergence: u32,
    /// A barrier of a part of the block, and its threads.
    tile_barrier: (u32, Range<usize>),
    /// A fence, which orders the warp's accesses before those that follow another warp's `acquisition`.
    release: u32,
    /// An atomic operation or a `volatile` read.
    acquisition: u32,
}

pub struct ThreadOrdering {
    /// The time of the next access. It starts at 1, and advances at each synchronization.
    pub time: u32,
    block_barrier_time: u32,
    last_release_time: u32,
    warps: Vec<WarpTimes>,
}

impl ThreadOrdering {
    pub fn new(thread_count: usize) -> Self {
        let warps = vec![WarpTimes::default(); thread_count.div_ceil(WARP_SIZE)];
        Self { time: 1, block_barrier_time: 1, last_release_time: 0, warps }
    }

    pub fn advance_time(&mut self) -> u32 {
        self.time = self.time.saturating_add(1);
        self.time
    }

    pub fn record_convergence(&mut self, warp_index: usize) {
        self.warps[warp_index].convergence = self.advance_time();
    }

    pub fn record_barrier(&mut self, threads: Range<usize>) {
        let (time, warp_indices) = (self.advance_time(), threads.start / WARP_SIZE..threads.end.div_ceil(WARP_SIZE));
        if warp_indices.len() == self.warps.len() {
            self.block_barrier_time = time;
        } else {
            self.warps[warp_indices].iter_mut().for_each(|warp| warp.tile_barrier = (time, threads.clone()));
        }
    }

    pub fn record_release(&mut self, warp_index: usize) {
        self.last_release_time = self.advance_time();
        self.warps[warp_index].release = self.last_release_time;
    }

    pub fn record_acquisition(&mut self, warp_index: usize) {
        self.warps[warp_index].acquisition = self.last_release_time;
    }

    /// Whether a barrier of the whole block follows `stamp`, or it is no access at all.
    #[inline]
    pub fn precedes_all_threads(&self, stamp: AccessStamp) -> bool {
        stamp.time < self.block_barrier_time
    }

    /// Whether `stamp` is ordered before the next access of `thread_index`.
    #[inline]
    pub fn is_ordered(&self, stamp: AccessStamp, thread_index: usize) -> bool {
        if self.precedes_all_threads(stamp) || usize::from(stamp.threads) == thread_index {
            return true;
        }
        let (time, other_index) = (stamp.time, stamp.get_thread_index());
        let (warp, other_warp) = (&self.warps[thread_index / WARP_SIZE], &self.warps[other_index / WARP_SIZE]);
        let is_same_warp = !stamp.has_several_warps() && other_index / WARP_SIZE == thread_index / WARP_SIZE;
        is_same_warp && time < warp.convergence
            || time < warp.tile_barrier.0 && warp.tile_barrier.1.contains(&other_index)
            || time < warp.acquisition && (stamp.has_several_warps() || time < other_warp.release)
    }
}
