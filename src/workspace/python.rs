//! The manifest tables for Triton operators, PyPTO operators and generated data files.

use std::collections::BTreeMap;

use omni_core::opp::AttrValue;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::shape::DimensionValues;
use super::verify_spec::CaseSpec;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OperatorKind {
    /// An operator that CANN loads.
    #[default]
    Ascendc,
    /// Triton kernels, compiled ahead of time.
    Triton,
    /// PyPTO source, checked to compile.
    Pypto,
    /// No operator: only the files of `[[generate]]`.
    Data,
}

/// Where a Triton or PyPTO operator is defined.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PythonSpec {
    /// The module in the operator's directory, without `.py` [default: the manifest's name].
    pub module: Option<String>,
    /// Takes the inputs, the outputs, and the attributes by name [default: the manifest's name].
    pub function: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TritonSpec {
    pub kernels: Vec<TritonKernel>,
}

/// A `@triton.jit` function of the module. It is compiled for each combination of dtypes and set of constexprs.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TritonKernel {
    pub name: String,
    /// Types of arguments, such as `i32`, `*fp32`, or `*x` for a pointer to the dtype of the tensor `x`.
    /// An argument that is named like a tensor needs none.
    #[serde(default)]
    pub signature: BTreeMap<String, String>,
    #[serde(default)]
    pub constexprs: Vec<BTreeMap<String, AttrValue>>,
    /// Options of the compiler, such as `multibuffer`.
    #[serde(default)]
    pub options: BTreeMap<String, AttrValue>,
}

/// The call that PyPTO must compile, for each combination of dtypes.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PyptoSpec {
    /// The size of each name in the tensors' shapes.
    pub dims: DimensionValues,
    /// Values of attributes. Attributes that are not listed use their defaults.
    pub attrs: BTreeMap<String, AttrValue>,
}

/// A Python script that runs once for each SoC, as `script SOC.json OUTPUT args...`.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GeneratorSpec {
    pub script: String,
    /// The name of the file or directory that it makes, which ships as `data/<manifest name>/<output>`.
    pub output: String,
    #[serde(default)]
    pub args: Vec<String>,
    /// Other files that it reads; globs are allowed. The `.py` files of the operator's directory are always there.
    #[serde(default)]
    pub inputs: Vec<String>,
}

/// The validated Python settings of one manifest. Paths are source paths.
#[derive(Debug, Clone, Default)]
pub struct PythonSettings {
    pub kind: OperatorKind,
    pub module: String,
    pub function: String,
    /// Every `.py` file in the operator's directory, if any Python runs.
    pub files: Vec<String>,
    pub kernels: Vec<TritonKernel>,
    pub pypto: CaseSpec,
    pub generators: Vec<GeneratorSpec>,
}
