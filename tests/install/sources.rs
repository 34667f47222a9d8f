//! Installing from a directory that holds a matrix, and from a URL.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use super::fixture::{InstallFixture, InstallerKind, read_package_files};
use crate::package::fixture::PackageBuilder;

fn create_package_matrix(fixture: &InstallFixture) {
    for (cann, compiler) in [("8.0.0", "7.6.0.1.220"), ("8.1.RC1", "7.7.0.1.238"), ("9.0.0", "9.0.0")] {
        for (soc, version) in [("ascend910b", "1.9.0"), ("ascend910b", "1.10.0"), ("ascend950", "1.10.0")] {
            let mut build = PackageBuilder::new("acme", version, &["Add"]);
            let identity = build.identity_mut();
            (identity.cann, identity.compiler_version) = (cann.parse().ok(), Some(compiler.into()));
            identity.socs = vec![soc.into()];
            build.build_package(&fixture.context);
        }
    }
}

fn install_and_describe(fixture: &InstallFixture, options: &str) -> String {
    let current = &fixture
        .run_omni_pack(&format!("install dist --json --install-path opp {options}"))
        .assert_success()
        .parse_json()["current"];
    format!("{} {} {}", current["version"], current["cann"], current["socs"][0]).replace('"', "")
}

#[test]
fn compatible_package_is_selected_and_ambiguity_is_rejected() {
    let mut fixture = InstallFixture::new(InstallerKind::Rust);
    create_package_matrix(&fixture);
    fixture.context.write("dist/stock.run", "#!/bin/sh\n");
    fixture.assert_install_rejected(
        &fixture.get_path("dist"),
        &fixture.format_install_path_option("opp"),
        "name it with `--soc`",
    );
    fixture.assert_install_rejected(
        &fixture.get_path("dist"),
        &format!("--soc 910b {}", fixture.format_install_path_option("opp")),
        "with `--cann`",
    );
    assert_eq!(install_and_describe(&fixture, "--soc Ascend950PR_9599 --cann 9"), "1.10.0 9.0.0 ascend950");

    fixture.set_chip_910b();
    fixture.install_fake_cann_8_1();
    assert_eq!(install_and_describe(&fixture, ""), "1.10.0 8.1.RC1 ascend910b");
    fixture.assert_install_rejected(&fixture.get_path("dist"), "--soc ascend950", "but this node has ascend910b");
    fixture.install_fake_cann("8.5.0", "");
    assert_eq!(
        install_and_describe(&fixture, ""),
        "1.10.0 8.1.RC1 ascend910b",
        "with no range, a newer compiler comes last"
    );
    fixture.create_package("other", "1.0.0", &["Mul"]);
    fixture.assert_install_rejected(&fixture.get_path("dist"), "", "`--vendor`");
    assert_eq!(install_and_describe(&fixture, "--vendor other"), "1.0.0 8.1.RC1 ascend910b");
}

#[test]
fn error_lists_incompatibilities_of_each_package() {
    let mut fixture = InstallFixture::new(InstallerKind::Rust);
    create_package_matrix(&fixture);
    fixture.set_chip_910b();
    fixture.install_fake_cann("7.5.0.1.129", ">=6.3, <=7.5");
    let stderr = fixture
        .assert_install_rejected(&fixture.get_path("dist"), "", "No package is compatible with this node")
        .stderr;
    assert_eq!(
        [".run\n", "loads only", "but this node has ascend910b"].map(|text| stderr.matches(text).count()),
        [9, 9, 3]
    );
}

#[test]
fn damaged_newest_package_is_not_skipped() {
    let fixture = InstallFixture::new(InstallerKind::Rust);
    fixture.create_package("acme", "1.0.0", &["Add"]);
    let newest_package = fixture.create_package("acme", "2.0.0", &["Add"]);
    fs_err::write(&newest_package, &fs_err::read(&newest_package).unwrap()[..5000]).unwrap();
    fixture.assert_install_rejected(&fixture.get_path("dist"), &fixture.format_install_path_option("opp"), "damaged");
}

#[test]
fn install_downloads_package_and_signature_from_url() {
    let fixture = InstallFixture::new(InstallerKind::Rust);
    let package = fixture.create_package("acme", "1.0.0", &["Add"]);
    let (listener, dist) = (TcpListener::bind("127.0.0.1:0").unwrap(), fixture.get_path("dist"));
    let base_url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().map(Result::unwrap) {
            let request_lines: Vec<String> =
                BufReader::new(&stream).lines().map(Result::unwrap).take_while(|l| !l.is_empty()).collect();
            let file = std::fs::read(dist.join(request_lines[0].split(['/', '?', ' ']).nth(2).unwrap()));
            let (status, body) = file.map_or((404, Vec::new()), |body| (200, body));
            write!(stream, "HTTP/1.1 {status} X\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", body.len())
                .unwrap();
            stream.write_all(&body).unwrap();
        }
    });
    let url = format!("{base_url}/{}?token=secret", package.file_name().unwrap().display());
    fixture
        .run_install(url.as_ref(), &fixture.format_install_path_option("opp"))
        .assert_success()
        .assert_output_excludes("secret")
        .assert_stderr_contains("not verified: no record");
    crate::package::fixture::write_record(&fixture.context, &package, "npu");
    fixture.context.run(&format!("sign --unsigned {}", crate::package::fixture::quote_path(&package))).assert_success();
    fixture
        .run_install(url.as_ref(), &fixture.format_install_path_option("opp"))
        .assert_success()
        .assert_output_excludes("verified");
    assert_eq!(fixture.read_packaged_files("opp/vendors/acme"), read_package_files(&package));
    fixture.assert_install_rejected(
        format!("{base_url}/absent.run").as_ref(),
        &fixture.format_install_path_option("other"),
        "404",
    );
    fixture.assert_install_rejected(
        format!("{base_url}/repository/").as_ref(),
        &fixture.format_install_path_option("other"),
        "`--channel` or `--version`",
    );
}

#[test]
fn unverified_repository_package_produces_warning() {
    let fixture = InstallFixture::new(InstallerKind::Rust);
    let package = crate::package::fixture::quote_path(fixture.create_package("acme", "1.0.0", &["Add"]));
    let workspace = "[package]\nvendor = 'acme'\nversion = '1.0.0'\n[channels.stable]\nverification = 'none'\n";
    fixture.context.write("omni-pack.toml", workspace);
    fixture.run_omni_pack("key generate --no-passphrase").assert_success();
    fixture.run_omni_pack(&format!("sign {package}")).assert_success();
    fixture.run_omni_pack(&format!("publish {package} --repo shelf --channel stable --key release")).assert_success();
    let install_output = fixture.run_omni_pack("install shelf --channel stable --install-path opp").assert_success();
    install_output.assert_stderr_contains("warning: acme 1.0.0 is not verified: it was published with no record");
}
