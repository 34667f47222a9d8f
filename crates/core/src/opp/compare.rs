//! Compares the signature that an `OpDef` gives with the one that its manifest declares.

use super::{OpInfo, OpsInfoSection};

/// The suffixes of the keys that define the interface for callers and kernels.
const INTERFACE_KEY_SUFFIXES: [&str; 10] = [
    ".name",
    ".paramType",
    ".dtype",
    ".format",
    ".for_bin_dtype",
    ".for_bin_format",
    ".valueDepend",
    ".type",
    ".defaultValue",
    "attr.list",
];
const OP_FILE_KEY: &str = "opFile.value";
const OP_INTERFACE_KEY: &str = "opInterface.value";

/// Describes each ops-info line on which `definition` and `declaration` differ.
pub fn list_differences(definition: &OpInfo, declaration: &OpInfo) -> Vec<String> {
    let (defined_section, mut declared_section) = (normalize_section(definition), normalize_section(declaration));
    // A manifest has defaults for the flags, where a definition may leave them out.
    declared_section.retain(|key, _| defined_section.contains_key(key) || !declaration.config.contains_key(key));
    describe_differences(&defined_section, &declared_section)
}

/// Describes the interface differences only. A toolkit's `op_build` writes further lines, which a manifest may omit.
pub fn list_interface_differences(definition: &OpInfo, declaration: &OpInfo) -> Vec<String> {
    let extract_interface = |info: &OpInfo| {
        let is_interface_key = |key: &String| {
            INTERFACE_KEY_SUFFIXES.iter().any(|suffix| key.ends_with(suffix)) && !info.config.contains_key(key)
        };
        let mut section = normalize_section(info);
        section.retain(|key, _| is_interface_key(key) || key == OP_FILE_KEY || key == OP_INTERFACE_KEY);
        section
    };
    describe_differences(&extract_interface(definition), &extract_interface(declaration))
}

/// Returns the section of `info` with its defaults normalized.
fn normalize_section(info: &OpInfo) -> OpsInfoSection {
    let mut info = info.clone();
    for tensor in info.inputs.iter_mut().chain(&mut info.outputs) {
        if tensor.unknown_shape_formats == tensor.formats {
            tensor.unknown_shape_formats.clear();
        }
    }
    let (file, interface) = (info.get_op_file(), info.get_op_interface());
    info.config.extend([(OP_FILE_KEY.into(), file), (OP_INTERFACE_KEY.into(), interface)]);
    info.to_section()
}

fn describe_differences(definition: &OpsInfoSection, declaration: &OpsInfoSection) -> Vec<String> {
    let describe_key = |key: &String| {
        let format_value =
            |section: &OpsInfoSection| section.get(key).map_or("nothing".into(), |value| format!("`{value}`"));
        let name = key.split_once('.').and_then(|(group, _)| definition.get(&format!("{group}.name")));
        let name = name.map(|name| format!(" (`{name}`)")).unwrap_or_default();
        format!(
            "{key}{name}: the definition has {}, the manifest has {}",
            format_value(definition),
            format_value(declaration)
        )
    };
    let keys = definition.keys().chain(declaration.keys().filter(|key| !definition.contains_key(*key)));
    keys.filter(|key| definition.get(*key) != declaration.get(*key)).map(describe_key).collect()
}
