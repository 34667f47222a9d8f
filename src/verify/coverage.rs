//! Checks that a job's passing cases could detect an incorrect kernel.

use omni_numerics::ComparisonCoverage;
use omni_package::verification::CaseRecord;

use super::outcome::CaseOutcome;
use super::{JobResults, VerificationJob};
use crate::workspace::verify_spec::ComparisonSpec;

/// Records the outputs that no case compared. If an incorrect kernel would pass every case, adds a failed case that is
/// named after the job's dtypes, so that its name is a valid `--case` filter.
pub(crate) fn check_coverage(job: &VerificationJob, results: &mut JobResults) {
    if results.outcomes.iter().any(|outcome| !outcome.record.failures.is_empty()) {
        return;
    }
    let mut failures = Vec::new();
    for output in job.iter_outputs() {
        let (name, dtype) = (&output.name, output.dtypes[job.column]);
        let coverages = results.outcomes.iter().filter_map(|outcome| outcome.output_coverage.get(name));
        match coverages.max() {
            None | Some(ComparisonCoverage::Empty) => results.uncompared_outputs.push(name.clone()),
            Some(ComparisonCoverage::Unchanged) => failures.push(format!(
                "in every case, the in-place output `{name}` should keep the values of its input as {dtype}, so an \
                 empty kernel would pass; choose `verify.inputs` for which the operator changes it"
            )),
            Some(ComparisonCoverage::Trivial) if job.spec.outputs.get(name) != Some(&ComparisonSpec::Exact) => failures.push(format!(
                "in every case, `{name}` is expected to be only zeros, NaN or infinity as {dtype}, so a wrong kernel \
                 would pass; choose other `verify.inputs`, or if it always is, set `verify.outputs.{name} = \"exact\"`"
            )),
            Some(_) => {}
        }
    }
    if results.uncompared_outputs.len() == job.iter_outputs().count() && !results.uncompared_outputs.is_empty() {
        failures.push(
            "no case compares any element: every output is empty, absent or all wildcards in the reference".into(),
        );
    }
    if !failures.is_empty() {
        let record =
            CaseRecord { name: job.format_column_name(), seed: job.options.seed, failures, ..CaseRecord::default() };
        results.outcomes.push(CaseOutcome { record, ..CaseOutcome::default() });
    }
}
