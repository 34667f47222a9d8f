//! A function's four PyTorch schemas.

use omni_core::opp::{AttrType, AttrValue};

use super::function::{ParameterDefault, TorchFunction, TorchParameter, TorchParameterKind};

/// The default schema, then those of `.out`, `_get_max_workspace` and `_infer_output`.
pub(crate) fn render_schemas(function: &TorchFunction<'_>) -> [String; 4] {
    let format_parameters = |parameters: &[TorchParameter], annotates_mutation: bool| {
        parameters
            .iter()
            .map(|parameter| format_declaration(parameter, annotates_mutation))
            .collect::<Vec<_>>()
            .join(", ")
    };
    let results: Vec<String> = function.results.iter().map(|result| format!("Tensor {}", result.name)).collect();
    let results = results.join(", ");
    let [name, workspace_name, infer_name] = function.get_variant_names();
    let shared_parameters = format_parameters(&function.parameters[..function.shared_parameter_count], true);
    [
        format!("{name}({}) -> ({results})", format_parameters(&function.parameters, true)),
        format!(
            "{name}.out({shared_parameters}, *, {}) -> ()",
            format_parameters(&function.list_out_parameters(), true)
        ),
        format!("{workspace_name}({}) -> Tensor", format_parameters(&function.parameters, false)),
        format!("{infer_name}({}) -> ({results})", format_parameters(&function.parameters, false)),
    ]
}

fn format_declaration(
    TorchParameter { name, kind, is_written, default }: &TorchParameter,
    annotates_mutation: bool,
) -> String {
    let tensor = if *is_written && annotates_mutation { format!("Tensor(m_{name}!)") } else { "Tensor".into() };
    let kind = match kind {
        TorchParameterKind::Tensor => tensor,
        TorchParameterKind::TensorList => format!("{tensor}[]"),
        // Sequence lengths change from call to call, and must not recompile the graph.
        TorchParameterKind::HostList(AttrType::ListInt) => "SymInt[]".into(),
        TorchParameterKind::HostList(kind) | TorchParameterKind::Attr(kind) => {
            match kind.name().strip_prefix("list_") {
                Some(element) => format!("{element}[]"),
                None => kind.name().into(),
            }
        }
    };
    match default {
        ParameterDefault::Required => format!("{kind} {name}"),
        ParameterDefault::None => format!("{kind}? {name}=None"),
        ParameterDefault::Value(value) => format!("{kind} {name}={}", format_python_literal(value)),
    }
}

/// Formats `value` as a literal that is valid in both a schema and Python.
pub(crate) fn format_python_literal(value: &AttrValue) -> String {
    match value {
        AttrValue::Bool(value) => if *value { "True" } else { "False" }.into(),
        AttrValue::Int(value) => value.to_string(),
        AttrValue::Float(value) => format!("{value:?}"),
        // Manifests allow no quote, backslash or control character in a default.
        AttrValue::Str(text) => format!("\"{text}\""),
        AttrValue::List(items) => {
            format!("[{}]", items.iter().map(format_python_literal).collect::<Vec<_>>().join(", "))
        }
    }
}
