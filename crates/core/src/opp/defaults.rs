//! The lines of the ops-info that CANN writes when a definition does not.

use indexmap::IndexMap;

use crate::opp::{OpInfo, to_snake_case};

pub const OP_FILE_KEY: &str = "opFile.value";

/// The flags that a plain `AddConfig` sets: ops-info key, `OpAICoreConfig` method, value.
pub const DEFAULT_FLAGS: [(&str, &str, bool); 6] = [
    ("dynamicCompileStatic.flag", "DynamicCompileStaticFlag", true),
    ("dynamicFormat.flag", "DynamicFormatFlag", true),
    ("dynamicRankSupport.flag", "DynamicRankSupportFlag", true),
    ("dynamicShapeSupport.flag", "DynamicShapeSupportFlag", true),
    ("needCheckSupport.flag", "NeedCheckSupportFlag", false),
    ("precision_reduce.flag", "PrecisionReduceFlag", true),
];

/// Returns [`DEFAULT_FLAGS`] as ops-info keys and values.
pub fn get_default_flags() -> IndexMap<String, String> {
    DEFAULT_FLAGS.iter().map(|(key, _, value)| (key.to_string(), value.to_string())).collect()
}

/// Adds the lines that `op_build` ends every section with, where `info` lacks them.
pub fn add_default_lines(info: &mut OpInfo, op_file: String) {
    for (key, value) in list_default_lines(info, op_file) {
        info.config.entry(key.into()).or_insert(value);
    }
}

/// Whether `op_build` writes `key=value` by default.
pub fn is_default_line(info: &OpInfo, key: &str, value: &str) -> bool {
    list_default_lines(info, to_snake_case(&info.op_type)).contains(&(key, value.into()))
}

fn list_default_lines(info: &OpInfo, op_file: String) -> Vec<(&'static str, String)> {
    let mut lines = vec![("prebuildPattern.value", "Opaque".into())];
    // `op_build` treats `jitCompile.flag` as a core type.
    if !info.config.contains_key("jitCompile.flag") {
        lines.push(("coreType.value", "AiCore".into()));
    }
    lines.extend([(OP_FILE_KEY, op_file), ("opInterface.value", to_snake_case(&info.op_type))]);
    lines
}
