//! Compares an output with the reference's values, in one pass over its bytes.

mod explain;
mod gross;
mod pair;
#[cfg(test)]
mod tests;
mod tolerance;

use omni_package::verification::ComparisonRule;
use pair::ElementPair;
pub use pair::{ComparisonCoverage, ComparisonResult, OutputComparison};

impl OutputComparison<'_> {
    pub fn compare_by_rule(&self, rule: ComparisonRule) -> ComparisonResult {
        match rule {
            ComparisonRule::Exact => self.compare_by_ulps(0.0, "not exact"),
            ComparisonRule::WithinOne => self.compare_by_ulps(1.0, "more than one step off"),
            ComparisonRule::Tolerance(tolerance) => self.compare_by_tolerance(tolerance),
        }
    }

    fn compare_by_ulps(&self, max_ulp_count: f64, description: &str) -> ComparisonResult {
        let count_ulps = |ElementPair { index, actual, expected: expected_value }| {
            if let Some((actual, expected)) = self.get_integers(index) {
                return actual.abs_diff(expected) as f64;
            }
            if self.compute_error(actual, expected_value) == 0.0 {
                return 0.0;
            }
            let rounded_expected = self.number_format.round(expected_value);
            self.compute_error(actual, rounded_expected) / self.number_format.get_ulp(rounded_expected)
        };
        let mut limit_ratio = 0.0_f64;
        self.visit_elements(|element| limit_ratio = limit_ratio.max(count_ulps(element)));
        ComparisonResult {
            limit_ratio,
            failure: (limit_ratio > max_ulp_count)
                .then(|| self.describe_mismatches(count_ulps, max_ulp_count, description)),
        }
    }
}
