//! Device time, between two events on the stream.

use anyhow::Result;

use super::call::AclnnCall;
use super::memory::DeviceAllocation;
use super::runtime::{AclRuntime, call_acl};

pub struct DeviceTimer<'a> {
    runtime: &'a AclRuntime,
    events: [usize; 2],
}

impl<'a> DeviceTimer<'a> {
    pub fn new(runtime: &'a AclRuntime) -> Result<Self> {
        let mut events = [0_usize; 2];
        for event in &mut events {
            call_acl!(runtime, "aclrtCreateEvent", std::ptr::from_mut(event))?;
        }
        Ok(Self { runtime, events })
    }

    /// The mean microseconds of one of `rounds` rounds of `calls`. All tiling is done beforehand, so that the
    /// launches follow each other as closely as the host can queue them.
    pub(crate) fn measure_mean_us(&self, calls: &[AclnnCall], round_count: u32) -> Result<f64> {
        let (runtime, [start, end]) = (self.runtime, self.events);
        let launches = (0..round_count).flat_map(|_| calls).map(|call| Ok((call, call.prepare_launch()?)));
        let launches = launches.collect::<Result<Vec<_>>>()?;
        let max_workspace_bytes = launches.iter().map(|(_, prepared_call)| prepared_call.workspace_size).max();
        let workspace = DeviceAllocation::new(runtime, max_workspace_bytes.unwrap_or(0))?;
        call_acl!(runtime, "aclrtRecordEvent", start, runtime.stream)?;
        launches.into_iter().try_for_each(|(call, prepared_call)| call.enqueue_launch(prepared_call, &workspace))?;
        call_acl!(runtime, "aclrtRecordEvent", end, runtime.stream)?;
        runtime.synchronize_stream()?;
        let mut milliseconds = 0_f32;
        call_acl!(runtime, "aclrtEventElapsedTime", &raw mut milliseconds, start, end)?;
        Ok(f64::from(milliseconds) * 1000.0 / f64::from(round_count))
    }
}

impl Drop for DeviceTimer<'_> {
    fn drop(&mut self) {
        for event in self.events {
            call_acl!(self.runtime, "aclrtDestroyEvent", event).ok();
        }
    }
}
