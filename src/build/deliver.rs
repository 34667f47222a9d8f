//! Writes a package, its sidecar records and their signatures to the output directory.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use omni_core::digest::Digest;
use omni_core::files;
use omni_core::home::UserDirectories;
use omni_exec::{ActionId, ActionInput, GraphResult};
use omni_package::verification::{RECORD_SUFFIX, VerificationBackend, VerificationRecord};
use omni_package::{Signer, StagingArea, TrustedKeys};

use crate::plan::PlannedPackage;
use crate::verify::CASES_SUFFIX;

/// Returns the package's digest. Existing files with the expected digest and a signature are not rewritten.
pub(crate) fn deliver_package(
    package: &PlannedPackage,
    record: &VerificationRecord,
    run: &GraphResult,
    signer: &Signer,
    path: &Path,
) -> Result<Digest> {
    let output_directory = files::get_parent_directory(path);
    let mut staging = StagingArea::open(output_directory)?;
    // Returns the staging path of `name`, unless the existing file has the SHA-256 `expected`.
    let mut stage_if_changed = |name: &str, expected_digest: Digest| -> Result<Option<PathBuf>> {
        let target_path = output_directory.join(name);
        if Digest::from_file(&target_path).ok() != Some(expected_digest) {
            return staging.add_file(name).map(Some);
        }
        if !signer.has_signed(&target_path) {
            signer.sign_file(&target_path)?;
        }
        Ok(None)
    };
    let package_name = package.identity.format_file_name();
    let cases_name = format!("{package_name}{CASES_SUFFIX}");
    let (id, output_name) = get_action_output(&package.verification.cases)?;
    let has_new_cases =
        Digest::from_file(&output_directory.join(&cases_name)).ok() != Some(run.get_output_digest(id, output_name)?);
    if has_new_cases || !has_stronger_record(&files::with_suffix(path, RECORD_SUFFIX), record, signer) {
        let digest = match package.verification.find_record_digest(run) {
            Some(digest) => digest,
            None => Digest::from_bytes(record.to_json()?),
        };
        if let Some(staged_path) = stage_if_changed(&format!("{package_name}{RECORD_SUFFIX}"), digest)? {
            files::write_atomic(&staged_path, record.to_json()?, 0o644)?;
        }
    }
    let wheel = package.wheel.iter().map(|wheel| (&wheel.file_name, &wheel.file));
    // The package is committed last, so that its sidecar records exist whenever it does.
    let outputs = wheel.chain([(&cases_name, &package.verification.cases), (&package_name, &package.run_file)]);
    for (name, input) in outputs {
        let (id, output_name) = get_action_output(input)?;
        if let Some(staged_path) = stage_if_changed(name, run.get_output_digest(id, output_name)?)? {
            run.copy_output(id, output_name, &staged_path)?;
        }
    }
    staging.commit(signer)?;
    Ok(record.package_sha256)
}

/// Recreates the directory `<package>.debug` with the files of the manifests' `dump_*` items.
pub(crate) fn write_debug_files(package: &PlannedPackage, run: &GraphResult, path: &Path) -> Result<()> {
    let directory = files::with_suffix(path, ".debug");
    omni_exec::remove_directory(&directory);
    package
        .dump_directories
        .iter()
        .try_for_each(|input| get_action_output(input).and_then(|(id, name)| run.copy_output(id, name, &directory)))
}

fn get_action_output(input: &ActionInput) -> Result<(ActionId, &str)> {
    match input {
        ActionInput::Output(id, path) => Ok((*id, path)),
        _ => Err(anyhow!("expected a package file to be the output of an action")),
    }
}

/// Whether the record at `path` is a trusted NPU record of the same package digest, which a build without an
/// NPU must not overwrite.
fn has_stronger_record(path: &Path, new_record: &VerificationRecord, signer: &Signer) -> bool {
    let is_trusted =
        || UserDirectories::from_environment().and_then(|home| TrustedKeys::load(&home)?.verify_file(path)).is_ok();
    new_record.backend == VerificationBackend::None
        && VerificationRecord::read(path).is_ok_and(|previous_record| {
            previous_record.backend == VerificationBackend::Npu
                && previous_record.package_sha256 == new_record.package_sha256
        })
        && (signer.has_signed(path) || is_trusted())
}
