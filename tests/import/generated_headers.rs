//! Headers that CMake generates.

use serde_json::json;

use super::{read_toml, write_operator};
use crate::common::TestContext;

fn count_generated_directories(context: &TestContext) -> usize {
    std::fs::read_dir(context.resolve_path("ws/generated")).unwrap().count()
}

#[test]
fn configured_header_reaches_host_and_kernel_of_each_soc() {
    let context = TestContext::new();
    let cmake_lists = "set(LANES 64)\nif(ASCEND_COMPUTE_UNIT STREQUAL ascend950)\nset(LANES 128)\nendif()\n\
                       configure_file(lanes.h.in config/lanes.h @ONLY)\n\
                       include_directories(${CMAKE_CURRENT_BINARY_DIR})";
    write_operator(&context, "Halve", &["ascend910b", "ascend950"], cmake_lists);
    context.write("repo/math/halve/lanes.h.in", "#define LANES @LANES@\n#cmakedefine ABSENT\n");
    let check = "#include \"config/lanes.h\"\nstatic_assert(LANES == 64);\n#include \"";
    context.replace_text("repo/math/halve/op_kernel/halve.cpp", "#include \"", check);
    context.replace_text("repo/math/halve/op_host/halve_tiling.cpp", "#include \"", check);
    context.run("import repo --out ws --vendor acme").assert_success().assert_output_excludes("warning");
    let manifest = read_toml(&context, "ws/manifests/halve.toml");
    let directory = manifest["soc"]["ascend950"]["kernel"]["include_dirs"][0].as_str().unwrap();
    let header_path = directory.replace("${workspace}", "ws") + "/config/lanes.h";
    assert_eq!(context.read(header_path), "#define LANES 128\n/* #undef ABSENT */\n");
    context.run("-C ws build --emulate --cann 9.0 --soc ascend910b").assert_success();

    context.write("repo/math/halve/lanes.h.in", "#define LANES 64\n");
    context.run("-C ws check").assert_failure().assert_stderr_contains("lanes.h.in: changed");
    context.run("-C ws import --update").assert_success();
    assert_eq!(read_toml(&context, "ws/manifests/halve.toml")["soc"]["ascend950"], json!(null));
    assert_eq!(count_generated_directories(&context), 1);
}

const ROOT_CMAKE_LISTS: &str = r#"project(ops)
set(ACME_ARCH_NUMBER "" CACHE STRING "")
if(NOT ACME_ARCH_NUMBER MATCHES "^(2201|3510)$")
  message(FATAL_ERROR "Set ACME_ARCH_NUMBER")
endif()
function(register_operator name)
  set_property(GLOBAL APPEND PROPERTY OPERATORS ${name})
endfunction()
add_subdirectory(math/halve)
get_property(operators GLOBAL PROPERTY OPERATORS)
if(operators)
  file(READ socs.json socs)
  string(JSON soc GET "${socs}" ${ACME_ARCH_NUMBER} 0)
  file(CONFIGURE OUTPUT soc.h CONTENT "constexpr char kSoc[] = \"@soc@\";\n")
endif()
"#;

#[test]
fn definition_reads_a_header_that_the_whole_project_generates() {
    let context = TestContext::new();
    context.write("repo/CMakeLists.txt", ROOT_CMAKE_LISTS);
    context.write("repo/socs.json", json!({ "2201": ["ascend910b"], "3510": ["ascend950"] }).to_string());
    write_operator(&context, "Halve", &["ascend910b"], "register_operator(halve)");
    let definition_path = "repo/math/halve/op_host/halve_def.cpp";
    context.replace_text(definition_path, "\"ascend910b\"", "kSoc");
    context.replace_text(definition_path, "namespace", "#include \"soc.h\"\nnamespace");
    context.run("import repo --out ws").assert_success();
    assert_eq!(read_toml(&context, "ws/manifests/halve.toml")["socs"], json!(["ascend910b", "ascend950"]));
    assert_eq!(count_generated_directories(&context), 2);
}

#[test]
fn kernel_reaches_the_directories_that_cmake_copies() {
    let context = TestContext::new();
    let root_cmake_lists = "project(ops)\nset(COMMON ${CMAKE_BINARY_DIR}/tbe/ascendc/common)\nadd_custom_target(copy\n\
                            COMMAND cp -r ${PROJECT_SOURCE_DIR}/shared/tiles/* ${COMMON}/tiles\n\
                            COMMAND ${CMAKE_COMMAND} -E copy_directory ${PROJECT_SOURCE_DIR}/pool/code ${COMMON}/pool)";
    context.write("repo/CMakeLists.txt", root_cmake_lists);
    context.write("repo/shared/tiles/size.h", "constexpr int SIZE = 4;\n");
    context.write("repo/pool/code/window.h", "constexpr int WINDOW = 3;\n");
    let cmake_lists = "add_ops_compile_options(OP_NAME Halve OPTIONS -include ${CMAKE_CURRENT_SOURCE_DIR}/first.h)";
    write_operator(&context, "Halve", &["ascend910b"], cmake_lists);
    context.write("repo/math/halve/first.h", "#define AREA 12\n");
    let check = "#include \"tiles/size.h\"\n#include \"pool/window.h\"\nstatic_assert(SIZE * WINDOW == AREA);\nextern";
    context.replace_text("repo/math/halve/op_kernel/halve.cpp", "extern", check);
    context.run("import repo --out ws --vendor acme").assert_success().assert_output_excludes("warning");
    context.run("-C ws build --emulate --cann 9.0").assert_success();
}
