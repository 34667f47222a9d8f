//! AscendCL and aclnn, through `dlopen`. CANN and the emulator implement the same C interface.

mod abi;
mod call;
mod hccl;
mod memory;
mod runtime;
mod status;
mod timing;

pub use call::{AclnnCall, CallOperands};
pub use hccl::HcclCommunicator;
pub use memory::DeviceTensor;
pub(crate) use runtime::ensure_can_load;
pub use runtime::{AclRuntime, LookupScope};
pub use status::AclStatusError;
pub use timing::DeviceTimer;
