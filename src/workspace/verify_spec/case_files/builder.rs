//! Converts concrete tensors and attributes to a case.

use anyhow::{Context, Result, bail, ensure};
use omni_core::error::format_suggestion;
use omni_core::opp::{AttrType, AttrValue, DType, ParamType, TensorInfo};
use serde_json::Value;

use crate::workspace::operator::SocVariant;
use crate::workspace::shape::{DimensionValues, solve_dimensions};
use crate::workspace::verify_spec::number::InputNumber;
use crate::workspace::verify_spec::table::{CaseSpec, InputFill, TensorListSpec, VerifySpec};

/// How many values stand for a range that has required values. A prime, so that they do not repeat with a row.
const SAMPLE_COUNT: u32 = 251;

/// Removes the differences between a name in a definition and in an aclnn prototype.
fn normalize_name(name: &str) -> String {
    name.replace('_', "").to_lowercase()
}

/// Whether `parameter_name`, which may have a suffix of aclnn's, refers to `declared_name`.
pub fn is_same_name(parameter_name: &str, declared_name: &str) -> bool {
    let parameter_name = normalize_name(parameter_name);
    let suffix = parameter_name.strip_prefix(&normalize_name(declared_name));
    matches!(suffix, Some("" | "optional" | "ref" | "out" | "refoptional" | "optionalref" | "outoptional"))
}

/// Parses a number, a bool, or the name of a non-finite float.
pub fn parse_number(value: &Value) -> Result<InputNumber> {
    match value {
        Value::Bool(value) => Ok(InputNumber::Integer((*value).into())),
        _ => serde_json::from_value(value.clone()).ok().with_context(|| format!("`{value}` is not a number")),
    }
}

/// The items of an array, or else the value itself.
pub fn as_items(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

pub struct CaseBuilder<'a> {
    spec: &'a VerifySpec,
    pub variant: &'a SocVariant,
    case: CaseSpec,
    /// The sizes of each tensor of each parameter.
    sizes: Vec<(&'a TensorInfo, Vec<Vec<i64>>)>,
}

impl<'a> CaseBuilder<'a> {
    pub fn new(name: &str, spec: &'a VerifySpec, variant: &'a SocVariant) -> Self {
        let name = name.replace(|character: char| !character.is_alphanumeric() && !"-.".contains(character), "_");
        // Both tools run a case once, so a bool attribute does not take both values.
        let bool_attrs = variant.info.attrs.iter().filter(|attr| attr.kind == AttrType::Bool);
        let attrs = bool_attrs.filter_map(|attr| Some((attr.name.clone(), attr.default.clone()?))).collect();
        Self { spec, variant, case: CaseSpec { name: Some(name), attrs, ..CaseSpec::default() }, sizes: Vec::new() }
    }

    /// Whether `name`, of an operator or its aclnn function, refers to this operator.
    pub fn matches_operator(&self, name: &str) -> bool {
        let info = &self.variant.info;
        let function_name = self.spec.aclnn.clone().unwrap_or_default().get_function_name(info);
        let get_stem = |name: &str| normalize_name(name.strip_prefix("aclnn").unwrap_or(name));
        [&info.op_type, &info.get_op_interface(), &function_name]
            .iter()
            .any(|own_name| get_stem(own_name) == get_stem(name))
    }

    /// The tensors that the aclnn function takes, in order.
    pub fn list_aclnn_tensors(&self) -> Vec<&'a TensorInfo> {
        let info = &self.variant.info;
        let names: Vec<&str> = match self.spec.aclnn.as_ref().and_then(|call| call.args.as_ref()) {
            Some(args) => args.iter().filter_map(|arg| arg.split(':').next()).collect(),
            None => {
                let tensors = info.iter_tensors().filter(|tensor| tensor.value_depend.is_none());
                indexmap::IndexSet::<_>::from_iter(tensors.map(|tensor| tensor.name.as_str())).into_iter().collect()
            }
        };
        names.into_iter().filter_map(|name| info.iter_tensors().find(|tensor| tensor.name == name)).collect()
    }

    /// `shapes` is null for an absent tensor, a list of sizes, or for a tensor list a list of those.
    pub fn set_tensor(&mut self, tensor: &'a TensorInfo, shapes: &Value, dtype: Option<&str>) -> Result<()> {
        let name = &tensor.name;
        if shapes.is_null() {
            ensure!(tensor.param_type == ParamType::Optional, "`{name}` is required, but the case omits it");
            return Ok(());
        }
        let sizes = match tensor.param_type {
            ParamType::Dynamic => serde_json::from_value(shapes.clone()),
            _ => serde_json::from_value(shapes.clone()).map(|sizes| vec![sizes]),
        };
        let sizes = sizes.ok().with_context(|| format!("`{shapes}` is not a valid shape of `{name}`"))?;
        let is_first = self.variant.info.iter_tensors().next().is_some_and(|first_tensor| first_tensor.name == *name);
        if let Some(dtype) = dtype.filter(|_| is_first) {
            self.case.dtypes = vec![dtype.parse::<DType>()?];
        }
        self.sizes.push((tensor, sizes));
        Ok(())
    }

    /// Does nothing for an output, or for an input whose values the reference supplies.
    pub fn set_fill(&mut self, name: &str, fill: InputFill) {
        let is_input = self.variant.info.inputs.iter().any(|input| input.name == name);
        if is_input && self.spec.inputs.get(name) != Some(&InputFill::Reference) {
            self.case.inputs.insert(name.to_owned(), fill);
        }
    }

    /// `range` is one value, or the two bounds followed by values that must occur.
    pub fn set_range(&mut self, name: &str, range: &[InputNumber]) {
        let fill = match *range {
            [low, high, ref required_values @ ..] if (high.to_f64() - low.to_f64()).is_finite() && low != high => {
                let (low_value, width) = (low.to_f64(), high.to_f64() - low.to_f64());
                // Multiples of the golden ratio cover the range evenly, in no order.
                let get_sample =
                    |index| InputNumber::Float(low_value + (f64::from(index) * 0.618_033_988_749_895).fract() * width);
                match required_values {
                    [] if width < 0.0 => InputFill::Range([high, low]),
                    [] => InputFill::Range([low, high]),
                    _ => InputFill::Values(
                        required_values
                            .iter()
                            .copied()
                            .chain((0..).map(get_sample))
                            .take(SAMPLE_COUNT as usize)
                            .collect(),
                    ),
                }
            }
            _ => InputFill::Values(range.to_vec()),
        };
        self.set_fill(name, fill);
    }

    /// Whether [`Self::set_attribute`] knows `name`.
    pub fn has_parameter(&self, name: &str) -> bool {
        let info = &self.variant.info;
        let declared_names = info.attrs.iter().map(|attr| &attr.name);
        declared_names
            .chain(info.inputs.iter().map(|input| &input.name))
            .any(|declared_name| is_same_name(name, declared_name))
    }

    /// Sets the attribute `name`, or the values of the input `name`. Null selects the default.
    pub fn set_attribute(&mut self, name: &str, value: &Value) -> Result<()> {
        let info = &self.variant.info;
        if let Some(attr) = info.attrs.iter().find(|attr| is_same_name(name, &attr.name)) {
            if !value.is_null() {
                self.case.attrs.insert(attr.name.clone(), convert_attribute(value, attr.kind)?);
            }
        } else if let Some(input) = info.inputs.iter().find(|input| is_same_name(name, &input.name)) {
            let values = as_items(value).iter().flat_map(as_items).filter(|value| !value.is_null());
            let values = values.map(parse_number).collect::<Result<Vec<_>>>()?;
            if !value.is_null() && !self.has_sizes(input) {
                self.sizes.push((input, vec![vec![values.len() as i64]]));
            }
            if !values.is_empty() {
                self.set_fill(&input.name, InputFill::Values(values));
            }
        } else {
            let suggestion = format_suggestion(name, info.attrs.iter().map(|attr| attr.name.as_str()));
            bail!("`{name}` is not an attribute or an input of `{}`; {suggestion}", info.op_type);
        }
        Ok(())
    }

    fn has_sizes(&self, tensor: &TensorInfo) -> bool {
        self.sizes.iter().any(|(other_tensor, _)| other_tensor.name == tensor.name)
    }

    /// `lists_outputs` says whether an optional output without sizes is absent.
    pub fn build_case(mut self, lists_outputs: bool) -> Result<CaseSpec> {
        let SocVariant { info, shapes, .. } = self.variant;
        let tensors = info.inputs.iter().chain(info.outputs.iter().filter(|_| lists_outputs));
        let omitted_tensors =
            tensors.filter(|tensor| tensor.param_type == ParamType::Optional && !self.has_sizes(tensor));
        self.case.omitted_tensors = omitted_tensors.map(|tensor| tensor.name.clone()).collect();
        let mut case = self.case;
        let attrs = case.list_attr_sets(info)?.swap_remove(0);

        let mut first_tensors = Vec::new();
        for (tensor, sizes) in &self.sizes {
            if let Some((shape, first_sizes)) = shapes.get(&tensor.name).zip(sizes.first()) {
                first_tensors.push((shape.select_pattern(&attrs)?, first_sizes.as_slice()));
            }
        }
        solve_dimensions(&first_tensors, &attrs, &mut case.dims);
        for (tensor, sizes) in &self.sizes {
            let (name, shape) = (&tensor.name, shapes.get(&tensor.name));
            let pattern = shape.map(|shape| shape.select_pattern(&attrs)).transpose()?;
            if tensor.param_type == ParamType::Dynamic {
                let solve_member = |member_sizes: &Vec<i64>| {
                    let mut dims = DimensionValues::new();
                    solve_dimensions(pattern.map(|pattern| (pattern, &member_sizes[..])).as_slice(), &attrs, &mut dims);
                    dims
                };
                case.lists.insert(name.clone(), TensorListSpec::PerTensor(sizes.iter().map(solve_member).collect()));
            }
            if let (None, Some(first_sizes)) = (shape, sizes.first()) {
                case.shapes.insert(name.clone(), first_sizes.clone());
            }
            let declared_sizes = case
                .evaluate_sizes(tensor, shapes, &attrs)
                .with_context(|| format!("`{name}` has the sizes {sizes:?}"))?;
            ensure!(
                declared_sizes == *sizes,
                "`{name}` has the sizes {sizes:?}, but its `shape` and the other tensors give {declared_sizes:?}"
            );
        }
        Ok(case)
    }
}

fn convert_attribute(value: &Value, kind: AttrType) -> Result<AttrValue> {
    let convert_items = |item_kind| {
        as_items(value)
            .iter()
            .map(|item| convert_attribute(item, item_kind))
            .collect::<Result<_>>()
            .map(AttrValue::List)
    };
    match (kind, value.as_i64()) {
        (AttrType::ListInt, _) => convert_items(AttrType::Int),
        (AttrType::ListFloat, _) => convert_items(AttrType::Float),
        (AttrType::ListBool, _) => convert_items(AttrType::Bool),
        (AttrType::Float, _) => Ok(AttrValue::Float(parse_number(value)?.to_f64())),
        (AttrType::Bool, Some(integer @ (0 | 1))) => Ok(AttrValue::Bool(integer == 1)),
        _ => serde_json::from_value(value.clone())
            .ok()
            .with_context(|| format!("`{value}` is not a valid attribute value")),
    }
}
