//! The stock flags of a `.run`.

use omni_package::Compression;

use super::fixture::{InstallFixture, InstallerKind, read_package_files};
use crate::package::fixture::{PackageBuilder, quote_path};

#[test]
fn inspection_flags_do_not_install() {
    for installer in [InstallerKind::Dash, InstallerKind::Bash, InstallerKind::Bare] {
        let mut fixture = InstallFixture::new(installer);
        fixture.install_fake_cann_8_1();
        let package = fixture.create_package("acme", "1.0.0", &["Add"]);
        fixture
            .run_install(&package, "--check")
            .assert_success()
            .assert_stdout_contains("is intact")
            .assert_stdout_contains("signature was not checked");
        fixture
            .run_install(&package, "--help")
            .assert_success()
            .assert_stdout_contains("--install-path=")
            .assert_stdout_contains("not its signature");
        fixture
            .run_install(&package, "--info")
            .assert_success()
            .assert_stdout_contains("version: 1.0.0")
            .assert_stdout_contains("SoC: ascend910b")
            .assert_stdout_contains("CANN: 8.1.RC1");
        fixture
            .run_install(&package, "--list")
            .assert_success()
            .assert_stdout_contains("packages/vendors/acme/version.info");
        fixture
            .run_install(&package, "--tar xOf packages/vendors/acme/version.info")
            .assert_success()
            .assert_stdout_contains("package_version=1.0.0");
        assert_eq!(fixture.run_install(&package, "--quiet --noexec '--extract=a=b c'").assert_success().stdout, "");
        assert_eq!(fixture.read_packaged_files("a=b c/packages/vendors/acme"), read_package_files(&package));
        fixture.assert_install_rejected(&package, "--install-path=relative", "must be absolute");
        fixture.assert_install_rejected(&package, "--uninstall", "Unknown option").assert_exit_code(1);
        assert!(!fixture.get_path("cann/opp/vendors").exists());

        let install_output = fixture
            .run_install(&package, "-q --nox11 --install-for-all --install-path= --extract=kept")
            .assert_success();
        assert_eq!(install_output.stdout, "SUCCESS\n");
        assert_eq!(
            fixture.read_packaged_files("cann/opp/vendors/acme"),
            fixture.read_packaged_files("kept/packages/vendors/acme")
        );
    }
}

#[test]
fn inspection_flags_do_not_install_after_write_error() {
    let mut fixture = InstallFixture::new(InstallerKind::Dash);
    fixture.install_fake_cann_8_1();
    let package = fixture.create_package("acme", "1.0.0", &["Add"]);
    for flag in ["--list", "--help", "--info"] {
        fixture.run_shell(&format!("{} > /dev/full", fixture.format_install_command(&package, &format!("-q {flag}"))));
        assert!(!fixture.get_path("cann/opp/vendors").exists(), "{flag}");
    }
}

#[test]
fn a_damaged_or_piped_package_exits_with_2() {
    let fixture = InstallFixture::new(InstallerKind::Dash);
    let package = fixture.create_package("acme", "1.0.0", &["Add"]);
    fixture
        .run_shell(&format!("bash -s -- {} < {}", fixture.format_install_path_option("opp"), quote_path(&package)))
        .assert_exit_code(2)
        .assert_stderr_contains("piped");
    let mut bytes = fs_err::read(&package).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    fs_err::write(&package, bytes).unwrap();
    for flag in ["--check", "--list", "--noexec --extract=out"] {
        fixture.assert_install_rejected(&package, flag, "does not match its checksum").assert_exit_code(2);
    }
}

#[test]
fn both_installers_write_identical_files() {
    let fixture = InstallFixture::new(InstallerKind::Dash);
    let package = fixture.create_package("acme", "1.0.0", &["Add"]);
    let collect_files = || {
        let mut files = crate::package::fixture::snapshot_directory(&fixture.get_path("it's/vendors/acme"));
        files.remove(".omni-pack/receipt.json").unwrap();
        fs_err::remove_dir_all(fixture.get_path("it's")).unwrap();
        files
    };
    fixture.run_install(&package, &fixture.format_install_path_option("it's")).assert_success();
    let script_files = collect_files();
    fixture
        .run_omni_pack(&format!("install {} {}", quote_path(&package), fixture.format_install_path_option("it's")))
        .assert_success();
    assert_eq!(script_files, collect_files());
}

fn create_zstd_package(fixture: &InstallFixture) -> std::path::PathBuf {
    PackageBuilder::new("acme", "1.0.0", &["Add"])
        .with_edit(|build| build.spec.compression = Compression::Zstd)
        .build_package(&fixture.context)
}

#[test]
fn only_script_requires_zstd_program() {
    let fixture = InstallFixture::new(InstallerKind::Bare);
    let package = create_zstd_package(&fixture);
    fixture.assert_install_rejected(&package, &fixture.format_install_path_option("opp"), "needs the program zstd");
    fixture.run_omni_pack(&format!("install {} --install-path opp", quote_path(&package))).assert_success();
    fixture.run_omni_pack("status --install-path opp").assert_success().assert_stdout_contains("intact");
}

#[test]
#[ignore = "needs zstd"]
fn a_zstd_package_installs_itself() {
    let fixture = InstallFixture::new(InstallerKind::Dash);
    let package = create_zstd_package(&fixture);
    fixture.run_install(&package, &fixture.format_install_path_option("opp")).assert_success();
    assert_eq!(fixture.read_packaged_files("opp/vendors/acme"), read_package_files(&package));
}

#[test]
#[ignore = "needs shellcheck"]
fn rendered_script_passes_shellcheck() {
    let fixture = InstallFixture::new(InstallerKind::Dash);
    fixture
        .run_shell(&format!(
            "sed '/^}} # The rest is data/q' {} | shellcheck -",
            quote_path(create_zstd_package(&fixture))
        ))
        .assert_success();
}
