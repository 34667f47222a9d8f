//! Key rotation in a repository.

use omni_package::{PublicKey, TrustedKeys};

use super::fixture::{RepositoryFixture, create_build};
use crate::package::fixture::{quote_path, snapshot_directory};

/// A site that signs with its default key, and the public half of its second key, `next`.
fn create_fixture() -> (RepositoryFixture, PublicKey) {
    let mut fixture = RepositoryFixture::new();
    fixture.env.retain(|(name, _)| *name != "OMNI_PACK_SIGNING_KEY");
    let generated = fixture.run("key generate next --no-passphrase --json").assert_success().parse_json();
    (fixture, generated["key"].as_str().unwrap().parse().unwrap())
}

#[test]
fn after_a_rotation_every_release_installs_with_the_new_key_alone() {
    let (fixture, key) = create_fixture();
    fixture.publish_version("1.0.0", "nightly");
    fixture.run("promote").assert_success();
    fixture.publish_version("1.1.0", "nightly");
    fixture.run("yank 1.1.0").assert_success();
    fixture.run("mirror --to copy").assert_success();
    fixture.run("refresh --key next").assert_success();
    fixture.run("yank 1.1.0 --undo --key next").assert_success();
    fixture.run("mirror --to copy").assert_success();

    let node = RepositoryFixture::new().create_node();
    for repository in ["repo", "copy"].map(|name| fixture.context.resolve_path(name)) {
        for (channel, expected) in [("stable", "1.0.0"), ("nightly", "1.1.0")] {
            assert_eq!(
                node.install_and_get_version(
                    repository.to_str().unwrap(),
                    &format!("--channel {channel} --trust {key}")
                ),
                expected
            );
        }
    }
    let trust = TrustedKeys { keys: vec![key.clone()] };
    for suffix in [".run", ".verification.json", "provenance.json"] {
        assert_eq!(trust.verify_file(&fixture.find_stored_file("1.0.0", suffix)).unwrap(), key.get_id());
    }
    let before = snapshot_directory(&fixture.context.resolve_path("repo/releases"));
    fixture.run("refresh --key next").assert_success();
    assert_eq!(snapshot_directory(&fixture.context.resolve_path("repo/releases")), before);
}

#[test]
fn a_retired_or_distrusted_key_does_not_sign() {
    let (fixture, _) = create_fixture();
    fixture.publish_version("1.0.0", "stable");
    fixture.run("refresh --key next").assert_success();
    let before = snapshot_directory(&fixture.context.resolve_path("repo"));
    let publish =
        RepositoryFixture::format_publish_command(&[fixture.create_package(&create_build("1.1.0"))], "stable");
    for line in ["refresh", "refresh --key release", "yank 1.0.0", &publish] {
        fixture.run(line).assert_failure().assert_stderr_contains("retired the key");
    }
    assert_eq!(snapshot_directory(&fixture.context.resolve_path("repo")), before);

    fixture.run("promote --from stable --to beta --key next").assert_success();
    fixture.run("refresh --channel beta").assert_failure().assert_stderr_contains("not with the default key");
    fixture.run("refresh --reinstate-key").assert_success();
    assert_eq!(fixture.create_node().install_and_get_version(fixture.get_repository(), "--channel stable"), "1.0.0");

    fixture.run("key distrust release").assert_success();
    for line in ["refresh", "sign dist --key release"] {
        fixture.run(line).assert_failure().assert_stderr_contains("is distrusted");
    }
    fixture.run(&format!("key trust {}", fixture.load_signer().public_key())).assert_success();
    fixture.run("refresh").assert_success();
}

#[test]
fn publishers_with_different_keys_can_alternate() {
    let (first, second) = (RepositoryFixture::new(), RepositoryFixture::new());
    first.publish_version("1.0.0", "stable");
    second
        .run(&format!(
            "refresh --repo {} --trust {}",
            quote_path(first.get_repository()),
            first.load_signer().public_key()
        ))
        .assert_success();
    first.run(&format!("refresh --trust {}", second.load_signer().public_key())).assert_success();
    assert_eq!(first.create_node().install_and_get_version(first.get_repository(), "--channel stable"), "1.0.0");
}

#[test]
fn a_damaged_or_untrusted_package_is_not_signed_and_the_index_is_still_renewed() {
    let (fixture, _) = create_fixture();
    fixture.publish_version("1.0.0", "stable");
    fixture.publish_version("1.1.0", "stable");
    fixture.run("yank 1.0.0 --undo --key next").assert_success();
    fixture.run("key distrust release").assert_success();
    fixture
        .run("refresh --key next")
        .assert_failure()
        .assert_stderr_contains("is renewed")
        .assert_stderr_contains("which is not trusted");

    fixture.context.write(fixture.find_stored_file("1.0.0", ".run"), "damaged");
    let line = format!("refresh --key next --trust {}", fixture.load_signer().public_key());
    fixture
        .run(&line)
        .assert_failure()
        .assert_stderr_contains("1.0.0: ")
        .assert_stderr_contains("SHA-256")
        .assert_output_excludes("1.1.0");
    fixture.run("yank 1.0.0 --key next").assert_success();
    fixture.run("refresh --key next").assert_success().assert_stdout_contains("serial 7");
}
