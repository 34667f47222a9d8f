//! Host code in the styles of real repositories compiles, and computes correct results.

use crate::common::{TestContext, get_repository_path};

pub(super) fn create_workspace() -> TestContext {
    let context = TestContext::new();
    context.copy_bundled_operators(&[]);
    context.copy_path(get_repository_path("tests/emulator_host/styles"), "");
    context
}

#[test]
fn both_styles_of_tiling_data_reach_their_kernels() {
    let report =
        create_workspace().run("build --cann 9.0 --soc ascend910b,ascend950 --json").assert_success().parse_json();
    for package in report["packages"].as_array().unwrap() {
        assert_eq!((&package["verification"]["passed"], &package["verification"]["failed"]), (&4.into(), &0.into()));
    }
}

#[test]
fn error_includes_output_of_both_log_macro_styles() {
    let context = create_workspace();
    for name in ["plain", "nested"] {
        context.replace_text(&format!("manifests/{name}.toml"), "n = 21", "n = 99");
    }
    context
        .run("build")
        .assert_failure()
        .assert_stderr_contains("invalid shape: x; [99]; too long")
        .assert_stderr_contains("OP_TILING k is too large");
}

#[test]
fn generated_aclnn_passes_no_compile_info() {
    let context = create_workspace();
    context.replace_text("manifests/plain.toml", "aclnn = \"exclude\"", "");
    context.run("build --op plain").assert_failure().assert_stderr_contains("plain_tiling.cpp:28: info is null");
}

#[test]
fn write_past_large_workspace_fails() {
    let context = create_workspace();
    let set_workspace_size =
        "context->GetWorkspaceSizes(1)[0] = platform.GetLibApiWorkSpaceSize() + 64;\ncontext->SetTilingKey";
    context.replace_text("ops/nested/op_host/nested_tiling.cpp", "context->SetTilingKey", set_workspace_size);
    let out_of_bounds_write =
        "out.SetGlobalBuffer((__gm__ float *)workspace);\nout.SetValue(17, 1);\nout.SetGlobalBuffer";
    context.replace_text("ops/nested/op_kernel/nested.cpp", "out.SetGlobalBuffer", out_of_bounds_write);
    context.run("build").assert_failure().assert_stderr_contains("out of bounds").assert_stderr_contains("`workspace`");
}
