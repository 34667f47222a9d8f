//! Making, reading, signing and comparing packages.

pub mod fixture;

mod defaults;
mod diff;
mod keys;
mod malformed;
mod pack;
mod real;
mod step;
