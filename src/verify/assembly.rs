//! Assembles a package's verification record from the results of its jobs.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use omni_core::files;
use omni_core::opp::layout;
use omni_package::verification::{
    BinaryRecord, CaseRecord, DerivedRecord, OperatorRecord, VerificationBackend, VerificationOptions,
    VerificationRecord, describe_uncompared_output,
};
use serde::{Deserialize, Serialize};

use super::inventory::PackageInventory;
use super::outcome::JobResults;
use super::{CasesFile, VerificationSuite, paths};
use crate::workspace::python::OperatorKind;
use crate::workspace::verify_spec::ComparisonSpec;

/// The input of the action that writes the verification record.
#[derive(Debug, Serialize, Deserialize)]
pub struct VerificationSummary {
    pub package: String,
    #[serde(rename = "on")]
    pub backend: VerificationBackend,
    pub options: VerificationOptions,
    pub operators: Vec<PlannedSuite>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct PlannedSuite {
    pub suite: VerificationSuite,
    /// The files that hold its jobs' results.
    #[serde(rename = "results")]
    pub result_paths: Vec<String>,
    #[serde(rename = "not_run")]
    pub skip_reasons: Vec<String>,
}

/// Writes the record and the cases file, from the summary and the results in the current directory.
pub(crate) fn assemble_record() -> Result<()> {
    let summary: VerificationSummary = files::read_json(Path::new(paths::SUMMARY_FILE))?;
    let inventory: PackageInventory = files::read_json(Path::new(paths::INVENTORY_FILE))?;
    let mut device = None;
    let mut operators = Vec::new();
    for planned_suite in &summary.operators {
        let results = planned_suite.read_results()?;
        let mut results_with_cases = results.iter().filter(|results| !results.outcomes.is_empty());
        device = device.or(results_with_cases.find_map(|results| results.device.clone()));
        let backend = if planned_suite.suite.kind == OperatorKind::Triton {
            VerificationBackend::Interpreter
        } else {
            summary.backend
        };
        let mut operator = create_operator_record(planned_suite, results, backend);
        if let Some(digest) = summary.options.baseline_sha256 {
            // The note is a gap in the verdict, since both packages may be wrong.
            operator.skip_reasons.push(format!("compared with the baseline {digest}, and not with a reference"));
            operator.backend = if operator.iter_run_cases().next().is_some() { backend } else { operator.backend };
        }
        add_binaries(&mut operator, &planned_suite.suite, &inventory);
        operators.push(operator);
    }
    let backend = operators.iter().map(|operator| operator.backend).max().unwrap_or(VerificationBackend::None);
    let record = VerificationRecord {
        format: VerificationRecord::FORMAT,
        package: summary.package,
        package_sha256: inventory.package_sha256,
        backend,
        device,
        options: summary.options,
        passed_count: operators
            .iter()
            .filter(|operator| operator.backend == backend && backend != VerificationBackend::None)
            .map(|operator| operator.passed_count)
            .sum(),
        failed_count: operators.iter().map(|operator| operator.failed_count).sum(),
        operators,
        omitted_operators: Vec::new(),
        source_check: Vec::new(),
    };
    let suites = summary.operators.into_iter().map(|planned_suite| planned_suite.suite).collect();
    let cases = CasesFile::new(inventory.package_sha256, suites);
    files::write(Path::new(paths::CASES_FILE), serde_json::to_string(&cases)? + "\n")?;
    files::write(Path::new(paths::RECORD_FILE), record.to_json()?)
}

/// Adds the result of running an operator's sources on the emulator. A case that needs a feature that is not emulated
/// is skipped, and does not fail.
pub(crate) fn add_source_check(
    record: &mut VerificationRecord,
    planned_suite: &PlannedSuite,
    run_result: Result<(PackageInventory, Vec<JobResults>)>,
) {
    let mut reasons = BTreeSet::new();
    let (inventory, results) = run_result.map_err(|error| reasons.insert(error.to_string())).ok().unzip();
    let mut results = results.unwrap_or_default();
    for results in &mut results {
        let skipped_outcomes = results.outcomes.extract_if(.., |outcome| outcome.is_not_emulated);
        reasons.extend(skipped_outcomes.filter_map(|outcome| outcome.record.failures.into_iter().next()));
    }
    let mut source_record = create_operator_record(planned_suite, results, VerificationBackend::Emulator);
    if let Some(inventory) = &inventory {
        add_binaries(&mut source_record, &planned_suite.suite, inventory);
    }
    source_record
        .skip_reasons
        .extend(reasons.iter().map(|reason| format!("the emulator cannot check its sources: {reason}")));
    record.source_check.push(source_record);
}

impl PlannedSuite {
    fn read_results(&self) -> Result<Vec<JobResults>> {
        self.result_paths.iter().map(|path| files::read_json(Path::new(path))).collect()
    }
}

fn create_operator_record(
    planned_suite: &PlannedSuite,
    mut results: Vec<JobResults>,
    backend: VerificationBackend,
) -> OperatorRecord {
    let (mut derived, mut derived_hazards) = (DerivedRecord::default(), Vec::new());
    for derived_results in results.iter_mut().map(|results| std::mem::take(&mut results.derived)) {
        derived.merge(derived_results.record);
        derived_hazards.extend(derived_results.hazards);
    }
    let uncompared_outputs: BTreeSet<&String> =
        results.iter().flat_map(|results| &results.uncompared_outputs).collect();
    let mut skip_reasons = planned_suite.skip_reasons.clone();
    skip_reasons.extend(uncompared_outputs.iter().map(|name| describe_uncompared_output(name)));
    skip_reasons.extend(BTreeSet::from_iter(results.iter().filter_map(|results| results.skip_reason.clone())));
    let ignored_outputs = planned_suite.suite.spec.outputs.iter().filter(|(_, rule)| **rule == ComparisonSpec::None);
    let outcomes: Vec<_> = results.into_iter().flat_map(|results| results.outcomes).collect();
    let mut missed_keys: BTreeSet<u64> = outcomes.iter().flat_map(|outcome| outcome.kernel_keys.clone()).collect();
    let mut hazards: Vec<String> =
        outcomes.iter().flat_map(|outcome| outcome.hazards.clone()).chain(derived_hazards).collect();
    // One for each `file:line`.
    let mut seen_locations = BTreeSet::new();
    hazards.retain(|hazard| seen_locations.insert(hazard.split(": ").next().map(str::to_owned)));
    let cases: Vec<CaseRecord> = outcomes.into_iter().map(|outcome| outcome.record).collect();
    missed_keys.retain(|key| cases.iter().chain(derived.iter_passed_cases()).all(|case| case.tiling_key != Some(*key)));
    let passed_count = cases.iter().filter(|case| case.failures.is_empty()).count();
    OperatorRecord {
        name: planned_suite.suite.name.clone(),
        op_type: planned_suite.suite.info.op_type.clone(),
        backend: if passed_count == cases.len() && (cases.is_empty() || planned_suite.suite.reference.is_none()) {
            VerificationBackend::None
        } else {
            backend
        },
        passed_count,
        failed_count: cases.len() - passed_count,
        skip_reasons,
        ignored_outputs: ignored_outputs.map(|(name, _)| name.clone()).collect(),
        waiver: planned_suite.suite.spec.waiver.clone(),
        max_limit_ratio: cases
            .iter()
            .flat_map(|case| &case.outputs)
            .filter_map(|output| output.limit_ratio)
            .reduce(f64::max),
        missed_tiling_keys: missed_keys.into_iter().collect(),
        hazards,
        binaries: Vec::new(),
        relocatable_binaries: Vec::new(),
        cases,
        derived,
    }
}

/// Adds the operator's binaries in `inventory` to `record`, each with the backend that ran it.
fn add_binaries(record: &mut OperatorRecord, suite: &VerificationSuite, inventory: &PackageInventory) {
    let directory = match suite.kind {
        OperatorKind::Triton => Some(layout::get_triton_binary_directory(&suite.name)),
        _ => suite.has_kernel.then(|| suite.info.get_op_file()),
    };
    let objects = directory.and_then(|directory| inventory.kernels.get(&directory)).into_iter().flatten();
    let binaries = objects.map(|(name, object)| BinaryRecord {
        name: name.clone(),
        sha256: object.sha256,
        backend: if record.iter_run_cases().any(|case| case.is_evidence_for(name)) {
            record.backend
        } else {
            VerificationBackend::None
        },
        tiling_keys: object.tiling_keys.clone(),
    });
    (record.relocatable_binaries, record.binaries) = binaries.partition(|binary| binary.name.ends_with("_relocatable"));
}
