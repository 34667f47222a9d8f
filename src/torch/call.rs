//! How the binding passes a function's arguments to aclnn.

use anyhow::{Context, Result};
use omni_core::aclnn::{ArgumentSource, CallSpecArgument, PassingMode};
use omni_core::opp::{AttrType, AttrValue, CType};

use super::function::{TorchFunction, TorchParameterKind};
use crate::workspace::codegen::format_literal;

const POINTER_TYPE: &str = "void *";
const STRING_TYPE: &str = "const char *";

/// C++ for the first phase of one aclnn function.
#[derive(Default)]
pub struct AclnnCallCode {
    /// An `AclnnArgument` initializer for each value that the binding converts.
    pub converted_arguments: Vec<String>,
    /// The C type and the expression of each argument.
    arguments: Vec<(&'static str, String)>,
}

impl AclnnCallCode {
    pub(crate) fn from_function(function: &TorchFunction<'_>) -> Result<Self> {
        let mut call = Self::default();
        let Some((aclnn_name, arguments)) = &function.aclnn_call else { return Ok(call) };
        for CallSpecArgument { source, passing_mode: passing } in arguments {
            let argument = match source {
                ArgumentSource::Null => (POINTER_TYPE, "nullptr".into()),
                ArgumentSource::Literal(value) => format_constant(value, *passing)
                    .with_context(|| format!("`{aclnn_name}`: PyTorch cannot pass the constant {value:?} as the C type in `verify.aclnn.args`"))?,
                ArgumentSource::Attr(name) | ArgumentSource::Tensor(name) => {
                    call.convert_argument(function, name, *passing).with_context(|| {
                        format!("`{aclnn_name}`: PyTorch cannot pass `{name}` as a type other than the one that its manifest declares")
                    })?
                }
            };
            call.arguments.push(argument);
        }
        Ok(call)
    }

    /// A C++ lambda that passes each argument as its C type.
    pub(crate) fn render_prepare_lambda(&self) -> String {
        let (types, values): (Vec<&str>, Vec<&str>) =
            self.arguments.iter().map(|(c_type, value)| (*c_type, &**value)).unzip();
        format!(
            "[](void *function, const AclnnValue *values, uint64_t *size, void **executor) {{\n             \
             return reinterpret_cast<int (*)({}, uint64_t *, void **)>(function)({}, size, executor);\n         }}",
            types.join(", "),
            values.join(", "),
        )
    }

    /// The argument types, for comparison with the function's declaration.
    pub(crate) fn get_argument_types(&self) -> Vec<CType> {
        let classify_type = |(c_type, _): &(&str, String)| match *c_type {
            POINTER_TYPE | STRING_TYPE => CType::Pointer,
            name @ ("float" | "double") => CType::Named(name.into()),
            _ => CType::Integer,
        };
        self.arguments.iter().map(classify_type).collect()
    }

    fn convert_argument(
        &mut self,
        function: &TorchFunction<'_>,
        name: &str,
        passing: Option<PassingMode>,
    ) -> Option<(&'static str, String)> {
        let parameter_kind = function
            .find_parameter_index(name)
            .map_or(TorchParameterKind::Tensor, |index| function.parameters[index].kind);
        let (kind, c_type, field) = match (parameter_kind, passing) {
            (TorchParameterKind::Attr(_), Some(PassingMode::Scalar)) => {
                ("ArgumentKind::kScalar", POINTER_TYPE, "pointer")
            }
            (TorchParameterKind::Attr(_), Some(PassingMode::Float)) => ("ArgumentKind::kFloat", "float", "number"),
            (TorchParameterKind::Attr(_), Some(PassingMode::Int32)) => ("ArgumentKind::kInt", "int32_t", "integer"),
            (TorchParameterKind::Attr(AttrType::Float), _) => {
                (format_argument_kind(parameter_kind), "double", "number")
            }
            (TorchParameterKind::Attr(AttrType::Int), _) => {
                (format_argument_kind(parameter_kind), "int64_t", "integer")
            }
            (TorchParameterKind::Attr(AttrType::Bool), _) => (format_argument_kind(parameter_kind), "bool", "integer"),
            (_, None)
            | (TorchParameterKind::HostList(_), Some(PassingMode::Array))
            | (TorchParameterKind::Tensor, Some(PassingMode::Tensor)) => {
                (format_argument_kind(parameter_kind), POINTER_TYPE, "pointer")
            }
            _ => return None,
        };
        let is_argument = !matches!(parameter_kind, TorchParameterKind::Tensor | TorchParameterKind::TensorList);
        let find_tensor_index = || function.list_tensors().iter().position(|tensor| tensor.name == name);
        let index = if is_argument { function.find_parameter_index(name) } else { find_tensor_index() }?;
        let value = format!("static_cast<{c_type}>(values[{}].{field})", self.converted_arguments.len());
        self.converted_arguments.push(format!("AclnnArgument{{{kind}, {is_argument}, {index}}}"));
        Some((c_type, value))
    }
}

fn format_constant(value: &AttrValue, passing: Option<PassingMode>) -> Option<(&'static str, String)> {
    let c_type = match (value, passing) {
        (AttrValue::Bool(_), None) => "bool",
        (AttrValue::Int(_), None) => "int64_t",
        (AttrValue::Int(_), Some(PassingMode::Int32)) => "int32_t",
        (AttrValue::Int(_) | AttrValue::Float(_), Some(PassingMode::Float)) => "float",
        (AttrValue::Float(_), None) => "double",
        (AttrValue::Str(_), None) => STRING_TYPE,
        _ => return None,
    };
    Some((c_type, if let AttrValue::Float(number) = value { format!("{number:?}") } else { format_literal(value) }))
}

/// The binding's `ArgumentKind` enumerator for a parameter kind.
pub(crate) fn format_argument_kind(kind: TorchParameterKind) -> &'static str {
    match kind {
        TorchParameterKind::Tensor => "ArgumentKind::kTensor",
        TorchParameterKind::TensorList => "ArgumentKind::kTensorList",
        TorchParameterKind::HostList(kind) | TorchParameterKind::Attr(kind) => match kind {
            AttrType::Int => "ArgumentKind::kInt",
            AttrType::Float => "ArgumentKind::kFloat",
            AttrType::Bool => "ArgumentKind::kBool",
            AttrType::Str => "ArgumentKind::kString",
            AttrType::ListInt | AttrType::ListListInt => "ArgumentKind::kInts",
            AttrType::ListFloat => "ArgumentKind::kFloats",
            AttrType::ListBool => "ArgumentKind::kBools",
        },
    }
}
