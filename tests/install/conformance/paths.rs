//! The install path, its permissions and its configuration files.

use crate::install::fixture::{InstallFixture, read_mode, read_package_files, set_mode};
use crate::package::fixture::{quote_path, snapshot_directory};

pub fn config_ini_is_normalized(mut fixture: InstallFixture) {
    fixture.install_fake_cann_8_1();
    let package = fixture.create_package("ops", "1.0.0", &["Add"]);
    let config = "cann/opp/vendors/config.ini";
    fixture.run_install(&package, "").assert_success();
    assert_eq!(fixture.context.read(config), "load_priority=ops\n");
    for (input_text, expected_list) in [
        ("load_priority=a,ops,b", "ops,a,b"),
        ("load_priority=my_ops,my-ops,ops-v2,ops.old,*\n", "ops,my_ops,my-ops,ops-v2,ops.old,*"),
        ("load_priority=\n", "ops"),
        ("", "ops"),
        ("load_priority = a , b c,,a\n", "ops,a,b c"),
        ("#load_priority=z\nload_priority=a # ours\n", "ops,a"),
        ("\u{feff}load_priority=a\r\n\r\n", "ops,a"),
        ("\n\t Load_Priority\t= A,b \rLOAD_PRIORITY=c,\r", "ops,A,b,c"),
        ("load_priority=\"a,b\"", "ops,a,b"),
        ("# 算子\nload_priority=算子,a", "ops,算子,a"),
    ] {
        fixture.context.write(config, input_text);
        fixture.run_install(&package, "").assert_success();
        assert_eq!(fixture.context.read(config), format!("load_priority={expected_list}\n"), "{input_text:?}");
    }
    fixture.context.write(config, "priority=a\n");
    fixture
        .assert_install_rejected(&package, "", "cannot be rewritten without loss")
        .assert_stderr_contains("its line \"priority=a\"");
}

pub fn set_env_is_safe_to_source_twice(fixture: InstallFixture) {
    let root = "it's a 算子 $(touch x) *";
    fixture
        .run_install(&fixture.create_package("acme", "1.0.0", &["Add"]), &fixture.format_install_path_option(root))
        .assert_success();
    let vendor_directory = fixture.get_path(root).join("vendors/acme");
    let source_twice = format!("set -eu; . {0}; . {0}", quote_path(vendor_directory.join("bin/set_env.bash")));
    let print_variables = r#"sh -c 'echo "$ASCEND_CUSTOM_OPP_PATH|$LD_LIBRARY_PATH"'"#;
    let vendor_directory = vendor_directory.display();
    assert_eq!(
        fixture.run_shell(&format!("{source_twice}; {print_variables}")).assert_success().stdout,
        format!("{vendor_directory}|{vendor_directory}/op_api/lib\n")
    );
    let output = fixture
        .run_shell(&format!("ASCEND_CUSTOM_OPP_PATH=/a LD_LIBRARY_PATH=/b; {source_twice}; {print_variables}"))
        .assert_success();
    assert_eq!(output.stdout, format!("{vendor_directory}:/a|{vendor_directory}/op_api/lib:/b\n"));
    assert!(!fixture.get_path("x").exists());
}

pub fn install_root_is_not_inferred_from_unrelated_path_list(mut fixture: InstallFixture) {
    let package = fixture.create_package("acme", "1.0.0", &["Add"]);
    fixture.assert_install_rejected(&package, "", "No install path");
    fixture.set_variable("ASCEND_CUSTOM_OPP_PATH", fixture.get_path("p/vendors/a:"));
    fixture.assert_install_rejected(&package, "", "No install path");
    fixture.install_fake_cann_8_1();
    fixture.assert_install_rejected(&package, "--instal-path=/x", "instal-path");
    fixture.run_install(&package, "").assert_success();
    assert!(fixture.get_path("cann/opp/vendors/acme").is_dir() && !fixture.get_path("p").exists());

    // After its own set_env.bash, a vendor is upgraded where it is.
    fixture.set_variable(
        "ASCEND_CUSTOM_OPP_PATH",
        format!("/other/vendors/a:{}:", fixture.get_path("q/vendors/acme").display()),
    );
    fixture.run_install(&package, "").assert_success();
    assert!(fixture.get_path("q/vendors/acme").is_dir() && !fixture.get_path("q/vendors/config.ini").exists());
    fixture.set_variable("ASCEND_CUSTOM_OPP_PATH", fixture.get_path("r"));
    fixture.run_install(&package, "").assert_success();
    assert_eq!(fixture.context.read("r/vendors/config.ini"), "load_priority=acme\n");
}

pub fn special_characters_in_paths_are_supported_or_rejected_before_writing(mut fixture: InstallFixture) {
    let package = fixture.get_path("my 包/the package.run");
    fixture.context.copy_path(fixture.create_package("acme", "1.0.0", &["Add"]), &package);
    fixture.context.run(&format!("sign --unsigned {}", quote_path(&package))).assert_success();
    fixture.set_variable("TMPDIR", "/nonexistent");
    fixture.run_install(&package, &fixture.format_install_path_option("算子 a=b\\tc/")).assert_success();
    assert_eq!(fixture.read_packaged_files("算子 a=b\\tc/vendors/acme"), read_package_files(&package));
    fixture.assert_install_rejected(&package, &fixture.format_install_path_option("a:b"), "contains a colon");
}

pub fn install_rejects_path_inside_vendors_directory(fixture: InstallFixture) {
    let package = fixture.create_package("acme", "1.0.0", &["Add"]);
    fixture.run_install(&package, &fixture.format_install_path_option("vendors/opp")).assert_success();
    let hint = format!("parent of vendors/: {}\n", fixture.get_path("vendors/opp").display());
    for nested_path in ["vendors/opp/vendors", "vendors/opp/vendors/acme/", "vendors/opp/vendors/new/deeper"] {
        fixture
            .assert_install_rejected(
                &package,
                &fixture.format_install_path_option(nested_path),
                "inside a vendors/ directory",
            )
            .assert_stderr_contains(&hint);
    }
    fixture.run_omni_pack("status --install-path vendors/opp").assert_success().assert_stdout_contains("intact");
    fixture.run_omni_pack("status --install-path vendors/opp/vendors").assert_failure().assert_stderr_contains(&hint);
    fixture
        .run_omni_pack("status --install-path vendors/typo")
        .assert_failure()
        .assert_stderr_contains("does not exist");
}

pub fn install_is_world_readable_with_any_umask(mut fixture: InstallFixture) {
    fixture.set_variable("ASCEND_OPP_PATH", fixture.get_path("opp"));
    fixture
        .run_shell(&format!(
            "umask 077; {}",
            fixture.format_install_command(&fixture.create_package("acme", "1.0.0", &["Add"]), "")
        ))
        .assert_success();
    fixture.context.write("opp/vendors/other/file", "");
    set_mode(fixture.get_path("opp/vendors/other/file"), 0o604);
    fixture
        .run_shell(&format!(
            "umask 0; {}",
            fixture.format_install_command(&fixture.create_package("next", "1.0.0", &["Mul"]), "")
        ))
        .assert_success();
    assert_eq!([fixture.get_path("opp"), fixture.get_path("opp/vendors/other/file")].map(read_mode), [0o755, 0o604]);
    let entries = walkdir::WalkDir::new(fixture.get_path("opp/vendors")).into_iter();
    for path in entries.filter_entry(|entry| entry.file_name() != "other").map(|entry| entry.unwrap().into_path()) {
        let expected_mode = if path.is_dir() || path.ends_with("set_env.bash") { 0o755 } else { 0o644 };
        assert_eq!(read_mode(&path), expected_mode, "{}", path.display());
    }
}

pub fn permissions_are_checked_first(mut fixture: InstallFixture) {
    let package = fixture.create_package("acme", "1.0.0", &["Add"]);
    fixture.context.write("opp/vendors/acme/op_api/old", "stock");
    fixture.drop_privileges();
    for directory in ["opp/vendors/acme/op_api", "opp/vendors/acme", "opp/vendors", "opp"] {
        set_mode(fixture.get_path(directory), 0o550);
    }
    fixture
        .assert_install_rejected(&package, &fixture.format_install_path_option("opp"), "is not writable")
        .assert_stderr_contains("--install-path");
    set_mode(fixture.get_path("opp/vendors"), 0o750);
    fixture.run_install(&package, &fixture.format_install_path_option("opp")).assert_success();
    assert_eq!(fixture.read_packaged_files("opp/vendors/acme"), read_package_files(&package));
    fixture.run_omni_pack("uninstall acme --purge --install-path opp").assert_success();
    set_mode(fixture.get_path("opp"), 0o750);
    fixture.run_shell("rm -r opp").assert_success();
}

pub fn a_linked_vendor_directory_is_not_written_through(fixture: InstallFixture) {
    fixture.context.write("shared/op_api/file", "theirs");
    fs_err::create_dir_all(fixture.get_path("opp/vendors")).unwrap();
    fs_err::os::unix::fs::symlink("../../shared", fixture.get_path("opp/vendors/acme")).unwrap();
    fixture
        .run_install(&fixture.create_package("acme", "1.0.0", &["Add"]), &fixture.format_install_path_option("opp"))
        .assert_success();
    assert!(!fixture.get_path("opp/vendors/acme").is_symlink());
    fixture.run_omni_pack("rollback acme --install-path opp").assert_success();
    assert_eq!(fixture.context.read("opp/vendors/acme/op_api/file"), "theirs");
    fixture.run_omni_pack("uninstall acme --purge --install-path opp").assert_success();
    assert_eq!(snapshot_directory(&fixture.get_path("shared")).into_keys().collect::<Vec<_>>(), ["op_api/file"]);
}
