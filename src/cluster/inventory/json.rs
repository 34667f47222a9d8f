//! What `ansible-inventory --list` prints, which covers dynamic and encrypted inventories.

use anyhow::{Result, ensure};
use indexmap::IndexMap;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value};

use super::groups::InventoryGroups;
use super::ini_values::require_utf8;
use super::variables::{InventoryVariables, is_relevant, is_significant, validate_length};

#[derive(Deserialize)]
struct InventoryExport {
    #[serde(rename = "_meta")]
    meta: ExportMetadata,
    #[serde(flatten)]
    groups: IndexMap<String, ExportedGroup>,
}

#[derive(Deserialize)]
struct ExportMetadata {
    hostvars: IndexMap<String, Map<String, Value>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ExportedGroup {
    hosts: Vec<String>,
    children: Vec<String>,
    vars: Map<String, Value>,
}

/// Other JSON is a YAML inventory.
pub(super) fn is_export(text: &str) -> bool {
    serde_json::from_str::<IndexMap<String, IgnoredAny>>(text).is_ok_and(|document| document.contains_key("_meta"))
}

pub fn parse(text: &str) -> Result<InventoryGroups> {
    require_utf8(text, "it")?;
    let export: InventoryExport = serde_json::from_str(text)?;
    let mut groups = InventoryGroups::new(false);
    for (name, group) in export.groups {
        groups.get_or_insert_group(&name).variables = convert_variables(group.vars)?;
        for host in group.hosts {
            groups.add_host(&name, &host)?;
        }
        for child in group.children {
            groups.add_child(&name, &child);
        }
    }
    for (name, variables) in export.meta.hostvars {
        groups.get_or_insert_host(&name)?.variables = convert_variables(variables)?;
    }
    groups.finalize()
}

fn convert_variables(variables: Map<String, Value>) -> Result<InventoryVariables> {
    let convert_entry = |(key, value): (String, Value)| {
        // Ansible wraps a string that it must not render as a template.
        let value = value.get("__ansible_unsafe").unwrap_or(&value);
        let is_scalar = !value.is_array() && !value.is_object();
        ensure!(is_scalar || !is_significant(&key), "`{key}` is a list, a mapping or an encrypted value, not a string");
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        validate_length(&key, &text)?;
        Ok((key, text))
    };
    variables.into_iter().filter(|(key, value)| is_relevant(key) && !value.is_null()).map(convert_entry).collect()
}
