//! Installing on a node, with `omni-pack install` and with the package's own script.

mod conformance;
mod doctor;
mod faults;
pub mod fixture;
mod manage;
mod rollback;
mod script;
mod sources;
