//! Interprets the recorded builder calls of an `OpDef` with the semantics of `op_build`.

use anyhow::{Context, Result, bail, ensure};
use indexmap::{IndexMap, IndexSet};
use omni_core::opp::{
    AttrInfo, AttrType, AttrValue, DType, OpInfo, ParamType, TensorFormat, TensorInfo, ValueDepend, defaults,
    to_snake_case,
};
use omni_core::target::TargetCatalog;
use serde::Deserialize;
use serde_json::Value;

use crate::aclnn::ParameterVersions;

/// Far above any real operator's count. Lists form a Cartesian product, which could otherwise reach billions.
const MAX_COLUMN_COUNT: usize = 100_000;
const SCALAR_TYPES: [&str; 10] =
    ["uint64", "int64", "uint32", "int32", "uint16", "int16", "uint8", "int8", "float32", "float16"];

/// The values of `ops::Option`.
const OPTIONAL: u8 = 1;
const REQUIRED: u8 = 2;
const DYNAMIC: u8 = 3;
const VIRTUAL: u8 = 4;

#[derive(Debug, Clone, Default)]
struct OpDefBuilder {
    inputs: IndexMap<String, ParamBuilder>,
    outputs: IndexMap<String, ParamBuilder>,
    attrs: IndexMap<String, AttrBuilder>,
    config: IndexMap<String, String>,
    /// The calls made on each SoC's `OpAICoreConfig`.
    calls_by_soc: IndexMap<String, String>,
    versions: ParameterVersions,
    hccl_group_count: usize,
    has_fallback: bool,
}

#[derive(Debug, Clone, Default)]
struct ParamBuilder {
    option: Option<u8>,
    dtypes: ColumnAxis,
    formats: ColumnAxis,
    unknown_shape_formats: Vec<i32>,
    value_depend: Option<ValueDepend>,
    is_scalar: bool,
    init_value: Option<Value>,
    shape_depends_on_compute: bool,
    is_auto_contiguous: bool,
    ignores_contiguity: bool,
}

/// A tensor's dtype codes or format codes.
#[derive(Debug, Clone, Default)]
struct ColumnAxis {
    values: Vec<i32>,
    for_bin_values: Vec<i32>,
    /// A list combines with every column; otherwise the values are one for each column.
    is_list: bool,
    /// The name of the input whose values this axis copies.
    followed_input: Option<String>,
    /// Whether the values come from the common definition, which a SoC's configuration may override freely.
    is_inherited: bool,
}

impl ColumnAxis {
    /// CANN logs and ignores a call that violates one of these rules, and real definitions rely on that.
    fn set_values(&mut self, values: Vec<i32>, is_list: bool) {
        let changes_kind = !self.is_inherited && !self.values.is_empty() && self.is_list != is_list;
        let has_duplicates = is_list && IndexSet::<_>::from_iter(&values).len() < values.len();
        if !(values.is_empty() || changes_kind || has_duplicates) {
            (self.values, self.is_list, self.is_inherited) = (values, is_list, false);
        }
    }
}

#[derive(Debug, Clone, Default)]
struct AttrBuilder {
    is_optional: bool,
    attr_type: Option<AttrType>,
    default_value: Value,
}

pub(super) fn build_signatures(op_type: &str, calls: &str) -> Result<Vec<(String, OpInfo)>> {
    let mut common_builder = OpDefBuilder::default();
    common_builder.replay_calls(calls)?;
    for param in common_builder.inputs.values_mut().chain(common_builder.outputs.values_mut()) {
        (param.dtypes.is_inherited, param.formats.is_inherited) = (true, true);
    }
    let build_for_soc = |(soc, calls): (&String, &String)| {
        let mut builder = common_builder.clone();
        builder.replay_calls(calls)?;
        Ok((soc.clone(), builder.build_op_info(op_type).with_context(|| format!("for {soc}"))?))
    };
    // A chip that no toolkit builds for may have dtypes that no other has, which must not fail the other SoCs.
    let is_supported = |soc: &str| TargetCatalog::load_builtin().resolve_soc(soc).is_ok();
    let results = common_builder.calls_by_soc.iter().map(|entry| (entry.0, build_for_soc(entry)));
    results.filter(|(soc, result)| result.is_ok() || is_supported(soc)).map(|(_, result)| result).collect()
}

/// The parameters that have a `Version`.
pub(super) fn collect_versions(calls: &str) -> Result<ParameterVersions> {
    let mut builder = OpDefBuilder::default();
    builder.replay_calls(calls)?;
    Ok(builder.versions)
}

/// What a definition says about inputs that are not contiguous.
#[derive(Debug, Clone)]
pub struct ContiguityPolicy {
    /// `AutoContiguous` on one input makes CANN copy all that are not in `ignored_inputs`.
    pub copies_inputs: bool,
    pub ignored_inputs: Vec<String>,
}

pub(super) fn read_contiguity_policy(calls: &str, soc: &str) -> Result<ContiguityPolicy> {
    let mut builder = OpDefBuilder::default();
    builder.replay_calls(calls)?;
    let soc_calls = builder.calls_by_soc.swap_remove(soc).unwrap_or_default();
    builder.replay_calls(&soc_calls)?;
    let ignored_inputs = builder.inputs.iter().filter(|(_, input)| input.ignores_contiguity);
    Ok(ContiguityPolicy {
        copies_inputs: builder.inputs.values().any(|input| input.is_auto_contiguous),
        ignored_inputs: ignored_inputs.map(|(name, _)| name.clone()).collect(),
    })
}

impl OpDefBuilder {
    fn replay_calls(&mut self, calls: &str) -> Result<()> {
        for line in calls.lines() {
            let (subject, name, method, argument): (String, String, String, Value) = serde_json::from_str(line)?;
            match subject.as_str() {
                _ if method == "Version" => drop(self.versions.insert(name, u32::deserialize(argument)?)),
                "input" => self.inputs.entry(name).or_default().apply_call(&method, argument)?,
                "output" => self.outputs.entry(name).or_default().apply_call(&method, argument)?,
                "attr" => self.attrs.entry(name).or_default().apply_call(&method, argument)?,
                "config" => drop(self.config.insert(name, String::deserialize(argument)?)),
                "soc" => drop(self.calls_by_soc.insert(name, String::deserialize(argument)?)),
                _ if method == "HcclGroup" => self.hccl_group_count += 1,
                _ => self.has_fallback = true,
            }
        }
        Ok(())
    }

    fn build_op_info(mut self, op_type: &str) -> Result<OpInfo> {
        for param in self.inputs.values_mut().chain(self.outputs.values_mut()) {
            let has_no_format = param.formats.values.is_empty() && param.formats.followed_input.is_none();
            if has_no_format || param.is_scalar || param.value_depend.is_some() {
                param.formats =
                    ColumnAxis { values: vec![TensorFormat::ND.code()], is_list: true, ..ColumnAxis::default() };
            }
        }
        let params: Vec<(&String, &ParamBuilder)> = self.inputs.iter().chain(&self.outputs).collect();
        let axes: Vec<&ColumnAxis> = params.iter().flat_map(|(_, param)| [&param.dtypes, &param.formats]).collect();
        let columns = enumerate_columns(&axes)?;
        let mut inputs = Vec::new();
        for (index, (name, param)) in params.iter().enumerate() {
            let get_values = |axis| self.get_column_values(&axes, &columns, axis);
            let build_tensor = || param.build_tensor(name, get_values(2 * index)?, get_values(2 * index + 1)?);
            inputs.push(build_tensor().with_context(|| format!("in `{name}`"))?);
        }
        let outputs = inputs.split_off(self.inputs.len());
        let attrs = self.attrs.iter().map(|(name, attr)| attr.build_attr(name)).collect::<Result<_>>()?;
        let mut info = OpInfo { op_type: op_type.into(), inputs, outputs, attrs, config: self.config.clone() };
        self.apply_defaults(&mut info);
        Ok(info)
    }

    /// One axis's value in each column, and likewise its for-bin value if it has any.
    fn get_column_values(&self, axes: &[&ColumnAxis], columns: &[Vec<usize>], axis: usize) -> Result<[Vec<i32>; 2]> {
        let mut source_axis = axis;
        for _ in axes {
            let Some(name) = &axes[source_axis].followed_input else { break };
            let input = self
                .inputs
                .get_index_of(name)
                .with_context(|| format!("`Follow` names the undefined input `{name}`"))?;
            source_axis = 2 * input + axis % 2;
        }
        ensure!(
            axes[source_axis].followed_input.is_none() && !axes[source_axis].values.is_empty(),
            "it has no `DataType`"
        );
        let select_values = |values: &[i32]| -> Result<Vec<i32>> {
            let selected_values: Option<_> =
                columns.iter().map(|column| values.get(column[source_axis]).copied()).collect();
            if values.is_empty() {
                Ok(Vec::new())
            } else {
                selected_values.context("a `ForBinQuery` list has fewer entries than its `DataType` or `Format`")
            }
        };
        Ok([select_values(&axes[source_axis].values)?, select_values(&axes[axis].for_bin_values)?])
    }

    fn apply_defaults(&self, info: &mut OpInfo) {
        if self.has_fallback {
            info.config.entry("aclnnSupport.value".into()).or_insert("support_aclnn".into());
        }
        defaults::add_default_lines(info, to_snake_case(&info.op_type));
        if self.hccl_group_count > 0 {
            let contexts: Vec<String> =
                (0..self.hccl_group_count).map(|index| format!("mc2_context_{index}")).collect();
            info.config.entry("mc2.ctx".into()).or_insert(contexts.join(","));
        }
    }
}

/// Returns, for each column, an index into every axis: the zipped non-list axes in a Cartesian product with each list
/// axis. The last list varies fastest.
fn enumerate_columns(axes: &[&ColumnAxis]) -> Result<Vec<Vec<usize>>> {
    let has_explicit_values = |axis: &ColumnAxis| axis.followed_input.is_none() && !axis.values.is_empty();
    let mut lengths =
        axes.iter().filter(|axis| has_explicit_values(axis) && !axis.is_list).map(|axis| axis.values.len());
    let length = lengths.next().unwrap_or(1);
    if let Some(other_length) = lengths.find(|other_length| *other_length != length) {
        bail!("every `DataType` and `Format` must have the same length, but there are {length} and {other_length}");
    }
    let mut columns: Vec<Vec<usize>> = (0..length).map(|index| vec![index; axes.len()]).collect();
    for (position, list) in axes.iter().enumerate().filter(|(_, axis)| has_explicit_values(axis) && axis.is_list) {
        ensure!(
            columns.len() * list.values.len() <= MAX_COLUMN_COUNT,
            "`DataTypeList` and `FormatList` yield more than {} combinations",
            MAX_COLUMN_COUNT
        );
        let replace_index = |column: &[usize], index| [&column[..position], &[index], &column[position + 1..]].concat();
        columns = columns
            .iter()
            .flat_map(|column| (0..list.values.len()).map(|index| replace_index(column, index)))
            .collect();
    }
    Ok(columns)
}

impl ParamBuilder {
    fn apply_call(&mut self, method: &str, argument: Value) -> Result<()> {
        let axis = if method.contains("DataType") { &mut self.dtypes } else { &mut self.formats };
        match method {
            "DataType" | "DataTypeList" | "Format" | "FormatList" => {
                axis.set_values(Vec::deserialize(argument)?, method.ends_with("List"));
            }
            "DataTypeForBinQuery" | "FormatForBinQuery" => axis.for_bin_values = Vec::deserialize(argument)?,
            "FollowDataType" | "FollowFormat" => axis.followed_input = Some(String::deserialize(argument)?),
            "UnknownShapeFormat" => self.unknown_shape_formats = Vec::deserialize(argument)?,
            "ParamType" => self.option = Some(u8::deserialize(argument)?),
            "ValueDepend" if argument == REQUIRED => self.value_depend = Some(ValueDepend::Required),
            "ValueDepend" if argument == OPTIONAL => self.value_depend = Some(ValueDepend::Optional),
            "AutoContiguous" => self.is_auto_contiguous = true,
            "IgnoreContiguous" => self.ignores_contiguity = true,
            "Scalar" => self.is_scalar = true,
            "InitValue" => self.init_value = Some(argument),
            "OutputShapeDependOnCompute" => self.shape_depends_on_compute = true,
            _ => {}
        }
        Ok(())
    }

    fn build_tensor(&self, name: &str, dtypes: [Vec<i32>; 2], formats: [Vec<i32>; 2]) -> Result<TensorInfo> {
        let columns = dtypes[0].len();
        // A list multiplies the columns but not `unknown_shape_formats`; CANN ignores them if the lengths differ.
        let unknown_shape_formats = Some(&self.unknown_shape_formats[..]).filter(|formats| formats.len() == columns);
        Ok(TensorInfo {
            name: name.into(),
            param_type: match self.option {
                Some(OPTIONAL | VIRTUAL) => ParamType::Optional,
                Some(DYNAMIC) => ParamType::Dynamic,
                _ => ParamType::Required,
            },
            dtypes: to_dtypes(&dtypes[0])?,
            formats: to_formats(&formats[0])?,
            unknown_shape_formats: to_formats(unknown_shape_formats.unwrap_or_default())?,
            for_bin_dtypes: to_dtypes(&dtypes[1])?,
            for_bin_formats: to_formats(&formats[1])?,
            value_depend: self.value_depend,
            init_value: self.init_value.as_ref().map(|value| self.format_init_value(value)).transpose()?,
            is_virtual: self.option == Some(VIRTUAL),
            shape_depends_on_compute: self.shape_depends_on_compute,
        })
    }

    fn format_init_value(&self, value: &Value) -> Result<String> {
        if value.is_number() {
            return Ok(value.to_string());
        }
        let scalars: Vec<(usize, String)> = Vec::deserialize(value)?;
        let format_members = |(kind, value): &(usize, String)| {
            format!("\"type\": \"{}\", \"value\": {value}", SCALAR_TYPES.get(*kind).unwrap_or(&"unknown"))
        };
        if let [scalar] = &scalars[..] {
            return Ok(format!("{{ \"is_list\" : false, {}}}", format_members(scalar)));
        }
        let scalars_by_dtype: IndexMap<DType, _> = to_dtypes(&self.dtypes.values)?.into_iter().zip(&scalars).collect();
        let entries: Vec<_> = scalars_by_dtype
            .iter()
            .map(|(dtype, scalar)| format!("\"{dtype}\": {{ {} }}", format_members(scalar)))
            .collect();
        Ok(format!("{{ \"is_list\" : true, {}}}", entries.join(", ")))
    }
}

fn to_dtypes(codes: &[i32]) -> Result<Vec<DType>> {
    codes.iter().map(|code| DType::from_code(*code).with_context(|| format!("dtype {code} is not supported"))).collect()
}

fn to_formats(codes: &[i32]) -> Result<Vec<TensorFormat>> {
    let find_format = |code| TensorFormat::iter_all().find(|format| format.code() == code);
    codes.iter().map(|code| find_format(*code).with_context(|| format!("format {code} is not supported"))).collect()
}

impl AttrBuilder {
    fn apply_call(&mut self, method: &str, argument: Value) -> Result<()> {
        match method {
            "Add" => {}
            "AttrType" => self.is_optional = argument == OPTIONAL,
            kind => (self.attr_type, self.default_value) = (Some(AttrType::deserialize(Value::from(kind))?), argument),
        }
        Ok(())
    }

    fn build_attr(&self, name: &str) -> Result<AttrInfo> {
        // CANN's default for an attribute without a type.
        let kind = self.attr_type.unwrap_or(AttrType::Bool);
        let default = self.is_optional.then(|| parse_default_value(kind, &self.default_value)).transpose()?;
        Ok(AttrInfo { name: name.into(), kind, default })
    }
}

/// Floats are recorded as text. An optional attribute without a default gets the zero value of its type.
fn parse_default_value(kind: AttrType, value: &Value) -> Result<AttrValue> {
    Ok(match (kind, value) {
        (AttrType::Float, _) => AttrValue::Float(value.as_str().unwrap_or("0").parse()?),
        (AttrType::ListFloat, Value::Array(items)) => {
            AttrValue::List(items.iter().map(|item| parse_default_value(AttrType::Float, item)).collect::<Result<_>>()?)
        }
        (AttrType::Int, Value::Null) => AttrValue::Int(0),
        (AttrType::Bool, Value::Null) => AttrValue::Bool(false),
        (AttrType::Str, Value::Null) => AttrValue::Str(String::new()),
        (_, Value::Null) => AttrValue::List(Vec::new()),
        _ => AttrValue::deserialize(value)?,
    })
}
