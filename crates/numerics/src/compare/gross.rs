//! The comparison for extreme inputs, which amplify the rounding errors of a correct kernel.

use super::pair::{ComparisonResult, ElementPair, OutputComparison};

/// An error above this fraction of the expected value is gross.
const MAX_RELATIVE_ERROR: f64 = 0.25;
/// An error below this fraction of the output's mean magnitude is never gross.
const MAX_SCALED_ERROR: f64 = 0.05;

impl OutputComparison<'_> {
    /// Fails if an element is not finite, as after an overflow, or if most elements have a gross error. An error up to
    /// `tolerance` is never gross. Expected values that are not finite are not compared.
    pub fn find_gross_errors(&self, tolerance: f64) -> ComparisonResult {
        let is_compared = |expected: f64| expected.abs() <= self.number_format.get_max_value();
        let magnitudes = self.expected.data.iter().filter(|value| is_compared(**value)).map(|value| value.abs());
        let (compared_count, sum) = magnitudes.fold((0_usize, 0.0), |(count, sum), value| (count + 1, sum + value));
        let error_floor = tolerance + MAX_SCALED_ERROR * sum / compared_count.max(1) as f64;
        let compute_ratio = |ElementPair { actual, expected, .. }| match is_compared(expected) {
            true => self.compute_error(actual, expected) / (MAX_RELATIVE_ERROR * expected.abs() + error_floor),
            false => 0.0,
        };
        let (mut error_count, mut has_nonfinite_error) = (0, false);
        self.visit_elements(|element| {
            let ratio = compute_ratio(element);
            error_count += usize::from(ratio > 1.0);
            has_nonfinite_error |= ratio > 1.0 && !element.actual.is_finite();
        });
        let limit_ratio =
            if has_nonfinite_error { f64::INFINITY } else { 2.0 * error_count as f64 / compared_count.max(1) as f64 };
        let failure = (limit_ratio > 1.0).then(|| self.describe_mismatches(compute_ratio, 1.0, "more than 25% off"));
        ComparisonResult { limit_ratio, failure }
    }
}
