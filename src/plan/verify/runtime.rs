//! The backend that runs a package's cases.

use std::sync::Arc;

use omni_core::target::{Arch, CannVersion};
use omni_exec::Tool;
use omni_package::verification::VerificationBackend;

use crate::verify::Npu;

/// The backend that runs a package's cases.
pub enum CaseRuntime {
    Emulator,
    Npu(Npu),
    RemoteNpu(RemoteNpuTarget),
    /// No backend is available; the value is the reason.
    Unavailable(String),
}

/// The NPU of any worker that has this release and architecture.
pub struct RemoteNpuTarget {
    pub(super) cann: CannVersion,
    pub(super) arch: Arch,
    /// The cross compiler, if `arch` differs from this machine's.
    pub(super) compiler: Option<Arc<Tool>>,
}

impl CaseRuntime {
    pub(super) fn get_backend(&self) -> VerificationBackend {
        match self {
            Self::Emulator => VerificationBackend::Emulator,
            Self::Npu(_) | Self::RemoteNpu(_) => VerificationBackend::Npu,
            Self::Unavailable(_) => VerificationBackend::None,
        }
    }
}
