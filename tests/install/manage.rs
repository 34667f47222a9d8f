//! Trust, status, rollback, uninstall, and the steps that a cluster takes.

use omni_core::opp::layout;
use omni_package::install::{InstallDestination, InstallOutcome, LoaderEnvironment, NodeInfo};
use omni_package::{PackageFile, TrustedKeys, get_signature_path, install};

use super::fixture::{InstallFixture, InstallerKind, read_package_files};
use crate::package::fixture::quote_path;

#[test]
fn install_requires_trusted_signature() {
    let (publisher, node) = (InstallFixture::new(InstallerKind::Rust), InstallFixture::new(InstallerKind::Rust));
    let (package, other_package) =
        (publisher.create_package("acme", "1.0.0", &["Add"]), publisher.create_package("acme", "2.0.0", &["Add"]));
    let force_options = format!("--force {}", node.format_install_path_option("opp"));
    node.assert_install_rejected(&package, &force_options, "which is not trusted").assert_stderr_contains("key trust");
    let key = quote_path(publisher.context.get_home_directory().join("keys/development.pub"));
    node.run_install(&package, &format!("--dry-run --trust {key} {force_options}"))
        .assert_success()
        .assert_stdout_contains("can be installed");
    assert!(!node.get_path("opp").exists());

    node.run_omni_pack(&format!("key trust {key}")).assert_success();
    fs_err::rename(get_signature_path(&other_package), get_signature_path(&package)).unwrap();
    node.assert_install_rejected(&package, &force_options, "is not what the key");
    node.assert_install_rejected(&other_package, &force_options, "is not signed");
    publisher.run_omni_pack(&format!("sign --unsigned {}", quote_path(&package))).assert_success();
    node.run_install(&package, &node.format_install_path_option("opp")).assert_success();
    node.run_install(&package, &node.format_install_path_option("opp"))
        .assert_success()
        .assert_stdout_contains("already installed");
}

#[test]
fn rollback_reverts_uninstall() {
    let mut fixture = InstallFixture::new(InstallerKind::Rust);
    fixture.install_fake_cann_8_1();
    let config = "cann/opp/vendors/config.ini";
    let packages = ["c", "b", "a"].map(|vendor| fixture.create_package(vendor, "1.0.0", &["Add"]));
    packages.iter().for_each(|package| drop(fixture.run_install(package, "").assert_success()));
    fixture.run_omni_pack("uninstall b").assert_success();
    assert_eq!(fixture.context.read(config), "load_priority=a,c\n");
    fixture.run_omni_pack("uninstall b").assert_failure().assert_stderr_contains("not installed");
    fixture.run_omni_pack("rollback b").assert_success();
    assert_eq!(fixture.context.read(config), "load_priority=a,b,c\n");
    assert_eq!(fixture.read_packaged_files("cann/opp/vendors/b"), read_package_files(&packages[1]));

    for vendor in ["a", "b", "c"] {
        fixture.run_omni_pack(&format!("uninstall {vendor} --purge")).assert_success();
    }
    assert_eq!(
        std::fs::read_dir(fixture.get_path("cann/opp/vendors")).unwrap().count(),
        0,
        "config.ini goes with the last vendor"
    );
    fixture.run_omni_pack("rollback b").assert_failure().assert_stderr_contains("not installed");
    fixture.run_omni_pack("uninstall .. --purge").assert_failure().assert_stderr_contains("vendor name");
}

#[test]
fn rollback_to_damaged_version_requires_force() {
    let fixture = InstallFixture::new(InstallerKind::Rust);
    for version in ["1.0.0", "2.0.0"] {
        fixture
            .run_install(&fixture.create_package("acme", version, &["Add"]), &fixture.format_install_path_option("opp"))
            .assert_success();
    }
    fixture.context.write("opp/.omni-pack/vendors/acme/history/1/version.info", "");
    fixture
        .run_omni_pack("rollback acme --install-path opp")
        .assert_failure()
        .assert_stderr_contains("1.0.0, is damaged");
    fixture.run_omni_pack("rollback acme --force --install-path opp").assert_success();
}

#[test]
fn dereferenced_links_and_pycache_are_not_damage() {
    let fixture = InstallFixture::new(InstallerKind::Rust);
    fixture
        .run_install(&fixture.create_package("acme", "1.0.0", &["Add"]), &fixture.format_install_path_option("old"))
        .assert_success();
    fixture.run_shell("mkdir new && cp -rfL old/vendors new/").assert_success();
    fixture.context.write(format!("new/vendors/acme/{}/__pycache__/add.pyc", layout::get_source_directory("acme")), "");
    fixture.run_omni_pack("status --install-path new").assert_success().assert_stdout_contains("intact");
    fixture.context.replace_text("new/vendors/acme/.omni-pack/package.json", "\"format\":1", "\"format\":2");
    fixture.run_omni_pack("status --install-path new").assert_failure().assert_stdout_contains("upgrade omni-pack");
}

#[test]
fn staged_tree_is_inactive_until_activation_and_undo_restores_state() {
    let fixture = InstallFixture::new(InstallerKind::Rust);
    let (old_package, new_package) =
        (fixture.create_package("acme", "1.0.0", &["Add"]), fixture.create_package("acme", "2.0.0", &["Add"]));
    fixture.context.write("opp/vendors/config.ini", "load_priority=other\n");
    let (environment, destination) =
        (&LoaderEnvironment::default(), &InstallDestination { root: fixture.get_path("opp"), register: true });
    let installer = install::Installer { destination, environment, force: install::ForcedChecks::all() };
    let key = fs_err::read_to_string(fixture.context.get_home_directory().join("keys/development.pub")).unwrap();
    let (trust, node) = (TrustedKeys { keys: vec![key.parse().unwrap()] }, NodeInfo::detect(environment, None));
    let stage_package = |path| installer.stage_package(&PackageFile::open(path).unwrap(), &trust, &node).unwrap();

    let first_activation = installer.activate_package(&stage_package(&old_package)).unwrap();
    let staged = stage_package(&new_package);
    assert_eq!(fixture.read_packaged_files("opp/vendors/acme"), read_package_files(&old_package));
    let second_activation = installer.activate_package(&staged).unwrap();
    assert_eq!(fixture.read_packaged_files("opp/vendors/acme"), read_package_files(&new_package));
    assert_eq!(installer.activate_package(&staged).unwrap().outcome, InstallOutcome::Unchanged);

    let status = install::list_vendor_statuses(Some(&destination.root), environment);
    assert_eq!(
        serde_json::from_str::<Vec<install::VendorStatus>>(&serde_json::to_string(&status).unwrap()).unwrap(),
        status
    );
    assert_eq!(installer.rollback_from("acme", &first_activation.current_version, &trust, &node).unwrap(), None);
    let deserialized_activation = serde_json::from_str(&serde_json::to_string(&second_activation).unwrap()).unwrap();
    assert!(
        !installer.undo_activation(&first_activation).unwrap()
            && installer.undo_activation(&deserialized_activation).unwrap()
            && !installer.undo_activation(&deserialized_activation).unwrap()
    );
    assert_eq!(fixture.read_packaged_files("opp/vendors/acme"), read_package_files(&old_package));
    assert!(installer.undo_activation(&first_activation).unwrap() && !fixture.get_path("opp/vendors/acme").exists());
    assert_eq!(fixture.context.read("opp/vendors/config.ini"), "load_priority=other\n");
    let staged = stage_package(&new_package);
    installer.remove_staged_tree("acme").unwrap();
    assert!(installer.activate_package(&staged).unwrap_err().to_string().contains("no longer staged"));
}

#[test]
fn an_unverified_package_is_reported_before_the_node_changes_or_is_refused() {
    let fixture = InstallFixture::new(InstallerKind::Rust);
    let package = fixture.create_package("acme", "1.0.0", &["Add"]);
    for options in ["--require-verified", "--require-verified --force", "--require-verified --dry-run"] {
        fixture.assert_install_rejected(
            &package,
            &format!("{options} {}", fixture.format_install_path_option("opp")),
            "not verified",
        );
    }
    fixture.context.write("file", "");
    fixture
        .assert_install_rejected(&package, &fixture.format_install_path_option("file/opp"), "is not writable")
        .assert_stderr_contains("not verified");
    let install_output = fixture.run_install(&package, &fixture.format_install_path_option("opp")).assert_success();
    assert_eq!(install_output.stderr.matches("not verified").count(), 1);
    let result = fixture
        .run_install(&package, &format!("--json {}", fixture.format_install_path_option("other")))
        .assert_success()
        .parse_json();
    assert!(result["warnings"].to_string().contains("not verified"), "{result}");
}

#[test]
fn a_library_in_use_is_detected_without_the_memory_map_of_its_process() {
    let fixture = InstallFixture::new(InstallerKind::Rust);
    fixture
        .run_install(&fixture.create_package("acme", "1.0.0", &["Add"]), &fixture.format_install_path_option("opp"))
        .assert_success();
    let package = fixture.create_package("acme", "2.0.0", &["Add"]);
    // An open descriptor references the file as a mapping does, and appears in no `maps`.
    let library = fs_err::File::open(fixture.get_path("opp/vendors/acme").join(layout::OP_API_LIBRARY)).unwrap();
    fixture.assert_install_rejected(
        &package,
        &fixture.format_install_path_option("opp"),
        "A process of another user or container has acme loaded",
    );
    drop(library);
    fixture.run_install(&package, &fixture.format_install_path_option("opp")).assert_success();
}
