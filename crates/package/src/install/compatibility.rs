//! Checks a package's compatibility with a node, and selects the best of several packages.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Result, anyhow, bail};
use omni_core::error::Hint;
use omni_core::opp::loader_rules::{find_aicpu_name_problem, find_kernel_path_problem};
use omni_core::opp::{AI_CPU_SOC, MinimumAbi, is_abi_compatible, parse_series};
use serde::{Deserialize, Serialize};

use super::{ForcedChecks, InstallCheck, Libstdcxx, NodeInfo};
use crate::{PackageIdentity, PackageMetadata};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Incompatibility {
    pub check: InstallCheck,
    pub message: String,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CompatibilityReport {
    #[serde(rename = "misfits")]
    pub incompatibilities: Vec<Incompatibility>,
    /// What could not be checked, and why.
    #[serde(rename = "unchecked")]
    pub skipped_checks: Vec<String>,
}

impl CompatibilityReport {
    pub fn evaluate(node: &NodeInfo, identity: &PackageIdentity, abi: &MinimumAbi) -> Self {
        let mut report = Self::default();
        if !identity.emulated {
            report.check_soc(node, &identity.socs);
            report.check_cann(node, identity.compiler_version.as_deref().filter(|version| !version.is_empty()));
        } else if let Some(cann) = &node.cann {
            let home = cann.home.display();
            report.add_incompatibility(
                InstallCheck::Emulated,
                format!("This package is emulated: no NPU can run its kernels, and {home} is a real CANN"),
            );
        }
        if let Some(arch) = identity.arch.filter(|arch| arch.name() != node.arch) {
            report.add_incompatibility(
                InstallCheck::Arch,
                format!("The package is for {arch}, but this node is {}", node.arch),
            );
        }
        report.check_libraries(node, abi);
        report
    }

    /// [`Self::evaluate`] and [`Self::check_loader_rules`].
    pub(super) fn evaluate_at_path(node: &NodeInfo, metadata: &PackageMetadata, vendor_directory: &Path) -> Self {
        let mut report = Self::evaluate(node, &metadata.identity, &metadata.abi);
        report.check_loader_rules(
            node.cann.as_ref().and_then(|cann| cann.version.as_ref()),
            metadata,
            vendor_directory,
        );
        report
    }

    /// The rules of CANN's loader for the tree of `metadata` at `vendor_directory`.
    ///
    /// They depend on `cann_version`, or on the package's compiler version if there is no CANN.
    pub(super) fn check_loader_rules(
        &mut self,
        cann_version: Option<&String>,
        metadata: &PackageMetadata,
        vendor_directory: &Path,
    ) {
        let identity = &metadata.identity;
        let versions = [cann_version, identity.compiler_version.as_ref()];
        let version = versions.into_iter().flatten().find(|version| parse_series(version).is_some());
        let Some(version) = version.filter(|_| !identity.emulated) else { return };
        if metadata.operators.iter().any(|operator| operator.soc != AI_CPU_SOC)
            && let Some(message) = find_kernel_path_problem(version, vendor_directory)
        {
            self.add_incompatibility(InstallCheck::KernelPath, message);
        }
        let vendor = vendor_directory.file_name().unwrap_or_default().to_string_lossy();
        let has_file = |path: &str| metadata.files.iter().any(|entry| entry.path == path);
        if let Some(message) = find_aicpu_name_problem(version, &vendor, has_file) {
            self.add_incompatibility(InstallCheck::AicpuName, message);
        }
    }

    pub(super) fn add_incompatibility(&mut self, check: InstallCheck, message: String) {
        self.incompatibilities.push(Incompatibility { check, message });
    }

    /// Fails with every incompatibility whose check is not in `force`.
    pub(crate) fn require_compatible(&self, force: ForcedChecks) -> Result<()> {
        let blocking_failures: Vec<&Incompatibility> =
            self.incompatibilities.iter().filter(|incompatibility| !force.contains(incompatibility.check)).collect();
        if blocking_failures.is_empty() {
            return Ok(());
        }
        let hint = if blocking_failures.iter().any(|incompatibility| incompatibility.check == InstallCheck::Emulated) {
            "Build it with a CANN toolkit".to_owned()
        } else {
            let checks: ForcedChecks =
                self.incompatibilities.iter().map(|incompatibility| incompatibility.check).collect();
            format!("`--force={checks}` overrides these checks")
        };
        let messages: Vec<&str> = blocking_failures.iter().map(|incompatibility| &*incompatibility.message).collect();
        Err(anyhow!(messages.join("\n  ")).with_hint(hint))
    }

    /// Returns a warning for each overridden or skipped check.
    pub(super) fn list_warnings(&self) -> Vec<String> {
        let override_warnings = self
            .incompatibilities
            .iter()
            .map(|incompatibility| format!("{} (overridden by --force)", incompatibility.message));
        override_warnings.chain(self.skipped_checks.iter().cloned()).collect()
    }

    fn check_soc(&mut self, node: &NodeInfo, socs: &[String]) {
        let package_socs = socs.join(" ");
        match &node.soc {
            _ if socs.is_empty() => {}
            Some(soc) if socs.contains(soc) => {}
            Some(soc) => self.add_incompatibility(
                InstallCheck::Soc,
                format!("The package is for {package_socs}, but this node has {soc}"),
            ),
            None if node.has_unknown_chip => {
                let message =
                    format!("The package is for {package_socs}, but this node's SoC is unknown: {}", node.chip);
                self.add_incompatibility(InstallCheck::Soc, message);
            }
            None => self
                .skipped_checks
                .push(format!("The SoC was not checked: {}. The package is for {package_socs}", node.chip)),
        }
    }

    fn check_libraries(&mut self, node: &NodeInfo, abi: &MinimumAbi) {
        match (&abi.glibc, &node.glibc) {
            (Some(minimum_version), Some(node_version)) if node_version < minimum_version => {
                self.add_incompatibility(
                    InstallCheck::Glibc,
                    format!("The package needs glibc {minimum_version}, but this node has {node_version}"),
                );
            }
            (Some(minimum_version), None) => {
                self.skipped_checks.push(format!("glibc was not checked: the package needs {minimum_version}"))
            }
            _ => {}
        }
        match (&abi.glibcxx, &node.libstdcxx) {
            (Some(minimum_version), Some(Libstdcxx { path, glibcxx })) if glibcxx < minimum_version => {
                let message =
                    format!("The package needs GLIBCXX_{minimum_version}, but {} has {glibcxx}", path.display());
                self.add_incompatibility(InstallCheck::Libstdcxx, message);
            }
            (Some(minimum_version), None) => {
                self.skipped_checks
                    .push(format!("libstdc++ was not checked: the package needs GLIBCXX_{minimum_version}"));
            }
            _ => {}
        }
    }

    fn check_cann(&mut self, node: &NodeInfo, package_compiler: Option<&str>) {
        let mut skip_check =
            |reason: &str| self.skipped_checks.push(format!("The CANN version was not checked: {reason}"));
        let Some(cann) = &node.cann else {
            return skip_check("no CANN is beside the install path or in the environment");
        };
        let Some(package_compiler) = package_compiler else {
            return skip_check("the package does not name its compiler");
        };
        let (message_prefix, node_version) =
            (format!("The package is from compiler {package_compiler}"), cann.version.as_deref().unwrap_or("unknown"));
        match &cann.abi_range {
            Some(range) if !is_abi_compatible(range, package_compiler) => {
                self.add_incompatibility(
                    InstallCheck::Cann,
                    format!("{message_prefix}, but this CANN ({node_version}) loads only {range}"),
                );
            }
            None if parse_series(package_compiler) != parse_series(node_version) => {
                self.skipped_checks
                    .push(format!("{message_prefix}; this CANN has {node_version}, and states no range"));
            }
            _ => {}
        }
    }
}

/// A package in a directory or a repository.
#[derive(Debug, Clone, Copy)]
pub struct InstallCandidate<'a> {
    pub identity: &'a PackageIdentity,
    pub abi: &'a MinimumAbi,
}

/// Returns the index of the best compatible candidate, or an error with each candidate's incompatibilities.
///
/// Prefers real to emulated and complete to partial, then the newest version, then the compiler nearest to the
/// node's. A selection that depends on an undetected property is an error.
pub fn select_best_candidate(node: &NodeInfo, candidates: &[InstallCandidate]) -> Result<usize> {
    let reports: Vec<CompatibilityReport> = candidates
        .iter()
        .map(|candidate| CompatibilityReport::evaluate(node, candidate.identity, candidate.abi))
        .collect();
    let list_compatible = || (0..candidates.len()).filter(|index| reports[*index].incompatibilities.is_empty());
    let get_identity = |index: usize| candidates[index].identity;
    let format_names = |indexes: &[usize]| {
        indexes.iter().map(|i| format!("\n  {}", get_identity(*i).format_file_name())).collect::<String>()
    };
    let rank_kind = |index| (!get_identity(index).emulated, !get_identity(index).partial);
    let Some(best_kind) = list_compatible().map(rank_kind).max() else {
        let reasons = candidates.iter().zip(&reports).map(|(candidate, report)| {
            let reasons: Vec<&str> =
                report.incompatibilities.iter().map(|incompatibility| incompatibility.message.as_str()).collect();
            format!("\n  {}\n    {}", candidate.identity.format_file_name(), reasons.join("\n    "))
        });
        let error = anyhow!("No package is compatible with this node{}", reasons.collect::<String>());
        bail!(if node.has_unknown_chip && node.soc.is_none() {
            error.with_hint("Name the SoC with `--soc`")
        } else {
            error
        });
    };
    let mut best_indexes: Vec<usize> = list_compatible().filter(|index| rank_kind(*index) == best_kind).collect();
    let create_ambiguity_error = |best_indexes: &[usize], hint: &str| {
        Err(anyhow!("Several packages may be compatible with this node:{}", format_names(best_indexes)).with_hint(hint))
    };
    if best_indexes.iter().map(|index| &get_identity(*index).vendor).collect::<BTreeSet<_>>().len() > 1 {
        return create_ambiguity_error(&best_indexes, "Choose one with `--vendor`");
    }
    let is_soc_ambiguous = node.soc.is_none() || get_identity(best_indexes[0]).emulated;
    if let Some(soc) =
        node.soc.as_ref().filter(|soc| best_indexes.iter().any(|index| get_identity(*index).socs.contains(soc)))
    {
        best_indexes.retain(|index| get_identity(*index).socs.contains(soc));
    } else if is_soc_ambiguous
        && best_indexes.iter().any(|index| get_identity(*index).socs != get_identity(best_indexes[0]).socs)
    {
        return create_ambiguity_error(
            &best_indexes,
            &format!("The SoC was not detected ({}); name it with `--soc`", node.chip),
        );
    }
    let node_version = node.cann.as_ref().and_then(|cann| cann.version.as_deref());
    if node_version.is_none()
        && best_indexes.iter().any(|index| get_identity(*index).cann != get_identity(best_indexes[0]).cann)
    {
        return create_ambiguity_error(
            &best_indexes,
            "No CANN was detected; source its `set_env.sh`, or name its release with `--cann`",
        );
    }
    let compute_rank = |index: &usize| {
        let PackageIdentity { version, compiler_version, cann, .. } = get_identity(*index);
        let (package_series, node_series) =
            (compiler_version.as_deref().and_then(parse_series), node_version.and_then(parse_series));
        // A CANN that states no range still loads packages from its own or an older compiler.
        let is_not_newer = package_series <= node_series;
        let series_proximity = if is_not_newer { Ok(package_series) } else { Err(std::cmp::Reverse(package_series)) };
        (is_not_newer, version, compiler_version.as_deref() == node_version, series_proximity, cann)
    };
    Ok(best_indexes.into_iter().max_by_key(compute_rank).expect("one candidate is compatible"))
}
