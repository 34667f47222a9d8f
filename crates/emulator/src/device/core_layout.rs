//! The cores of a launch. Each block has at most one cube core, which is numbered before the block's vector cores.

use std::fmt::Display;
use std::ops::Range;

#[derive(Debug, Clone, Copy)]
pub struct CoreLayout {
    pub block_count: usize,
    pub has_cube_cores: bool,
    pub vectors_per_block: usize,
}

/// A core as its kernel sees it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct CoreIdentity {
    pub is_cube: bool,
    /// `GetBlockIdx`, which counts the cores of one kind.
    pub kind_index: usize,
    pub block_index: usize,
}

impl Display for CoreIdentity {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}core {}", if self.is_cube { "cube " } else { "" }, self.kind_index)
    }
}

impl CoreLayout {
    pub(crate) fn get_cores_per_block(self) -> usize {
        usize::from(self.has_cube_cores) + self.vectors_per_block
    }

    pub(crate) fn get_core_count(self) -> usize {
        self.block_count * self.get_cores_per_block()
    }

    pub(crate) fn identify_core(self, core_index: usize) -> CoreIdentity {
        let block_index = core_index / self.get_cores_per_block();
        match core_index.checked_sub(self.get_vector_cores(block_index).start) {
            Some(sub_index) => CoreIdentity {
                is_cube: false,
                kind_index: block_index * self.vectors_per_block + sub_index,
                block_index,
            },
            None => CoreIdentity { is_cube: true, kind_index: block_index, block_index },
        }
    }

    pub(crate) fn get_cube_cores(self, block_index: usize) -> Range<usize> {
        block_index * self.get_cores_per_block()..self.get_vector_cores(block_index).start
    }

    pub(crate) fn get_vector_cores(self, block_index: usize) -> Range<usize> {
        let end = (block_index + 1) * self.get_cores_per_block();
        end - self.vectors_per_block..end
    }

    /// The indices of all cube cores, or of all vector cores.
    pub(crate) fn list_cores(self, is_cube: bool) -> Vec<usize> {
        let get_cores = if is_cube { Self::get_cube_cores } else { Self::get_vector_cores };
        (0..self.block_count).flat_map(|block_index| get_cores(self, block_index)).collect()
    }
}
