//! Verification records that are made after publication.

use omni_core::files::with_suffix;
use omni_core::home::UserDirectories;
use omni_pack::release::{ReleaseDescription, RepositoryClient};
use omni_package::TrustedKeys;
use serde_json::{Value, json};

use super::fixture::{RepositoryFixture, create_build};
use crate::package::fixture::snapshot_directory;

fn read_latest(fixture: &RepositoryFixture, channel: &str) -> ReleaseDescription {
    let home = UserDirectories {
        config: fixture.context.get_home_directory(),
        data: fixture.context.get_home_directory(),
        cache: fixture.context.get_home_directory(),
    };
    let client = RepositoryClient::open(fixture.get_repository(), &TrustedKeys::load(&home).unwrap(), &home).unwrap();
    client.resolve(Some(channel), None).unwrap().release
}

#[test]
fn a_later_record_reaches_every_channel_and_allows_a_promotion() {
    let fixture = RepositoryFixture::new();
    fixture.declare_channels("[channels.nightly]\nverification = \"none\"\n[channels.beta]\nverification = \"none\"");
    let other_soc = create_build("1.0.0").with_edit(|other| other.identity_mut().socs = vec!["ascend950".into()]);
    let packages = [fixture.create_package(&create_build("1.0.0")), fixture.create_package(&other_soc)];
    let remove_record =
        |index: usize| std::fs::remove_file(with_suffix(&packages[index], ".verification.json")).unwrap();
    remove_record(0);
    fixture.publish(&packages, "nightly").assert_success();
    fixture.run("promote --to beta").assert_success();
    fixture.run("promote").assert_failure().assert_stderr_contains("needs a pass on an NPU");

    // The other package's published record stays, although this host does not have it.
    remove_record(1);
    fixture.write_record(&packages[0], |_| {});
    let line = RepositoryFixture::format_publish_command(&packages, "nightly") + " --json";
    assert_eq!(fixture.run(&line).assert_success().parse_json()["status"], "records_updated");
    assert_eq!(fixture.run(&line).assert_success().parse_json()["status"], "already_published");
    fixture.run("promote --from beta").assert_success();
    fixture.run("mirror --to copy").assert_success();

    let release = read_latest(&fixture, "stable");
    let get_path = |name: &str| {
        fixture
            .context
            .resolve_path("repo")
            .join(&release.documents.iter().find(|file| file.name() == name).unwrap().path)
    };
    let provenance: Value = serde_json::from_str(&fixture.context.read(get_path("provenance.json"))).unwrap();
    assert_eq!(provenance["predicate"]["runDetails"]["byproducts"].as_array().unwrap().len(), 2);
    assert!(fixture.load_signer().has_signed(&get_path("provenance.json")));
    assert_eq!(fixture.context.read(get_path("junit.xml")).matches("small").count(), 2);
    fixture
        .create_node()
        .install(fixture.get_repository(), "--channel nightly")
        .assert_success()
        .assert_output_excludes("not verified");
}

#[test]
fn a_weaker_record_does_not_replace_the_published_one() {
    let fixture = RepositoryFixture::new();
    fixture.declare_channels("[channels.stable]\nverification = \"none\"");
    let package = [fixture.create_package(&create_build("1.0.0"))];
    fixture.publish(&package, "stable").assert_success();
    let before = snapshot_directory(&fixture.context.resolve_path("repo/releases"));
    fixture.write_record(&package[0], |record| (record["operators"], record["passed"]) = (json!([]), json!(0)));
    fixture
        .publish(&package, "stable")
        .assert_success()
        .assert_stderr_contains("keeps its published verification record");
    assert_eq!(snapshot_directory(&fixture.context.resolve_path("repo/releases")), before);

    fixture.write_record(&package[0], |record| record["seed"] = json!(1));
    fixture
        .publish(&package, "stable")
        .assert_success()
        .assert_stdout_contains("Published new verification records for 1.0.0");
}
