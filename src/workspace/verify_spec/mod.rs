//! The `[verify]` table of a manifest.

mod case;
mod case_files;
mod check;
mod hazard;
mod number;
mod ranks;
mod table;

pub use number::InputNumber;
pub use ranks::RankValue;
pub use table::{BaselineCall, CaseSpec, ComparisonSpec, InputFill, TensorListSpec, VerifySpec};
