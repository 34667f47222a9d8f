//! The part of a verification record that describes derived cases.

use serde::{Deserialize, Serialize};

use super::{CaseRecord, OperatorRecord};

/// The start of a derived case's name, and the part of a `--case` filter that selects derived cases.
pub const DERIVED_LABEL: &str = "derived";

/// A derived case that fails is not here, but in [`OperatorRecord::cases`].
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct DerivedRecord {
    #[serde(rename = "passed")]
    pub passed_count: usize,
    /// The shapes for which the first aclnn phase returned an error.
    #[serde(rename = "refused")]
    pub refused_count: usize,
    /// The cases that the reference or the emulator could not run.
    #[serde(rename = "skipped")]
    pub skipped_count: usize,
    /// The shapes for which only the tiling function ran, to choose the cases.
    #[serde(rename = "tiling_calls")]
    pub tiling_call_count: usize,
    /// Those that passed.
    pub cases: Vec<DerivedCaseRecord>,
    /// Examples, with their reasons as `failures`.
    pub refusals: Vec<DerivedCaseRecord>,
    pub skips: Vec<DerivedCaseRecord>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct DerivedCaseRecord {
    /// The case, as an entry of `verify.cases`.
    #[serde(rename = "case")]
    pub spec: String,
    /// The number of unused rows that were inserted before an indexed tensor's first row.
    #[serde(default, rename = "padding_rows", skip_serializing_if = "Option::is_none")]
    pub padding_row_count: Option<i64>,
    #[serde(flatten)]
    pub result: CaseRecord,
}

impl DerivedRecord {
    pub fn is_empty(&self) -> bool {
        self.passed_count + self.refused_count + self.skipped_count == 0
    }

    pub fn merge(&mut self, other: Self) {
        self.passed_count += other.passed_count;
        self.refused_count += other.refused_count;
        self.skipped_count += other.skipped_count;
        self.tiling_call_count += other.tiling_call_count;
        self.cases.extend(other.cases);
        self.refusals.extend(other.refusals);
        self.skips.extend(other.skips);
    }

    pub fn iter_passed_cases(&self) -> impl Iterator<Item = &CaseRecord> {
        self.cases.iter().map(|case| &case.result)
    }
}

impl OperatorRecord {
    /// The listed cases, then the derived ones.
    pub fn iter_run_cases(&self) -> impl Iterator<Item = &CaseRecord> {
        self.cases.iter().chain(self.derived.iter_passed_cases())
    }
}

impl CaseRecord {
    /// For a derived case, the `--case` filter that repeats the search which found it.
    pub(super) fn get_search_filter(&self) -> Option<String> {
        let dtypes = self.name.strip_prefix(DERIVED_LABEL)?.strip_prefix('-')?.split('/').nth(1)?;
        Some(format!("{DERIVED_LABEL}/{dtypes}"))
    }
}
