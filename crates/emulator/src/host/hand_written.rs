//! The generated C++ that connects an operator's hand-written aclnn code with the emulator.

use omni_core::aclnn::{AclnnParameter, CallSpec, INNER_FUNCTION_PREFIX, list_parameters};
use omni_core::cpp::quote_string;
use omni_core::opp::{OpInfo, parse_function_declarations};
use omni_core::target::Soc;

use super::api::HandWrittenAclnn;
use super::wrapper;
use crate::aclnn::{AclnnFunctionPair, OperatorSignature, ParameterVersions};

/// Hand-written functions are compiled under this prefix, so that a generated function can catch their errors.
pub(super) const RENAMED_PREFIX: &str = "omniHandWritten_";
/// With an operator's type, the name of a function that returns why verification cannot call the operator's hand-written
/// function, or an empty string.
pub const SKIP_REASON_PREFIX: &str = "omniEmulatorGetSkipReason_";
pub(super) const PREPARE_SUFFIX: &str = "GetWorkspaceSize";

impl HandWrittenAclnn {
    /// The compiler options that rename the functions which the package defines in their place.
    pub fn list_rename_options(&self, info: &OpInfo) -> Vec<String> {
        let declared_names = self.iter_declarations().map(|(name, _)| name);
        let names = declared_names.chain([CallSpec::default().get_function_name(info)]);
        let symbols = names.flat_map(|name| [format!("{name}{PREPARE_SUFFIX}"), name]);
        symbols.map(|symbol| format!("-D{symbol}={RENAMED_PREFIX}{symbol}")).collect()
    }

    /// Each function's name without [`PREPARE_SUFFIX`], and its parameters.
    fn iter_declarations(&self) -> impl Iterator<Item = (String, Vec<String>)> {
        let functions = self.headers.iter().flat_map(|(_, text)| parse_function_declarations(text));
        functions.filter_map(|(name, parameters)| Some((name.strip_suffix(PREPARE_SUFFIX)?.into(), parameters)))
    }

    /// Why the verifier must not call the function that `verify.aclnn` names, although it is defined.
    pub(super) fn find_call_problem(&self, info: &OpInfo) -> Option<String> {
        let name = self.call.get_function_name(info);
        let Some((_, parameters)) = self.iter_declarations().find(|(declared_name, _)| *declared_name == name) else {
            return Some(format!("no header in `host.api_headers` declares `{name}`"));
        };
        (self.call.args.is_none() && wrapper::has_other_order(info, &parameters))
            .then(|| format!("`{name}` orders its parameters differently; list its arguments in `verify.aclnn.args`"))
    }
}

/// The file name and the text of the header that CANN generates for `info`, which hand-written code may include.
pub fn render_generated_header(info: &OpInfo, is_inner: bool) -> (String, String) {
    let prefix = if is_inner { INNER_FUNCTION_PREFIX } else { "aclnn" };
    let functions = AclnnFunctionPair::list_generated(info, prefix, &ParameterVersions::new()).swap_remove(0);
    (functions.header_name.clone(), functions.render_declarations())
}

/// The exported functions `name` and `<name>GetWorkspaceSize`, which call the hand-written ones.
pub(super) fn render_entry_points(name: &str, declarations: &[String]) -> String {
    // The calling convention needs only these classes, so the source is independent of the header's own types.
    let get_word_type = |declaration: &String| {
        let has_word =
            |word: &str| declaration.split(|c: char| !c.is_alphanumeric() && c != '_').any(|token| token == word);
        let float_type = ["float", "double"].into_iter().find(|word| has_word(word) && !declaration.contains('*'));
        float_type.unwrap_or("uint64_t")
    };
    let render_function = |symbol: &str, types: &[&str]| {
        let names = Vec::from_iter((0..types.len()).map(|index| format!("word{index}")));
        let parameters = Vec::from_iter(types.iter().zip(&names).map(|(c_type, name)| format!("{c_type} {name}")));
        let (parameters, arguments) = (parameters.join(", "), names.join(", "));
        format!(
            "extern \"C\" aclnnStatus {RENAMED_PREFIX}{symbol}({parameters});\n\
             extern \"C\" ACL_FUNC_VISIBILITY aclnnStatus {symbol}({parameters}) {{\n    \
             return omni::CallHandWritten([&] {{ return {RENAMED_PREFIX}{symbol}({arguments}); }});\n}}\n"
        )
    };
    let types = Vec::from_iter(declarations.iter().map(get_word_type));
    let prepare_function = render_function(&format!("{name}{PREPARE_SUFFIX}"), &types);
    format!("#include \"call.h\"\n{prepare_function}{}", render_function(name, &["uint64_t"; 4]))
}

pub(super) fn render_skip_reason(op_type: &str, reason: &str) -> String {
    let reason = quote_string(reason);
    format!("extern \"C\" ACL_FUNC_VISIBILITY const char *{SKIP_REASON_PREFIX}{op_type}() {{ return {reason}; }}\n")
}

/// The table of the operators that hand-written code can launch: `omni::kKernelEntries`.
#[derive(Default)]
pub(super) struct KernelTable {
    definitions: String,
    entries: String,
}

impl KernelTable {
    pub(super) fn add_aicore(&mut self, info: &OpInfo, signature: &OperatorSignature) {
        let format_parameter = |parameter| match parameter {
            AclnnParameter::Input(index) => {
                let output_index = info.outputs.iter().position(|output| output.name == info.inputs[index].name);
                format!("{{'i', {index}, {}}}, ", output_index.map_or(-1, |output_index| output_index as i64))
            }
            AclnnParameter::Attr(index) => format!("{{'a', {index}, -1}}, "),
            AclnnParameter::Output(index) => format!("{{'o', {index}, -1}}, "),
        };
        let parameters: String = list_parameters(info).into_iter().map(format_parameter).collect();
        let signature = OperatorSignature { has_compile_info: true, ..signature.clone() };
        let (op_type, signature) = (&info.op_type, quote_string(&serde_json::json!(signature).to_string()));
        self.definitions += &format!("static const KernelParameter kParametersOf{op_type}[] = {{{parameters}{{}}}};\n");
        self.entries += &format!("    {{\"{op_type}\", {signature}, kParametersOf{op_type}, nullptr}},\n");
    }

    /// `error` completes a clause that starts with `which`.
    pub(super) fn add_aicpu(&mut self, op_type: &str, error: Option<&str>) {
        let error = error.map_or_else(|| "nullptr".into(), quote_string);
        self.entries += &format!("    {{\"{op_type}\", nullptr, nullptr, {error}}},\n");
    }

    /// The source that defines the table, and `omni::kPlatform` for `soc`.
    pub(super) fn render_source(&self, soc: &Soc) -> String {
        let Self { definitions, entries } = self;
        let device = soc.get_default_device();
        let (family, name) = (quote_string(&soc.name), quote_string(soc.get_full_name()));
        let counts = [soc.aicore, soc.npu_arch, device.cube_core_count, device.vector_core_count].map(u64::from);
        let sizes = [soc.ub_bytes, soc.l1_bytes, soc.l0c_bytes, soc.l2_bytes, soc.system_workspace_bytes];
        let numbers = Vec::from_iter(counts.iter().chain(&sizes).map(u64::to_string)).join(", ");
        format!(
            "#include <omni/host/device.h>\n#include \"call.h\"\nnamespace omni {{\n{definitions}\
             const KernelEntry kKernelEntries[] = {{\n{entries}    {{}}}};\n\
             extern const PlatformInfo kPlatform = {{{family}, {name}, {numbers}}};\n}}\n"
        )
    }
}
