//! 64-bit integers keep all their bits, from the manifest through the reference to the comparison.

use super::{KERNEL_PATH, MANIFEST_PATH, create_scaled_add_workspace};
use crate::common::TestContext;

const SCALAR_KERNEL: &str = r#"#include "kernel_operator.h"
extern "C" __global__ __aicore__ void scaled_add(GM_ADDR x, GM_ADDR bias, GM_ADDR y, GM_ADDR workspace, GM_ADDR tiling)
{
    AscendC::GlobalTensor<int64_t> input, addend, output;
    input.SetGlobalBuffer((__gm__ int64_t *)x);
    addend.SetGlobalBuffer((__gm__ int64_t *)bias);
    output.SetGlobalBuffer((__gm__ int64_t *)y);
    for (int i = 0; AscendC::GetBlockIdx() == 0 && i < 8; ++i) {
        output.SetValue(i, input.GetValue(i) + addend.GetValue(i));
    }
}"#;

const CASES: &str = "inputs.bias = { values = [1] }
cases = [
  { name = 'listed', dims = { rows = [1], d = 8 }, inputs.x.values = [9007199254740995] },
  { name = 'drawn', dims = { rows = [1], d = 8 }, inputs.x.range = [-4e18, 4e18] },
  { name = 'supplied', dims = { rows = [1], d = 8 }, inputs.x = 'reference' },
]";

/// `reference` computes exactly, and with `exact` replaced by `rounded`, in float64.
fn check_exact_comparison(file: &str, reference: &str, exact_expression: &str, float_expression: &str) {
    let context: TestContext = create_scaled_add_workspace(&format!("reference = '{file}'\n{CASES}"));
    let path = format!("ops/scaled_add/{file}");
    context.replace_text(MANIFEST_PATH, r#"T = ["float32"]"#, r#"T = ["int64"]"#);
    context.write(KERNEL_PATH, SCALAR_KERNEL);
    context.write(&path, reference);
    context.run("build").assert_success().assert_stdout_contains("3 checks passed");

    context.replace_text(KERNEL_PATH, " + addend.GetValue(i)", "");
    let output = context.run("build").assert_failure().assert_stderr_contains("failed 3 of 3 cases");
    output
        .assert_stderr_contains("= 9007199254740995, expected 9007199254740996")
        .assert_stderr_contains("= 1152921504606846979, expected 1152921504606846980");

    context.replace_text(&path, exact_expression, float_expression);
    context
        .run("build")
        .assert_failure()
        .assert_stderr_contains("failed 3 of 3 cases")
        .assert_stderr_contains("exact only below 2^53");
}

#[test]
fn a_cpp_reference_is_exact_above_2_to_the_53() {
    let exact_expression = "y.int64(i) = x.int64(i) + bias.int64(i)";
    let reference = format!(
        r#"#include "omni_reference.h"
        void inputs(omni::Case &c) {{ for (int i = 0; i < 8; ++i) c.input("x").int64(i) = (1L << 60) + 3; }}
        void reference(omni::Case &c) {{
            const omni::Tensor x = c.input("x"), bias = c.input("bias"), y = c.output("y");
            for (int i = 0; i < 8; ++i) {exact_expression};
        }}"#
    );
    check_exact_comparison("reference.cpp", &reference, exact_expression, "y[i] = x[i] + bias[i]");
}

#[test]
#[ignore = "needs Python with NumPy"]
fn a_python_reference_is_exact_above_2_to_the_53() {
    let reference = "def inputs(x, bias, *, alpha, rng):\n    return {'x': x + 2**60 + 3}\n\n\
        def reference(x, bias, *, alpha):\n    return x + bias\n";
    check_exact_comparison("reference.py", reference, "x + bias", "x + 1.0 * bias");
}
