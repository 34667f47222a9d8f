//! Verifies an existing package, and updates its verification record.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use omni_core::files;
use omni_core::home::UserDirectories;
use omni_core::target::TargetCatalog;
use omni_exec::Cache;
use omni_package::verification::{
    RECORD_SUFFIX, VerificationBackend, VerificationOptions, VerificationRecord, decide_verdict,
};
use omni_package::{PackageFile, Signer, TrustedKeys, get_signature_path};

use super::diagnosis::ensure_actions_succeeded;
use super::pipeline::GraphRunner;
use crate::plan::verify::{AuthenticatedPackage, BaselinePackage};

/// Runs the cases of `operators` in the package at `path`; of all its operators if that list is empty.
pub(crate) fn verify_package(
    path: &Path,
    baseline_path: Option<&Path>,
    trust: &TrustedKeys,
    operators: &[String],
    options: &VerificationOptions,
    catalog: &TargetCatalog,
    run_graph: GraphRunner,
) -> Result<VerificationRecord> {
    let home = UserDirectories::from_environment()?;
    let cache = Cache::open(&home.cache)?;
    let baseline = baseline_path.map(|path| BaselinePackage::open(path, trust)).transpose()?;
    let (graph, verification) = AuthenticatedPackage::open(path, trust)?
        .with_baseline(baseline)
        .plan_verification(operators, options, catalog, &home, &cache)?;
    let run = run_graph(&graph, &cache)?;
    ensure_actions_succeeded(&graph, &run)?;
    verification.read_record(&graph, &run)
}

/// Decides where the record of a verification is written, and whether it withdraws the previous record.
pub struct RecordUpdate<'a> {
    pub package_path: &'a Path,
    /// The value of `--op`.
    pub operators: &'a [String],
    /// The value of `--out`.
    pub output_path: Option<&'a Path>,
    pub trust: &'a TrustedKeys,
    /// Called only if a record must be signed.
    pub open_signer: &'a dyn Fn() -> Result<Signer>,
    pub report_warning: &'a dyn Fn(&str),
}

impl RecordUpdate<'_> {
    /// Completes `record`, and returns the path that it was written to, if any.
    pub(crate) fn store_record(&self, record: &mut VerificationRecord) -> Result<Option<PathBuf>> {
        if !self.operators.is_empty() {
            let mut op_types = Vec::from_iter(PackageFile::open(self.package_path)?.metadata.collect_op_types());
            op_types.retain(|op_type| record.operators.iter().all(|operator| operator.op_type != *op_type));
            record.omitted_operators = op_types;
        }
        let sidecar_path = files::with_suffix(self.package_path, RECORD_SUFFIX);
        let previous_record = self.read_trusted_record(&sidecar_path, record);
        if let Some(previous_record) = &previous_record {
            // Only a build has the sources. Their check shows the tiling key that each case reaches on an NPU.
            record.source_check.clone_from(&previous_record.source_check);
        }
        record.collect_notes().iter().for_each(|note| (self.report_warning)(note));
        ensure!(record.backend != VerificationBackend::None, "`{}` has no case that can run here", record.package);

        let verdict = decide_verdict(Some(record), &[]);
        if verdict.failed_count > 0 && record.withdraw_previous(&sidecar_path)? {
            (self.report_warning)(&format!(
                "the earlier record is withdrawn: `{}` now holds this failure",
                sidecar_path.display()
            ));
        }
        let is_full_pass = self.operators.is_empty() && !verdict.is_filtered && verdict.failed_count == 0;
        let has_previous_pass = previous_record.is_some_and(|previous_record| {
            previous_record.backend >= record.backend
                && decide_verdict(Some(&previous_record), &[]).covers_verdict(&verdict)
        });
        let output_path =
            self.output_path.map(Path::to_owned).or((is_full_pass && !has_previous_pass).then_some(sidecar_path));
        if let Some(output_path) = &output_path {
            if verdict.failed_count == 0 {
                record.ensure_failures_repeated(output_path)?;
            }
            self.write_record(record, output_path)?;
        }
        Ok(output_path)
    }

    /// The record at `path`, if a trusted key signed it and it has the `package_sha256` of `new_record`.
    fn read_trusted_record(&self, path: &Path, new_record: &VerificationRecord) -> Option<VerificationRecord> {
        let previous_record = read_signed_record(path, self.trust).ok();
        previous_record.filter(|previous_record| previous_record.package_sha256 == new_record.package_sha256)
    }

    /// Writes `record` to `path`, and signs it only if no case failed.
    fn write_record(&self, record: &VerificationRecord, path: &Path) -> Result<()> {
        let signer = (record.failed_count == 0).then(self.open_signer).transpose()?;
        std::fs::remove_file(get_signature_path(path)).ok();
        files::write_atomic(path, record.to_json()?, 0o644)?;
        signer.map_or(Ok(()), |signer| signer.sign_file(path))
    }
}

/// Parses the same bytes whose signature it checks.
fn read_signed_record(path: &Path, trust: &TrustedKeys) -> Result<VerificationRecord> {
    let bytes = fs_err::read(path)?;
    trust.verify_record(&bytes, &files::read_text(&get_signature_path(path))?)?;
    VerificationRecord::parse(&bytes, path)
}
