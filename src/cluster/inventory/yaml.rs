//! Ansible's YAML inventory, which may also be written as JSON, and the variables of any YAML file.

use anyhow::{Context, Result, anyhow, bail, ensure};
use omni_core::error::Hint;
use serde_norway::Value;

use super::constants::EXPORT_HINT;
use super::groups::InventoryGroups;
use super::ini_values::require_utf8;
use super::pattern;
use super::variables::{self, InventoryVariables};

/// Whether the first line with content starts a YAML document or mapping. No line of an INI inventory does.
pub(super) fn is_yaml(text: &str) -> bool {
    let mut lines = text.split(['\n', '\r']).filter_map(|line| line.split_whitespace().next());
    lines.find(|word| !word.starts_with(['#', ';'])).is_some_and(|word| {
        word.starts_with(['{', '%']) || word == "---" || (word.ends_with(':') && !word.ends_with("::"))
    })
}

/// Parses one document, and resolves its merge keys.
pub(super) fn parse_document(text: &str) -> Result<Value> {
    let mut document: Value = serde_norway::from_str(text)?;
    resolve_merge_keys(&mut document)?;
    Ok(document)
}

/// Innermost first, because `apply_merge` alone drops the merge keys of a merged mapping.
fn resolve_merge_keys(value: &mut Value) -> Result<()> {
    match value {
        Value::Mapping(mapping) => mapping.values_mut().try_for_each(resolve_merge_keys)?,
        Value::Sequence(items) => items.iter_mut().try_for_each(resolve_merge_keys)?,
        _ => {}
    }
    if value.get("<<").is_some() {
        value.apply_merge()?;
    }
    Ok(())
}

pub(super) fn parse(text: &str, groups: &mut InventoryGroups) -> Result<()> {
    let document = parse_document(text)?;
    ensure!(
        !document.get("plugin").is_some_and(Value::is_string),
        anyhow!("it configures an inventory plugin, which only Ansible can run").with_hint(EXPORT_HINT)
    );
    list_entries(&document)?.into_iter().try_for_each(|(name, definition)| add_group(groups, name, definition))
}

fn add_group(groups: &mut InventoryGroups, name: &str, definition: &Value) -> Result<()> {
    groups.get_or_insert_group(name);
    let mut add_sections =
        || list_entries(definition)?.into_iter().try_for_each(|(key, section)| add_section(groups, name, key, section));
    add_sections().with_context(|| format!("the group `{name}` is not valid"))
}

fn add_section(groups: &mut InventoryGroups, group: &str, key: &str, section: &Value) -> Result<()> {
    // As in Ansible, a string stands for a mapping with that one key.
    let list_members = || match section {
        Value::String(name) => require_utf8(name, "a name").map(|()| vec![(name.as_str(), &Value::Null)]),
        _ => list_entries(section).with_context(|| format!("`{key}` is not valid")),
    };
    match key {
        "vars" => {
            let group_variables = convert_variables(section).context("`vars` is not valid")?;
            groups.get_or_insert_group(group).variables.extend(group_variables);
        }
        "children" => {
            for (child, definition) in list_members()? {
                add_group(groups, child, definition)?;
                groups.add_child(group, child);
            }
        }
        "hosts" => {
            for (host_pattern, definition) in list_members()? {
                let (names, port) = pattern::expand_pattern(host_pattern)?;
                let host_variables =
                    convert_variables(definition).with_context(|| format!("the host `{host_pattern}` is not valid"))?;
                groups.add_hosts(group, names, port, &host_variables)?;
            }
        }
        _ => bail!("`{key}` is none of `hosts`, `vars` and `children`"),
    }
    Ok(())
}

/// The entries of a mapping whose keys are names. Null has none.
fn list_entries(value: &Value) -> Result<Vec<(&str, &Value)>> {
    let mut entries = Vec::new();
    for (key, value) in iterate_mapping(value)? {
        let name = key.as_str().context("a name is a number or another non-string value; quote it")?;
        require_utf8(name, "a name")?;
        entries.push((name, value));
    }
    Ok(entries)
}

fn iterate_mapping(value: &Value) -> Result<impl Iterator<Item = (&Value, &Value)>> {
    // The value is not printed, since it may be a password.
    ensure!(
        value.is_null() || value.is_mapping(),
        "expected a mapping of `name: value` entries, not a list or a scalar"
    );
    Ok(value.as_mapping().into_iter().flatten())
}

/// The relevant variables of `mapping`.
pub(super) fn convert_variables(mapping: &Value) -> Result<InventoryVariables> {
    let mut converted_variables = InventoryVariables::new();
    for (key, value) in iterate_mapping(mapping)? {
        let Some(key) = key.as_str().filter(|key| variables::is_relevant(key)) else { continue };
        match convert_scalar(key, value) {
            Ok(text) => converted_variables.extend([(key.to_owned(), text)]),
            // Playbooks use these names for values of any type.
            Err(_) if variables::ACCOUNT_KEYS.contains(&key) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(converted_variables)
}

fn convert_scalar(key: &str, value: &Value) -> Result<String> {
    let text = match value {
        Value::String(text) => text.clone(),
        Value::Bool(flag) => flag.to_string(),
        Value::Number(number) if !number.is_f64() => number.to_string(),
        Value::Tagged(tagged) if tagged.tag == "unsafe" => return convert_scalar(key, &tagged.value),
        Value::Tagged(tagged) if tagged.tag == "vault" => {
            return Err(anyhow!("`{key}` is encrypted, and omni-pack has no vault password"));
        }
        Value::Null => bail!("`{key}` has a null value; remove it, or give it a value"),
        _ => bail!("`{key}` is not a string, an integer or a boolean"),
    };
    let has_leading_zero = text.len() > 1 && text.starts_with('0') && text.bytes().all(|byte| byte.is_ascii_digit());
    ensure!(!has_leading_zero, "`{key}: {text}` has a leading zero, so Ansible may read it as an octal number");
    require_utf8(&text, &format!("the value of `{key}`"))?;
    variables::validate_length(key, &text)?;
    Ok(text)
}
