//! A node gets only what works on it, and loses no other installer's files.

use std::path::PathBuf;

use omni_core::opp::layout;
use serde_json::json;

use crate::install::fixture::InstallFixture;
use crate::package::fixture::{PackageBuilder, create_elf, run_pack_step, sign_file, snapshot_directory};

pub fn build_for_compiler(vendor: &str, compiler_version: &str) -> PackageBuilder {
    PackageBuilder::new(vendor, "1.0.0", &["Add"])
        .with_edit(|b| b.identity_mut().compiler_version = Some(compiler_version.into()))
}

/// A package from compiler 9.1.0 with the AI Core operator `Add`, and the AI CPU operator `Plan` in `library`.
pub fn create_aicpu_package(fixture: &InstallFixture, vendor: &str, library: &str) -> PathBuf {
    let directory = format!("{vendor}-{library}");
    build_for_compiler(vendor, "9.1.0").write_inputs(&fixture.context, &directory);
    let config = json!({ "Plan": { "opInfo": { "engine": "DNN_VM_AICPU", "kernelSo": library } } });
    fixture.context.write(format!("{directory}/tree/{}", layout::AI_CPU_CONFIG), config.to_string());
    let library_path = format!("{directory}/tree/{}/aicpu_kernel/impl/{library}", layout::AI_CPU_DIRECTORY);
    fixture.context.write(library_path, create_elf(183, &[], None, &[]));
    run_pack_step(&fixture.context, &directory).assert_success();
    let package = fixture.get_path(&directory).join("out.run");
    sign_file(&fixture.context, &package);
    package
}

pub fn install_rejects_unknown_chip(fixture: InstallFixture) {
    let package = fixture.create_package("acme", "1.0.0", &["Add"]);
    for board in [r"Chip Name : Ascend910\n", r"NPU Name : 9999\nChip Name : Ascend910\n", r"Chip Name : *\n", ""] {
        fixture.set_chip(board);
        fixture
            .assert_install_rejected(&package, &fixture.format_install_path_option("opp"), "this node's SoC is unknown")
            .assert_stderr_contains("--force=soc");
    }
    fixture
        .run_install(&package, &format!("--force=soc {}", fixture.format_install_path_option("forced")))
        .assert_success();
    fixture.run_omni_pack("install dist --install-path named").assert_failure().assert_stderr_contains("--soc");
    fixture.run_omni_pack("install dist --soc 910b --install-path named").assert_success();

    fixture.set_chip(r"Chip Type : Ascend\nChip Name : A2G3\n");
    fixture
        .run_install(&package, &fixture.format_install_path_option("opp"))
        .assert_success()
        .assert_output_excludes("SoC");
    let other_build =
        PackageBuilder::new("acme", "1.0.0", &["Add"]).with_edit(|b| b.identity_mut().socs = vec!["ascend950".into()]);
    fixture.assert_install_rejected(
        &other_build.build_package(&fixture.context),
        &fixture.format_install_path_option("opp"),
        "this node has ascend910b",
    );
}

pub fn force_overrides_only_the_named_checks(mut fixture: InstallFixture) {
    let package = fixture.create_package("acme", "1.0.0", &["Add"]);
    fixture.set_chip(r"Chip Name : 310P3\n");
    fixture.install_fake_cann("7.5.0", ">=6.3, <=7.5");
    fixture.assert_install_rejected(&package, "", "--force=soc,cann");
    fixture.assert_install_rejected(&package, "--force=soc", "loads only");
    fixture.assert_install_rejected(&package, "--force=cann,in_use", "this node has ascend310p");
    for value in ["", "soc,", "signature", "emulated", "*"] {
        fixture.assert_install_rejected(&package, &format!("--force --force={value}"), "--force");
    }
    fixture.run_install(&package, "--force=soc,glibc --force=cann").assert_success();
    let status = fixture.run_omni_pack("status --json").assert_success().parse_json();
    assert_eq!(status["vendors"][0]["receipt"]["overrides"], json!(["soc", "cann"]));
    fixture.run_install(&package, &format!("--force={}", omni_package::install::ForcedChecks::all())).assert_success();
}

pub fn an_emulated_package_never_replaces_a_real_install(fixture: InstallFixture) {
    let create_emulated = |version| {
        PackageBuilder::new("acme", version, &["Add"])
            .with_edit(|b| b.identity_mut().emulated = true)
            .build_package(&fixture.context)
    };
    let (first_package, second_package) = (create_emulated("0.1.0"), create_emulated("0.2.0"));
    for package in [&first_package, &second_package, &fixture.create_package("acme", "1.0.0", &["Add"])] {
        fixture.run_install(package, &fixture.format_install_path_option("opp")).assert_success();
    }
    fixture.context.write("stock/vendors/acme/op_api/file", "");
    for root in ["opp", "stock"] {
        fixture.assert_install_rejected(
            &first_package,
            &format!("--force {}", fixture.format_install_path_option(root)),
            "would replace a real install of acme",
        );
    }
    fixture
        .run_omni_pack("rollback acme --force --install-path opp")
        .assert_failure()
        .assert_stderr_contains("would replace a real install");
}

pub fn install_rejects_path_with_dot_o_on_affected_cann(mut fixture: InstallFixture) {
    let root = fixture.format_install_path_option("example.org/opp");
    for version in ["8.5.0", "9.3.0"] {
        let package = build_for_compiler("acme", version).build_package(&fixture.context);
        fixture.assert_install_rejected(&package, &root, "561108").assert_stderr_contains("--force=kernel_path");
    }
    fixture.assert_install_rejected(
        &build_for_compiler("my.ops", "9.0.0").build_package(&fixture.context),
        &fixture.format_install_path_option("opp"),
        "561108",
    );
    // The node's CANN decides, not the package's compiler.
    let package = fixture.create_package("acme", "1.0.0", &["Add"]);
    fixture.install_fake_cann("9.0.0", "");
    fixture.assert_install_rejected(&package, &root, "CANN 9.0.0 cannot load kernels");
    fixture.run_install(&package, &fixture.format_install_path_option("example.com/opp")).assert_success();
    fixture.run_install(&package, &format!("--force=kernel_path {root}")).assert_success();
    for version in ["8.3.0.1.200", "9.4.0", "9.10.0"] {
        fixture.install_fake_cann(version, "");
        fixture.run_install(&package, &root).assert_success().assert_output_excludes("561108");
    }
}

pub fn aicpu_names_are_validated_against_node_cann(mut fixture: InstallFixture) {
    let wrong_vendor = create_aicpu_package(&fixture, "omni_custom_ops", "libops_aicpu_kernels.so");
    let wrong_library = create_aicpu_package(&fixture, "acme_nn", "libcust_aicpu_kernels.so");
    let valid_package = create_aicpu_package(&fixture, "acme_nn", "libnn_aicpu_kernels.so");
    fixture.install_fake_cann("8.5.0", "");
    fixture.assert_install_rejected(&wrong_vendor, "", "its name must end in one of _cv, _math, _nn, _transformer");
    fixture.install_fake_cann("9.0.0", "");
    fixture
        .assert_install_rejected(&wrong_library, "", "must be named `libnn_aicpu_kernels.so`")
        .assert_stderr_contains("--force=aicpu_name");
    fixture.run_install(&wrong_vendor, "").assert_success();
    fixture.run_install(&valid_package, "").assert_success();
    fixture.install_fake_cann("9.1.0", "");
    fixture.run_install(&wrong_library, "").assert_success();
}

pub fn a_tree_that_another_installer_overwrote_is_never_deleted(fixture: InstallFixture) {
    let overwrite_tree = |name: &str| {
        fixture.context.write("opp/vendors/acme/version.info", "custom_opp_compiler_version=7.7.0.1.238\n");
        fixture.context.write(format!("opp/vendors/acme/{name}"), "only copy");
    };
    let first_package = fixture.create_package("acme", "1.0.0", &["Add"]);
    fixture.run_install(&first_package, &fixture.format_install_path_option("opp")).assert_success();
    overwrite_tree("repaired.txt");
    fixture
        .run_install(&first_package, &fixture.format_install_path_option("opp"))
        .assert_success()
        .assert_stderr_contains("is kept in");
    fixture
        .run_install(&first_package, &fixture.format_install_path_option("opp"))
        .assert_success()
        .assert_output_excludes("is kept in");
    overwrite_tree("upgraded.txt");
    for minor in 1..=5 {
        fixture
            .run_install(
                &fixture.create_package("acme", &format!("1.{minor}.0"), &["Add"]),
                &fixture.format_install_path_option("opp"),
            )
            .assert_success();
    }
    let mut files = snapshot_directory(&fixture.get_path("opp/.omni-pack/vendors/acme"));
    files.retain(|_, bytes| bytes == b"only copy");
    assert_eq!(files.into_keys().collect::<Vec<_>>(), ["foreign/1/repaired.txt", "history/1/upgraded.txt"]);
    assert!(!fixture.get_path("opp/.omni-pack/vendors/acme/history/2").exists());
}
