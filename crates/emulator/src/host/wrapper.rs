//! Matches the parameters of a hand-written aclnn function with those of the operator's definition.

use anyhow::{Context, Result, bail, ensure};
use omni_core::aclnn::{ArgumentSource, CallSpecArgument};
use omni_core::opp::{AttrValue, OpInfo, ParamType};

use crate::aclnn::{AclnnParameter, CParameter, CParameterRole, get_c_type, list_parameters};

const INTEGER_TYPES: [&str; 10] =
    ["int64_t", "int32_t", "int16_t", "int8_t", "int", "uint64_t", "uint32_t", "uint16_t", "uint8_t", "size_t"];
const FLOAT_TYPES: [&str; 2] = ["double", "float"];
const POINTEE_TYPES: [&str; 8] = [
    "aclTensor",
    "aclTensorList",
    "aclScalar",
    "aclScalarList",
    "aclIntArray",
    "aclFloatArray",
    "aclBoolArray",
    "char",
];

/// Maps each of the `declarations`, except the trailing `workspaceSize` and `executor`, to its entry in
/// `manifest_arguments` or, without that list, to the tensor or attribute of the same name.
pub(crate) fn map_parameters(
    info: &OpInfo,
    declarations: &[String],
    manifest_arguments: Option<&[String]>,
) -> Result<Vec<CParameter>> {
    let declarations = &declarations[..declarations.len().saturating_sub(2)];
    if let Some(manifest_arguments) = manifest_arguments {
        let (parameter_count, argument_count) = (declarations.len(), manifest_arguments.len());
        ensure!(
            parameter_count == argument_count,
            "it has {parameter_count} parameters, and `verify.aclnn.args` lists {argument_count}"
        );
    }
    let mut unmatched_parameters = list_parameters(info);
    let mut c_parameters = Vec::new();
    for (index, declaration) in declarations.iter().enumerate() {
        let (c_type, name) = declaration.split_at(declaration.trim_end_matches(is_identifier_char).len());
        let parameter_index = match manifest_arguments
            .map(|manifest_arguments| CallSpecArgument::parse(&manifest_arguments[index], info))
            .transpose()?
        {
            Some(CallSpecArgument {
                source: ArgumentSource::Tensor(listed_name) | ArgumentSource::Attr(listed_name),
                ..
            }) => {
                let parameter_index =
                    unmatched_parameters.iter().position(|parameter| *parameter.get_name(info) == listed_name);
                parameter_index.with_context(|| {
                    format!("`verify.aclnn.args` passes `{listed_name}` more often than the operator declares it")
                })?
            }
            Some(CallSpecArgument { source, .. }) => {
                let value = format_constant(&source, &normalize_c_type(c_type));
                let value = value.with_context(|| {
                    format!("the type of `{declaration}` does not match its constant in `verify.aclnn.args`")
                })?;
                c_parameters.push(CParameter {
                    c_type: c_type.into(),
                    name: name.into(),
                    role: CParameterRole::Constant(value),
                });
                continue;
            }
            None => find_parameter_by_name(info, &unmatched_parameters, name)
                .with_context(|| format!("no tensor or attribute is `{name}`; {LIST_ARGUMENTS_HINT}"))?,
        };
        let parameter = unmatched_parameters.remove(parameter_index);
        ensure!(
            is_type_compatible(info, parameter, &normalize_c_type(c_type)),
            "it cannot take `{declaration}` for `{}`",
            parameter.get_name(info)
        );
        c_parameters.push(CParameter {
            c_type: c_type.into(),
            name: name.into(),
            role: CParameterRole::Forwarded(parameter),
        });
    }
    // An explicit argument list confirms the defaults. Without one, the hand-written code may compute other values.
    if let Some(missing_parameter) =
        unmatched_parameters.iter().find(|parameter| manifest_arguments.is_none() || !has_default(info, **parameter))
    {
        let hint =
            if has_default(info, *missing_parameter) { format!("; {LIST_ARGUMENTS_HINT}") } else { String::new() };
        bail!("it has no parameter for `{}`{hint}", missing_parameter.get_name(info));
    }
    Ok(c_parameters)
}

/// Whether one of the `declarations` has the name of a tensor or attribute that the generated function takes elsewhere.
pub(super) fn has_other_order(info: &OpInfo, declarations: &[String]) -> bool {
    let parameters = list_parameters(info);
    declarations.iter().take(parameters.len()).enumerate().any(|(index, declaration)| {
        let name = &declaration[declaration.trim_end_matches(is_identifier_char).len()..];
        find_parameter_by_name(info, &parameters, name).is_some_and(|generated_index| generated_index != index)
    })
}

/// Whether the emulator's own headers declare the type of `declaration`.
pub(super) fn has_known_type(declaration: &str) -> bool {
    let c_type = normalize_c_type(declaration.trim_end_matches(is_identifier_char));
    let other_types = ["bool", "void", "aclDataType", "aclFormat", "aclOpExecutor"];
    [&INTEGER_TYPES[..], &FLOAT_TYPES, &POINTEE_TYPES, &other_types].concat().contains(&c_type.trim_end_matches('*'))
}

const LIST_ARGUMENTS_HINT: &str = "list the function's arguments in `verify.aclnn.args`";

fn is_identifier_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// A C type without `const` and whitespace.
fn normalize_c_type(c_type: &str) -> String {
    c_type.replace('*', " * ").split_whitespace().filter(|word| *word != "const").collect()
}

/// Finds `actual_seq` as `actualSeq`, with the suffixes that aclnn's names have, and the only output as `out`.
fn find_parameter_by_name(info: &OpInfo, unmatched_parameters: &[AclnnParameter], name: &str) -> Option<usize> {
    let normalize_name = |name: &str| name.replace('_', "").to_lowercase();
    let find_exact =
        |name: &str| unmatched_parameters.iter().position(|parameter| normalize_name(parameter.get_name(info)) == name);
    let name = normalize_name(name);
    let stem = name.strip_suffix("optional").unwrap_or(&name);
    let find_output = |matches_name: &dyn Fn(&str) -> bool| {
        unmatched_parameters.iter().position(|candidate| {
            matches!(candidate, AclnnParameter::Output(_)) && matches_name(&normalize_name(candidate.get_name(info)))
        })
    };
    let output_count =
        list_parameters(info).into_iter().filter(|candidate| matches!(candidate, AclnnParameter::Output(_))).count();
    find_exact(&name)
        .or_else(|| find_exact(stem))
        .or_else(|| find_exact(stem.strip_suffix("ref")?))
        .or_else(|| find_output(&|output_name| stem.strip_suffix("out") == Some(output_name)))
        .or_else(|| find_output(&|_| output_count == 1 && ["out", "output"].contains(&stem)))
}

fn is_type_compatible(info: &OpInfo, parameter: AclnnParameter, declared_type: &str) -> bool {
    match (parameter, normalize_c_type(get_c_type(info, parameter)).as_str()) {
        (_, "int64_t") => INTEGER_TYPES.contains(&declared_type),
        (_, "double") => FLOAT_TYPES.contains(&declared_type),
        // Host code then cannot read the values, as on CANN.
        (AclnnParameter::Input(_), generated_type)
            if generated_type.ends_with("Array*") && declared_type == "aclTensor*" =>
        {
            true
        }
        (_, generated_type) => generated_type == declared_type,
    }
}

fn has_default(info: &OpInfo, parameter: AclnnParameter) -> bool {
    match parameter {
        AclnnParameter::Input(index) => info.inputs[index].param_type == ParamType::Optional,
        AclnnParameter::Attr(index) => info.attrs[index].default.is_some(),
        AclnnParameter::Output(index) => info.outputs[index].param_type == ParamType::Optional,
    }
}

/// Formats `source` as a C++ expression of `declared_type`.
fn format_constant(source: &ArgumentSource, declared_type: &str) -> Option<String> {
    let is_number =
        declared_type == "bool" || INTEGER_TYPES.contains(&declared_type) || FLOAT_TYPES.contains(&declared_type);
    match source {
        ArgumentSource::Null if POINTEE_TYPES.contains(&declared_type.strip_suffix('*')?) => Some("nullptr".into()),
        ArgumentSource::Literal(AttrValue::Bool(value)) if is_number => Some(value.to_string()),
        ArgumentSource::Literal(AttrValue::Int(value)) if is_number => Some(format!("{declared_type}({value})")),
        ArgumentSource::Literal(AttrValue::Float(value)) if is_number => Some(format!("{declared_type}({value:e})")),
        _ => None,
    }
}
