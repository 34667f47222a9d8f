//! Runs plans: builds, verifications and benchmarks, and the tool lookup of a remote worker.

mod benchmark;
mod deliver;
mod diagnosis;
mod emulator_runtime;
mod not_emulated;
mod pipeline;
mod report;
mod summary;
mod timings;
mod type_check;
mod verification;
mod worker_tools;

pub use benchmark::BenchmarkRequest;
pub(crate) use diagnosis::create_action_error;
pub(crate) use emulator_runtime::write_emulator_runtime;
pub use pipeline::{BuildPipeline, GraphRunner};
pub use report::{BuildReport, BuiltPackage};
pub use summary::ActionSpan;
pub(crate) use timings::assign_lanes;
pub(crate) use type_check::write_compile_commands;
pub use verification::RecordUpdate;
pub(crate) use verification::verify_package;
pub(crate) use worker_tools::{can_run_on_worker, resolve_tools};
