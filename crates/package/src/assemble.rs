//! The last step of a build: completes the vendor tree from the compiled files, and packs it into a `.run`.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use omni_core::opp;
use omni_core::opp::{DeclaredOperator, TilingLayouts, TreeAudit, TreeScan, VendorTree, VendorTreeNode, layout};
use serde::{Deserialize, Serialize};

use crate::{BlockCache, Compression, PackageIdentity, PackageMetadata, get_soc_family};

/// The input of `omni-pack step pack`, which packs the directory `tree`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PackSpec {
    /// With one SoC, an architecture and a compiler version.
    pub identity: PackageIdentity,
    pub operators: Vec<DeclaredOperator>,
    pub compression: Compression,
    /// The path of the `.run`.
    pub output: String,
}

impl PackSpec {
    /// Packs `tree` in `work_directory`, to which the spec's paths are relative. Returns the audit's warnings.
    pub fn write_package(&self, work_directory: &Path, block_cache: Option<&BlockCache>) -> Result<Vec<String>> {
        let identity = &self.identity;
        let ([soc], Some(arch), Some(1..)) =
            (identity.socs.as_slice(), identity.arch, identity.compiler_version.as_ref().map(String::len))
        else {
            bail!("A built package needs one SoC, an architecture and a compiler version");
        };
        let mut tree = VendorTree::read(&work_directory.join("tree"))?;
        // A toolkit may use an alias of the SoC's name.
        let directories = tree
            .nodes
            .keys()
            .filter_map(|path| layout::parse_ops_info_path(path).or_else(|| Some(layout::parse_kernel_path(path)?.0)));
        let soc = &directories.take(1).find(|directory| get_soc_family(directory) == *soc).unwrap_or(soc).to_owned();
        self.add_descriptions(&mut tree, soc)?;
        if tree.nodes.contains_key(&layout::get_tiling_library_path(arch)) {
            tree.nodes
                .insert(layout::TILING_LINK.into(), VendorTreeNode::Symlink(layout::get_tiling_link_target(arch)));
        }

        let scan = TreeScan::from_tree(&tree)?;
        let mut audit = TreeAudit::from_tree(&tree, &scan, identity.emulated)?;
        audit.check_declared_operators(&scan, soc, &self.operators);
        let warnings = audit.into_warnings()?;
        if let Some(library_arch) = scan.detect_arch() {
            ensure!(library_arch == arch, "The libraries are built for {library_arch}, but the package is for {arch}");
        }
        let metadata =
            PackageMetadata::from_tree(identity.clone(), &tree, &scan, self.read_tiling_layouts(work_directory)?);
        super::write_package(
            &work_directory.join(&self.output),
            &tree,
            &scan,
            &metadata,
            self.compression,
            block_cache,
        )?;
        Ok(warnings)
    }

    fn add_descriptions(&self, tree: &mut VendorTree, soc: &str) -> Result<()> {
        let iter_infos = || self.operators.iter().map(|operator| &operator.info);
        iter_infos().try_for_each(|info| info.check_columns())?;
        tree.insert_file(layout::VERSION_INFO, self.identity.to_version_info().to_string());
        // A real toolkit's own ops-info may hold keys that a manifest cannot.
        if !tree.nodes.contains_key(&layout::get_ops_info_path(soc)) {
            let kernel_operators = self.operators.iter().filter(|operator| operator.has_kernel);
            tree.insert_file(
                layout::get_ops_info_path(soc),
                opp::format_ops_info_json(kernel_operators.map(|operator| &operator.info)),
            );
        }
        tree.insert_file(
            layout::SUPPORTED_OPS,
            opp::format_supported_ops_json(iter_infos().map(|info| info.op_type.as_str())),
        );
        for (path, kernel) in tree.read_kernel_jsons()?.into_values().flatten() {
            tree.insert_file(
                format!("{}/{path}", layout::KERNEL_DIRECTORY),
                opp::format_packaged_kernel_json(&path, &kernel)?,
            );
        }
        tree.rebuild_indexes()
    }

    fn read_tiling_layouts(&self, work_directory: &Path) -> Result<BTreeMap<String, TilingLayouts>> {
        let mut tiling = BTreeMap::new();
        for operator in self.operators.iter().filter(|operator| !operator.tiling_sources.is_empty()) {
            let read_source =
                |path| Ok(String::from_utf8_lossy(&fs_err::read(work_directory.join(path))?).into_owned());
            let sources: Vec<String> = operator.tiling_sources.iter().map(read_source).collect::<Result<_>>()?;
            tiling.insert(operator.info.op_type.clone(), opp::parse_tiling_layouts(sources.iter().map(String::as_str)));
        }
        Ok(tiling)
    }
}
