//! AI CPU operators run on the emulator, which reports their faults.

use serde_json::json;

use super::hand_written::build_record;
use crate::common::{TestContext, get_repository_path};

const KERNEL: &str = "ops/prefix_sum/op_kernel_aicpu/prefix_sum_aicpu.cpp";

fn create_workspace(fault: &str) -> TestContext {
    let context = TestContext::new();
    context.copy_path(get_repository_path("tests/emulator_host/aicpu"), "");
    context.replace_text("manifests/prefix_sum.toml", "{ fault = \"none\"", &format!("{{ fault = \"{fault}\""));
    context
}

#[track_caller]
fn assert_not_verified(context: &TestContext, reason: &str) {
    let record = build_record(context);
    assert_eq!((&record["passed"], &record["on"]), (&json!(0), &json!("none")));
    assert!(record["not_run"][0].as_str().unwrap().contains(reason), "{record}");
}

#[test]
fn correct_kernel_is_verified() {
    let record = build_record(&create_workspace("none"));
    assert_eq!((&record["passed"], &record["on"], &record["not_run"]), (&json!(1), &json!("emulator"), &json!([])));
}

#[test]
fn faulty_kernel_fails_its_case() {
    for (fault, message) in [
        ("overrun", format!("out-of-bounds access to byte 400 of output 0, which has 400 bytes, at {KERNEL}:18")),
        ("underrun", "it writes out of bounds, 4 bytes before the start of output 0".into()),
        ("overread", "out-of-bounds access to byte 404 of input 0".into()),
        ("crash", format!("crashed: Segmentation fault at {KERNEL}:21")),
        ("status", format!("{KERNEL}:17: 100 elements are too many")),
        ("numbers", "[70]".into()),
        ("race", "were never written, in y[17:91]".into()),
        ("input", "the operator changed its input `x`".into()),
    ] {
        create_workspace(fault).run("build").assert_failure().assert_stderr_contains(&message);
    }
}

#[test]
fn missing_function_is_named_and_operator_is_not_verified() {
    assert_not_verified(&create_workspace("library"), "`aicpu::CallMissingLibrary()` is not emulated");
}

#[test]
fn kernel_that_does_not_compile_is_not_verified() {
    let context = create_workspace("none");
    context.write(KERNEL, "#include \"unsupported/Eigen/Unknown\"\n");
    assert_not_verified(&context, &format!("which does not compile ({KERNEL}:1"));
}

#[test]
fn bundled_work_split_is_verified() {
    let context = TestContext::new();
    context.copy_bundled_operators(&["flash_attention_work_split"]);
    let report = context.run("build --emulate --cann 9.1 --soc ascend910b --json").assert_success().parse_json();
    assert_eq!(report["packages"][0]["verification"], json!({"on": "emulator", "passed": 6, "failed": 0}));
}
