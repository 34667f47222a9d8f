//! Sets up a communicator through HCCL's C interface.

use std::ffi::CStr;

use anyhow::{Context, Result};

use super::runtime::{AclRuntime, call_acl};

/// The size of `HcclRootInfo`.
const ROOT_INFO_BYTES: usize = 4108;
/// `COMM_NAME_MAX_LENGTH`.
const MAX_NAME_BYTES: usize = 128;

pub struct HcclCommunicator {
    handle: usize,
    /// What an operator takes as its group.
    pub name: String,
}

impl AclRuntime {
    /// Returns what every rank needs to join one new communicator. The caller must become its rank 0.
    pub(crate) fn create_root_info(&mut self) -> Result<Vec<u8>> {
        self.load_library("libhccl.so")?;
        let mut root_info = vec![0; ROOT_INFO_BYTES];
        call_acl!(self, "HcclGetRootInfo", root_info.as_mut_ptr())?;
        Ok(root_info)
    }

    /// On an NPU, this returns when all ranks have called it.
    pub(crate) fn join_communicator(
        &mut self,
        root_info: &[u8],
        rank: i64,
        rank_count: i64,
    ) -> Result<HcclCommunicator> {
        self.load_library("libhccl.so")?;
        let root_info: &[u8; ROOT_INFO_BYTES] = root_info.try_into().context("The root info has a wrong size")?;
        let (mut handle, mut name) = (0_usize, [0_u8; MAX_NAME_BYTES + 1]);
        call_acl!(self, "HcclCommInitRootInfo", rank_count, root_info.as_ptr(), rank, &raw mut handle)?;
        call_acl!(self, "HcclGetCommName", handle, name.as_mut_ptr())?;
        Ok(HcclCommunicator { handle, name: CStr::from_bytes_until_nul(&name)?.to_str()?.into() })
    }

    pub(crate) fn destroy_communicator(&self, communicator: HcclCommunicator) -> Result<()> {
        call_acl!(self, "HcclCommDestroy", communicator.handle)
    }
}
