//! Wheels in releases, and the pip indexes.

use std::io::Write;
use std::path::{Path, PathBuf};

use omni_core::digest::Digest;
use omni_package::{PackageFile, TrustedKeys};
use zip::write::SimpleFileOptions;

use super::fixture::{RepositoryFixture, create_build};
use crate::common::CommandOutput;
use crate::package::fixture::{quote_path, snapshot_directory};

const PIP_INDEX: &str = "cann8.1.RC1/ascend910b";

/// Writes an unsigned wheel beside `package`, in the layout of `build --torch`. `module_text` is its Python source.
fn write_wheel(package: &Path, module_text: &str) -> PathBuf {
    write_wheel_for_torch(package, module_text, "2.10")
}

fn write_wheel_for_torch(package: &Path, module_text: &str, torch_series: &str) -> PathBuf {
    let package_file = PackageFile::open(package).unwrap();
    let (identity, directory) = (&package_file.metadata.identity, tempfile::tempdir().unwrap());
    package_file.extract_files(&directory.path().join("acme")).unwrap();
    let base_version = semver::Version::new(identity.version.major, identity.version.minor, identity.version.patch);
    let version = format!("{base_version}+{}.torch{torch_series}", identity.socs[0]);
    let tag = format!("py3-none-manylinux_2_17_{}", identity.arch.unwrap());
    let path = package.with_file_name(format!("acme_ops-{version}-{tag}.whl"));
    let mut archive = zip::ZipWriter::new(std::fs::File::create(&path).unwrap());
    let mut add_file = |name: String, bytes: &[u8]| {
        archive
            .start_file(name, SimpleFileOptions::DEFAULT.compression_method(zip::CompressionMethod::Stored))
            .unwrap();
        archive.write_all(bytes).unwrap();
    };
    for entry in walkdir::WalkDir::new(directory.path()).sort_by_file_name().into_iter().map(Result::unwrap) {
        if entry.path().is_file() {
            let name = entry.path().strip_prefix(directory.path()).unwrap().display();
            add_file(format!("acme_ops/vendors/{name}"), &std::fs::read(entry.path()).unwrap());
        }
    }
    add_file("acme_ops/__init__.py".into(), module_text.as_bytes());
    for (name, text) in [
        (
            "METADATA",
            format!(
                "Metadata-Version: 2.1\nName: acme_ops\nVersion: {version}\nRequires-Dist: torch=={torch_series}.*\n"
            ),
        ),
        ("WHEEL", format!("Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n")),
        ("RECORD", String::new()),
    ] {
        add_file(format!("acme_ops-{version}.dist-info/{name}"), text.as_bytes());
    }
    archive.finish().unwrap();
    path
}

fn create_package_with_wheel(fixture: &RepositoryFixture, version: &str) -> PathBuf {
    let package = fixture.create_package(&create_build(version));
    fixture.load_signer().sign_file(&write_wheel(&package, "")).unwrap();
    package
}

/// The versions in the project page under `repository`, after checking each link and its digest.
fn list_pip_versions(fixture: &RepositoryFixture, repository: &str, channel: &str) -> Vec<String> {
    let directory = fixture.context.resolve_path(format!("{repository}/simple/{channel}/{PIP_INDEX}/acme-ops"));
    let page = std::fs::read_to_string(directory.join("index.html")).unwrap_or_default();
    let check_link = |text: &str| {
        let (path, digest) = text.split_once('"').unwrap().0.split_once("#sha256=").unwrap();
        assert_eq!(Digest::from_file(&directory.join(path.replace("%2B", "+"))).unwrap().to_string(), digest);
        path.split('/').nth_back(2).unwrap().to_owned()
    };
    page.split("href=\"").skip(1).map(check_link).collect()
}

#[test]
fn the_pip_index_follows_publish_promote_yank_prune_and_mirror() {
    let fixture = RepositoryFixture::new();
    for version in ["1.0.0", "1.1.0", "1.2.0"] {
        fixture.publish(&[create_package_with_wheel(&fixture, version)], "nightly").assert_success();
    }
    assert_eq!(list_pip_versions(&fixture, "repo", "nightly"), ["1.2.0", "1.1.0", "1.0.0"]);
    fixture.run("promote 1.1.0").assert_success();
    assert_eq!(list_pip_versions(&fixture, "repo", "stable"), ["1.1.0"]);
    fixture.run("mirror --to copy").assert_success();
    assert_eq!(list_pip_versions(&fixture, "copy", "stable"), ["1.1.0"]);

    fixture.run("yank 1.1.0").assert_success();
    assert!(!fixture.context.resolve_path("repo/simple/stable").exists());
    assert_eq!(list_pip_versions(&fixture, "repo", "nightly"), ["1.2.0", "1.0.0"]);
    fixture.run("prune --channel nightly --keep 2").assert_success();
    assert_eq!(list_pip_versions(&fixture, "repo", "nightly"), ["1.2.0"]);
    assert!(!fixture.has_release("1.0.0"));
    fixture.run("mirror --to copy").assert_success();
    for directory in ["simple", "releases"] {
        let snapshot = |root: &str| snapshot_directory(&fixture.context.resolve_path(root).join(directory));
        assert_eq!(snapshot("copy"), snapshot("repo"));
    }

    fixture.run("key generate next --no-passphrase").assert_success();
    fixture.run("refresh --key next").assert_success();
    let keys = vec![fixture.context.read(fixture.context.get_home_directory().join("keys/next.pub")).parse().unwrap()];
    TrustedKeys { keys }.verify_file(&fixture.find_stored_file("1.2.0", ".whl")).unwrap();
    assert_eq!(list_pip_versions(&fixture, "repo", "nightly"), ["1.2.0"]);
}

#[test]
fn a_wheel_is_signed_with_its_package_and_is_never_lost_or_replaced() {
    let fixture = RepositoryFixture::new();
    let packages = [fixture.create_package(&create_build("1.0.0"))];
    fixture.publish(&packages, "stable").assert_success();
    let wheel = write_wheel(&packages[0], "");
    fixture.publish(&packages, "stable").assert_failure().assert_stderr_contains(".whl` is not signed with the key");
    fixture.run("sign dist").assert_failure().assert_stderr_contains(".whl` is not signed");
    fixture.run("sign dist --unsigned").assert_success().assert_stdout_contains(".whl with the key");
    fixture.publish(&packages, "stable").assert_success().assert_stdout_contains("Published new wheels");

    fixture.load_signer().sign_file(&write_wheel(&packages[0], "other = 1")).unwrap();
    fixture.publish(&packages, "stable").assert_failure().assert_stderr_contains("already published with other bytes");
    std::fs::remove_file(wheel).unwrap();
    fixture.write_record(&packages[0], |record| record["seed"] = 7.into());
    fixture.publish(&packages, "stable").assert_success().assert_stdout_contains("new verification records");
    assert_eq!(list_pip_versions(&fixture, "repo", "stable"), ["1.0.0"]);

    // The package is built again, and the wheel beside it is not.
    let stale_wheel = write_wheel(&fixture.create_package(&create_build("1.1.0")), "");
    let package = fixture.create_package(&create_build("1.1.0").with_edit(|build| build.trailing_bytes = vec![1]));
    fixture
        .publish(std::slice::from_ref(&package), "stable")
        .assert_failure()
        .assert_stderr_contains("is from another build")
        .assert_stderr_contains("which `--torch` builds");
    fixture
        .publish(&[package, stale_wheel], "stable")
        .assert_failure()
        .assert_stderr_contains("none of these packages");
}

#[test]
fn a_night_is_unchanged_only_if_its_wheels_are() {
    let fixture = RepositoryFixture::new();
    let nights = [(None, "published"), (Some("a"), "published"), (Some("a"), "unchanged"), (Some("b"), "published")];
    for (index, (module_text, expected_status)) in nights.into_iter().enumerate() {
        let version = format!("1.0.0-nightly.2020010{}T000000.gabcdef0", index + 1);
        let package = fixture.create_package(&create_build(&version).with_edit(|build| build.trailing_bytes.clear()));
        if let Some(module_text) = module_text {
            fixture.load_signer().sign_file(&write_wheel(&package, module_text)).unwrap();
        }
        let result = fixture.run(&format!("publish {} --channel nightly --json", quote_path(package))).assert_success();
        assert_eq!(result.parse_json()["status"], expected_status, "night {index}");
    }
}

#[test]
#[ignore = "needs pip and uv"]
fn pip_and_uv_install_the_latest_wheel_of_the_soc_and_the_installed_pytorch() {
    let fixture = RepositoryFixture::new();
    for version in ["1.0.0", "1.1.0", "1.2.0"] {
        let for_950 = create_build(version).with_edit(|build| build.identity_mut().socs = vec!["ascend950".into()]);
        let packages = [create_package_with_wheel(&fixture, version), fixture.create_package(&for_950)];
        for package in &packages {
            fixture.load_signer().sign_file(&write_wheel_for_torch(package, "series = '2.6'", "2.6")).unwrap();
        }
        fixture.publish(&packages, "stable").assert_success();
    }
    fixture.run("yank 1.2.0").assert_success();
    let (context, server_process) = (&fixture.context, fixture.serve());
    let uv = PathBuf::from(std::env::var_os("CI_TOOLS").expect("set CI_TOOLS")).join("torch/bin/uv");
    let run = |command: &mut std::process::Command| CommandOutput::capture(command).assert_success().stdout;
    let urls = [server_process.url.clone(), format!("file://{}", fixture.get_repository())];
    for (index, (url, uses_uv)) in urls.iter().flat_map(|url| [(url, false), (url, true)]).enumerate() {
        let environment = format!("environment{index}");
        let python = context.resolve_path(format!("{environment}/bin/python"));
        run(context.create_program_command("python3").args(["-m", "venv", "--without-pip", &environment]));
        let print_site = "import sysconfig; print(sysconfig.get_path('purelib'), end='')";
        let site = PathBuf::from(run(context.create_program_command(&python).args(["-c", print_site])));
        context
            .write(site.join("torch-2.6.0.dist-info/METADATA"), "Metadata-Version: 2.1\nName: torch\nVersion: 2.6.0\n");

        let mut installer = context.create_program_command(if uses_uv { uv.as_path() } else { Path::new("python3") });
        if uses_uv {
            installer.args(["pip", "install", "--no-config", "--no-cache", "--python"]).arg(&python);
        } else {
            installer.args(["-m", "pip", "--isolated", "--python"]).arg(&python);
            installer
                .args(["install", "--disable-pip-version-check", "--no-cache-dir"])
                .env("PIP_CONFIG_FILE", "/dev/null");
        }
        run(installer.args(["acme_ops", "--index-url", &format!("{url}/simple/stable/{PIP_INDEX}/")]));
        let version_info = context.read(site.join("acme_ops/vendors/acme/version.info"));
        assert!(version_info.contains("package_version=1.1.0") && version_info.contains("soc=ascend910b"));
        assert_eq!(context.read(site.join("acme_ops/__init__.py")), "series = '2.6'");
    }
}
