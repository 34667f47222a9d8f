//! Installed CANN toolkits, and the steps that run their programs and validate the outputs.

pub mod job;
pub mod step;
pub mod toolkit;
