//! Publishers that are killed or that race. `s3` runs the same against MinIO.

use std::process::Stdio;
use std::time::Instant;

use super::fixture::{BackgroundProcess, RepositoryFixture, create_build, generate_random_bytes};
use crate::common::CommandOutput;

/// Runs all at once.
fn run_concurrently(fixture: &RepositoryFixture, lines: &[String]) -> Vec<CommandOutput> {
    std::thread::scope(|scope| {
        let running: Vec<_> = lines.iter().map(|line| scope.spawn(|| fixture.run(line))).collect();
        running.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

/// Reads every file that any channel names, and checks its digest.
#[track_caller]
fn assert_repository_intact(fixture: &RepositoryFixture) {
    fixture.run("mirror --to check").assert_success();
    std::fs::remove_dir_all(fixture.context.resolve_path("check")).unwrap();
}

pub fn concurrent_publishers_lose_nothing(fixture: &RepositoryFixture) {
    let versions: Vec<String> = (1..=8).rev().map(|minor| format!("1.{minor}.0")).collect();
    let line = |version: &String| {
        RepositoryFixture::format_publish_command(&[fixture.create_package(&create_build(version))], "stable")
    };
    run_concurrently(fixture, &versions.iter().map(line).collect::<Vec<_>>())
        .into_iter()
        .for_each(|outcome| drop(outcome.assert_success()));
    assert_eq!(fixture.list_versions("stable"), versions);

    let other_publisher = |number: usize| {
        let package =
            fixture.create_package(&create_build("2.0.0").with_edit(|build| build.trailing_bytes = vec![number as u8]));
        fixture.context.copy_path(fixture.context.resolve_path("dist"), format!("rival{number}"));
        let copy = fixture.context.resolve_path(format!("rival{number}")).join(package.file_name().unwrap());
        RepositoryFixture::format_publish_command(&[copy], ["stable", "nightly"][number % 2])
    };
    let (succeeded, lost): (Vec<_>, Vec<_>) =
        run_concurrently(fixture, &(0..4).map(other_publisher).collect::<Vec<_>>())
            .into_iter()
            .partition(|outcome| outcome.exit_code == Some(0));
    assert_eq!(succeeded.len(), 1);
    lost.into_iter().for_each(|outcome| {
        drop(outcome.assert_failure().assert_stderr_contains("already published with other packages"))
    });
    assert_repository_intact(fixture);
}

pub fn pruning_keeps_a_version_during_its_promotion(fixture: &RepositoryFixture) {
    fixture.declare_channels("[channels.nightly]\nkeep = 1");
    fixture.publish_version("1.0.0", "nightly");
    for minor in 1..=6 {
        let (old, new) = (format!("1.{}.0", minor - 1), fixture.create_package(&create_build(&format!("1.{minor}.0"))));
        let lines =
            [RepositoryFixture::format_publish_command(&[new], "nightly"), format!("promote {old}"), "prune".into()];
        let Ok([published, promoted, pruned]) = <[CommandOutput; 3]>::try_from(run_concurrently(fixture, &lines))
        else {
            panic!()
        };
        drop((published.assert_success(), pruned.assert_success()));
        if promoted.exit_code == Some(0) {
            assert_eq!(fixture.list_versions("stable")[0], old);
        } else {
            promoted.assert_failure().assert_stderr_contains("has no version");
        }
    }
    assert_repository_intact(fixture);
}

pub fn a_killed_publisher_leaves_the_old_release_or_the_new_and_a_rerun_finishes(fixture: &RepositoryFixture) {
    const KILLS: u32 = 12;
    let line = |minor: u32| {
        let version = format!("1.{minor}.0");
        let build =
            create_build(&version).with_edit(|build| build.trailing_bytes = generate_random_bytes(&version, 60_000));
        RepositoryFixture::format_publish_command(&[fixture.create_package(&build)], "stable")
    };
    fixture.run(&line(0)).assert_success();
    let (second, start) = (line(1), Instant::now());
    fixture.run(&second).assert_success();
    let (whole, node, mut cut_short) = (start.elapsed(), fixture.create_node(), 0);
    for kill in 0..KILLS {
        let (line, old, new) = (line(kill + 2), format!("1.{}.0", kill + 1), format!("1.{}.0", kill + 2));
        let publisher = BackgroundProcess(
            fixture.create_command(&line).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap(),
        );
        std::thread::sleep(whole * kill / (KILLS - 1));
        drop(publisher);
        let matches = node.install_and_get_version(fixture.get_repository(), "--channel stable");
        assert!(matches == old || matches == new, "{matches}");
        cut_short += u32::from(matches == old);
        fixture.run(&line).assert_success();
        assert_eq!(fixture.list_versions("stable")[0], new);
    }
    assert!(cut_short > 0);
    assert_repository_intact(fixture);
}

#[test]
fn concurrent_publishers_lose_nothing_in_a_directory() {
    concurrent_publishers_lose_nothing(&RepositoryFixture::new());
}

#[test]
fn pruning_keeps_a_version_during_its_promotion_in_a_directory() {
    pruning_keeps_a_version_during_its_promotion(&RepositoryFixture::new());
}

#[test]
fn a_killed_publisher_leaves_a_directory_consistent() {
    a_killed_publisher_leaves_the_old_release_or_the_new_and_a_rerun_finishes(&RepositoryFixture::new());
}

#[test]
fn a_rerun_uploads_only_what_is_missing() {
    let fixture = RepositoryFixture::new();
    fixture.publish_version("1.0.0", "stable");
    // A broken link in the directory's place stops the publisher once all is uploaded, before the version is taken.
    std::fs::rename(fixture.context.resolve_path("repo/versions"), fixture.context.resolve_path("versions")).unwrap();
    std::os::unix::fs::symlink("nowhere", fixture.context.resolve_path("repo/versions")).unwrap();
    let line = RepositoryFixture::format_publish_command(&[fixture.create_package(&create_build("1.1.0"))], "stable")
        + " --json";
    fixture.run(&line).assert_failure();
    assert!(fixture.has_release("1.1.0"));
    assert_eq!(fixture.list_versions("stable"), ["1.0.0"]);

    std::fs::remove_file(fixture.context.resolve_path("repo/versions")).unwrap();
    std::fs::rename(fixture.context.resolve_path("versions"), fixture.context.resolve_path("repo/versions")).unwrap();
    let published = fixture.run(&line).assert_success().parse_json();
    assert_eq!((&published["status"], &published["uploaded_bytes"]), (&"published".into(), &0.into()));
}
