//! Incremental recompilation and build failures.

use crate::common::TestContext;

fn count_compiled_kernels(context: &TestContext, options: &str) -> u64 {
    context.run(&format!("build --json {options}")).assert_success().parse_json()["actions"]["kernels_compiled"]
        .as_u64()
        .unwrap()
}

#[test]
fn edit_recompiles_only_affected_kernels() {
    let context = super::with_operators(TestContext::with_empty_cache());
    assert_eq!(count_compiled_kernels(&context, ""), 3);
    assert_eq!(count_compiled_kernels(&context, "--cann 8.1,9.0 --soc ascend910b,ascend910_93"), 0);

    context.replace_text("ops/twice/op_host/twice.cpp", "SetBlockDim(1)", "SetBlockDim(2 - 1 + (context == nullptr))");
    assert_eq!(count_compiled_kernels(&context, ""), 0);
    context.replace_text("ops/twice/op_host/twice.cpp", "(uint32_t, size)", "(uint16_t, size)");
    assert_eq!(count_compiled_kernels(&context, ""), 2);
    context.replace_text("ops/echo/op_kernel/echo.cpp", "100 *", "200 *");
    assert_eq!(count_compiled_kernels(&context, ""), 1);
}

#[test]
fn build_with_precompiled_headers_is_reproducible() {
    let build_and_get_digest = |context: TestContext, arguments: &str, expected_count: usize| {
        context.copy_bundled_operators(&[]);
        for name in ('a'..='d').map(|letter| format!("add_{letter}")) {
            context.run(&format!("new {name}")).assert_success();
            let path = format!("manifests/{name}.toml");
            context.replace_text(&path, r#", "bfloat16", "float32""#, "");
            context.write(&path, context.read(&path).split("[verify]").next().unwrap());
        }
        let output = context.run(&format!("build --json -v {arguments}")).assert_success();
        assert_eq!(output.stderr.matches("c++-header").count(), expected_count);
        output.parse_json()["packages"][0]["sha256"].clone()
    };
    // `--keep-failed` disables the precompiled headers of kernels and of host code.
    assert_eq!(
        build_and_get_digest(TestContext::with_empty_cache(), "-j 1", 2),
        build_and_get_digest(TestContext::with_empty_cache(), "--keep-failed", 0)
    );
}

#[test]
fn signature_mismatch_fails_build() {
    let context = super::with_operators(TestContext::new());
    context.replace_text("manifests/twice.toml", r#""y", dtype = ["float32", "int32"]"#, r#""y", dtype = "float32""#);
    context.replace_text("manifests/twice.toml", r#""ascend910_93""#, r#""ascend950""#);
    context
        .run("build --op twice --cann 9.0 --soc ascend910b,ascend950")
        .assert_failure()
        .assert_stderr_contains(
            "output0.dtype (`y`): the definition has `float32,int32`, the manifest has `float32,float32`",
        )
        .assert_stderr_contains("`ops/twice/op_host/twice.cpp` does not define `Twice` for ascend950");
}

#[test]
fn undefined_symbol_fails_build() {
    let context = super::with_operators(TestContext::new());
    context.replace_text(
        "ops/twice/op_host/twice.cpp",
        "return context->SetBlockDim(1);",
        "int Absent(); return Absent();",
    );
    context.run("build --op twice").assert_failure().assert_stderr_contains("optiling::Absent()");
}

#[test]
fn host_sources_compile_without_warnings() {
    let context = TestContext::new();
    let sources = [omni_emulator::sources::get_host_files(), omni_emulator::sources::get_runtime_files()].concat();
    let headers =
        sources.iter().map(|(path, _)| path).filter(|path| path.starts_with("omni/") && !path.ends_with(".cpp"));
    context.write("all.cpp", headers.map(|path| format!("#include \"{path}\"\n")).collect::<String>());
    sources.iter().for_each(|(path, bytes)| context.write(path, bytes));
    let flags = "-std=c++17 -Wall -Wextra -Werror -fsyntax-only all.cpp ascendcl.cpp nnopbase.cpp \
        omni/aicpu/support.cpp omni/opapi/support.cpp -I. -Iinclude -I";
    let kernel_directory = crate::common::get_repository_path("crates/emulator/cpp/kernel");
    crate::common::CommandOutput::capture(
        context.create_program_command("g++").args(flags.split(' ')).arg(kernel_directory),
    )
    .assert_success();
}

#[test]
fn cann_header_aliases_resolve() {
    let context = super::with_operators(TestContext::new());
    let prepend_text = |path: &str, text: &str| context.write(path, format!("{text}\n{}", context.read(path)));
    prepend_text(
        "ops/twice/op_host/twice.cpp",
        "#include \"tiling/tiling_api.h\"\n#include \"kernel_tiling/kernel_tiling.h\"\n\
         static_assert(AscendC::tiling::SoftMaxTiling().srcM == 0);",
    );
    prepend_text(
        "ops/echo/op_kernel/echo.cpp",
        "#include \"adv_api/activation/sigmoid.h\"\n#include \"kernel_utils.h\"",
    );
    context.run("build").assert_success();
}
