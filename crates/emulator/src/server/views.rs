//! Decides how each non-contiguous view reaches the kernel, as CANN's `libnnopbase.so` does.

use std::collections::HashSet;

use super::arguments::{BoundArguments, BoundTensor, ParameterTensors, is_plain_format};
use super::protocol::{AclnnStatus, DeviceReply};
use crate::device::{FaultKind, KernelFault};
use crate::host::ContiguityPolicy;

/// Whether `tensor` has elements that are not in row-major order without gaps.
pub fn is_strided(tensor: &BoundTensor) -> bool {
    let view = tensor.view.filter(|_| tensor.operand.size_bytes > 0 && is_plain_format(tensor.operand.format));
    view.is_some_and(|view| {
        let mut axes = view.dims.iter().zip(&view.strides).rev().filter(|(dim, _)| **dim != 1);
        axes.try_fold(1, |expected, (dim, stride)| (*stride == expected).then_some(expected * dim)).is_none()
    })
}

fn has_strided_tensor(tensors: &ParameterTensors) -> bool {
    tensors.iter().flatten().any(is_strided)
}

#[derive(Default)]
pub struct ViewHandling {
    /// The parameters for which the kernel gets the address of the first element, and no contiguous copy.
    pub uncopied_names: HashSet<String>,
    pub warnings: Vec<KernelFault>,
}

impl ViewHandling {
    pub fn is_needed(call: &BoundArguments) -> bool {
        call.inputs.iter().chain(&call.outputs).any(has_strided_tensor)
    }

    pub fn decide(call: &BoundArguments, policy: &ContiguityPolicy) -> Result<Self, DeviceReply> {
        let (op_type, inputs) = (&call.op_info.op_type, &call.op_info.inputs);
        let mut handling = Self::default();
        for (input, _) in inputs.iter().zip(&call.inputs).filter(|(_, tensors)| has_strided_tensor(tensors)) {
            if policy.ignored_inputs.contains(&input.name) {
                handling.uncopied_names.insert(input.name.clone());
            } else if !policy.copies_inputs {
                return Err(AclnnStatus::Internal.with_message(format!(
                    "The input `{}` of {op_type} is not contiguous, and the definition has neither \
                     `AutoContiguous` nor `IgnoreContiguous`",
                    input.name
                )));
            }
        }
        for (output, tensors) in call.op_info.outputs.iter().zip(&call.outputs) {
            if has_strided_tensor(tensors) && !inputs.iter().any(|input| input.name == output.name) {
                let message = format!(
                    "The output `{}` of {op_type} is not contiguous. CANN ignores the strides of an output, so the \
                     kernel writes it as a contiguous tensor; pass a contiguous one",
                    output.name
                );
                handling.uncopied_names.insert(output.name.clone());
                handling.warnings.push(KernelFault { rule: FaultKind::Launch, message, site: None, core: None });
            }
        }
        Ok(handling)
    }
}
