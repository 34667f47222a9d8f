//! The actions that verify a package: install it, compile the references, run the cases, write the record.

mod baseline;
mod existing_package;
mod host_scopes;
mod jobs;
mod package;
mod runtime;
mod suite;

pub use baseline::BaselinePackage;
pub use existing_package::AuthenticatedPackage;
pub(crate) use existing_package::find_npu_for_release;
pub(crate) use package::plan_verification;
pub use package::{PackageUnderTest, PlannedVerification};
