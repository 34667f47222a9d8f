//! The data that verifies an operator outside its workspace, and the cases file that stores it.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use omni_core::digest::Digest;
use omni_core::opp::OpInfo;
use serde::{Deserialize, Serialize};

use crate::workspace::VerifySpec;
use crate::workspace::python::OperatorKind;
use crate::workspace::shape::{Precondition, TensorShape};

/// Appended to a package's file name to form the name of its cases file.
pub(crate) const CASES_SUFFIX: &str = ".cases.json";

/// One operator of one package.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct VerificationSuite {
    /// The manifest's name.
    pub name: String,
    pub info: OpInfo,
    pub shapes: BTreeMap<String, TensorShape>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub preconditions: Vec<Precondition>,
    /// With only the cases that the package's CANN release can run.
    pub spec: VerifySpec,
    pub reference: Option<ReferenceSources>,
    pub kind: OperatorKind,
    pub has_kernel: bool,
    /// The manifest compiles only some of the kernel's tiling keys.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_key_subset: bool,
    /// Its aclnn functions are hand-written, which the emulator replaces with generated ones.
    pub hand_written_api: bool,
    /// The `opFile` of each kernel that a call may launch: its own, and those of the operators that it depends on.
    pub kernels: Vec<String>,
}

impl VerificationSuite {
    pub(crate) fn matches_name(&self, name: &str) -> bool {
        self.name == name || self.info.op_type == name
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ReferenceSources {
    pub entry: String,
    /// By source path: the entry, and what it includes or imports.
    pub files: BTreeMap<String, String>,
}

/// The sidecar file that `build` writes so that another host can verify a package. Its references are executable code.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct CasesFile {
    format: u32,
    pub package_sha256: Digest,
    pub operators: Vec<VerificationSuite>,
}

impl CasesFile {
    const FORMAT: u32 = 1;

    pub fn new(package_sha256: Digest, operators: Vec<VerificationSuite>) -> Self {
        Self { format: Self::FORMAT, package_sha256, operators }
    }

    /// Takes `bytes`, so that the caller parses exactly the data whose signature it verified.
    pub fn parse(bytes: &[u8], path: &Path) -> Result<Self> {
        omni_core::files::parse_versioned_json(bytes, path.display(), Self::FORMAT)
    }
}
