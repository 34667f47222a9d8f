//! Calls an operator's host code, compiled against `crates/emulator/cpp/host`, and reads its registrations.

mod abi;
pub(crate) mod aicpu;
mod api;
mod call;
mod definition;
mod hand_written;
mod layout;
mod library;
pub(crate) mod optional_objects;
mod tiling_report;
mod wrapper;

pub use aicpu::AICPU_LIBRARY_PATH;
pub(crate) use api::generate_aclnn;
pub use api::{AICPU_LINK_NAME, API_LINK_NAME, HandWrittenAclnn, LinkSpec, OperatorObjects};
pub use call::{HostCall, HostOperand, InferredOutput, TilingResult};
pub use definition::ContiguityPolicy;
pub use hand_written::{SKIP_REASON_PREFIX, render_generated_header};
pub use layout::TilingHeader;
pub use library::HostLibrary;
pub use optional_objects::OBJECT_FILE;
pub use tiling_report::TilingReport;
