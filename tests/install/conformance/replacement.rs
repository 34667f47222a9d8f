//! Upgrades, repairs and damaged packages.

use omni_core::opp::layout;
use rand::{Rng, SeedableRng};

use crate::install::fixture::{InstallFixture, InstallerKind, read_package_files};
use crate::package::fixture::{PackageBuilder, quote_path, rewrite_package, sign_file, snapshot_directory};

pub fn upgrade_equals_fresh_install_and_reports_dropped_operators(fixture: InstallFixture) {
    let (old_package, new_package) =
        (fixture.create_package("acme", "1.0.0", &["Add", "Mul"]), fixture.create_package("acme", "2.0.0", &["Mul"]));
    fixture.run_install(&old_package, &fixture.format_install_path_option("a/b/opp")).assert_success();
    fixture
        .run_install(&new_package, &fixture.format_install_path_option("a/b/opp"))
        .assert_success()
        .assert_stderr_contains("drops the operator Add")
        .assert_output_excludes("operator Mul")
        .assert_output_excludes("rocess");
    assert_eq!(fixture.read_packaged_files("a/b/opp/vendors/acme"), read_package_files(&new_package));
    assert_eq!(
        std::fs::read_dir(fixture.get_path("a/b/opp/vendors")).unwrap().count(),
        1,
        "no config.ini, and no leftovers"
    );
    fixture
        .run_omni_pack("status --install-path a/b/opp")
        .assert_success()
        .assert_stdout_contains("2.0.0")
        .assert_stdout_contains("intact");
    fixture.run_omni_pack("rollback acme --install-path a/b/opp").assert_success();
    assert_eq!(fixture.read_packaged_files("a/b/opp/vendors/acme"), read_package_files(&old_package));
}

pub fn stock_tree_is_replaced_and_preserved(fixture: InstallFixture) {
    fixture
        .run_install(
            &fixture.create_package("acme", "0.1.0", &["Add", "Old"]),
            &fixture.format_install_path_option("opp"),
        )
        .assert_success();
    fs_err::remove_dir_all(fixture.get_path("opp/vendors/acme/.omni-pack")).unwrap();
    let stock_files = snapshot_directory(&fixture.get_path("opp/vendors/acme"));
    fixture
        .run_omni_pack("status --install-path opp")
        .assert_success()
        .assert_stdout_contains("another installer's tree")
        .assert_stdout_contains("unchecked");
    fixture
        .run_install(&fixture.create_package("acme", "1.0.0", &["Add"]), &fixture.format_install_path_option("opp"))
        .assert_success()
        .assert_stderr_contains("drops the operator Old");
    for minor in 1..=5 {
        fixture
            .run_install(
                &fixture.create_package("acme", &format!("1.{minor}.0"), &["Add"]),
                &fixture.format_install_path_option("opp"),
            )
            .assert_success();
    }
    fixture
        .run_omni_pack("status --install-path opp")
        .assert_success()
        .assert_stdout_contains("1.4.0, 1.3.0, 1.2.0, another installer's tree");
    for _ in 0..4 {
        fixture.run_omni_pack("rollback acme --install-path opp").assert_success();
    }
    assert_eq!(snapshot_directory(&fixture.get_path("opp/vendors/acme")), stock_files);
    fixture
        .run_omni_pack("rollback acme --install-path opp")
        .assert_failure()
        .assert_stderr_contains("no earlier version");
}

pub fn the_same_version_repairs_damage(fixture: InstallFixture) {
    let package = fixture.create_package("acme", "1.0.0", &["Add"]);
    fixture.run_install(&package, &fixture.format_install_path_option("opp")).assert_success();
    fs_err::remove_file(fixture.get_path("opp/vendors/acme").join(layout::OP_API_LIBRARY)).unwrap();
    fixture.context.replace_text("opp/vendors/acme/version.info", "7.7", "7.8");
    fixture.context.write("opp/vendors/acme/op_impl/stray.json", "");
    let status = fixture.run_omni_pack("status --install-path opp").assert_failure();
    status
        .assert_stdout_contains("libcust_opapi.so` is missing")
        .assert_stdout_contains("`version.info` has changed")
        .assert_stdout_contains("stray.json` is not from the package");
    fixture.run_install(&package, &fixture.format_install_path_option("opp")).assert_success();
    let status = fixture.run_omni_pack("status --json --install-path opp").assert_success().parse_json();
    assert_eq!(status["vendors"][0]["earlier"], serde_json::json!([]), "a damaged copy is no version to go back to");
}

pub fn operator_conflict_reports_effective_vendor(mut fixture: InstallFixture) {
    fixture.install_fake_cann_8_1();
    fixture.run_install(&fixture.create_package("first", "1.0.0", &["Add", "Div"]), "").assert_success();
    fixture
        .run_install(&fixture.create_package("second", "1.0.0", &["Add", "Mul"]), "")
        .assert_success()
        .assert_stderr_contains("first also has Add; second wins");
    fixture
        .run_install(&fixture.create_package("mine", "1.0.0", &["Mul"]), &fixture.format_install_path_option("private"))
        .assert_success();
    fixture.set_variable("ASCEND_CUSTOM_OPP_PATH", fixture.get_path("private/vendors/mine"));
    fixture
        .run_install(&fixture.create_package("second", "2.0.0", &["Mul"]), "")
        .assert_success()
        .assert_stderr_contains("mine also has Mul; mine wins");
}

pub fn install_rejects_corrupted_package(mut fixture: InstallFixture) {
    let package = fixture.create_package("acme", "1.0.0", &["Add"]);
    let original_bytes = fs_err::read(&package).unwrap();
    fixture.set_variable("SETUP_NOCHECK", "1");
    let mut copies = vec![original_bytes[..original_bytes.len() - 1].to_vec(), [&original_bytes[..], b"\n"].concat()];
    for offset in (20..original_bytes.len()).step_by(original_bytes.len() / 23).chain([
        1,
        12,
        60,
        150,
        200,
        300,
        400,
        original_bytes.len() - 1,
    ]) {
        let mut corrupted_bytes = original_bytes.clone();
        corrupted_bytes[offset] ^= 4;
        copies.extend([corrupted_bytes, original_bytes[..offset.max(20)].to_vec()]);
    }
    for copy in copies {
        fs_err::write(&package, copy).unwrap();
        fixture.assert_install_rejected(
            &package,
            &format!("--force {}", fixture.format_install_path_option("opp")),
            "",
        );
    }
}

pub fn unlisted_entry_is_rejected_without_side_effects(fixture: InstallFixture) {
    let (valid_package, forged_package) =
        (fixture.create_package("acme", "1.0.0", &["Add"]), fixture.get_path("forged.run"));
    let template_bytes = fs_err::read(fixture.create_package("acme", "2.0.0", &["Add"])).unwrap();
    for is_installed in [false, true] {
        for name in ["packages/vendors/acme/op_api/lib/extra.so", "install.sh"] {
            let append_entry = |_: &mut _, tar: &mut Vec<u8>| {
                tar.truncate(tar.len() - 1024);
                let mut header = tar::Header::new_gnu();
                header.set_size(1);
                header.set_mode(0o644);
                tar::Builder::new(tar).append_data(&mut header, name, &b"x"[..]).unwrap();
            };
            fs_err::write(&forged_package, rewrite_package(&template_bytes, append_entry)).unwrap();
            sign_file(&fixture.context, &forged_package);
            fixture
                .assert_install_rejected(&forged_package, &fixture.format_install_path_option("a/b/opp"), "metadata")
                .assert_output_excludes("checksum");
            let check_option = if fixture.installer == InstallerKind::Rust { "--dry-run" } else { "--check" };
            fixture.assert_install_rejected(
                &forged_package,
                &format!("{check_option} {}", fixture.format_install_path_option("a/b/opp")),
                "metadata",
            );
        }
        assert_eq!(fixture.get_path("a").exists(), is_installed);
        fixture.run_install(&valid_package, &fixture.format_install_path_option("a/b/opp")).assert_success();
    }
}

pub fn multipart_package_is_installed_and_fully_verified(fixture: InstallFixture) {
    let mut random_bytes = vec![0; 2 << 20];
    rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(1).fill_bytes(&mut random_bytes);
    PackageBuilder::new("acme", "1.0.0", &["Add"]).write_inputs(&fixture.context, "b");
    for name in ["1", "2", "3", "4", "5", "6\\n *"] {
        fixture.context.write(format!("b/tree/data/it's 算子 */{}/{name}", "long".repeat(30)), &random_bytes);
    }
    fs_err::create_dir(fixture.get_path("b/tree/data/empty")).unwrap();
    crate::package::fixture::run_pack_step(&fixture.context, "b").assert_success();
    let package = fixture.get_path("b/out.run");
    sign_file(&fixture.context, &package);
    let mut bytes = fs_err::read(&package).unwrap();
    assert!(String::from_utf8_lossy(&bytes[..1 << 16]).matches("\"blocks\"").count() > 2);
    fixture.run_install(&package, &fixture.format_install_path_option("opp")).assert_success();
    fixture.run_omni_pack("status --install-path opp").assert_success().assert_stdout_contains("intact");
    let middle_offset = bytes.len() / 2;
    bytes[middle_offset] ^= 1;
    fs_err::write(&package, bytes).unwrap();
    fixture
        .run_install(&package, &fixture.format_install_path_option("other"))
        .assert_stderr_contains("does not match its checksum");
    assert!(!fixture.get_path("other").exists());
}

pub fn concurrent_installers_lose_no_update(mut fixture: InstallFixture) {
    fixture.install_fake_cann_8_1();
    let names = [("a", "1.0.0"), ("a", "2.0.0"), ("b", "1.0.0"), ("c", "1.0.0")];
    let packages = names.map(|(vendor, version)| fixture.create_package(vendor, version, &["Add"]));
    for _ in 0..4 {
        let install_arguments = format!("install {}", quote_path(&packages[3]));
        let children = [0, 1, 2].map(|index| fixture.spawn_install(&packages[index], ""));
        fixture.run_omni_pack(&install_arguments).assert_success();
        assert!(children.map(|mut child| child.wait().unwrap().success()) == [true; 3]);
        assert!(
            [read_package_files(&packages[0]), read_package_files(&packages[1])]
                .contains(&fixture.read_packaged_files("cann/opp/vendors/a"))
        );
        let config = fixture.context.read("cann/opp/vendors/config.ini");
        let mut listed_vendors: Vec<&str> = config.trim().strip_prefix("load_priority=").unwrap().split(',').collect();
        listed_vendors.sort_unstable();
        assert_eq!(listed_vendors, ["a", "b", "c"]);
        fs_err::remove_dir_all(fixture.get_path("cann/opp")).unwrap();
    }
}
