//! A binary search for the first release that fails a test.

use anyhow::Result;
use serde::Serialize;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum ReleaseTestResult {
    Passed,
    Failed,
    /// The release cannot be tested.
    Skipped,
}

/// Indexes into the releases, oldest first. Every release between the two was skipped.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct BisectionResult {
    /// `None` if the oldest release that can be tested fails.
    pub last_passed: Option<usize>,
    /// `None` if the newest release that can be tested passes.
    pub first_failed: Option<usize>,
}

/// Tests the newest release, then the oldest, then bisects. Calls `test_release` at most once for each index.
pub(crate) fn find_first_failure(
    release_count: usize,
    mut test_release: impl FnMut(usize) -> Result<ReleaseTestResult>,
) -> Result<BisectionResult> {
    let mut result = BisectionResult { last_passed: None, first_failed: None };
    let mut candidates: Vec<usize> = (0..release_count).collect();
    while !candidates.is_empty() {
        let position = match result {
            BisectionResult { first_failed: None, .. } => candidates.len() - 1,
            BisectionResult { last_passed: None, .. } => 0,
            _ => candidates.len() / 2,
        };
        let index = candidates.remove(position);
        match test_release(index)? {
            ReleaseTestResult::Passed => {
                result.last_passed = Some(index);
                candidates.drain(..position);
            }
            ReleaseTestResult::Failed => {
                result.first_failed = Some(index);
                candidates.truncate(position);
            }
            ReleaseTestResult::Skipped => {}
        }
    }
    Ok(result)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_history_of_eight_releases_gives_the_nearest_tested_pair() {
        for (first_bad_index, skip_mask) in (0..=8).flat_map(|index| (0..256).map(move |mask| (index, mask))) {
            let is_testable = |index: &usize| skip_mask >> index & 1 == 0;
            let mut test_count = 0;
            let actual = find_first_failure(8, |index| {
                test_count += 1;
                Ok(match (is_testable(&index), index < first_bad_index) {
                    (false, _) => ReleaseTestResult::Skipped,
                    (true, true) => ReleaseTestResult::Passed,
                    (true, false) => ReleaseTestResult::Failed,
                })
            });
            let last_passed = (0..first_bad_index).rfind(is_testable);
            let first_failed = (first_bad_index..8).find(is_testable);
            assert_eq!(actual.unwrap(), BisectionResult { last_passed, first_failed });
            assert!(skip_mask != 0 || test_count <= 5, "{test_count}");
        }
    }
}
