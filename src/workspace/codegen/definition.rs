//! Writes an operator's `OpDef`.

use anyhow::{Context, Result, ensure};
use omni_core::cpp::quote_string;
use omni_core::opp::defaults::{DEFAULT_FLAGS, is_default_line};
use omni_core::opp::{AttrInfo, AttrType, AttrValue, DType, OpInfo, ParamType, TensorFormat, TensorInfo, ValueDepend};

use super::syntax::{GENERATED_HEADER, format_initializer_list, format_literal};

/// Generates the `OpDef` source for `infos`, the operator's signature on each SoC.
pub(crate) fn generate_definition(infos: &[(&str, &OpInfo)]) -> Result<String> {
    let first_info = infos[0].1;
    let mut body = format_tensors("", first_info)?;
    body.extend(first_info.attrs.iter().map(format_attribute));
    for (soc, info) in infos {
        let get_tensor_layout = |info: &OpInfo| {
            info.iter_tensors().map(|tensor| (tensor.name.clone(), tensor.param_type)).collect::<Vec<_>>()
        };
        ensure!(
            get_tensor_layout(info) == get_tensor_layout(first_info),
            "{soc} must have the same tensors as {}; only their dtypes and formats may differ",
            infos[0].0
        );
        let config = format!("config_{soc}");
        body.push(format!("OpAICoreConfig {config};"));
        if !info.iter_tensors().eq(first_info.iter_tensors()) {
            body.extend(format_tensors(&format!("{config}."), info)?);
        }
        body.extend(format_config_lines(&config, info));
        body.push(format!("AICore().AddConfig({}, {config});", quote_string(soc)));
    }
    let (name, body) = (&first_info.op_type, body.join("\n        "));
    Ok(format!(
        "{GENERATED_HEADER}#include \"register/op_def_registry.h\"

namespace ops {{
class {name} : public OpDef {{
public:
    explicit {name}(const char *name) : OpDef(name)
    {{
        {body}
    }}
}};
OP_ADD({name});
}}  // namespace ops
"
    ))
}

fn format_tensors(receiver: &str, info: &OpInfo) -> Result<Vec<String>> {
    let inputs = info
        .inputs
        .iter()
        .map(|input| format_tensor(input, true).map(|method_calls| format!("{receiver}Input{method_calls};")));
    let outputs = info
        .outputs
        .iter()
        .map(|output| format_tensor(output, false).map(|method_calls| format!("{receiver}Output{method_calls};")));
    inputs.chain(outputs).collect()
}

fn format_tensor(tensor: &TensorInfo, is_input: bool) -> Result<String> {
    let format_dtypes =
        |dtypes: &[DType]| format_initializer_list(dtypes.iter().map(|dtype| format!("ge::{}", dtype.get_ge_name())));
    let format_formats =
        |formats: &[TensorFormat]| format_initializer_list(formats.iter().map(|format| format!("ge::FORMAT_{format}")));
    let param_type = match tensor.param_type {
        _ if tensor.is_virtual => "VIRTUAL",
        ParamType::Required => "REQUIRED",
        ParamType::Optional => "OPTIONAL",
        ParamType::Dynamic => "DYNAMIC",
    };
    let mut method_calls = format!("({}).ParamType({param_type})", quote_string(&tensor.name));
    for (method, initializer_list) in [
        ("DataType", format_dtypes(&tensor.dtypes)),
        ("DataTypeForBinQuery", format_dtypes(&tensor.for_bin_dtypes)),
        ("Format", format_formats(&tensor.formats)),
        ("FormatForBinQuery", format_formats(&tensor.for_bin_formats)),
        ("UnknownShapeFormat", format_formats(&tensor.unknown_shape_formats)),
    ] {
        if initializer_list != "{}" {
            method_calls += &format!("\n            .{method}({initializer_list})");
        }
    }
    method_calls += match tensor.value_depend {
        Some(ValueDepend::Required) => ".ValueDepend(REQUIRED)",
        Some(ValueDepend::Optional) => ".ValueDepend(OPTIONAL)",
        // Kernels assume contiguous tensors; without this call, a transposed view would produce wrong results.
        None if is_input => ".AutoContiguous()",
        None => "",
    };
    if let Some(value) = &tensor.init_value {
        let value: u64 = value
            .parse()
            .ok()
            .with_context(|| format!("the `init_value` of `{}` must be a non-negative integer", tensor.name))?;
        method_calls += &format!(".InitValue(uint64_t{{{value}U}})");
    }
    if tensor.shape_depends_on_compute {
        method_calls += ".OutputShapeDependOnCompute()";
    }
    Ok(method_calls)
}

fn format_attribute(attr: &AttrInfo) -> String {
    let (method, list_type) = match attr.kind {
        AttrType::Int => ("Int", ""),
        AttrType::Float => ("Float", ""),
        AttrType::Bool => ("Bool", ""),
        AttrType::Str => ("String", ""),
        AttrType::ListInt => ("ListInt", "std::vector<int64_t>"),
        AttrType::ListFloat => ("ListFloat", "std::vector<float>"),
        AttrType::ListBool => ("ListBool", "std::vector<bool>"),
        AttrType::ListListInt => ("ListListInt", "std::vector<std::vector<int64_t>>"),
    };
    let (requirement, default) = match &attr.default {
        None => ("REQUIRED", String::new()),
        // The explicit inner type prevents `{{}}` from being parsed as an empty outer list.
        Some(AttrValue::List(rows)) if attr.kind == AttrType::ListListInt => (
            "OPTIONAL",
            format!(
                "{list_type}{}",
                format_initializer_list(rows.iter().map(|row| format!("std::vector<int64_t>{}", format_literal(row))))
            ),
        ),
        Some(value) => ("OPTIONAL", format!("{list_type}{}", format_literal(value))),
    };
    format!("Attr({}).AttrType({requirement}).{method}({default});", quote_string(&attr.name))
}

fn format_config_lines(config: &str, info: &OpInfo) -> Vec<String> {
    let format_line = |(key, value): (&String, &String)| match DEFAULT_FLAGS.iter().find(|flag| flag.0 == key) {
        Some((_, method, _)) if value.parse::<bool>().is_ok() => Some(format!("{config}.{method}({value});")),
        _ if is_default_line(info, key, value) => None,
        _ => Some(format!("{config}.ExtendCfgInfo({}, {});", quote_string(key), quote_string(value))),
    };
    info.config.iter().filter_map(format_line).collect()
}
