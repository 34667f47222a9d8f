//! Signs existing packages and their sidecar records, after validating all of them.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use omni_core::digest::Digest;
use omni_core::error::Hint;
use omni_core::files;
use rayon::prelude::*;
use serde::Deserialize;

use crate::read::PackageFile;
use crate::signature::{Signer, TrustedKeys};
use crate::verification::{RECORD_SUFFIX, VerificationRecord, decide_verdict};

/// Validated packages, each preceded by its sidecar records.
pub struct SigningBatch {
    pub paths: Vec<PathBuf>,
}

/// The fields that all `<package>.*.json` sidecar records share.
#[derive(Deserialize)]
struct SidecarHeader {
    package_sha256: Digest,
    #[serde(default)]
    #[serde(rename = "failed")]
    failed_count: usize,
}

impl SigningBatch {
    pub fn load(package_paths: &[PathBuf]) -> Result<Self> {
        let path_groups: Vec<_> =
            package_paths.par_iter().map(|path| list_files_to_sign(path)).collect::<Result<_>>()?;
        Ok(Self { paths: path_groups.concat() })
    }

    /// If `trust` is given, each file must already be signed by one of its keys or by `signer`. Otherwise a record
    /// that was modified in transit would get the release key's signature.
    pub fn sign_files(&self, signer: &Signer, trust: Option<TrustedKeys>) -> Result<()> {
        if let Some(mut trust) = trust {
            trust.keys.push(signer.public_key().clone());
            (self.paths.par_iter().try_for_each(|path| trust.verify_file(path).map(drop))).with_hint(
                "Pass the builder's public key with `--trust`, or skip the signature check with `--unsigned`",
            )?;
        }
        self.paths.par_iter().try_for_each(|path| signer.sign_file(path))
    }

    /// Returns a warning for each record that shows an incomplete verification.
    pub fn list_warnings(&self) -> Vec<String> {
        let format_warning = |path: &PathBuf| {
            let gaps = decide_verdict(VerificationRecord::read(path).ok().as_ref(), &[]).describe_gaps();
            (!gaps.is_empty())
                .then(|| format!("`{}` shows an incomplete verification: {}", path.display(), gaps.join("; ")))
        };
        let record_paths = self.paths.iter().filter(|path| path.to_string_lossy().ends_with(RECORD_SUFFIX));
        record_paths.filter_map(format_warning).collect()
    }
}

/// Validates the package at `path`, and returns the paths of its sidecar records followed by `path`.
fn list_files_to_sign(path: &Path) -> Result<Vec<PathBuf>> {
    let package = PackageFile::open(path)?;
    package.verify_checksums()?;
    package.check_entries()?;
    Ok([list_sidecar_records(path)?, vec![path.into()]].concat())
}

/// Lists the package's sidecar records. Each must have the package's SHA-256 and no failed case.
fn list_sidecar_records(package_path: &Path) -> Result<Vec<PathBuf>> {
    let prefix = format!("{}.", package_path.file_name().unwrap_or_default().to_string_lossy());
    let sha256 = Digest::from_file(package_path)?;
    let mut paths = Vec::new();
    for entry in fs_err::read_dir(files::get_parent_directory(package_path))? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        if name.starts_with(&prefix) && name.ends_with(".json") {
            let path = package_path.with_file_name(name);
            let header: SidecarHeader = files::read_json(&path)?;
            ensure!(
                header.package_sha256 == sha256,
                "`{}` has `package_sha256` {}; expected {sha256}; nothing was signed",
                path.display(),
                header.package_sha256
            );
            let has_failed_case =
                VerificationRecord::read(&path).is_ok_and(|record| decide_verdict(Some(&record), &[]).failed_count > 0);
            ensure!(
                header.failed_count == 0 && !has_failed_case,
                "`{}` records a failed verification; nothing was signed",
                path.display()
            );
            paths.push(path);
        }
    }
    paths.sort();
    Ok(paths)
}
