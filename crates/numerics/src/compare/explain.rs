//! Formats the failure message of a comparison: the kind, count and location of the mismatches.

use std::ops::Range;

use omni_core::format_count;

use super::pair::{ElementPair, OutputComparison};
use crate::encoding::compute_size_bytes;
use crate::number_format::NumberFormat;

/// The kinds of mismatch, from the most specific about the cause to the least.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum MismatchKind {
    Unwritten,
    Nan,
    Infinite,
    Finite,
    Inaccurate,
}

impl OutputComparison<'_> {
    /// Describes the elements whose error ratio exceeds `max_ratio`, and of several kinds only the most specific.
    /// `description` is the predicate for a finite value that is inaccurate.
    pub(super) fn describe_mismatches(
        &self,
        compute_error_ratio: impl Fn(ElementPair) -> f64,
        max_ratio: f64,
        description: &str,
    ) -> String {
        let (mut kind, mut mismatch_count, mut bounds) = (MismatchKind::Inaccurate, 0, Vec::new());
        self.visit_elements(|element| {
            if compute_error_ratio(element) <= max_ratio {
                return;
            }
            let element_kind = self.classify_mismatch(element);
            if element_kind < kind {
                (kind, mismatch_count, bounds) = (element_kind, 0, Vec::new());
            }
            if element_kind == kind {
                mismatch_count += 1;
                self.extend_bounds(element.index, &mut bounds);
            }
        });
        let verb = if mismatch_count == 1 { "is" } else { "are" };
        let predicate = match kind {
            MismatchKind::Unwritten => format!("{} never written", if mismatch_count == 1 { "was" } else { "were" }),
            MismatchKind::Nan => format!("{verb} NaN"),
            MismatchKind::Infinite => format!("{verb} infinite"),
            MismatchKind::Finite => format!("{verb} finite where the reference is not"),
            MismatchKind::Inaccurate => format!("{verb} {description}"),
        };
        let (name, total_text) = (self.name, format_count(self.expected.data.len(), "element"));
        let mut text = format!("output `{name}`: {mismatch_count} of {total_text} {predicate}");
        if let Some(region) =
            self.format_region(&bounds).filter(|_| mismatch_count > 1 || kind == MismatchKind::Unwritten)
        {
            text += &format!(", in {name}[{region}]");
        }
        if kind != MismatchKind::Unwritten {
            let worst_description = self.describe_worst_element(|element| {
                if self.classify_mismatch(element) == kind { compute_error_ratio(element) } else { 0.0 }
            });
            text += &format!("; the worst is {worst_description}");
        }
        if self.expected.data.iter().all(|value| *value == 0.0) {
            text += "; the expected output is all zeros";
        }
        text
    }

    /// Formats the first element with the largest error ratio, as `y[2, 17] = 1.5, expected 1.25`.
    pub(super) fn describe_worst_element(&self, compute_error_ratio: impl Fn(ElementPair) -> f64) -> String {
        let (mut max_ratio, mut worst_element) = (0.0, ElementPair::default());
        self.visit_elements(|element| {
            let error_ratio = compute_error_ratio(element);
            if error_ratio > max_ratio {
                (max_ratio, worst_element) = (error_ratio, element);
            }
        });
        let format_value = |value: f64| match self.number_format {
            NumberFormat::Floats(_) if (value as f32).is_normal() => format!("{:?}", value as f32),
            NumberFormat::Floats(_) => format!("{value:?}"),
            NumberFormat::Integers { .. } => value.to_string(),
        };
        let mut indices: Vec<usize> = self.expected.iter_axis_indices(worst_element.index).collect();
        indices.reverse();
        let (actual, expected) = match self.get_integers(worst_element.index) {
            Some((actual, expected)) => (actual.to_string(), expected.to_string()),
            None => (format_value(worst_element.actual), format_value(worst_element.expected)),
        };
        format!("{}{indices:?} = {actual}, expected {expected}", self.name)
    }

    fn classify_mismatch(&self, ElementPair { index, actual, expected }: ElementPair) -> MismatchKind {
        let dtype = self.expected.dtype;
        let bytes = index * dtype.get_bit_count() / 8..compute_size_bytes(dtype, index + 1);
        match actual {
            _ if self.poison_bytes.is_some_and(|poison| poison[bytes.clone()] == self.actual_bytes[bytes]) => {
                MismatchKind::Unwritten
            }
            _ if actual.is_nan() => MismatchKind::Nan,
            _ if actual.is_infinite() => MismatchKind::Infinite,
            _ if !expected.is_finite() => MismatchKind::Finite,
            _ => MismatchKind::Inaccurate,
        }
    }

    /// Extends `bounds`, ordered from the last axis to the first, to contain the element at `index`.
    fn extend_bounds(&self, index: usize, bounds: &mut Vec<Range<usize>>) {
        for (axis, axis_index) in self.expected.iter_axis_indices(index).enumerate() {
            match bounds.get_mut(axis) {
                Some(range) => *range = range.start.min(axis_index)..range.end.max(axis_index + 1),
                None => bounds.push(axis_index..axis_index + 1),
            }
        }
    }

    /// Formats `bounds` as NumPy slices, such as `2, :, 96:101`; `None` if they cover the whole tensor.
    fn format_region(&self, bounds: &[Range<usize>]) -> Option<String> {
        let slice = |(range, size): (&Range<usize>, &i64)| match range.len() {
            length if length == *size as usize => ":".into(),
            1 => range.start.to_string(),
            _ => format!("{}:{}", range.start, range.end),
        };
        let slices: Vec<String> = bounds.iter().rev().zip(&self.expected.shape).map(slice).collect();
        slices.iter().any(|slice| slice != ":").then(|| slices.join(", "))
    }
}
