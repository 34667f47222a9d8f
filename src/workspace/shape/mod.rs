//! The shape notation, shared by the verifier, the generated C++ and PyTorch.
//!
//! A pattern is terms separated by spaces: `*rows d`, `b s h*d`, `*rows *ones(norm)`, `n (d + 1)/2`. A term has spaces
//! inside parentheses only. A name is a dimension, or the value of an `int` attribute of that name.

mod infer;
mod matching;
mod parse;
mod pattern;
mod precondition;

pub use infer::{DimensionBinding, ShapeInference};
pub(crate) use infer::{SIZE_VARIABLE, count_selector_combinations, list_selector_combinations};
pub(crate) use matching::solve_dimensions;
pub(crate) use pattern::parse_selector_value;
pub use pattern::{DimensionExpression, DimensionValue, DimensionValues, ShapePattern, ShapeTerm, TensorShape};
pub use precondition::{Precondition, SizeComparison};
