//! Why an operator will not load.

use omni_core::opp::layout;

use super::conformance::compatibility::create_aicpu_package;
use super::fixture::{InstallFixture, InstallerKind, set_mode};
use crate::package::fixture::PackageBuilder;

#[track_caller]
fn assert_finding(fixture: &InstallFixture, symbol: &str, problem: &str, expected_hint: &str) {
    let report = fixture.run_omni_pack(&format!("doctor --json {symbol}")).assert_failure().parse_json();
    let [finding] = report["findings"].as_array().unwrap().as_slice() else { panic!("{report:#}") };
    assert_eq!(finding["problem"], problem, "{report:#}");
    assert!(finding["remedy"].as_str().unwrap().contains(expected_hint), "{finding:#}");
}

fn create_fixture() -> InstallFixture {
    let mut fixture = InstallFixture::new(InstallerKind::Rust);
    fixture.set_chip_910b();
    fixture.install_fake_cann_8_1();
    fixture
}

#[test]
fn doctor_distinguishes_six_load_problems() {
    let mut fixture = create_fixture();
    let package = PackageBuilder::new("acme", "1.0.0", &["Foo", "Hidden"])
        .with_edit(|b| b.spec.operators[1].symbols.clear())
        .build_package(&fixture.context);
    assert_finding(&fixture, "aclnnFoo", "not_installed", "omni-pack install");
    fixture.run_install(&package, &fixture.format_install_path_option("cann/opp")).assert_success();
    assert_finding(&fixture, "aclnnFoo", "not_on_path", "cann/opp/vendors/acme in `ASCEND_CUSTOM_OPP_PATH`");
    fixture.run_omni_pack("uninstall acme").assert_success();

    fixture.run_install(&package, &fixture.format_install_path_option("private")).assert_success();
    for entry in ["private", "private/vendors", "private/vendors/acme/op_api/lib"] {
        fixture.set_variable("ASCEND_CUSTOM_OPP_PATH", fixture.get_path(entry));
        assert_finding(&fixture, "aclnnFoo", "wrong_level", "private/vendors/acme before");
        assert_finding(&fixture, "", "wrong_level", "private/vendors/acme before");
    }
    fixture.set_variable("ASCEND_CUSTOM_OPP_PATH", fixture.get_path("private/vendors/acme"));
    fixture
        .run_omni_pack("doctor aclnnFooGetWorkspaceSize")
        .assert_success()
        .assert_stdout_contains("comes from")
        .assert_stdout_contains("No problem");
    fixture.run_omni_pack("doctor").assert_success();
    assert_finding(&fixture, "aclnnFooo", "not_installed", "Did you mean `aclnnFoo`?");
    assert_finding(&fixture, "aclnnHidden", "not_exported", "C linkage");

    fixture.set_chip(r"NPU Name : 9382\nChip Name : Ascend910\n");
    assert_finding(&fixture, "aclnnFoo", "no_kernel", "--soc ascend910_93");
    fixture.set_chip_910b();
    fixture.drop_privileges();
    set_mode(fixture.get_path("private/vendors/acme").join(layout::OP_API_LIBRARY), 0);
    assert_finding(&fixture, "aclnnFoo", "unreadable", "chmod");
}

#[test]
fn doctor_checks_config_compatibility_and_integrity() {
    let mut fixture = create_fixture();
    fixture.run_install(&fixture.create_package("acme", "1.0.0", &["Foo"]), "").assert_success();
    fixture.context.write("cann/include/aclnnop/aclnn_add.h", "");
    fixture.run_omni_pack("doctor aclnnAdd").assert_success().assert_stdout_contains("comes from");
    fixture.context.write("cann/opp/vendors/config.ini", "load_priority=acme\r\n");
    assert_finding(&fixture, "", "config", "`load_priority=acme`");
    fixture.context.write("cann/opp/vendors/config.ini", "load_priority=acme\n");
    fixture.install_fake_cann("7.5.0.1.129", ">=6.3, <=7.5");
    assert_finding(&fixture, "Foo", "misfit", "built for this node");
    fixture.install_fake_cann_8_1();
    fs_err::remove_file(fixture.get_path("cann/opp/vendors/acme").join(layout::get_binary_index_path("ascend910b")))
        .unwrap();
    assert_finding(&fixture, "aclnnFoo", "damaged", "again");
}

#[test]
fn doctor_checks_install_path_outside_search_path() {
    let fixture = create_fixture();
    fixture
        .run_install(&fixture.create_package("acme", "1.0.0", &["Foo"]), &fixture.format_install_path_option("private"))
        .assert_success();
    fixture
        .run_omni_pack("doctor --install-path private")
        .assert_success()
        .assert_stdout_contains("on no loader's path");
    fs_err::remove_file(fixture.get_path("private/vendors/acme").join(layout::OP_API_LIBRARY)).unwrap();
    assert_finding(&fixture, "--install-path private", "damaged", "again");
}

#[test]
fn an_aclnn_function_without_an_operator_is_reported() {
    let fixture = create_fixture();
    let symbols = ["aclnnPlan", "aclnnFooV2"].map(|name| [name.to_owned(), format!("{name}GetWorkspaceSize")]).concat();
    let build =
        PackageBuilder::new("acme", "1.0.0", &["Foo"]).with_edit(|b| b.spec.operators[0].symbols.extend(symbols));
    fixture.run_install(&build.build_package(&fixture.context), "").assert_success();
    assert_finding(&fixture, "aclnnPlan", "no_operator", "op_impl/cpu");
    fixture.run_omni_pack("doctor aclnnFoo").assert_success().assert_stdout_contains("No problem");
    fixture
        .run_omni_pack("doctor aclnnFooV2")
        .assert_success()
        .assert_stdout_contains("no operator is named after aclnnFooV2")
        .assert_output_excludes("No problem");
    fixture
        .run_omni_pack("doctor")
        .assert_success()
        .assert_stdout_contains("aclnnFooV2, aclnnPlan")
        .assert_output_excludes("No problem");
    fixture
        .run_install(&create_aicpu_package(&fixture, "other", "libcust_aicpu_kernels.so"), "--force=cann")
        .assert_success();
    fixture.run_omni_pack("doctor aclnnPlan").assert_success().assert_stdout_contains("No problem");
}

#[test]
fn doctor_applies_loader_rules_of_node_cann() {
    let mut fixture = create_fixture();
    fixture.install_fake_cann("9.1.0", "");
    fixture
        .run_install(
            &create_aicpu_package(&fixture, "acme", "libcust_aicpu_kernels.so"),
            &fixture.format_install_path_option("opp"),
        )
        .assert_success();
    fixture.set_variable("ASCEND_CUSTOM_OPP_PATH", fixture.get_path("opp/vendors/acme"));
    fixture.run_omni_pack("doctor").assert_success();
    fixture.install_fake_cann("9.0.0", "");
    assert_finding(&fixture, "", "misfit", "aicpu_library");
    fixture.run_omni_pack("doctor aclnnAdd").assert_success();
    fs_err::rename(fixture.get_path("opp"), fixture.get_path("j.oliver")).unwrap();
    fixture.set_variable("ASCEND_CUSTOM_OPP_PATH", fixture.get_path("j.oliver/vendors/acme"));
    assert_finding(&fixture, "aclnnAdd", "misfit", "without `.o`");
}

#[test]
fn doctor_reports_inaccessible_directory() {
    let mut fixture = create_fixture();
    fixture
        .run_install(
            &fixture.create_package("acme", "1.0.0", &["Foo"]),
            &fixture.format_install_path_option("alice/opp"),
        )
        .assert_success();
    fs_err::os::unix::fs::symlink("alice/opp/vendors/acme", fixture.get_path("link")).unwrap();
    fixture.set_variable("ASCEND_CUSTOM_OPP_PATH", fixture.get_path("alice/opp/vendors/acme"));
    fixture.drop_privileges();
    set_mode(fixture.get_path(".."), 0o755);
    set_mode(fixture.get_path("alice"), 0o700);
    fixture
        .run_omni_pack("doctor")
        .assert_success()
        .assert_stdout_contains("other users cannot load")
        .assert_stdout_contains("lacks the mode o+x");
    for blocked_directory in ["alice", "alice/opp/vendors/acme"] {
        set_mode(fixture.get_path(blocked_directory), 0);
        let expected_hint = format!("chmod a+rx {};", fixture.get_path(blocked_directory).display());
        for entry in ["link", "alice/opp/vendors/acme"] {
            fixture.set_variable("ASCEND_CUSTOM_OPP_PATH", fixture.get_path(entry));
            assert_finding(&fixture, "aclnnFoo", "unreadable", &expected_hint);
            assert_finding(&fixture, "", "unreadable", &expected_hint);
        }
        let output = fixture.run_omni_pack("doctor --install-path alice/opp").assert_failure();
        // An unreachable install path is an error; an unreachable vendor is a finding.
        match blocked_directory {
            "alice" => output.assert_stderr_contains("may not enter the directory"),
            _ => output.assert_stdout_contains("may not enter the directory"),
        };
        set_mode(fixture.get_path(blocked_directory), 0o755);
    }
}
