//! A single pass over the files of a tree: digests, ELF headers, operators and kernels.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    ElfInfo, LibraryVersion, OpsInfoSection, VendorTree, VendorTreeNode, VersionInfo, layout, parse_ops_info_sections,
};
use crate::digest::Digest;
use crate::target::Arch;

/// The placeholder SoC name of an AI CPU operator, which runs on any SoC.
pub const AI_CPU_SOC: &str = "aicpu";

#[derive(Debug, Default)]
pub struct TreeScan {
    /// Regular files, by path.
    pub files: BTreeMap<String, ScannedFile>,
    /// By SoC, then operator type.
    pub operators: BTreeMap<String, BTreeMap<String, OpsInfoSection>>,
    /// By the path of the kernel's JSON.
    pub kernels: BTreeMap<String, ScannedKernel>,
    pub version_info: Option<VersionInfo>,
    /// JSON files that a loader would fail to read, each with the reason.
    pub unreadable_files: Vec<(String, String)>,
}

#[derive(Debug)]
pub struct ScannedFile {
    pub size_bytes: u64,
    pub sha256: Digest,
    /// A fast checksum, to verify that a second read returns the same bytes.
    pub crc32: u32,
    pub elf: Option<ElfInfo>,
}

#[derive(Debug)]
pub struct ScannedKernel {
    pub soc: String,
    pub op_type: String,
    /// The path of its object.
    pub object_path: String,
    pub sha256: Option<String>,
    pub keys: Vec<String>,
    pub tiling_keys: BTreeSet<String>,
    /// `opParaSize`: the size of the largest tiling struct plus 8 bytes.
    pub parameter_bytes: Option<u64>,
}

/// One operator on one SoC.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct OperatorSummary {
    #[serde(rename = "type")]
    pub op_type: String,
    pub soc: String,
    /// The dtypes of the operator's first input.
    pub dtypes: Vec<String>,
    #[serde(rename = "binaries")]
    pub binary_count: usize,
}

/// The minimum system library versions that the host libraries require.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct MinimumAbi {
    pub glibc: Option<LibraryVersion>,
    pub glibcxx: Option<LibraryVersion>,
}

impl TreeScan {
    pub fn from_tree(tree: &VendorTree) -> Result<Self> {
        let scan_node = |(path, node): (&String, &VendorTreeNode)| match node {
            VendorTreeNode::File { source, .. } => Ok(Self::from_file(path, &source.read_bytes()?)),
            _ => Ok(Self::default()),
        };
        Ok(Self::from_parts(tree.nodes.par_iter().map(scan_node).collect::<Result<Vec<_>>>()?))
    }

    pub fn from_file(path: &str, bytes: &[u8]) -> Self {
        let mut scan = Self::default();
        let (size, crc32) = (bytes.len() as u64, crc32fast::hash(bytes));
        let scanned_file =
            ScannedFile { size_bytes: size, sha256: Digest::from_bytes(bytes), crc32, elf: ElfInfo::parse(bytes).ok() };
        scan.files.insert(path.into(), scanned_file);
        if let Err(error) = scan.parse_file(path, bytes) {
            scan.unreadable_files.push((path.into(), format!("{error:#}")));
        }
        scan
    }

    /// `parts` are in the order of their paths.
    pub fn from_parts(parts: impl IntoIterator<Item = Self>) -> Self {
        let mut merged_scan = Self::default();
        for part in parts {
            merged_scan.files.extend(part.files);
            merged_scan.kernels.extend(part.kernels);
            merged_scan.unreadable_files.extend(part.unreadable_files);
            merged_scan.version_info = merged_scan.version_info.or(part.version_info);
            for (soc, operators) in part.operators {
                merged_scan.operators.entry(soc).or_default().extend(operators);
            }
        }
        merged_scan
    }

    fn parse_file(&mut self, path: &str, bytes: &[u8]) -> Result<()> {
        if path == layout::VERSION_INFO {
            self.version_info = Some(VersionInfo::parse(bytes));
        } else if let Some(soc) =
            layout::parse_ops_info_path(path).or((path == layout::AI_CPU_CONFIG).then_some(AI_CPU_SOC))
        {
            self.operators.insert(soc.into(), parse_ops_info_sections(bytes)?);
        } else if let Some((soc, _)) = layout::parse_kernel_path(path).filter(|_| path.ends_with(".json")) {
            let json: Value = serde_json::from_slice(bytes)?;
            if json.get("binFileName").is_some() {
                self.kernels.insert(path.into(), ScannedKernel::read(soc, path, &json)?);
            }
        }
        Ok(())
    }

    pub fn list_socs(&self) -> Vec<String> {
        let socs: BTreeSet<&String> =
            self.operators.keys().chain(self.kernels.values().map(|kernel| &kernel.soc)).collect();
        socs.into_iter().filter(|soc| *soc != AI_CPU_SOC).cloned().collect()
    }

    pub(crate) fn iter_host_libraries(&self) -> impl Iterator<Item = (&String, Option<&ElfInfo>)> {
        self.files
            .iter()
            .filter(|(path, _)| layout::is_host_library(path))
            .map(|(path, file)| (path, file.elf.as_ref()))
    }

    pub fn get_op_api_library(&self) -> Option<&ElfInfo> {
        self.files.get(layout::OP_API_LIBRARY)?.elf.as_ref()
    }

    /// Returns the architecture of the aclnn library, or else the only architecture of the host libraries.
    pub fn detect_arch(&self) -> Option<Arch> {
        let archs: BTreeSet<Arch> = self.iter_host_libraries().filter_map(|(_, elf)| elf?.get_arch()).collect();
        self.get_op_api_library().and_then(ElfInfo::get_arch).or(archs.first().copied().filter(|_| archs.len() == 1))
    }

    pub fn compute_minimum_abi(&self) -> MinimumAbi {
        // An emulated package's kernels are host libraries too.
        let kernels = self.kernels.values().map(|kernel| self.files.get(&kernel.object_path)?.elf.as_ref());
        let arch = self.detect_arch();
        let loaded_libraries = self.iter_host_libraries().map(|(_, elf)| elf).chain(kernels).flatten();
        let loaded_libraries: Vec<&ElfInfo> =
            loaded_libraries.filter(|elf| arch.is_none() || elf.get_arch() == arch).collect();
        MinimumAbi {
            glibc: loaded_libraries.iter().filter_map(|elf| elf.glibc.clone()).max(),
            glibcxx: loaded_libraries.iter().filter_map(|elf| elf.glibcxx.clone()).max(),
        }
    }

    /// Sorted by operator type, then SoC.
    pub fn summarize_operators(&self) -> Vec<OperatorSummary> {
        let mut binaries: BTreeMap<(&str, &str), usize> = BTreeMap::new();
        for (soc, operators) in &self.operators {
            binaries.extend(operators.keys().map(|op_type| ((op_type.as_str(), soc.as_str()), 0)));
        }
        for kernel in self.kernels.values() {
            *binaries.entry((&kernel.op_type, &kernel.soc)).or_default() += 1;
        }
        let create_summary = |((op_type, soc), binaries): ((&str, &str), usize)| {
            let dtype_list = self.operators.get(soc).and_then(|operators| operators.get(op_type)?.get("input0.dtype"));
            let dtypes: indexmap::IndexSet<&str> =
                dtype_list.iter().flat_map(|list| list.split(',')).map(str::trim).collect();
            let dtypes = dtypes.into_iter().map(str::to_owned).collect();
            OperatorSummary { op_type: op_type.into(), soc: soc.into(), dtypes, binary_count: binaries }
        };
        binaries.into_iter().map(create_summary).collect()
    }
}

impl ScannedKernel {
    fn read(soc: &str, path: &str, json: &Value) -> Result<Self> {
        let name = json["binFileName"].as_str().context("`binFileName` is not text")?;
        let directory = path.rsplit_once('/').map_or("", |(directory, _)| directory);
        let to_array = |value: &'_ Value| value.as_array().cloned().unwrap_or_else(|| vec![value.clone()]);
        let parse_tiling_key = |entry: &Value| match &entry["tilingKey"] {
            Value::Number(key) => Some(key.to_string()),
            _ => {
                Some(entry["kernelName"].as_str()?.strip_prefix(json["kernelName"].as_str()?)?.trim_matches('_').into())
            }
        };
        Ok(Self {
            soc: soc.into(),
            op_type: name.split('_').next().unwrap_or(name).into(),
            object_path: format!("{directory}/{name}{}", json["binFileSuffix"].as_str().unwrap_or(".o")),
            sha256: json["sha256"].as_str().map(str::to_owned),
            keys: to_array(&json["supportInfo"]["simplifiedKey"])
                .iter()
                .filter_map(Value::as_str)
                .map(Into::into)
                .collect(),
            tiling_keys: to_array(&json["kernelList"]).iter().filter_map(parse_tiling_key).collect(),
            parameter_bytes: json["opParaSize"].as_u64(),
        })
    }
}
