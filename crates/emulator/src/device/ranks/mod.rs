//! Runs one launch on several devices, whose kernels share windows of memory and call HCCL's collectives.
//!
//! Each rank has its own scheduler. One rank runs at a time, until it ends or one of its cores polls without success,
//! so results do not depend on timing.

mod collectives;
mod group;
mod window_access;
mod windows;

pub(super) use self::collectives::execute_instruction;
pub(super) use self::group::RankHandle;
pub use self::group::{RankFault, launch_ranks};
pub use self::windows::{HcclWindows, MAX_RANK_COUNT};
