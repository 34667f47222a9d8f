//! The integration tests, as one program: each further program would cost a link, and would run after the others.

#![allow(clippy::disallowed_methods, reason = "tests set each child's environment themselves")]

mod build;
mod cann;
mod cluster;
mod common;
mod device;
mod emulator_host;
mod engine;
mod fuzz;
mod image;
mod import;
mod install;
mod manual;
mod opp;
mod package;
mod python_kinds;
mod release;
mod remote;
mod secrets;
mod snapshots;
mod torch;
mod verify;
mod workspace;
