//! Runs a kernel on emulated AI cores.
//!
//! The headers in `crates/emulator/cpp/kernel` turn each Ascend C call into an [`abi::Call`]. A core executes it at
//! once, in program order, and separately works out whether the hardware's concurrent pipes would have kept that order.

mod abi;
mod accepted_hazard;
mod access_archive;
mod access_kind;
mod access_log;
mod arithmetic;
mod barrier_state;
mod byte_set;
mod compile_options;
mod copy;
mod core;
mod core_layout;
mod cube;
mod dialect;
mod element;
mod fault;
mod functions;
mod global;
mod header;
mod history;
mod instructions;
mod kernel;
mod key_programs;
mod launch_checks;
mod launch_config;
mod launch_state;
mod library;
mod local;
mod multicore;
mod mutexes;
mod observer;
mod opcodes;
mod overrun;
mod parameters;
mod peer_writes;
mod pipes;
mod queues;
mod registers;
mod report;
mod scalar;
mod schedule;
mod scratch;
mod shared_memory;
mod signals;
mod source_location;
mod span;
mod uninitialized;
mod unwritten_regions;
mod vector;

pub use self::accepted_hazard::AcceptedHazard;
pub use self::compile_options::KernelCompileOptions;
pub use self::cube::CubeProgram;
pub use self::dialect::translate_dialect;
pub use self::fault::{FaultKind, KernelFault};
pub use self::header::generate_instruction_header;
pub use self::kernel::Kernel;
pub use self::key_programs::KeyPrograms;
pub use self::launch_checks::{launch, launch_with_checks};
pub use self::launch_config::{LaunchConfig, MemoryRegion};
pub use self::report::LaunchStatistics;
pub use self::source_location::KernelSourceLocation;
