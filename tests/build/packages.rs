use omni_core::digest::Digest;
use omni_core::opp::layout;
use serde_json::json;

use super::{create_workspace_with_operators, get_package_path, list_output_files, run_build};
use crate::common::{CommandOutput, TestContext, get_repository_path};

const ARCH: &str = std::env::consts::ARCH;

#[test]
fn readme_command_builds_signed_self_installing_package() {
    let context = TestContext::new();
    context.copy_bundled_operators(&["gamma_add_rms_norm"]);
    let output = context
        .run("build --cann 8.1 --soc ascend950 --json")
        .assert_success()
        .assert_stderr_contains("9.0.0 is the first release");
    assert_eq!(output.stderr.matches("note:").count(), 1, "{}", output.stderr);
    let report = output.parse_json();
    let (path, built_package) = (get_package_path(&report), &report["packages"][0]);
    let name = format!("custom_opp_omni-1.2.0-cann8.1.RC1-ascend950-linux_{ARCH}-emulated.run");
    assert_eq!(path, context.resolve_path("dist").canonicalize().unwrap().join(&name));
    assert_eq!(built_package["sha256"], json!(Digest::from_file(&path).unwrap()));
    assert_eq!(
        (&built_package["cann"], &built_package["socs"], &built_package["emulated"]),
        (&json!("8.1.RC1"), &json!(["ascend950"]), &json!(true))
    );
    assert_eq!(
        (&built_package["verification"]["on"], &built_package["verification"]["failed"]),
        (&json!("emulator"), &json!(0))
    );
    assert!(built_package["verification"]["passed"].as_u64().unwrap() >= 3 * 2);
    let suffixes =
        ["", ".cases.json", ".cases.json.minisig", ".minisig", ".verification.json", ".verification.json.minisig"];
    assert_eq!(list_output_files(&context), suffixes.map(|suffix| format!("{name}{suffix}")));

    let install_option = format!("--install-path={}", context.resolve_path("opp").display());
    CommandOutput::capture(context.create_program_command(&path).args(["--quiet", &install_option])).assert_success();
    let version_info = context.read("opp/vendors/omni/version.info");
    assert_eq!(version_info.lines().next(), Some("custom_opp_compiler_version=7.7.0.1.238"));
}

#[test]
fn matrix_build_matches_golden_metadata() {
    let context = TestContext::new();
    context.copy_bundled_operators(&["gamma_add_rms_norm"]);
    let report = run_build(&context, "--soc ascend910b,ascend910_93");
    for (index, soc) in ["ascend910b", "ascend910_93"].into_iter().enumerate() {
        let package_path = report["packages"][index]["path"].as_str().unwrap();
        CommandOutput::capture(context.create_program_command("sh").args([
            package_path,
            "--noexec",
            &format!("--extract={soc}"),
        ]))
        .assert_success();
        let read_built_file = |path: String| context.read(format!("{soc}/packages/vendors/omni/{path}"));
        let read_golden_file = |path: &str| {
            std::fs::read_to_string(get_repository_path(&format!("tests/opp/golden/gamma_add_rms_norm/{soc}/{path}")))
                .unwrap()
        };
        assert_eq!(
            read_built_file(layout::get_ops_info_path(soc)),
            read_golden_file(&format!("aic-{soc}-ops-info.json"))
        );
        assert_eq!(
            read_built_file(layout::get_binary_index_path(soc)),
            read_golden_file("config/binary_info_config.json")
        );
        assert_eq!(
            read_built_file(format!("{}/gamma_add_rms_norm.json", layout::get_index_directory(soc))),
            read_golden_file("config/gamma_add_rms_norm.json")
        );
    }
}

#[test]
fn build_is_reproducible_across_directories() {
    let build_package_bytes = |context: TestContext| {
        let context = create_workspace_with_operators(context, &[]);
        std::fs::read(get_package_path(&run_build(&context, ""))).unwrap()
    };
    assert!(
        build_package_bytes(TestContext::with_empty_cache()) == build_package_bytes(TestContext::with_empty_cache())
    );
}

#[test]
fn deleted_operator_is_removed_from_package() {
    let context = create_workspace_with_operators(TestContext::new(), &["second"]);
    let initial_report = run_build(&context, "");
    std::fs::remove_file(context.resolve_path("manifests/second.toml")).unwrap();
    let reduced_report = run_build(&context, "");
    assert_ne!(initial_report["packages"][0]["sha256"], reduced_report["packages"][0]["sha256"]);
    context
        .run(&format!("inspect '{}'", get_package_path(&reduced_report).display()))
        .assert_success()
        .assert_stdout_contains("ScaledAdd")
        .assert_output_excludes("Second");
}
