//! The arguments and results of a call into an operator's host code.

use omni_core::opp::{AttrType, AttrValue, DType, TensorFormat};
use omni_core::target::Soc;
use serde::{Deserialize, Serialize};

/// The tensor metadata that host code receives.
#[derive(Debug, Clone)]
pub struct HostOperand {
    pub dims: Vec<i64>,
    pub storage_dims: Vec<i64>,
    pub dtype: DType,
    pub format: TensorFormat,
    pub size_bytes: usize,
    /// The tensor's data; `Some` only for a value-dependent input or a data dependency.
    pub values: Option<Vec<u8>>,
}

/// The outputs of a tiling function.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct TilingResult {
    pub key: u64,
    pub block_dim: u32,
    pub workspace_size: u64,
    pub data: Vec<u8>,
}

/// One call of an operator. Each parameter maps to one tensor, one `None` (absent), or a tensor list.
pub struct HostCall<'a> {
    pub op_type: &'a str,
    pub soc: &'a Soc,
    pub inputs: Vec<Vec<Option<&'a HostOperand>>>,
    pub outputs: Vec<Vec<Option<&'a HostOperand>>>,
    pub attrs: &'a [(AttrType, AttrValue)],
    pub is_deterministic: bool,
}

/// The inferred shape and dtype of one output; `None` if there is no inference function or the tensor is absent.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct InferredOutput {
    pub shape: Option<Vec<i64>>,
    pub dtype: Option<DType>,
}
