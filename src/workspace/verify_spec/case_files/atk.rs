//! ATK's JSON files: a list of cases, each with the arguments of one call.

use anyhow::{Context, Result, bail};
use serde::Deserialize;
use serde_json::Value;

use super::LocatedCase;
use super::builder::{CaseBuilder, as_items, is_same_name, parse_number};
use super::literal::parse_literal;
use crate::workspace::operator::SocVariant;
use crate::workspace::verify_spec::number::InputNumber;
use crate::workspace::verify_spec::table::{CaseSpec, InputFill, VerifySpec};

#[derive(Deserialize)]
struct AtkCase {
    aclnn_name: Option<String>,
    expected_error_msg: Option<String>,
    /// Each is an [`AtkArgument`], or an array of them for a list.
    inputs: Vec<Value>,
}

#[derive(Deserialize)]
struct AtkArgument {
    name: Option<String>,
    #[serde(rename = "type")]
    kind: String,
    dtype: Option<String>,
    #[serde(default)]
    shape: Value,
    #[serde(default)]
    range_values: Value,
}

pub fn parse_cases(text: &str, file_stem: &str, spec: &VerifySpec, variant: &SocVariant) -> Result<Vec<LocatedCase>> {
    let atk_cases: Vec<AtkCase> = serde_json::from_str(text).context("expected ATK's list of cases")?;
    let mut cases = Vec::new();
    for (index, atk_case) in atk_cases.iter().enumerate() {
        let builder = CaseBuilder::new(&format!("{file_stem}-{index}"), spec, variant);
        let is_other_operator = atk_case.aclnn_name.as_ref().is_some_and(|name| !builder.matches_operator(name));
        if !is_other_operator && atk_case.expected_error_msg.as_ref().is_none_or(String::is_empty) {
            let location = format!("the case at index {index}");
            cases.push((location.clone(), build_case(atk_case, builder).context(location)?));
        }
    }
    Ok(cases)
}

/// An argument whose name the operator lacks, such as `self`, is matched by its position among those of its kind.
fn build_case(atk_case: &AtkCase, mut builder: CaseBuilder) -> Result<CaseSpec> {
    let (tensors, info) = (builder.list_aclnn_tensors(), &builder.variant.info);
    let (mut tensor_count, mut attr_count) = (0, 0);
    for (index, entry) in atk_case.inputs.iter().enumerate() {
        let members: Vec<AtkArgument> =
            as_items(entry).iter().map(AtkArgument::deserialize).collect::<Result<_, _>>()?;
        let first_member = members.first().with_context(|| format!("`inputs[{index}]` is an empty list"))?;
        let name = first_member.name.as_deref().unwrap_or_default();
        let format_unknown_argument =
            || format!("`inputs[{index}]`, `{name}`, is not a parameter of `{}`", info.op_type);
        let combine_members = |mut values: Vec<Value>| if entry.is_array() { values.into() } else { values.remove(0) };
        match first_member.kind.as_str() {
            "tensor" | "tensors" | "tensor_tuple" => {
                let tensor = info.iter_tensors().find(|tensor| is_same_name(name, &tensor.name));
                let tensor = tensor.or(tensors.get(tensor_count).copied()).with_context(format_unknown_argument)?;
                tensor_count += 1;
                if first_member.is_default() {
                    builder.set_tensor(tensor, &Value::Null, None)?;
                    continue;
                }
                let shapes = combine_members(members.iter().map(|member| member.shape.clone()).collect());
                builder.set_tensor(tensor, &shapes, first_member.dtype.as_deref())?;
                match first_member.parse_range()? {
                    Some(values) if values.len() > 2 => builder.set_fill(&tensor.name, InputFill::Values(values)),
                    Some(range) => builder.set_range(&tensor.name, &range),
                    None => {}
                }
            }
            "attr" | "attrs" | "attr_tuple" | "scalar" | "scalars" | "scalar_tuple" => {
                let positional_name = info.attrs.get(attr_count).map(|attr| attr.name.as_str());
                let name = Some(name).filter(|name| builder.has_parameter(name)).or(positional_name);
                let name = name.with_context(format_unknown_argument)?;
                attr_count += usize::from(info.attrs.iter().any(|attr| is_same_name(name, &attr.name)));
                if !first_member.is_default() {
                    let values = members.iter().map(AtkArgument::choose_value).collect::<Result<_>>()?;
                    builder.set_attribute(name, &combine_members(values))?;
                }
            }
            kind => bail!("`inputs[{index}]` has the unknown type `{kind}`"),
        }
    }
    builder.build_case(false)
}

impl AtkArgument {
    fn is_default(&self) -> bool {
        matches!(as_items(&self.range_values), [Value::String(word)] if word == "default" || word == "null")
            || self.range_values.is_null() && self.shape.is_null()
    }

    /// `None` for a distribution, which the verifier's default replaces.
    fn parse_range(&self) -> Result<Option<Vec<InputNumber>>> {
        let range = match &self.range_values {
            Value::Null | Value::Object(_) => return Ok(None),
            Value::String(text) => parse_literal(text).context("`range_values`")?,
            range => range.clone(),
        };
        as_items(&range).iter().map(parse_number).collect::<Result<_>>().context("`range_values`").map(Some)
    }

    /// The value of an attribute. ATK draws one from a range at random; this is its midpoint.
    fn choose_value(&self) -> Result<Value> {
        Ok(match as_items(&self.range_values) {
            [value] if !value.is_object() => value.clone(),
            [Value::Number(low), Value::Number(high)] => {
                let is_float =
                    matches!(self.dtype.as_deref(), Some("double" | "float" | "fp16" | "bf16" | "fp32" | "fp64"));
                match low.as_i64().zip(high.as_i64()) {
                    Some((low, high)) if !is_float => low.midpoint(high).into(),
                    _ => low.as_f64().zip(high.as_f64()).map(|(low, high)| low.midpoint(high)).into(),
                }
            }
            _ => {
                bail!("an attribute's `range_values` must be a value or `[low, high]`, but is `{}`", self.range_values)
            }
        })
    }
}
