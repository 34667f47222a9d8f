//! Builds, verifies, signs and installs Huawei Ascend custom operator packages.
//!
//! `ARCHITECTURE.md` maps the modules.

pub mod build;
pub mod cli;
pub mod cluster;
pub mod import;
pub mod plan;
pub mod release;
pub mod toolchain;
pub mod torch;
pub mod verify;
pub mod workspace;
