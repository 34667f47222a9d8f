//! Generates and parses the indexes through which the runtime finds a kernel. Kernel JSON is their only source.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexMap;
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

use super::kernel::remove_nulls;
use super::{layout, pyjson};

/// The keys of a kernel's `supportInfo` that its entry in a `binList` repeats, separated by spaces.
pub(super) const BIN_LIST_KEYS: &str = "implMode int64Mode simplifiedKeyMode simplifiedKey dynamicParamMode staticKey \
    inputs outputs attrs opMode optionalInputMode deterministic optionalOutputMode";

/// The text of each index of a SoC, by file name. `kernels` holds kernel JSON by `<soc>/<op file>/<stem>.json`.
pub fn generate_indexes(soc: &str, kernels: &BTreeMap<String, Value>) -> Result<BTreeMap<String, String>> {
    let mut documents = BTreeMap::from([(layout::BINARY_INDEX.to_owned(), json!({}))]);
    for (path, kernel) in kernels {
        add_kernel(&mut documents, soc, path, kernel).with_context(|| format!("Failed to index `{path}`"))?;
    }
    Ok(documents.into_iter().map(|(name, document)| (name, pyjson::format_indented(&document, 2))).collect())
}

/// Formats `kernel` for a package, with `filePath` set to `path` (`<soc>/<op file>/<stem>.json`).
pub fn format_packaged_kernel_json(path: &str, kernel: &Value) -> Result<String> {
    let mut members = kernel.as_object().with_context(|| format!("`{path}` is not a JSON object"))?.clone();
    members.insert("filePath".into(), path.into());
    Ok(pyjson::format_indented(&members.into(), 1))
}

fn add_kernel(documents: &mut BTreeMap<String, Value>, soc: &str, path: &str, kernel: &Value) -> Result<()> {
    let (Some(name), Some(support_info)) = (kernel["binFileName"].as_str(), kernel.get("supportInfo")) else {
        return Ok(());
    };
    // In a `binList`, such a kernel would be selected at any deterministic level.
    ensure!(
        support_info.get("deterministicLevels").is_none()
            && !support_info["simplifiedKey"].to_string().contains(",dt="),
        "it is compiled for deterministic levels, and omni-pack cannot write their list, `binListWithLoadPriority`"
    );
    let directory = path.rsplit_once('/').map_or("", |(directory, _)| directory);
    let is_relocatable = path.ends_with("_relocatable.json");
    let core_type_code = get_core_type_code(kernel, soc)?;
    if !support_info["simplifiedKey"].is_null() {
        let index = if is_relocatable { layout::RELOCATABLE_INDEX } else { layout::BINARY_INDEX };
        let operator = &mut documents.entry(index.into()).or_default()[name.split('_').next().unwrap_or(name)];
        if operator.is_null() {
            *operator = create_operator_entry(support_info);
        }
        let entry = json!({
            "coreType": core_type_code,
            "simplifiedKey": support_info["simplifiedKey"],
            "multiKernelType": (core_type_code == 0 && kernel["taskRation"] == "tilingKey").then_some(1),
            "binPath": format!("{directory}/{name}{}", kernel["binFileSuffix"].as_str().context("no `binFileSuffix`")?),
            "jsonPath": format!("{directory}/{name}.json"),
        });
        push_item(&mut operator["binaryList"], remove_nulls(entry));
    }
    if !is_relocatable {
        let index = format!("{}.json", directory.rsplit('/').next().unwrap_or(directory));
        let reserved_names = [layout::BINARY_INDEX, layout::RELOCATABLE_INDEX];
        ensure!(!reserved_names.contains(&index.as_str()), "its directory has the name of an index");
        push_item(&mut documents.entry(index).or_default()["binList"], create_bin_list_entry(support_info, path));
    }
    Ok(())
}

fn push_item(list: &mut Value, item: Value) {
    match list {
        Value::Array(items) => items.push(item),
        _ => *list = Value::Array(vec![item]),
    }
}

fn get_core_type_code(kernel: &Value, soc: &str) -> Result<i32> {
    Ok(match kernel["coreType"].as_str() {
        Some("MIX") => 0,
        Some("AiCore") => 1,
        Some("VectorCore") => 2,
        Some("MIX_AICORE") => 3,
        Some("MIX_VECTOR_CORE" | "MIX_AIV") => 4,
        _ if soc == "ascend310b" => -1,
        _ => bail!("its `coreType`, {}, is not one that the runtime knows", kernel["coreType"]),
    })
}

fn create_operator_entry(support_info: &Value) -> Value {
    let map_items = |key: &str, describe_item: fn(&Value) -> Option<Value>| {
        support_info[key].as_array().map(|items| items.iter().filter_map(describe_item).collect::<Value>())
    };
    let mut params = json!({ "inputs": map_items("inputs", describe_parameter), "outputs": map_items("outputs", describe_parameter) });
    if let Some(attrs) =
        map_items("attrs", |attr| Some(remove_nulls(json!({ "name": attr["name"], "mode": attr["mode"] }))))
    {
        params["attrs"] = attrs;
    }
    remove_nulls(json!({
        "dynamicRankSupport": true,
        "simplifiedKeyMode": support_info["simplifiedKeyMode"],
        "optionalInputMode": support_info["optionalInputMode"],
        "optionalOutputMode": support_info["optionalOutputMode"],
        "params": params,
    }))
}

fn describe_parameter(tensor: &Value) -> Option<Value> {
    if let Some(list) = tensor.as_array() {
        return Some(json!([describe_parameter(list.first()?)]));
    }
    let translate_mode = |key: &str| match tensor[key].as_str() {
        Some("DtypeByte") => "bit".into(),
        Some("FormatDefault") => "nd_agnostic".into(),
        Some("FormatAgnostic") => "static_nd_agnostic".into(),
        Some("FormatFixed") => "normal".into(),
        _ => tensor[key].clone(),
    };
    tensor.is_object().then(|| {
        remove_nulls(json!({
            "name": tensor["name"],
            "index": tensor["index"],
            "paramType": tensor["paramType"],
            "dtypeMode": translate_mode("dtype_match_mode"),
            "formatMode": translate_mode("format_match_mode"),
        }))
    })
}

fn create_bin_list_entry(support_info: &Value, path: &str) -> Value {
    let is_included = |key: &&str| match *key {
        "staticKey" | "inputs" | "outputs" => true,
        "attrs" => support_info["attrs"].as_array().is_some_and(|attrs| !attrs.is_empty()),
        _ => !support_info[key].is_null(),
    };
    let mut entry: Value =
        BIN_LIST_KEYS.split(' ').filter(is_included).map(|key| (key, support_info[key].clone())).collect();
    entry["binInfo"] = json!({ "jsonFilePath": path });
    entry
}

/// `binary_info_config.json`, or the equivalent index of relocatable kernels.
#[derive(Debug, Clone, Default, Deserialize)]
pub struct BinaryIndex(pub IndexMap<String, IndexedOperator>);

#[derive(Debug, Clone, Deserialize)]
pub struct IndexedOperator {
    #[serde(rename = "binaryList")]
    pub binaries: Vec<IndexedBinary>,
}

#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct IndexedBinary {
    pub core_type: i32,
    #[serde(rename = "simplifiedKey", deserialize_with = "deserialize_one_or_many")]
    pub keys: Vec<String>,
    /// Relative to [`layout::KERNEL_DIRECTORY`].
    pub bin_path: String,
}

impl BinaryIndex {
    pub fn parse(text: &[u8]) -> Result<Self> {
        Ok(serde_json::from_slice(text)?)
    }

    /// Returns the binary that lists the simplified key `key`.
    pub fn find_binary(&self, key: &str) -> Option<&IndexedBinary> {
        let operator = self.0.get(key.split('/').next()?)?;
        operator.binaries.iter().find(|binary| binary.keys.iter().any(|listed_key| listed_key == key))
    }
}

impl IndexedBinary {
    /// Relative to [`layout::KERNEL_DIRECTORY`].
    pub fn get_json_path(&self) -> String {
        format!("{}.json", self.bin_path.strip_suffix(".o").unwrap_or(&self.bin_path))
    }
}

/// Accepts a string or a list, since older indexes have one entry for each key.
fn deserialize_one_or_many<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    match Value::deserialize(deserializer)? {
        Value::String(key) => Ok(vec![key]),
        keys => serde_json::from_value(keys).map_err(serde::de::Error::custom),
    }
}
