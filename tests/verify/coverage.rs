//! Cases that an incorrect kernel would pass do not count as verification.

use super::{KERNEL_PATH, MANIFEST_PATH, create_scaled_add_workspace, list_packages, read_record};
use crate::common::TestContext;

const REFERENCE_PATH: &str = "ops/scaled_add/reference.cpp";
const FORMULA: &str = "x[i] + alpha * bias[i % bias.size()]";

/// A float16 kernel that writes only zeros.
fn create_zero_kernel_workspace(extra_settings: &str) -> TestContext {
    let context = create_scaled_add_workspace(&format!(
        "reference = \"reference.cpp\"\ncases = [{{ dims = {{ rows = [2], d = 8 }} }}]\n{extra_settings}"
    ));
    context.replace_text(MANIFEST_PATH, r#"["float32"]"#, r#"["float16"]"#);
    context.replace_text(KERNEL_PATH, "Add(y, x, bias, count)", "Duplicate(y, 0.0f, count)");
    context
}

#[test]
fn underflowing_inputs_fail_unless_comparison_is_exact() {
    let context = create_zero_kernel_workspace("inputs = { x = { range = [0, 1e-9] }, bias = { range = [0, 1e-9] } }");
    let output = context
        .run("build")
        .assert_failure()
        .assert_stderr_contains("`y` is expected to be only zeros, NaN or infinity as float16");
    assert!(list_packages(&context).is_empty());
    let repeat_command = output.stderr.split("`omni-pack ").nth(1).unwrap().split('`').next().unwrap();
    context.run(repeat_command).assert_failure().assert_stderr_contains("a wrong kernel would pass");

    context.replace_text(MANIFEST_PATH, "[verify]", "[verify]\noutputs.y = \"exact\"");
    context.run("build").assert_success();
}

#[test]
fn overflowing_reference_does_not_widen_tolerance() {
    let context = create_zero_kernel_workspace("");
    context.replace_text(REFERENCE_PATH, FORMULA, "i == 3 ? 1 : 1e9");
    context.run("build").assert_failure().assert_stderr_contains("16 of 16 elements are outside the tolerance");
}

#[test]
fn verification_fails_if_no_element_is_compared() {
    let context = create_zero_kernel_workspace("outputs.y = \"exact\"");
    context.replace_text(REFERENCE_PATH, FORMULA, "omni::ANY");
    context.run("build").assert_failure().assert_stderr_contains("no case compares any element");

    let context = create_zero_kernel_workspace("");
    context.replace_text(MANIFEST_PATH, "rows = [2]", "rows = [0]");
    context.run("build").assert_failure().assert_stderr_contains("no case compares any element");
}

#[test]
fn a_case_with_empty_tensors_runs_no_binary() {
    let cases = "cases = [{ dims = { rows = [0], d = 8 } }, { dims = { rows = [1], d = 8 } }]";
    let context = create_scaled_add_workspace(&format!("reference = \"reference.cpp\"\n{cases}"));
    context.run("build --case 1").assert_success();
    assert_eq!(read_record(&context)["operators"][0]["binaries"][0]["on"], "none");
}

#[test]
fn record_lists_uncompared_output() {
    let context = TestContext::new();
    context.copy_bundled_operators(&["gamma_add_rms_norm"]);
    let manifest = "manifests/gamma_add_rms_norm.toml";
    context.replace_text(manifest, r#"["float16", "float32", "bfloat16"]"#, r#"["float32"]"#);
    context.replace_text(manifest, r#", dtypes = ["bfloat16"]"#, "");
    context.replace_text(manifest, "[verify]", "[verify]\noutputs.rstd = \"none\"");
    context.run("build").assert_success().assert_stderr_contains("no case compares the output `rstd`");
    assert_eq!(read_record(&context)["operators"][0]["not_run"][0], "no case compares the output `rstd`");
}
