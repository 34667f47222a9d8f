//! A lost index or a stale checkout deletes no release.

use super::fixture::{RepositoryFixture, create_build};
use crate::package::fixture::{quote_path, snapshot_directory};

/// Publishes to the repository of `site` from a host that has never seen it.
fn publish_from_new_host(fixture: &RepositoryFixture, version: &str, options: &str) -> crate::common::CommandOutput {
    let host = RepositoryFixture::new();
    host.context
        .copy_path(fixture.context.get_home_directory().join("keys"), host.context.get_home_directory().join("keys"));
    let line = RepositoryFixture::format_publish_command(&[host.create_package(&create_build(version))], "stable");
    host.run(&format!("{line} --repo {} {options}", quote_path(fixture.get_repository())))
}

#[test]
fn releases_survive_the_loss_of_every_index() {
    let fixture = RepositoryFixture::new();
    fixture.publish_version("1.0.0", "stable");
    fixture.publish_version("1.1.0", "stable");
    std::fs::remove_file(fixture.context.resolve_path("repo/repository.json")).unwrap();
    for directory in ["repo/channels", "repo/versions"] {
        std::fs::remove_dir_all(fixture.context.resolve_path(directory)).unwrap();
    }
    let before = snapshot_directory(&fixture.context.resolve_path("repo"));
    publish_from_new_host(&fixture, "1.2.0", "")
        .assert_failure()
        .assert_stderr_contains("stores 2 releases, but has lost `repository.json`");
    assert_eq!(snapshot_directory(&fixture.context.resolve_path("repo")), before);
    publish_from_new_host(&fixture, "1.2.0", "--start-anew")
        .assert_success()
        .assert_stderr_contains("2 releases that no channel lists, up to 1.1.0");
    assert!(fixture.has_release("1.0.0") && fixture.has_release("1.1.0"));
}

#[test]
fn releases_survive_an_index_from_an_old_backup_until_an_explicit_prune() {
    let fixture = RepositoryFixture::new();
    fixture.publish_version("1.0.0", "stable");
    let backup = fixture.context.read("repo/channels/stable.json");
    fixture.publish_version("1.1.0", "stable");
    fixture.context.write("repo/channels/stable.json", backup);
    fixture.context.write("repo/releases/0.1.0/0123456789abcdef/incomplete.run", "");
    publish_from_new_host(&fixture, "1.2.0", "")
        .assert_success()
        .assert_stderr_contains("1 release that no channel lists")
        .assert_stdout_contains("Pruned 0.1.0");
    fixture.run("prune --channel stable --keep 1").assert_success().assert_stdout_contains("Pruned 1.0.0");
    assert!(fixture.has_release("1.1.0"));
    fixture.run("prune").assert_success().assert_stdout_contains("Pruned 1.1.0");
}

#[test]
fn a_lost_channel_list_is_rebuilt_and_hides_no_yank() {
    let fixture = RepositoryFixture::new();
    fixture.publish_version("1.0.0", "stable");
    fixture.publish_version("1.1.0", "nightly");
    fixture.run("yank 1.1.0").assert_success();
    std::fs::remove_file(fixture.context.resolve_path("repo/repository.json")).unwrap();
    fixture
        .publish(&[fixture.create_package(&create_build("1.1.0"))], "stable")
        .assert_failure()
        .assert_stderr_contains("was yanked");
    fixture.publish_version("1.2.0", "stable");
    fixture.run("refresh").assert_success().assert_stdout_contains("`nightly`").assert_stdout_contains("`stable`");
}

#[test]
fn a_weaker_policy_replaces_the_signed_one_only_on_request() {
    let fixture = RepositoryFixture::new();
    fixture.publish_version("1.0.0", "stable");
    fixture.publish_version("1.1.0", "stable");
    fixture.publish_version("1.2.0", "nightly");
    let publish =
        RepositoryFixture::format_publish_command(&[fixture.create_package(&create_build("1.2.0"))], "stable");
    let republish =
        RepositoryFixture::format_publish_command(&[fixture.create_package(&create_build("1.1.0"))], "stable");
    let before = snapshot_directory(&fixture.context.resolve_path("repo"));
    for (setting, expected) in [
        ("verification = \"emulator\"", "`verification`: npu -> emulator"),
        ("lifetime_days = 91", "`lifetime_days`: 90 -> 91"),
        ("nightly = true", "`nightly`: false -> true"),
        ("keep = 2", "`keep`: all -> 2"),
    ] {
        fixture.declare_channels(&format!("[channels.stable]\n{setting}"));
        for line in [&publish, &republish, "promote"] {
            fixture
                .run(line)
                .assert_failure()
                .assert_stderr_contains(expected)
                .assert_stderr_contains("--relax-policy");
        }
    }
    assert_eq!(snapshot_directory(&fixture.context.resolve_path("repo")), before);

    fixture.run(&format!("{publish} --relax-policy")).assert_success().assert_stdout_contains("Pruned 1.0.0");
    fixture.publish_version("1.3.0", "stable").assert_stdout_contains("Pruned 1.1.0");
    fixture.declare_channels("[channels.stable]\nkeep = 3\nlifetime_days = 30");
    fixture.publish_version("1.4.0", "stable").assert_output_excludes("Pruned");
}
