//! The differences between two packages, and whether they can break callers of the old one.

mod change;
mod headers;
mod signature;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use anyhow::Result;
use change::{BREAKING, COMPATIBLE, ChangeSet, format_or_none};
pub use change::{ChangeArea, PackageChange};
use omni_core::opp::{OpsInfoSection, ScannedKernel, layout, parse_series};
use serde::{Deserialize, Serialize};

use crate::{PackageIdentity, VendorContents};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PackageDiff {
    pub from: PackageIdentity,
    pub to: PackageIdentity,
    /// Whether any change is breaking.
    #[serde(rename = "breaking")]
    pub is_breaking: bool,
    /// Sorted with the breaking changes first.
    pub changes: Vec<PackageChange>,
}

impl PackageDiff {
    pub fn from_contents(old: &VendorContents, new: &VendorContents) -> Result<Self> {
        let mut changes = ChangeSet::default();
        changes.diff_platform(old, new);
        changes.diff_operators(old, new);
        changes.diff_exports(old, new);
        headers::diff_prototypes(&mut changes, old, new)?;
        headers::diff_tiling(&mut changes, old, new)?;
        changes.diff_files(old, new);
        let mut changes = Vec::from_iter(changes.0);
        changes.sort_by_key(|change| !change.is_breaking);
        let is_breaking = changes.iter().any(|change| change.is_breaking);
        Ok(Self { from: old.identity.clone(), to: new.identity.clone(), is_breaking, changes })
    }
}

impl ChangeSet {
    fn diff_platform(&mut self, old: &VendorContents, new: &VendorContents) {
        let (old_identity, new_identity) = (&old.identity, &new.identity);
        let (old_abi, new_abi) = (old.scan.compute_minimum_abi(), new.scan.compute_minimum_abi());
        let compilers =
            [old_identity, new_identity].map(|identity| identity.compiler_version.as_deref().and_then(parse_series));
        let properties = [
            ("vendor", old_identity.vendor.clone(), new_identity.vendor.clone(), BREAKING),
            (
                "compiler version",
                format_or_none(&old_identity.compiler_version),
                format_or_none(&new_identity.compiler_version),
                compilers[0] != compilers[1],
            ),
            (
                "architecture",
                format_or_none(&old_identity.arch),
                format_or_none(&new_identity.arch),
                new_identity.arch.is_some(),
            ),
            (
                "glibc floor",
                format_or_none(&old_abi.glibc),
                format_or_none(&new_abi.glibc),
                new_abi.glibc > old_abi.glibc,
            ),
            (
                "libstdc++ floor",
                format_or_none(&old_abi.glibcxx),
                format_or_none(&new_abi.glibcxx),
                new_abi.glibcxx > old_abi.glibcxx,
            ),
            ("emulated", old_identity.emulated.to_string(), new_identity.emulated.to_string(), BREAKING),
        ];
        for (name, old_value, new_value, is_breaking) in
            properties.into_iter().filter(|property| property.1 != property.2)
        {
            self.add_change(
                is_breaking,
                ChangeArea::Platform,
                "package",
                format!("{name}: {old_value} -> {new_value}"),
            );
        }
        self.diff_sets(
            ChangeArea::Platform,
            "package",
            "the SoC",
            &old_identity.socs.iter().collect(),
            &new_identity.socs.iter().collect(),
        );
    }

    fn diff_operators(&mut self, old: &VendorContents, new: &VendorContents) {
        let (old_operators, new_operators) = (collect_operators(old), collect_operators(new));
        for (key @ (op_type, soc), old_operator) in &old_operators {
            let Some(new_operator) = new_operators.get(key) else {
                self.add_change(BREAKING, ChangeArea::Operator, op_type, format!("is removed from {soc}"));
                continue;
            };
            if let (Some(old_section), Some(new_section)) = (old_operator.section, new_operator.section) {
                signature::diff_signature(self, op_type, old_section, new_section);
            }
            self.diff_kernels(op_type, soc, (old, old_operator), (new, new_operator));
        }
        for (op_type, soc) in new_operators.keys().filter(|key| !old_operators.contains_key(key)) {
            self.add_change(COMPATIBLE, ChangeArea::Operator, op_type, format!("is added for {soc}"));
        }
    }

    fn diff_kernels(
        &mut self,
        op_type: &str,
        soc: &str,
        old: (&VendorContents, &OperatorContents),
        new: (&VendorContents, &OperatorContents),
    ) {
        let [old_kernels, new_kernels] =
            [old, new].map(|(contents, operator)| KernelSummary::from_operator(contents, operator));
        let changed_count = old_kernels
            .digests
            .iter()
            .filter(|(name, digest)| new_kernels.digests.get(*name).is_some_and(|new| new != *digest))
            .count();
        let count_missing = |source: &KernelSummary, target: &KernelSummary| {
            source.digests.keys().filter(|name| !target.digests.contains_key(*name)).count()
        };
        for (count, verb) in [
            (changed_count, "changed"),
            (count_missing(&new_kernels, &old_kernels), "added"),
            (count_missing(&old_kernels, &new_kernels), "removed"),
        ] {
            if count > 0 {
                self.add_change(
                    COMPATIBLE,
                    ChangeArea::Kernel,
                    op_type,
                    format!("{} {verb} for {soc}", omni_core::format_count(count, "kernel")),
                );
            }
        }
        if let Some(key) = old_kernels.keys.difference(&new_kernels.keys).next() {
            self.add_change(
                BREAKING,
                ChangeArea::Kernel,
                op_type,
                format!("no kernel for {soc} serves `{key}` any more"),
            );
        }
        if old_kernels.digests.is_empty() || new_kernels.digests.is_empty() {
            return;
        }
        // The tiling library that picks a key ships with the kernels, so callers never see these.
        for (verb, keys) in [
            ("drops", &old_kernels.tiling_keys - &new_kernels.tiling_keys),
            ("adds", &new_kernels.tiling_keys - &old_kernels.tiling_keys),
        ] {
            if !keys.is_empty() {
                self.add_change(
                    COMPATIBLE,
                    ChangeArea::Kernel,
                    op_type,
                    format!("{verb} the tiling keys {}", format_truncated_list(keys)),
                );
            }
        }
        if let (Some(old_bytes), Some(new_bytes)) = (old_kernels.tiling_data_bytes, new_kernels.tiling_data_bytes)
            && old_bytes != new_bytes
        {
            self.add_change(
                BREAKING,
                ChangeArea::Tiling,
                op_type,
                format!("tiling data: {old_bytes} -> {new_bytes} bytes"),
            );
        }
        for (name, old_bytes) in &old_kernels.struct_sizes {
            if let Some(new_bytes) = new_kernels.struct_sizes.get(name).filter(|new_bytes| *new_bytes != old_bytes) {
                self.add_change(
                    BREAKING,
                    ChangeArea::Tiling,
                    op_type,
                    format!("`{name}`: {old_bytes} -> {new_bytes} bytes"),
                );
            }
        }
    }

    fn diff_exports(&mut self, old: &VendorContents, new: &VendorContents) {
        let [old_symbols, new_symbols] = [old, new]
            .map(|contents| contents.scan.get_op_api_library().map(|elf| elf.exports.clone()).unwrap_or_default());
        self.diff_sets(ChangeArea::Symbol, "libcust_opapi.so", "the symbol", &old_symbols, &new_symbols);
    }

    /// Reports the changed files that no other comparison covers.
    fn diff_files(&mut self, old: &VendorContents, new: &VendorContents) {
        let [old_files, new_files] = [old, new].map(|contents| {
            contents
                .build_metadata()
                .files
                .into_iter()
                .map(|entry| (entry.path, entry.kind))
                .collect::<BTreeMap<_, _>>()
        });
        let paths: BTreeSet<&String> = old_files
            .keys()
            .chain(new_files.keys())
            .filter(|path| old_files.get(*path) != new_files.get(*path))
            .collect();
        let is_reported = |path: &str| {
            path == layout::VERSION_INFO || (path.ends_with(".o") && layout::parse_kernel_path(path).is_some())
        };
        // A link and a copy of its target are the same to a loader.
        let get_digest = |contents: &VendorContents, path| {
            Some(contents.scan.files.get(&contents.tree.resolve_symlinks(path)?)?.sha256)
        };
        let paths = paths
            .into_iter()
            .filter(|path| get_digest(old, path).is_none() || get_digest(old, path) != get_digest(new, path));
        let (libraries, other_paths): (Vec<_>, Vec<_>) =
            paths.filter(|path| !is_reported(path)).partition(|path| path.ends_with(".so"));
        for path in libraries {
            let verb = if !new_files.contains_key(path) {
                "is removed"
            } else if old_files.contains_key(path) {
                "changed"
            } else {
                "is added"
            };
            self.add_change(!new_files.contains_key(path), ChangeArea::Files, get_file_name(path), verb.into());
        }
        if !other_paths.is_empty() {
            let detail = format!(
                "{} changed: {}",
                omni_core::format_count(other_paths.len(), "other file"),
                format_truncated_list(other_paths.iter().map(|path| get_file_name(path)))
            );
            self.add_change(COMPATIBLE, ChangeArea::Files, "package", detail);
        }
    }
}

#[derive(Default)]
struct OperatorContents<'a> {
    section: Option<&'a OpsInfoSection>,
    kernels: Vec<&'a ScannedKernel>,
}

/// By operator type and SoC family.
fn collect_operators(contents: &VendorContents) -> BTreeMap<(&str, String), OperatorContents<'_>> {
    let mut operators: BTreeMap<_, OperatorContents> = BTreeMap::new();
    let families: BTreeMap<String, String> =
        contents.scan.list_socs().into_iter().map(|soc| (soc.clone(), super::get_soc_family(&soc))).collect();
    let get_family = |soc: &String| families.get(soc).unwrap_or(soc).clone();
    for (soc, sections) in &contents.scan.operators {
        for (op_type, section) in sections {
            operators.entry((op_type.as_str(), get_family(soc))).or_default().section = Some(section);
        }
    }
    for kernel in contents.scan.kernels.values() {
        operators.entry((kernel.op_type.as_str(), get_family(&kernel.soc))).or_default().kernels.push(kernel);
    }
    operators
}

/// All the kernels of one operator on one SoC.
#[derive(Default)]
struct KernelSummary {
    digests: BTreeMap<String, omni_core::digest::Digest>,
    keys: BTreeSet<String>,
    tiling_keys: BTreeSet<String>,
    tiling_data_bytes: Option<u64>,
    struct_sizes: BTreeMap<String, u64>,
}

impl KernelSummary {
    fn from_operator(contents: &VendorContents, operator: &OperatorContents) -> Self {
        let mut summary = Self::default();
        for kernel in &operator.kernels {
            let Some(file) = contents.scan.files.get(&kernel.object_path) else { continue };
            summary.digests.insert(get_file_name(&kernel.object_path).into(), file.sha256);
            summary.keys.extend(kernel.keys.iter().cloned());
            summary.tiling_keys.extend(kernel.tiling_keys.iter().cloned());
            summary.tiling_data_bytes =
                summary.tiling_data_bytes.max(kernel.parameter_bytes.map(|size| size.saturating_sub(8)));
            summary.struct_sizes.extend(file.elf.iter().flat_map(|elf| elf.tiling_sizes.clone()));
        }
        summary
    }
}

fn get_file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Joins the first four items, followed by `...` if there are more.
fn format_truncated_list(items: impl IntoIterator<Item = impl Display>) -> String {
    let mut items: Vec<String> = items.into_iter().take(5).map(|item| item.to_string()).collect();
    if let Some(last_item) = items.get_mut(4) {
        *last_item = "...".into();
    }
    items.join(", ")
}
