//! An emulated build omits the operators that use a feature that is not emulated.

use serde_json::json;

use crate::common::TestContext;

const ECHO_KERNEL: &str = "ops/echo/op_kernel/echo.cpp";
const TWICE_KERNEL: &str = "ops/twice/op_kernel/twice.cpp";
const MISSING_FEATURE: &str = "\nvoid Load() { AscendC::LoadData3DParamsV1<half> *parameters; }\n";

fn append_text(context: &TestContext, path: &str, text: &str) {
    context.write(path, context.read(path) + text);
}

fn create_workspace() -> TestContext {
    let context = super::with_operators(TestContext::new());
    append_text(&context, ECHO_KERNEL, MISSING_FEATURE);
    context
}

#[test]
fn package_omits_and_lists_operator_that_is_not_emulated() {
    let context = create_workspace();
    let report = context.run("build --json").assert_success().parse_json();
    let package = &report["packages"][0];
    assert_eq!((&package["operators"], &package["partial"]), (&json!(["twice"]), &json!(true)));
    assert!(package["path"].as_str().unwrap().contains("-partial"));
    let reason =
        format!("{ECHO_KERNEL}:{}: `LoadData3DParamsV1` is not emulated", context.read(ECHO_KERNEL).lines().count());
    assert_eq!(package["left_out"], json!([{"operator": "echo", "reason": reason}]));
    context.run("build").assert_success().assert_stdout_contains(&format!("without echo: {reason}"));
}

#[test]
fn requested_operator_is_never_omitted() {
    create_workspace().run("build --op echo --op twice").assert_failure().assert_stderr_contains("is not emulated");
}

#[test]
fn other_compile_error_still_fails_build() {
    let context = create_workspace();
    append_text(&context, TWICE_KERNEL, "int value = undeclared_name;\n");
    context.run("build").assert_failure().assert_stderr_contains("undeclared_name");
}

#[test]
fn build_fails_if_no_operator_remains() {
    let context = create_workspace();
    append_text(&context, TWICE_KERNEL, MISSING_FEATURE);
    context.run("build").assert_failure().assert_stderr_contains("`LoadData3DParamsV1` is not emulated");
}

#[test]
fn package_omits_operator_whose_case_reaches_feature_that_is_not_emulated() {
    let context = super::with_operators(TestContext::new());
    context.run("new scaled").assert_success();
    context.replace_text("manifests/scaled.toml", r#""float16", "bfloat16", "#, "");
    let rejection = "::_omni::RejectFeature(\"a feature\", ::_omni::Site::Current()); GET_TILING_DATA(";
    context.replace_text("ops/scaled/op_kernel/scaled.cpp", "GET_TILING_DATA(", rejection);
    append_text(&context, ECHO_KERNEL, MISSING_FEATURE);
    let report = context.run("build --json").assert_success().parse_json();
    let package = &report["packages"][0];
    assert_eq!((&package["operators"], &package["partial"]), (&json!(["twice"]), &json!(true)));
    assert_eq!(package["left_out"][1]["operator"], "scaled");
    assert!(package["left_out"][1]["reason"].as_str().unwrap().contains("is not emulated: a feature"), "{package}");
}
