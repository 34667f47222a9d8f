use serde_json::json;

use super::{add_operator, create_workspace};
use crate::common::TestContext;

fn add_minimal_operator(context: &TestContext, name: &str, keys: &str) {
    let signature = "inputs = [{ name = \"x\", dtype = \"half\" }]\noutputs = [{ name = \"y\", dtype = \"half\" }]";
    add_operator(context, name, &format!("type = \"{}\"\n{signature}\n{keys}", name.to_uppercase()));
}

/// `a` calls `b`, which calls `c`, which needs CANN 9 on the 950.
fn create_dependency_chain() -> TestContext {
    let context = create_workspace();
    add_minimal_operator(&context, "a", "socs = [\"910b\", \"950\"]\ndepends = [\"b\"]\ngroups = [\"training\"]");
    add_minimal_operator(&context, "b", "socs = [\"910b\", \"950\"]\ndepends = [\"c\"]");
    add_minimal_operator(&context, "c", "socs = [\"910b\", \"950\"]\nsoc.ascend950.cann = \">=9\"");
    context
}

#[test]
fn partial_package_includes_transitive_dependencies() {
    let cell = &create_dependency_chain().run("plan --op a --json").assert_success().parse_json()["cells"][0];
    assert_eq!(cell["operators"], json!(["a", "b", "c"]));
    assert!(cell["package"].as_str().unwrap().ends_with("-partial-emulated.run"));
}

#[test]
fn group_is_packaged_as_separate_vendor() {
    let context = create_dependency_chain();
    let cell = &context.run("plan --group training --json").assert_success().parse_json()["cells"][0];
    assert_eq!(cell["operators"], json!(["a", "b", "c"]));
    assert!(cell["package"].as_str().unwrap().starts_with("custom_opp_custom_training-"));
    context.run("plan --group trainig").assert_failure().assert_stderr_contains("did you mean `training`?");
}

#[test]
fn plan_reports_exclusion_reasons() {
    let context = create_dependency_chain();
    let plan = context.run("plan --cann 8.1,9.0 --soc 910C,ascend950").assert_success();
    plan.assert_stdout_contains("a: its manifest does not list ascend910_93")
        .assert_stdout_contains("a: it depends on c, and it needs CANN >=9")
        .assert_stdout_contains("c: it needs CANN >=9")
        .assert_stdout_contains("a, b, c, scaled_add")
        .assert_stderr_contains("9.0.0 is the first release");
}

#[test]
fn plan_rejects_unbuildable_requests() {
    let context = create_dependency_chain();
    context.run("plan --soc ascend950 --op c").assert_failure().assert_stderr_contains("it needs CANN >=9");
    context
        .run("plan --soc ascend950 --op c,scaled_add")
        .assert_failure()
        .assert_stderr_contains("`c` cannot be built");
    context
        .run("plan --soc ascend310p,ascend910b")
        .assert_failure()
        .assert_stderr_contains("Nothing can be built for ascend310p");
    context.run("plan --op scaledad").assert_failure().assert_stderr_contains("did you mean `scaled_add`?");
    context.run("plan --soc Ascend910B").assert_failure().assert_stderr_contains("ambiguous");
    context.run("plan --cann 7.0").assert_failure().assert_stderr_contains("unknown CANN release `7.0`");
    let usage_error = context.run("plan --cann latest --json").assert_exit_code(2).parse_json();
    assert!(usage_error["error"].as_str().unwrap().contains("is not a CANN release"));
}

#[test]
fn emulator_requires_fallback_key_or_emulate_flag() {
    let context = create_workspace();
    context.replace_text("omni-pack.toml", "emulator_fallback = true", "");
    context.run("plan").assert_failure().assert_stderr_contains("--emulate");
    context.run("plan --emulate").assert_success().assert_stdout_contains("-emulated.run");
    context.replace_text("omni-pack.toml", "cann = [\"8.1\"]", "");
    context.run("plan --emulate").assert_success().assert_stdout_contains("-cann9.3.0-");
}

#[test]
fn toolchain_file_adds_releases_and_socs() {
    let context = create_workspace();
    let toolchain_toml = r#"
[soc.ascend960]
aicore = 310
npu_arch = 3510
ub_size = 262144
l1_size = 524288
l0c_size = 262144
l2_size = 134217728
system_workspace = 16777216
devices = [{ names = ["Ascend960X"], cube_cores = 4, vector_cores = 8 }]

[cann."9.2.0"]
compiler_version = "9.2.0"
socs = ["ascend960"]
"#;
    context.write("toolchains/next.toml", toolchain_toml);
    context.replace_text(super::MANIFEST_PATH, "\"ascend950\"", "\"Ascend960X\"");
    context
        .run("plan --cann 9.2 --soc ascend960")
        .assert_success()
        .assert_stdout_contains("-cann9.2.0-ascend960-")
        .assert_output_excludes("no compiler support");
}
