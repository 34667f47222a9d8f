//! Formats a verification record's notes and failures for the terminal.

use std::fmt::Write;

use anyhow::{Error, Result, anyhow};
use indexmap::{IndexMap, IndexSet};
use omni_core::error::Hint;
use omni_core::format_count;

use super::{CaseRecord, OperatorRecord, OperatorVerdict, VerificationBackend, VerificationRecord, decide_verdict};

/// One defect usually fails many cases with the same message.
const MAX_REPORTED_CASES: usize = 3;

impl VerificationRecord {
    /// The skip reasons, hazards and gaps. Operators with the same text share one note.
    pub fn collect_notes(&self) -> Vec<String> {
        let mut operators_by_note: IndexMap<String, IndexSet<String>> = IndexMap::new();
        let verdict = decide_verdict(Some(self), &[]);
        for operator in self.operators.iter().chain(&self.source_check) {
            let has_same_type = |verdict: &&OperatorVerdict| verdict.op_type == operator.op_type;
            // After a failure or with `--case`, gaps are expected.
            let is_full_pass = !verdict.is_filtered && verdict.failed_count == 0;
            let gaps = verdict
                .operators
                .iter()
                .find(has_same_type)
                .filter(|_| is_full_pass)
                .into_iter()
                .flat_map(|operator_verdict| &operator_verdict.gaps);
            for note in operator.skip_reasons.iter().chain(&operator.hazards).chain(gaps).cloned() {
                operators_by_note.entry(note).or_default().insert(format!("`{}`", operator.op_type));
            }
        }
        operators_by_note
            .into_iter()
            .map(|(note, operators)| format!("{}: {note}", Vec::from_iter(operators).join(", ")))
            .collect()
    }

    fn iter_failed_operators(&self) -> impl Iterator<Item = &OperatorRecord> {
        self.operators.iter().chain(&self.source_check).filter(|operator| operator.failed_count > 0)
    }

    /// An error that lists the failed cases; `None` if all passed.
    pub fn to_failure_error(&self) -> Option<Error> {
        let details: Vec<String> = self.iter_failed_operators().map(OperatorRecord::describe_failures).collect();
        (!details.is_empty())
            .then(|| anyhow!(details.join("\n")).context(format!("Failed to verify `{}`", self.package)))
    }

    /// Fails if any case did. `command` is the one that made the record, to which the options that repeat a case
    /// are added.
    pub fn ensure_passed(&self, command: &str) -> Result<()> {
        let first_failure =
            self.iter_failed_operators().find_map(|operator| Some((operator, operator.iter_failed_cases().next()?)));
        let Some((error, (operator, case))) = self.to_failure_error().zip(first_failure) else { return Ok(()) };
        let filter = case.get_search_filter().unwrap_or_else(|| case.name.clone());
        let filter = shlex::try_quote(&filter)?;
        let repeat_command = format!("{command} --op {} --case {filter} --seed {}", operator.name, case.seed);
        Err(error.with_hint(format!("Repeat the first case with `{repeat_command}`")))
    }
}

impl OperatorRecord {
    fn iter_failed_cases(&self) -> impl Iterator<Item = &CaseRecord> {
        self.cases.iter().filter(|case| !case.failures.is_empty())
    }

    fn describe_failures(&self) -> String {
        let total_text = format_count(self.cases.len(), "case");
        let backend_name =
            if self.backend == VerificationBackend::Npu { "NPU".into() } else { self.backend.to_string() };
        let mut text = format!("`{}` failed {} of {total_text} on the {backend_name}", self.op_type, self.failed_count);
        for case in self.iter_failed_cases().take(MAX_REPORTED_CASES) {
            let failures = case.failures.join("\n").replace('\n', "\n    ");
            write!(text, "\n  case {}, seed {}:\n    {failures}", case.name, case.seed).ok();
        }
        if self.failed_count > MAX_REPORTED_CASES {
            write!(text, "\n  and {} more", self.failed_count - MAX_REPORTED_CASES).ok();
        }
        // A warning of the cases that passed may explain the failure.
        for hazard in &self.hazards {
            write!(text, "\n  warning: {hazard}").ok();
        }
        text
    }
}
