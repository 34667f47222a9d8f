//! The commands, options and libraries of the vendor's CMake templates, which omni-pack's build already covers.

use super::cmake::CmakeInvocation;

/// Commands that change nothing in a package, or only what omni-pack makes anyway.
const TEMPLATE_COMMANDS: [&str; 20] = [
    "add_aicpu_cust_kernel_modules",
    "add_dependencies",
    "add_kernels_compile",
    "add_op_to_compiled_list",
    "cmake_minimum_required",
    "cmake_policy",
    "enable_testing",
    "find_package",
    "find_program",
    "get_system_info",
    "include_guard",
    "message",
    "npu_op_code_gen",
    "npu_op_kernel_library",
    "npu_op_package",
    "npu_op_package_add",
    "opbuild",
    "project",
    "require_pypto_pro",
    "target_link_directories",
];
const TEMPLATE_OPTIONS: [&str; 12] = [
    "-I${cann}/include",
    "-DOP_PROTO_LIB",
    "-DOP_TILING_LIB",
    "-D_FORTIFY_SOURCE=2",
    "-D_GLIBCXX_USE_CXX11_ABI=0",
    "-O2",
    "-fPIC",
    "-fvisibility-inlines-hidden",
    "-fvisibility=hidden",
    "-std=c++11",
    "-Wl,--no-whole-archive",
    "-Wl,--whole-archive",
];
const TEMPLATE_LIBRARIES: [&str; 7] =
    ["ascendcl", "exe_graph", "intf_pub", "nnopbase", "register", "rt2_registry", "tiling_api"];
/// Substrings of arguments that identify the template's custom commands.
const TEMPLATE_STEP_MARKERS: [&str; 7] = [
    "/scripts/install.sh",
    "gen_version_info",
    "optiling_compat",
    "custom_opc_options.ini",
    "-Wl,-z,relro",
    "CPack",
    "ExternalProject",
];

pub(crate) fn is_command(invocation: &CmakeInvocation) -> bool {
    let iter_property_names = || invocation.get_keyword_arguments("PROPERTIES", &[]).into_iter().step_by(2);
    match invocation.name.as_str() {
        "add_custom_command" | "add_custom_target" | "execute_process" | "target_link_options" | "include" => {
            invocation.args.iter().any(|arg| TEMPLATE_STEP_MARKERS.iter().any(|marker| arg.contains(marker)))
        }
        "set_target_properties" | "set_source_files_properties" => {
            iter_property_names().all(|name| name == "OUTPUT_NAME" || name == "GENERATED")
        }
        "file" => invocation.get_first_argument() == "MAKE_DIRECTORY",
        name => TEMPLATE_COMMANDS.contains(&name),
    }
}

pub(crate) fn is_option(option: &str) -> bool {
    TEMPLATE_OPTIONS.contains(&option) || option.contains("-fstack-protector-strong")
}

pub(crate) fn is_library(name: &str) -> bool {
    TEMPLATE_LIBRARIES.contains(&name) || name.starts_with("intf_pub_") || name.starts_with("-Wl,") || is_option(name)
}
