//! The ops-info ini that `op_build` writes, and the ops-info JSON that a package holds.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::str::FromStr;

use anyhow::{Context, Error, Result, bail, ensure};
use indexmap::IndexMap;
use serde_json::{Value, json};

use super::{AttrInfo, AttrType, AttrValue, OpInfo, ParamType, TensorInfo, ValueDepend, pyjson};

/// One operator's lines, as `group.key` and value. Unlike an [`OpInfo`], it accepts any key and value.
pub type OpsInfoSection = IndexMap<String, String>;

/// Reads every section of an ini.
pub fn parse_ini(text: &str) -> Result<Vec<OpInfo>> {
    let mut sections: IndexMap<String, OpsInfoSection> = IndexMap::new();
    for (line_number, line) in (1..).zip(text.lines().map(str::trim)) {
        if line.is_empty() || line.starts_with(['#', ';']) {
            continue;
        }
        if let Some(name) = line.strip_prefix('[').and_then(|remainder| remainder.strip_suffix(']')) {
            let previous_value = sections.insert(name.to_owned(), OpsInfoSection::new());
            ensure!(previous_value.is_none(), "line {line_number}: `{name}` is defined twice");
        } else if let (Some((key, value)), Some((_, section))) = (line.split_once('='), sections.last_mut()) {
            let previous_value = section.insert(key.trim().to_owned(), value.trim().to_owned());
            ensure!(previous_value.is_none(), "line {line_number}: `{key}` is set twice");
        } else {
            bail!("line {line_number}: expected `[OpType]`, or `group.key=value` below one, but found `{line}`");
        }
    }
    sections.into_iter().map(|(op_type, section)| OpInfo::from_section(&op_type, section)).collect()
}

/// Parses `aic-<soc>-ops-info.json` into sections, without validating them.
pub fn parse_ops_info_sections(text: &[u8]) -> Result<BTreeMap<String, OpsInfoSection>> {
    let operators: BTreeMap<String, IndexMap<String, Value>> = serde_json::from_slice(text)?;
    let format_leaf = |value: Value| if let Value::String(text) = value { text } else { value.to_string() };
    let flatten_groups = |groups: IndexMap<String, Value>| {
        let mut section = OpsInfoSection::new();
        for (group, keys) in groups {
            match keys {
                Value::Object(keys) => {
                    section.extend(keys.into_iter().map(|(k, v)| (format!("{group}.{k}"), format_leaf(v))))
                }
                other => section.extend([(group, format_leaf(other))]),
            }
        }
        section
    };
    Ok(operators.into_iter().map(|(op_type, groups)| (op_type, flatten_groups(groups))).collect())
}

/// Reads the operators of `aic-<soc>-ops-info.json`.
pub fn parse_ops_info(text: &[u8]) -> Result<Vec<OpInfo>> {
    parse_ops_info_sections(text)?.into_iter().map(|(name, section)| OpInfo::from_section(&name, section)).collect()
}

/// The text of `aic-<soc>-ops-info.json`.
pub fn format_ops_info_json<'a>(operators: impl IntoIterator<Item = &'a OpInfo>) -> String {
    let mut document: BTreeMap<&str, BTreeMap<String, BTreeMap<String, String>>> = BTreeMap::new();
    for info in operators {
        let groups = document.entry(&info.op_type).or_default();
        for (name, value) in info.to_section() {
            let (group, key) = name.split_once('.').unwrap_or((&name, "value"));
            groups.entry(group.to_owned()).or_default().insert(key.to_owned(), value);
        }
    }
    pyjson::format_json(&json!(document), 4, ":")
}

/// The text of `npu_supported_ops.json`.
pub fn format_supported_ops_json<'a>(op_types: impl IntoIterator<Item = &'a str>) -> String {
    let create_entry = |op_type| (op_type, json!({ "isGray": false, "isHeavy": false }));
    pyjson::format_indented(&json!(op_types.into_iter().map(create_entry).collect::<BTreeMap<_, _>>()), 2) + "\n"
}

impl OpInfo {
    /// This operator's section of the ini. A whole ini is such sections, one after the other.
    pub fn to_ini(&self) -> String {
        let lines: String = self.to_section().iter().map(|(key, value)| format!("{key}={value}\n")).collect();
        format!("[{}]\n{lines}", self.op_type)
    }

    /// The lines of the ini, in `op_build`'s order.
    pub(crate) fn to_section(&self) -> OpsInfoSection {
        let mut section = OpsInfoSection::new();
        for (direction, tensors) in [("input", &self.inputs), ("output", &self.outputs)] {
            for (index, tensor) in tensors.iter().enumerate() {
                section
                    .extend(list_tensor_lines(tensor).map(|(key, value)| (format!("{direction}{index}.{key}"), value)));
            }
        }
        if !self.attrs.is_empty() {
            section.insert("attr.list".into(), join_with_commas(self.attrs.iter().map(|attr| &attr.name)));
        }
        for attr in &self.attrs {
            let mut set_line =
                |key: &str, value: &str| section.insert(format!("attr_{}.{key}", attr.name), value.into());
            set_line("type", attr.kind.get_ini_name());
            set_line("value", "all");
            set_line("paramType", if attr.default.is_some() { "optional" } else { "required" });
            if let Some(default) = &attr.default {
                set_line("defaultValue", &default.to_ini());
            }
        }
        section.extend(self.config.clone());
        section
    }

    fn from_section(op_type: &str, mut section: OpsInfoSection) -> Result<Self> {
        let mut read_info = || -> Result<Self> {
            let inputs = take_tensors(&mut section, "input")?;
            let outputs = take_tensors(&mut section, "output")?;
            let names: Vec<String> = parse_comma_list(&section.shift_remove("attr.list").unwrap_or_default())?;
            let attrs = names.into_iter().map(|name| take_attr(&mut section, name)).collect::<Result<_>>()?;
            let info = Self { op_type: op_type.into(), inputs, outputs, attrs, config: std::mem::take(&mut section) };
            info.check_columns()?;
            Ok(info)
        };
        read_info().with_context(|| format!("The definition of `{op_type}` is not valid"))
    }

    /// Fails unless every tensor lists the same number of combinations.
    pub fn check_columns(&self) -> Result<()> {
        let column_count = self.count_columns();
        for tensor in self.iter_tensors() {
            let optional_lengths =
                [tensor.unknown_shape_formats.len(), tensor.for_bin_dtypes.len(), tensor.for_bin_formats.len()];
            let mut lengths = [tensor.dtypes.len(), tensor.formats.len()]
                .into_iter()
                .chain(optional_lengths.into_iter().filter(|n| *n > 0));
            if let Some(length) = lengths.find(|length| *length != column_count) {
                bail!(
                    "`{}` lists {length} dtypes or formats, where the first tensor lists {column_count}",
                    tensor.name
                );
            }
        }
        Ok(())
    }
}

fn list_tensor_lines(tensor: &TensorInfo) -> impl Iterator<Item = (&'static str, String)> {
    let format_flag = |is_set: bool| if is_set { "true".to_owned() } else { String::new() };
    let lines = [
        ("name", tensor.name.clone()),
        ("dtype", join_with_commas(&tensor.dtypes)),
        ("for_bin_dtype", join_with_commas(&tensor.for_bin_dtypes)),
        ("format", join_with_commas(&tensor.formats)),
        ("for_bin_format", join_with_commas(&tensor.for_bin_formats)),
        ("unknownshape_format", join_with_commas(&tensor.unknown_shape_formats)),
        ("shape", "all".into()),
        ("paramType", tensor.param_type.name().into()),
        ("virtual", format_flag(tensor.is_virtual)),
        ("valueDepend", tensor.value_depend.map_or("", ValueDepend::name).into()),
        ("initValue", tensor.init_value.clone().unwrap_or_default()),
        ("outputShapeDependOnCompute", format_flag(tensor.shape_depends_on_compute)),
    ];
    lines.into_iter().filter(|(_, value)| !value.is_empty())
}

fn take_tensors(section: &mut OpsInfoSection, direction: &str) -> Result<Vec<TensorInfo>> {
    let mut tensors = Vec::new();
    while let Some(name) = section.shift_remove(&format!("{direction}{}.name", tensors.len())) {
        ensure!(!name.is_empty(), "{direction} {} has an empty name", tensors.len());
        let mut take_value =
            |key: &str| section.shift_remove(&format!("{direction}{}.{key}", tensors.len())).unwrap_or_default();
        take_value("shape");
        let tensor = TensorInfo {
            name,
            dtypes: parse_comma_list(&take_value("dtype"))?,
            for_bin_dtypes: parse_comma_list(&take_value("for_bin_dtype"))?,
            formats: parse_comma_list(&take_value("format"))?,
            for_bin_formats: parse_comma_list(&take_value("for_bin_format"))?,
            unknown_shape_formats: parse_comma_list(&take_value("unknownshape_format"))?,
            param_type: parse_keyword(take_value("paramType"))?.unwrap_or_default(),
            is_virtual: take_value("virtual") == "true",
            value_depend: parse_keyword(take_value("valueDepend"))?,
            init_value: Some(take_value("initValue")).filter(|value| !value.is_empty()),
            shape_depends_on_compute: take_value("outputShapeDependOnCompute") == "true",
        };
        tensors.push(tensor);
    }
    if let Some(key) = section.keys().find(|key| key.starts_with(direction) && key.ends_with(".name")) {
        bail!("`{key}` does not follow the {direction}s before it: they are numbered from 0, with no gap");
    }
    Ok(tensors)
}

fn take_attr(section: &mut OpsInfoSection, name: String) -> Result<AttrInfo> {
    let mut take_value = |key: &str| section.shift_remove(&format!("attr_{name}.{key}"));
    let kind = take_value("type").unwrap_or_default();
    let kind = (AttrType::ALL.into_iter().find(|candidate| candidate.get_ini_name() == kind))
        .with_context(|| format!("attribute `{name}` has the type `{kind}`, which kernels cannot take"))?;
    take_value("value");
    let default = match (take_value("paramType").as_deref(), take_value("defaultValue")) {
        (Some("optional"), text) => {
            let text = text.unwrap_or_default();
            let value = AttrValue::from_ini(&text, kind);
            Some(value.with_context(|| format!("the default of `{name}`, `{text}`, is not a valid {}", kind.name()))?)
        }
        _ => None,
    };
    Ok(AttrInfo { name, kind, default })
}

fn parse_keyword<T: serde::de::DeserializeOwned>(word: String) -> Result<Option<T>> {
    Ok(if word.is_empty() { None } else { Some(serde_json::from_value(word.into())?) })
}

fn join_with_commas<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(",")
}

fn parse_comma_list<T: FromStr<Err: Into<Error>>>(list: &str) -> Result<Vec<T>> {
    list.split_terminator(',').map(|item| item.trim().parse().map_err(Into::into)).collect()
}

impl ParamType {
    pub fn name(self) -> &'static str {
        match self {
            Self::Required => "required",
            Self::Optional => "optional",
            Self::Dynamic => "dynamic",
        }
    }
}

impl ValueDepend {
    pub fn name(self) -> &'static str {
        match self {
            Self::Required => "required",
            Self::Optional => "optional",
        }
    }
}

impl AttrType {
    pub const ALL: [Self; 8] = [
        Self::Int,
        Self::Float,
        Self::Bool,
        Self::Str,
        Self::ListInt,
        Self::ListFloat,
        Self::ListBool,
        Self::ListListInt,
    ];

    /// The name in manifests and parameter files.
    pub fn name(self) -> &'static str {
        ["int", "float", "bool", "str", "list_int", "list_float", "list_bool", "list_list_int"][self as usize]
    }

    fn get_ini_name(self) -> &'static str {
        ["int", "float", "bool", "str", "listInt", "listFloat", "listBool", "listListInt"][self as usize]
    }
}

impl AttrValue {
    /// Formats a default value for the ini. A float has six significant digits.
    pub fn to_ini(&self) -> String {
        match self {
            Self::Bool(value) => value.to_string(),
            Self::Int(value) => value.to_string(),
            Self::Float(value) => format_percent_g(*value),
            Self::Str(value) => value.clone(),
            Self::List(items) => format!("[{}]", join_with_commas(items.iter().map(Self::to_ini))),
        }
    }

    fn from_ini(text: &str, kind: AttrType) -> Option<Self> {
        match kind {
            AttrType::Str => Some(Self::Str(text.to_owned())),
            AttrType::Float => text.parse().ok().map(Self::Float),
            _ => serde_json::from_str::<Self>(text).ok()?.coerce_to(kind),
        }
    }
}

/// C's `%g`.
fn format_percent_g(value: f64) -> String {
    let scientific_text = format!("{value:.5e}");
    let Some((digits, exponent)) = scientific_text.split_once('e') else { return scientific_text.to_lowercase() };
    let trim_zeros = |number: &str| number.parse::<f64>().expect("it was printed from a number").to_string();
    match exponent.parse() {
        Ok(-4..6) => trim_zeros(&scientific_text),
        _ => pyjson::format_c_exponent(&format!("{}e{exponent}", trim_zeros(digits))),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn float_format_matches_printf() {
        let formatted_values =
            [1e-6, 1.0, 0.0, 0.0001, -2.5, 999_999.5, 123_456.7, 1.0 / 3.0, 1e100].map(super::format_percent_g);
        assert_eq!(formatted_values, ["1e-06", "1", "0", "0.0001", "-2.5", "1e+06", "123457", "0.333333", "1e+100"]);
    }
}
