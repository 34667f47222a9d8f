//! Mirrors for sites that cannot reach the repository.

use super::fixture::{RepositoryFixture, create_build};
use crate::package::fixture::{quote_path, snapshot_directory};

#[test]
fn a_mirror_follows_its_source_and_copies_only_what_is_new_or_damaged() {
    let fixture = RepositoryFixture::new();
    fixture.publish_version("1.0.0", "nightly");
    let (server_process, copy) = (fixture.serve(), fixture.context.resolve_path("on a stick"));
    let mirror = || {
        fixture
            .run(&format!("mirror --repo {} --to {} --json", server_process.url, quote_path(&copy)))
            .assert_success()
            .parse_json()
    };
    assert_ne!(mirror()["copied_bytes"], 0);
    assert_eq!(mirror()["copied_bytes"], 0);
    for end in [".run", ".run.minisig", "release.json"] {
        let path = copy
            .join(fixture.find_stored_file("1.0.0", end).strip_prefix(fixture.context.resolve_path("repo")).unwrap());
        std::fs::write(&path, vec![0; path.metadata().unwrap().len() as usize]).unwrap();
    }
    assert_ne!(mirror()["copied_bytes"], 0);
    assert_eq!(
        snapshot_directory(&copy.join("releases")),
        snapshot_directory(&fixture.context.resolve_path("repo/releases"))
    );
    fixture.publish_version("1.1.0", "nightly");
    fixture.run("prune --channel nightly --keep 1").assert_success();
    assert_eq!(mirror()["pruned"][0], "1.0.0");
    for directory in ["releases", "channels", "versions"] {
        assert_eq!(
            snapshot_directory(&copy.join(directory)),
            snapshot_directory(&fixture.context.resolve_path("repo").join(directory))
        );
    }
    assert_eq!(fixture.create_node().install_and_get_version(copy.to_str().unwrap(), "--channel nightly"), "1.1.0");
}

#[test]
fn a_site_gives_its_mirror_a_lifetime_with_its_own_key() {
    let (fixture, operator) = (RepositoryFixture::new(), RepositoryFixture::new());
    fixture.publish_version("1.0.0", "nightly");
    fixture.publish_version("1.1.0", "nightly");
    let line = format!(
        "mirror --repo {} --to repo --trust {}",
        quote_path(fixture.get_repository()),
        fixture.load_signer().public_key()
    );
    let mirrored = operator.run(&format!("{line} --lifetime-days 400 --keep 1 --json")).assert_success().parse_json();
    let expires: chrono::DateTime<chrono::Utc> = mirrored["channels"][0]["expires"].as_str().unwrap().parse().unwrap();
    assert_eq!((expires - chrono::Utc::now()).num_days(), 399);
    assert!(operator.has_release("1.1.0") && !operator.has_release("1.0.0"));

    let node = fixture.create_node();
    node.install(operator.get_repository(), "--channel nightly").assert_failure().assert_stderr_contains("not trusted");
    let options = format!("--channel nightly --trust {}", operator.load_signer().public_key());
    assert_eq!(node.install_and_get_version(operator.get_repository(), &options), "1.1.0");
    operator.run("refresh").assert_success();
    operator.run(&line).assert_failure().assert_stderr_contains("newer than the source's");
    operator
        .publish(&[operator.create_package(&create_build("2.0.0"))], "nightly")
        .assert_failure()
        .assert_stderr_contains("is a mirror");
}

#[test]
fn a_mirror_takes_no_damaged_file_and_replaces_no_repository() {
    let (fixture, other) = (RepositoryFixture::new(), RepositoryFixture::new());
    fixture.publish_version("1.0.0", "stable");
    other.publish_version("5.0.0", "stable");
    let before = snapshot_directory(&other.context.resolve_path("repo"));
    fixture
        .run(&format!("mirror --to {}", quote_path(other.get_repository())))
        .assert_failure()
        .assert_stderr_contains("is a repository of its own");
    assert_eq!(snapshot_directory(&other.context.resolve_path("repo")), before);

    fixture.context.write(fixture.find_stored_file("1.0.0", ".run"), "damaged");
    fixture.run("mirror --to copy").assert_failure().assert_stderr_contains("SHA-256");
    assert!(!fixture.context.resolve_path("copy/channels/stable.json").exists());
    fixture.run("promote --from stable --to other").assert_failure().assert_stderr_contains("is missing or damaged");
    fixture.publish_version("1.0.0", "stable");
    fixture.run("mirror --to copy").assert_success();
}

#[test]
fn a_second_source_or_a_stale_copy_replaces_no_release() {
    let fixture = RepositoryFixture::new();
    fixture.publish_version("1.0.0", "stable");
    fixture.context.copy_path(fixture.context.resolve_path("repo"), "stale");
    fixture.publish_version("1.1.0", "stable");
    fixture
        .run(
            &(RepositoryFixture::format_publish_command(&[fixture.create_package(&create_build("2.0.0"))], "stable")
                + " --repo other"),
        )
        .assert_success();
    for (directory, options) in [("copied", ""), ("signed", "--lifetime-days 9")] {
        fixture.run(&format!("mirror --to {directory} {options}")).assert_success();
        let before = snapshot_directory(&fixture.context.resolve_path(directory));
        for source in ["other", "stale"] {
            let refused = fixture.run(&format!("mirror --repo {source} --to {directory} {options}")).assert_failure();
            refused.assert_stderr_contains("is a mirror of another repository");
        }
        assert_eq!(snapshot_directory(&fixture.context.resolve_path(directory)), before);
    }
    fixture.run("prune --channel stable --keep 1").assert_success();
    fixture.context.copy_path(fixture.context.resolve_path("repo"), "moved");
    fixture.run("mirror --repo moved --to copied").assert_success().assert_stdout_contains("Pruned 1.0.0");

    std::fs::remove_dir_all(fixture.context.resolve_path("other/channels")).unwrap();
    fixture.run("mirror --to other").assert_failure().assert_stderr_contains("is a repository of its own");
}

#[test]
fn a_yank_in_a_mirror_survives_updates_and_a_yank_of_the_source_follows_the_source() {
    let fixture = RepositoryFixture::new();
    let node = fixture.create_node();
    let install = |options: &str| node.install(fixture.context.resolve_path("copy").to_str().unwrap(), options);
    let update = || fixture.run("mirror --to copy --lifetime-days 9").assert_success();
    for version in ["1.0.0", "1.1.0", "1.2.0"] {
        fixture.publish_version(version, "nightly");
    }
    fixture.run("yank 1.1.0").assert_success();
    fixture.context.copy_path(fixture.context.resolve_path("repo"), "stale");
    update();
    fixture.run("yank 1.2.0 --repo copy --reason 'wrong here'").assert_success();
    for line in ["yank 1.2.0", "yank 1.2.0 --undo", "yank 1.1.0 --undo", "promote"] {
        fixture.run(line).assert_success();
        update();
        install("--version 1.2.0").assert_failure().assert_stderr_contains("wrong here");
    }
    install("--channel nightly").assert_success().assert_stdout_contains("1.1.0");
    install("--channel stable").assert_failure().assert_stderr_contains("no release that is not yanked");
    fixture
        .run("mirror --repo stale --to copy --lifetime-days 9")
        .assert_failure()
        .assert_stderr_contains("which was mirrored before");

    fixture.run("yank 1.2.0 --repo copy --undo").assert_success();
    update();
    install("--channel stable").assert_success().assert_stdout_contains("1.2.0");
}

#[test]
fn a_copied_index_does_not_undo_a_yank_in_the_mirror() {
    let fixture = RepositoryFixture::new();
    fixture.publish_version("1.0.0", "stable");
    fixture.run("mirror --to copy").assert_success();
    fixture.run("yank 1.0.0 --repo copy --reason 'wrong here'").assert_success();
    fixture.publish_version("1.1.0", "stable");
    fixture
        .run("mirror --to copy")
        .assert_failure()
        .assert_stderr_contains("would undo the mirror's yank of 1.0.0: wrong here");
    fixture.run("yank 1.0.0").assert_success();
    fixture.run("mirror --to copy").assert_success().assert_stdout_contains("latest 1.1.0");
}

#[test]
fn a_url_is_never_taken_for_a_directory() {
    let fixture = RepositoryFixture::new();
    fixture.publish_version("1.0.0", "stable");
    let before = snapshot_directory(&fixture.context.resolve_path(""));
    for url in ["https://127.0.0.1/omni", "oss://bucket/omni", "S3://bucket", "s3:/bucket", "s3:bucket", "me@host:omni"]
    {
        fixture.run(&format!("mirror --to {url}")).assert_failure().assert_stderr_contains("s3");
    }
    assert_eq!(snapshot_directory(&fixture.context.resolve_path("")), before);
}

#[test]
fn bootstrap_carries_the_program_and_only_the_keys_in_use() {
    let (fixture, unrelated_publisher) = (RepositoryFixture::new(), RepositoryFixture::new());
    fixture.publish_version("1.0.0", "nightly");
    fixture.context.write("omni_pack-0.2.0-py3-none-any.whl", "a wheel");
    fixture.context.write("site/bootstrap/0000000000000000.pub", "a key of an earlier run");
    let unrelated_key = unrelated_publisher.load_signer().public_key().clone();
    let line = format!("mirror --repo repo --to site --trust {unrelated_key} --json --bootstrap");
    fixture.run(&format!("{line} release.key")).assert_failure().assert_stderr_contains("is not named like a program");
    assert!(!fixture.context.resolve_path("site/channels").exists());

    let report = fixture.run(&format!("{line} omni_pack-0.2.0-py3-none-any.whl")).assert_success().parse_json();
    let key_name = format!("{}.pub", fixture.load_signer().public_key().get_id());
    assert_eq!(report["bootstrap"], serde_json::json!([key_name, "SHA256SUMS", "omni_pack-0.2.0-py3-none-any.whl"]));
    let directory = fixture.context.resolve_path("site/bootstrap");
    assert_eq!(std::fs::read_dir(&directory).unwrap().count(), 3);
    let mut check_command = std::process::Command::new("sha256sum");
    crate::common::CommandOutput::capture(check_command.args(["-c", "SHA256SUMS"]).current_dir(&directory))
        .assert_success();

    let site = crate::common::TestContext::new();
    let list_line = format!("list --repo {} --channel nightly", quote_path(fixture.context.resolve_path("site")));
    site.run(&list_line).assert_failure();
    site.run(&format!("key trust {}", quote_path(directory.join(key_name)))).assert_success();
    site.run(&list_line).assert_success().assert_stdout_contains("1.0.0");
}
