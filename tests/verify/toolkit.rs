//! Verification during `build` when a fake toolkit compiles the package.

use std::path::{Path, PathBuf};

use super::{KERNEL_PATH, MANIFEST_PATH, TILING_PATH, create_scaled_add_workspace, fakes, list_packages, read_record};
use crate::common::{CommandOutput, TestContext, get_repository_path};

struct SourceCheckFixture {
    context: TestContext,
    toolkit: PathBuf,
}

impl SourceCheckFixture {
    fn new() -> Self {
        let context =
            create_scaled_add_workspace("reference = \"reference.cpp\"\ncases = [{ dims = { rows = [2], d = 8 } }]");
        // The fake compiles plain C++, has a few headers only, and knows no attributes.
        context.replace_text(MANIFEST_PATH, "attrs = [", "# [");
        context.replace_text(TILING_PATH, "*context->GetAttrs()->GetAttrPointer<float>(0)", "1");
        context.replace_text("ops/scaled_add/reference.cpp", "c.attr(\"alpha\")", "1");
        let guard = "#if __has_include(\"register/op_impl_registry.h\") || __has_include(\"kernel_operator.h\")";
        let fallback_tiling = "#include \"register/tilingdata_base.h\"\nREGISTER_TILING_DATA_CLASS(ScaledAdd, Tiling)";
        for (path, fallback_source) in [(KERNEL_PATH, "int scaled_add() { return 1; }"), (TILING_PATH, fallback_tiling)]
        {
            context.write(path, format!("{guard}\n{}\n#else\n{fallback_source}\n#endif\n", context.read(path)));
        }
        context.write("ops/scaled_add/op_host/scaled_add_infershape.cpp", "");
        context.copy_path(get_repository_path("tests/cann/fakes/python.sh"), "bin/python3");
        let mut make_command = context.create_program_command(get_repository_path("tests/cann/fakes/make.sh"));
        make_command
            .arg(context.resolve_path("prefix"))
            .arg("8.1.RC1")
            .env("PARTS", Path::new(env!("CARGO_TARGET_TMPDIR")).join("fakes"));
        Self { toolkit: CommandOutput::capture(&mut make_command).assert_success().stdout.trim().into(), context }
    }

    fn run_build(&self) -> CommandOutput {
        std::fs::remove_dir_all(self.context.resolve_path("dist")).ok();
        let path = format!("{}:{}", self.context.resolve_path("bin").display(), std::env::var("PATH").unwrap());
        CommandOutput::capture(
            self.context
                .create_command("build")
                .env("OMNI_PACK_TOOLKITS", self.context.resolve_path("prefix"))
                .env("PATH", path),
        )
    }
}

#[test]
fn build_without_device_runs_only_the_source_check() {
    let fixture = SourceCheckFixture::new();
    let context = &fixture.context;
    fixture.run_build().assert_success().assert_stderr_contains("no NPU was found").assert_output_excludes("-emulated");
    let build_record = read_record(context);
    assert_eq!([&build_record["on"], &build_record["operators"][0]["binaries"][0]["on"]], ["none"; 2]);
    assert_eq!([&build_record["passed"], &build_record["source_check"][0]["passed"]], [0, 1]);

    context.replace_text(KERNEL_PATH, " Add(y, x, bias", " Mul(y, x, bias");
    fixture.run_build().assert_failure().assert_stderr_contains("failed 1 of 1 case on the emulator");
    assert!(list_packages(context).is_empty());

    context.replace_text(KERNEL_PATH, "Mul(y, x, bias", "OnlyCannHasThis(y, x, bias");
    fixture.run_build().assert_success().assert_stderr_contains("the emulator cannot check its sources");
    assert_eq!(read_record(context)["source_check"][0]["on"], "none");

    context.replace_text("ops/scaled_add/reference.cpp", "bias.size()", "bias.sise()");
    fixture.run_build().assert_failure().assert_stderr_contains("ops/scaled_add/reference.cpp:");
    assert!(list_packages(context).is_empty());
}

#[test]
fn device_is_used_only_for_matching_soc() {
    let fixture = SourceCheckFixture::new();
    fixture.context.write(fixture.toolkit.join("lib64/libascendcl.so"), fakes::get_library("runtime"));
    // The generated checks of outputs call these functions, which CANN's `libnnopbase.so` exports.
    fixture.context.write("views.c", "int aclGetViewShape() { return 1; } int aclGetViewStrides() { return 1; }");
    let mut compiler = fixture.context.create_program_command("g++");
    compiler.args(["-shared", "-fPIC", "-xc", "views.c", "-o"]).arg(fixture.toolkit.join("lib64/libnnopbase.so"));
    CommandOutput::capture(&mut compiler).assert_success();
    fixture.context.write(fixture.toolkit.join("settings/chip"), "Ascend910_9382");
    fixture.run_build().assert_success().assert_stderr_contains("this machine's NPU is Ascend910_9382, not ascend910b");
    assert_eq!(read_record(&fixture.context)["on"], "none");

    // The fake toolkit's aclnn functions compute nothing.
    fixture.context.write(fixture.toolkit.join("settings/chip"), "Ascend910B2");
    fixture.run_build().assert_failure().assert_stderr_contains("failed 1 of 1 case on the NPU");
    assert!(list_packages(&fixture.context).is_empty());
}
