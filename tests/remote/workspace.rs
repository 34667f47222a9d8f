//! Whole builds, through the binary.

use serde_json::Value;

use super::farm::FarmFixture;
use crate::common::{CommandOutput, TestContext, get_repository_path};

const BUILD_COMMAND: &str = "build --json --cann 8.1 --soc ascend910b";

fn init_workspace(context: TestContext) -> TestContext {
    context.run("init").assert_success();
    context
}

fn get_package_digest(report: &Value) -> &str {
    report["packages"][0]["sha256"].as_str().unwrap()
}

#[test]
#[ignore = "needs buildbox-casd"]
fn remote_build_is_reproducible_and_cached_for_second_client() {
    let farm = FarmFixture::new();
    let local_report = init_workspace(TestContext::new()).run(BUILD_COMMAND).assert_success().parse_json();

    let first_context = init_workspace(TestContext::with_empty_cache());
    let remote_result = first_context
        .run(&format!("{BUILD_COMMAND} --remote {}", farm.get_url()))
        .assert_success()
        .assert_output_excludes("warning");
    let report = remote_result.parse_json();
    remote_result.assert_stderr_contains(&format!("0 cached there, {} ran there", report["actions"]["ran"]));
    assert_eq!(get_package_digest(&report), get_package_digest(&local_report));
    assert_eq!(report["packages"][0]["verification"], local_report["packages"][0]["verification"]);

    let keys =
        std::fs::read_dir(first_context.get_home_directory().join("keys")).unwrap().map(|entry| entry.unwrap().path());
    let secret =
        keys.filter(|path| path.is_file()).find(|path| path.extension().is_none_or(|extension| extension != "pub"));
    let secret = std::fs::read_to_string(secret.unwrap()).unwrap();
    let secret = secret.lines().last().unwrap().as_bytes();
    assert!(farm.read_stored_files().iter().all(|blob| memchr::memmem::find(blob, secret).is_none()));

    let second_context = init_workspace(TestContext::with_empty_cache());
    second_context.write(
        "omni-pack.toml",
        second_context.read("omni-pack.toml") + &format!("[remote]\ncache = \"{}\"\n", farm.get_url()),
    );
    let report = second_context.run(BUILD_COMMAND).assert_success().parse_json();
    assert_eq!(
        (get_package_digest(&report), &report["actions"]["ran"]),
        (get_package_digest(&local_report), &Value::from(0))
    );

    second_context.replace_text("ops/scaled_add/op_kernel/scaled_add.cpp", "#include", "mistake;\n#include");
    second_context
        .run(&format!("{BUILD_COMMAND} --remote {}", farm.get_url()))
        .assert_failure()
        .assert_stderr_contains("op_kernel/scaled_add.cpp:")
        .assert_stderr_contains("mistake");
}

/// Installs a fake toolkit and its Python in `context`, and returns the toolkit's root.
fn install_toolkit(context: &TestContext) -> String {
    context.copy_path(get_repository_path("tests/cann/fakes/python.sh"), "bin/python3");
    let mut install_command = context.create_program_command(get_repository_path("tests/cann/fakes/make.sh"));
    install_command
        .arg(context.resolve_path("cann"))
        .arg("8.1.RC1")
        .env("PARTS", format!("{}/fakes", env!("CARGO_TARGET_TMPDIR")));
    let root = CommandOutput::capture(&mut install_command).assert_success().stdout.trim().to_owned();
    context
        .run(&format!("toolchain add {root} --python {}", context.resolve_path("bin/python3").display()))
        .assert_success();
    root
}

#[test]
#[ignore = "needs buildbox-casd"]
fn worker_requires_identical_toolkit() {
    let (farm, context) = (FarmFixture::new(), TestContext::with_empty_cache());
    let (worker_toolkit, client_toolkit) = (install_toolkit(&farm.context), install_toolkit(&context));
    context.write("omni-pack.toml", "[package]\nvendor = \"omni\"\nversion = \"1.0.0\"\n");
    let tensors = "inputs = [{ name = \"x\", dtype = \"float16\" }]\noutputs = [{ name = \"y\", dtype = \"float16\" }]";
    context.write("manifests/gate.toml", format!("type = \"Gate\"\nsocs = [\"ascend910b\"]\n{tensors}\n"));
    context.write("ops/gate/op_kernel/gate.cpp", "int gate() { return 1; }\n");
    let tiling = "#include \"register/tilingdata_base.h\"\nREGISTER_TILING_DATA_CLASS(Gate, Tiling)\n";
    context.write("ops/gate/op_host/gate_tiling.cpp", tiling);

    let remote_build_command = format!("{BUILD_COMMAND} --remote {}", farm.get_url());
    let remote_result = context.run(&remote_build_command).assert_success().parse_json();
    let has_compiled =
        |root: &str| std::fs::read_to_string(format!("{root}/trace")).unwrap_or_default().contains("opc ");
    assert!(has_compiled(&worker_toolkit) && !has_compiled(&client_toolkit));
    std::fs::remove_dir_all(context.get_cache_directory()).unwrap();
    assert_eq!(
        get_package_digest(&context.run(BUILD_COMMAND).assert_success().parse_json()),
        get_package_digest(&remote_result)
    );

    // The driver runs again on the worker, whose own cache has the device compile.
    context.replace_text("ops/gate/op_kernel/gate.cpp", "int gate", "// A comment.\nint gate");
    assert_eq!(context.run(&remote_build_command).assert_success().parse_json()["actions"]["kernels_compiled"], 1);
    assert_eq!(context.read(format!("{worker_toolkit}/compiles")).lines().count(), 1);

    context.write(format!("{worker_toolkit}/{}-linux/include/patch.h", omni_core::target::Arch::HOST), "// patched");
    context.replace_text("ops/gate/op_kernel/gate.cpp", "1", "2");
    context
        .run(&remote_build_command)
        .assert_failure()
        .assert_stderr_contains("`cann` differs from the caller's")
        .assert_stderr_contains(&worker_toolkit);
}
