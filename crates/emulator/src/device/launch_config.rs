//! The parameters of a launch, and the regions of global memory that it may access.

use std::time::Duration;

use omni_core::target::Soc;
use serde::{Deserialize, Serialize};

/// Global memory that a kernel may use. Regions may overlap.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct MemoryRegion {
    pub name: String,
    pub address: usize,
    #[serde(rename = "size")]
    pub size_bytes: usize,
}

/// The parameters of one kernel launch.
#[derive(Debug, Clone, Copy)]
pub struct LaunchConfig<'a> {
    pub soc: &'a Soc,
    pub block_dim: u32,
    pub tiling_key: u64,
    /// Inputs, outputs, the whole workspace and the tiling data. An absent tensor is 0.
    pub arguments: &'a [usize],
    pub regions: &'a [MemoryRegion],
    pub time_limit: Duration,
}

/// An address within this many bytes after a region is reported as an overrun of that region.
pub(crate) const MAX_NEARBY_BYTES: usize = 1 << 26;

pub(crate) fn get_region_end(region: &MemoryRegion) -> usize {
    region.address + region.size_bytes
}

/// The region with the highest end among those that contain `address`, or else the nearest preceding one.
pub(crate) fn find_region(regions: &[MemoryRegion], address: usize) -> Option<&MemoryRegion> {
    let candidates = regions
        .iter()
        .filter(|region| region.address <= address && address < get_region_end(region) + MAX_NEARBY_BYTES);
    candidates.max_by_key(|region| get_region_end(region))
}
