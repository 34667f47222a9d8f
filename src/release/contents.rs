//! `release.json`: what a release holds. A channel's index pins it by digest, and it pins every other file.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use chrono::{DateTime, Utc};
use omni_core::digest::Digest;
use omni_core::opp::MinimumAbi;
use omni_core::target::Arch;
use omni_package::verification::{DeviceInfo, INTERPRETER_NOTE, OperatorVerdict, VerificationBackend};
use omni_package::{PackageIdentity, format_or_any};
use semver::Version;
use serde::{Deserialize, Serialize};

use super::layout;

/// A file of a release.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct RepositoryFile {
    /// Relative to the repository root.
    pub path: String,
    pub sha256: Digest,
    pub size: u64,
    /// The text of the `.minisig` that lies beside it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signature: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ReleaseDescription {
    pub format: u32,
    pub version: Version,
    pub created: DateTime<Utc>,
    pub commit: Option<String>,
    pub packages: Vec<PublishedPackage>,
    /// Cells of the matrix for which no package can exist.
    pub skipped: Vec<SkippedReleaseCell>,
    pub changes: Option<ReleaseChanges>,
    /// The provenance, the JUnit file and the report.
    pub documents: Vec<RepositoryFile>,
}

/// A package, with the metadata for selecting it and for checking a channel policy.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PublishedPackage {
    pub file: RepositoryFile,
    pub identity: PackageIdentity,
    pub abi: MinimumAbi,
    pub disk_size: u64,
    /// Covers all but the version.
    pub content: Digest,
    pub record: Option<RepositoryFile>,
    pub device: Option<DeviceInfo>,
    pub operators: Vec<PublishedOperator>,
    /// The cases that `verify` runs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cases: Option<RepositoryFile>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub wheels: Vec<PublishedWheel>,
}

/// A PyTorch wheel that contains a package's files.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PublishedWheel {
    pub file: RepositoryFile,
    /// Covers the binding and its Python files, and neither the version nor the package.
    pub content: Digest,
}

/// An operator of a package, and the evidence for it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PublishedOperator {
    pub op_type: String,
    pub dtypes: Vec<String>,
    /// Where every tiling key of every one of its binaries passed.
    pub on: VerificationBackend,
    /// Binaries that no case ran, though others of the operator's did run.
    pub binaries_not_run: Vec<String>,
    /// What its passed cases leave unverified.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gaps: Vec<String>,
    /// Its sources passed on the emulator, which says nothing of its binaries.
    pub source_checked: bool,
    #[serde(rename = "passed")]
    pub passed_count: usize,
    /// The largest share of a tolerance that any output used.
    pub tolerance_used: Option<f64>,
    pub waiver: Option<String>,
}

/// A cell without a package.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SkippedReleaseCell {
    pub cann: omni_core::target::CannVersion,
    pub soc: String,
    pub arch: Arch,
    pub reason: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ReleaseChanges {
    pub since: Version,
    /// Breaking ones first.
    pub items: Vec<ReleaseChange>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ReleaseChange {
    #[serde(rename = "weight")]
    pub severity: ChangeSeverity,
    pub text: String,
    /// Empty when it applies to every package.
    pub cells: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ChangeSeverity {
    Breaking,
    Compatible,
    /// A compatible change of files or symbols, which mostly follows from another.
    Detail,
}

impl PublishedOperator {
    pub(crate) fn from_verdict(verdict: OperatorVerdict, dtypes: Vec<String>) -> Self {
        let OperatorVerdict {
            op_type,
            backend: on,
            binaries_not_run,
            gaps,
            is_source_checked: source_checked,
            passed_count,
            max_limit_ratio: tolerance_used,
            waiver,
        } = verdict;
        Self { op_type, dtypes, on, binaries_not_run, gaps, source_checked, passed_count, tolerance_used, waiver }
    }

    /// Why its passed cases do not verify it completely. A release without `gaps` may still name binaries.
    pub(crate) fn describe_gaps(&self) -> Vec<String> {
        match (self.on, &self.gaps[..], &self.binaries_not_run[..]) {
            (VerificationBackend::Interpreter, [], _) => vec![INTERPRETER_NOTE.into()],
            (_, [], names @ [_, ..]) => vec![format!("no case ran the binaries {}", names.join(", "))],
            _ => self.gaps.clone(),
        }
    }
}

impl RepositoryFile {
    pub fn new(version: &Version, name: &str, sha256: Digest, size: u64, signature: Option<String>) -> Self {
        Self { path: layout::get_file_path(version, sha256, name), sha256, size, signature }
    }

    pub fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    pub(crate) fn check_digest(&self, actual_sha256: Digest) -> Result<()> {
        ensure!(
            actual_sha256 == self.sha256,
            "`{}` has the SHA-256 {actual_sha256}, and should have {}",
            self.path,
            self.sha256
        );
        Ok(())
    }

    /// Its path stays among the files of `version`, where a mirror will write it and pruning will look for it.
    pub(crate) fn check_path(&self, version: &Version) -> Result<()> {
        ensure!(
            layout::parse_file_version(&self.path).as_ref() == Some(version),
            "{:?} is no file of {version}",
            self.path
        );
        Ok(())
    }
}

impl ReleaseDescription {
    pub(crate) const FORMAT: u32 = 1;

    pub(crate) fn list_files(&self) -> impl Iterator<Item = &RepositoryFile> {
        self.packages.iter().flat_map(PublishedPackage::list_files).chain(&self.documents)
    }

    pub(crate) fn has_wheels(&self) -> bool {
        self.packages.iter().any(|package| !package.wheels.is_empty())
    }

    /// Whether this release has each wheel of `other`, apart from the version.
    pub(super) fn includes_wheels_of(&self, other: &Self) -> bool {
        let collect_contents = |release: &Self| {
            let packages = release.packages.iter();
            BTreeSet::from_iter(
                packages.flat_map(|package| package.wheels.iter().map(|wheel| (package.content, wheel.content))),
            )
        };
        collect_contents(self).is_superset(&collect_contents(other))
    }

    /// Each operator that ships without a pass on an NPU under its manifest's `waiver`, with the reason.
    pub(crate) fn list_waivers(&self) -> BTreeSet<(&str, &str)> {
        let waived_operators =
            self.packages.iter().flat_map(|package| &package.operators).filter(|op| op.on != VerificationBackend::Npu);
        waived_operators.filter_map(|operator| Some((operator.op_type.as_str(), operator.waiver.as_deref()?))).collect()
    }

    /// Equal for two releases that differ in their versions alone.
    pub fn compute_content_digest(&self) -> Digest {
        let mut contents: Vec<[u8; 32]> = self.packages.iter().map(|package| package.content.0).collect();
        contents.sort();
        Digest::from_bytes(contents.concat())
    }
}

impl PublishedPackage {
    /// The package's own file, then its record, its cases and its wheels.
    pub(crate) fn list_files(&self) -> impl Iterator<Item = &RepositoryFile> {
        let wheels = self.wheels.iter().map(|wheel| &wheel.file);
        [&self.file].into_iter().chain(&self.record).chain(&self.cases).chain(wheels)
    }

    /// Whether this replaces `other` on the nodes that have it. Patch releases of CANN count as one.
    pub(crate) fn supersedes(&self, other: &Self) -> bool {
        let (new, old) = (&self.identity, &other.identity);
        let get_series =
            |identity: &PackageIdentity| identity.cann.as_ref().map(omni_core::target::CannVersion::get_series);
        (&new.vendor, get_series(new), new.arch) == (&old.vendor, get_series(old), old.arch)
            && old.socs.iter().all(|soc| new.socs.contains(soc))
    }

    pub(crate) fn format_cell(&self) -> String {
        format_cell_name(&self.identity)
    }
}

/// Identifies a package within its release.
pub(crate) fn format_cell_name(identity: &PackageIdentity) -> String {
    let socs = if identity.socs.is_empty() { "any SoC".into() } else { identity.socs.join(", ") };
    let (cann, arch) = (format_or_any(identity.cann.as_ref()), format_or_any(identity.arch));
    format!("{} for {socs} with CANN {cann} on {arch}", identity.vendor)
}
