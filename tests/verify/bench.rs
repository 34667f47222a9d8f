//! `bench`: times on the fake NPU, whose clock is known, and counts on the emulator.

use super::fakes::FakeNpuHost;
use super::{KERNEL_PATH, create_scaled_add_workspace};

#[test]
fn npu_bench_reports_device_time_with_baseline_and_fails_on_regression() {
    let host = FakeNpuHost::new();
    let bench_command = "bench ScaledAdd --package PKG";
    host.run(&format!("{bench_command} --out first.json"))
        .assert_success()
        .assert_stdout_contains("on Ascend910B3: the median of 10 repeats of 20 launches, after 100 warm-ups")
        .assert_stdout_contains("| `after/float32` | 8.00 | 8.00 to 8.00 | 20.00 | 20.00 to 20.00 | 2.50x |");

    host.write_setting("microseconds", "8.3");
    host.run(&format!("{bench_command} --against first.json"))
        .assert_success()
        .assert_stderr_contains("no regression in the 3 cases");
    host.write_setting("microseconds", "9");
    let first_record = host.context.read("first.json");
    host.run(&format!("{bench_command} --against first.json --out first.json"))
        .assert_failure()
        .assert_stderr_contains("after/float32: 9 µs, up from 8");
    assert_eq!(host.context.read("first.json"), first_record);
    host.run(&format!("{bench_command} --against first.json --max-regression 20")).assert_success();
    host.write_setting("chip", "Ascend910B1");
    host.run(&format!("{bench_command} --against first.json"))
        .assert_failure()
        .assert_stderr_contains("cannot be compared");
}

#[test]
fn bench_rejects_baseline_with_wrong_output() {
    let host = FakeNpuHost::new();
    host.edit_cases(|suite| suite["spec"]["bench"]["baseline"][1]["args"][1] = "bias".into());
    host.run("bench scaled_add --package PKG")
        .assert_failure()
        .assert_stderr_contains("failed 2 of 3")
        .assert_stderr_contains("the baseline failed: output `y`");
    host.edit_cases(|suite| suite["spec"]["bench"]["baseline"][1]["name"] = "aclnnPlus".into());
    host.run("bench scaled_add --package PKG").assert_failure().assert_stderr_contains("the baseline's `aclnnPlus`");
}

#[test]
fn emulator_bench_reports_counters_without_time() {
    let context = create_scaled_add_workspace(
        r#"reference = "reference.cpp"
        bench.cases = [{ name = "wide", dims = { rows = [10], d = 64 } }]
        bench.baseline = [{ name = "aclnnAdd", args = ["x", "bias", "alpha:scalar", "y"] }]"#,
    );
    // Each of the 10 rows reads x and bias, writes y, and takes a Muls and an Add.
    let expected_row = format!("| `wide/float32` | 1 | {} | 20 |", 10 * 3 * 64 * 4);
    context
        .run("bench scaled_add --out first.json")
        .assert_success()
        .assert_stdout_contains(&expected_row)
        .assert_stdout_contains("`aclnnAdd` needs an NPU")
        .assert_output_excludes("µs");
    assert!(!context.read("first.json").contains("_us") && !context.resolve_path("dist").exists());

    context.replace_text(KERNEL_PATH, "Add(y, x, bias, count);", "Add(y, x, bias, count); Add(y, x, bias, count);");
    context
        .run("bench scaled_add --against first.json")
        .assert_failure()
        .assert_stderr_contains("30 vector instructions, up from 20");
}
