//! A program that is compiled against a hand-written aclnn header gets the right values or an error.

use crate::common::{CommandOutput, TestContext};

const HEADER: &str = r#"#include "aclnn/aclnn_base.h"
extern "C" {
/* Not (x, bias, alpha, out), as the generated one. */
aclnnStatus aclnnScaledAddGetWorkspaceSize(const aclTensor* bias, float alpha, const aclTensor * const x,
                                           aclTensor *out, uint64_t *size, aclOpExecutor **executor);
aclnnStatus aclnnScaledAdd(void *workspace, uint64_t size, aclOpExecutor *executor, aclrtStream stream);
aclnnStatus aclnnAxpyGetWorkspaceSize(int32_t mode, const aclTensor *a, const aclTensor *b, const aclTensor *mask,
                                      aclTensor *c, uint64_t *size, aclOpExecutor **executor);
aclnnStatus aclnnAxpy(void *workspace, uint64_t size, aclOpExecutor *executor, aclrtStream stream);
}"#;

const CALLER_SOURCE: &str = r#"#include <cstdio>
#include "acl/acl.h"
#include "aclnn_scaled_add.h"
int main() {
    aclInit(nullptr), aclrtSetDevice(0);
    float values[3][2] = {{1, 2}, {10, 20}, {}};
    void *data[3], *workspace;
    aclTensor *t[3];
    const int64_t two = 2;
    for (int i = 0; i < 3; i++) {
        aclrtMalloc(&data[i], 8, ACL_MEM_MALLOC_HUGE_FIRST);
        aclrtMemcpy(data[i], 8, values[i], 8, ACL_MEMCPY_HOST_TO_DEVICE);
        t[i] = aclCreateTensor(&two, 1, ACL_FLOAT, nullptr, 0, ACL_FORMAT_ND, &two, 1, data[i]);
    }
    aclrtMalloc(&workspace, 32 << 20, ACL_MEM_MALLOC_HUGE_FIRST);
    uint64_t size;
    aclOpExecutor *executor;
    const auto finish = [&](int status, decltype(aclnnAxpy) launch) {
        if (status != 0) return printf("%d %s\n", status, aclGetRecentErrMsg());
        launch(workspace, size, executor, nullptr), aclrtSynchronizeDevice();
        aclrtMemcpy(values[2], 8, data[2], 8, ACL_MEMCPY_DEVICE_TO_HOST);
        return printf("%g %g\n", values[2][0], values[2][1]);
    };
    finish(aclnnScaledAddGetWorkspaceSize(t[1], 0.5f, t[0], t[2], &size, &executor), aclnnScaledAdd);
    for (int mode = 3; mode < 5; mode++) {
        finish(aclnnAxpyGetWorkspaceSize(mode, t[0], t[1], nullptr, t[2], &size, &executor), aclnnAxpy);
    }
}"#;

const REJECTION_PREFIX: &str = "161002 The emulator cannot emulate the hand-written";
const API_DIRECTORY: &str = "ops/scaled_add/op_host/op_api";

/// The lines that the program prints with a package of this header, and these lines in `[verify]`.
fn run_caller(header: &str, verify_lines: &str) -> Vec<String> {
    let context = TestContext::new();
    context.run("init").assert_success();
    context.replace_text("manifests/scaled_add.toml", r#""float16", "bfloat16", "#, "");
    context.replace_text("manifests/scaled_add.toml", "socs =", "aclnn = 'exclude'\nsocs =");
    context.replace_text("manifests/scaled_add.toml", "[verify]", &format!("[verify]\n{verify_lines}"));
    context.write(format!("{API_DIRECTORY}/aclnn_scaled_add.h"), header);
    context.write("caller.cpp", CALLER_SOURCE);
    let report = context.run("build --json").assert_success().parse_json();
    assert_eq!(report["packages"][0]["verification"]["passed"], 3);
    context.run("emulator --soc ascend910b --out cann").assert_success();
    let script = format!(
        "set -e; sh dist/*.run --install-path=\"$PWD/opp\" >&2; . cann/set_env.sh; . opp/vendors/custom/bin/set_env.bash
         for header in opp/vendors/custom/op_api/include/*.h; do g++ -fsyntax-only -Icann/include $header; done
         g++ caller.cpp -o caller -Icann/include -I{API_DIRECTORY} -Lcann/lib64 -Lopp/vendors/custom/op_api/lib \
             -lcust_opapi -lnnopbase -lascendcl
         ./caller"
    );
    CommandOutput::capture(context.create_program_command("bash").args(["-c", &script]))
        .assert_success()
        .stdout
        .lines()
        .map(String::from)
        .collect()
}

#[test]
fn parameters_keep_their_order_and_types_and_other_functions_fail() {
    let expected_error =
        format!("{REJECTION_PREFIX} aclnnAxpy: if it only runs the operator, name it in `verify.aclnn.name`");
    assert_eq!(run_caller(HEADER, ""), ["6 12", &expected_error, &expected_error]);
}

#[test]
fn manifest_arguments_map_hand_written_parameters() {
    let lines = run_caller(HEADER, r#"aclnn = { name = "aclnnAxpy", args = ["3:int32", "x", "bias", "null", "y"] }"#);
    let expected_error =
        format!("{REJECTION_PREFIX} aclnnAxpy: its `mode` differs from the value in `verify.aclnn.args`");
    assert_eq!(lines, ["6 12", "11 22", &expected_error]);
}

#[test]
fn unmatched_parameter_is_rejected() {
    for (old, new, verify_lines, reason) in [
        ("float alpha", "float scale", "", "no tensor or attribute is `scale`; list"),
        ("float alpha", "int alpha", "", "it cannot take `int alpha` for `alpha`"),
        ("", "", r#"aclnn.args = ["bias", "x", "y"]"#, "it has 4 parameters, and `verify.aclnn.args` lists 3"),
        ("", "", r#"aclnn.args = ["null", "alpha", "x", "y"]"#, "it has no parameter for `bias`"),
    ] {
        let lines = run_caller(&HEADER.replacen(old, new, 1), verify_lines);
        assert!(lines[0].starts_with(&format!("{REJECTION_PREFIX} aclnnScaledAdd: {reason}")), "{lines:?}");
    }
}
