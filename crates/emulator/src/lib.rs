//! The CPU emulator of an Ascend device. It does not depend on the build planner.
//!
//! A program calls the thin C libraries of `crates/emulator/cpp/runtime`. They start a [`server`] process, which
//! runs a package's tiling code through [`get_host_files`] and its kernels on [`device`].

pub mod aclnn;
pub mod device;
pub mod host;
mod host_scope;
pub mod job;
pub mod server;
pub mod sources;
pub mod step;

pub use server::LaunchReport;

/// The environment variable that passes this program's path to the emulator's libraries.
pub const BINARY_VARIABLE: &str = "OMNI_PACK_BINARY";

/// The environment variable that sets how many devices the emulator's libraries offer.
pub const DEVICE_COUNT_VARIABLE: &str = "OMNI_PACK_EMULATED_DEVICES";

/// The environment variable that names the device to emulate, in place of the first of its SoC family.
pub const DEVICE_VARIABLE: &str = "OMNI_PACK_EMULATED_DEVICE";
