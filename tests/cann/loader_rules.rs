//! Names that a CANN release's runtime would skip, or that CANN itself uses.

use super::{ToolkitFixture, UNIFIED_RELEASE};
use crate::common::CommandOutput;

#[test]
fn aicpu_names_are_checked_before_any_compile() {
    let fixture = ToolkitFixture::new(&[UNIFIED_RELEASE]);
    fixture.write("manifests/sort.toml", "type = \"Sort\"\nsocs = [\"ascend910b\"]\nengine = \"aicpu\"\n");
    fixture.write("ops/sort/op_kernel_aicpu/sort_aicpu.cpp", "int sort;\n");
    fixture.write("ops/sort/op_kernel_aicpu/sort.json", r#"{"Sort": {"opInfo": {}}}"#);
    fixture.append_text("omni-pack.toml", "[matrix]\ncann = [\"9.0\"]\n");
    for command in ["check", "check --cann 9.0", "build"] {
        fixture.run(command).assert_failure().assert_stderr_contains("skip the AI CPU operators of the vendor `omni`");
    }
    assert_eq!(fixture.take_trace(), Vec::<String>::new());
    fixture.replace_text("omni-pack.toml", "\"omni\"", "\"omni_nn\"");
    fixture.run("check").assert_failure().assert_stderr_contains("`libnn_aicpu_kernels.so`");
    fixture.replace_text("omni-pack.toml", "[matrix]", "aicpu_library = \"libnn_aicpu_kernels.so\"\n[matrix]");
    fixture.run("check").assert_success();
    fixture.run("build").assert_success();
}

#[test]
fn builtin_names_are_read_from_cann_9_locations_or_reported_as_not_checked() {
    let fixture = ToolkitFixture::new(&[UNIFIED_RELEASE]);
    fixture.add_operator("AddOne", "");
    fixture
        .run("build --soc ascend950")
        .assert_success()
        .assert_stderr_contains("operator types and aclnn functions were not checked");

    fixture.write("builtin.cpp", "extern \"C\" int aclnnAddOne() { return 0; }");
    let library = fixture.toolkits[0].join("lib64/libopapi_nn.so");
    CommandOutput::capture(fixture.create_program_command("g++").args(["-shared", "builtin.cpp", "-o"]).arg(library))
        .assert_success();
    fixture.write(fixture.toolkits[0].join("opp/built-in/op_impl/aicpu/config/aicpu_nn.json"), r#"{"AddOne": {}}"#);
    fixture
        .run("build --soc ascend910b")
        .assert_failure()
        .assert_stderr_contains("the operator type `AddOne` and the function `aclnnAddOne`");
    fixture.append_text("manifests/add_one.toml", "overrides_builtin = true\n");
    fixture.run("build --soc ascend910b").assert_success().assert_output_excludes("not checked against the built-in");
}
