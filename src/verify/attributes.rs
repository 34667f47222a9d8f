//! Flattens attribute values to lists of numbers.

use omni_core::opp::AttrValue;

/// The numbers in an attribute, in order.
pub(crate) fn collect_numbers(value: &AttrValue) -> Vec<f64> {
    match value {
        AttrValue::Bool(value) => vec![f64::from(*value)],
        AttrValue::Int(value) => vec![*value as f64],
        AttrValue::Float(value) => vec![*value],
        AttrValue::Str(_) => Vec::new(),
        AttrValue::List(items) => items.iter().flat_map(collect_numbers).collect(),
    }
}

/// The integers in an attribute, in order and exact.
pub(crate) fn collect_integers(value: &AttrValue) -> Vec<i64> {
    match value {
        AttrValue::Int(value) => vec![*value],
        AttrValue::List(items) => items.iter().flat_map(collect_integers).collect(),
        _ => Vec::new(),
    }
}
