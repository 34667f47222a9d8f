//! After any failure, no node has a mixed tree, and the exit status reports the failure.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use omni_core::digest::Digest;
use rustix::net::{AddressFamily, SocketType};

use super::fixture::{CANN_9, ClusterFixture, get_node_fields, read_installed_version};
use crate::common::wait_until;
use crate::package::fixture::{PackageBuilder, quote_path};

/// Nodes that hold 1.0.0, and the package of 2.0.0.
fn prepare_upgrade(node_count: usize) -> (ClusterFixture, String) {
    let cluster = ClusterFixture::new(node_count);
    cluster.run(&format!("install {} --canary 0 --wave 100%", cluster.create_package("1.0.0"))).assert_success();
    let package = cluster.create_package("2.0.0");
    (cluster, package)
}

/// A package of about 2 MiB that does not compress.
fn create_large_package(cluster: &ClusterFixture, version: &str) -> String {
    let random_bytes = (0..16_000u32).flat_map(|index| Digest::from_bytes(index.to_le_bytes()).0).collect();
    quote_path(
        PackageBuilder::new("omni", version, &["Add"])
            .with_edit(|build| build.trailing_bytes = random_bytes)
            .build_package(&cluster.context),
    )
}

#[test]
#[ignore = "needs sshd"]
fn unreachable_node_aborts_rollout_unless_within_max_failures() {
    let (cluster, new_package) = prepare_upgrade(3);
    // A port of our own on which nothing listens.
    let unused_socket = rustix::net::socket(AddressFamily::INET, SocketType::STREAM, None).unwrap();
    rustix::net::bind(&unused_socket, &"127.0.0.12:0".parse::<std::net::SocketAddr>().unwrap()).unwrap();
    let port = std::net::SocketAddr::try_from(rustix::net::getsockname(&unused_socket).unwrap()).unwrap().port();
    cluster.add_variables(1, &format!("ansible_port={port}"));

    let failure_output = cluster
        .run(&format!("install {new_package} --json"))
        .assert_failure()
        .assert_stderr_contains("Connection refused");
    assert_eq!(get_node_fields(&failure_output, "state"), ["behind", "failed", "behind"]);
    assert_eq!(get_node_fields(&failure_output, "payload_bytes"), [0; 3]);
    assert_eq!(cluster.read_versions(), ["1.0.0"; 3]);

    cluster
        .run(&format!("install {new_package} --max-failures 1"))
        .assert_failure()
        .assert_stderr_contains("2 installed, 1 failed");
    cluster.run("status").assert_failure().assert_stdout_contains("no answer");
    cluster.run("rollback").assert_failure().assert_stderr_contains("no node was changed");
    assert_eq!(cluster.read_versions(), ["2.0.0", "1.0.0", "2.0.0"]);
    cluster.run("rollback --limit '!n1'").assert_success();
    assert_eq!(cluster.read_versions(), ["1.0.0"; 3]);
}

#[test]
#[ignore = "needs sshd"]
fn incompatible_cann_aborts_rollout_without_version_fallback() {
    let (cluster, _) = prepare_upgrade(3);
    cluster.configure_node(2, "910B3", CANN_9);
    let older_build = PackageBuilder::new("omni", "1.5.0", &["Add"])
        .with_edit(|b| b.identity_mut().compiler_version = Some(CANN_9.into()));
    older_build.build_package(&cluster.context);
    cluster
        .run("install dist")
        .assert_failure()
        .assert_stderr_contains("on n2")
        .assert_stderr_contains("this CANN (9.0.0) loads only");
    assert_eq!(cluster.read_versions(), ["1.0.0"; 3]);
}

#[test]
#[ignore = "needs sshd and unshare"]
fn full_disk_aborts_rollout_before_activation() {
    let cluster = ClusterFixture::with_small_disk(3, Some("small"));
    cluster.add_variables(2, &format!("install_path={}", quote_path(cluster.context.resolve_path("small"))));
    cluster.run(&format!("install {}", cluster.create_package("1.0.0"))).assert_success();
    let new_package = create_large_package(&cluster, "2.0.0");
    cluster
        .run(&format!("install {new_package} --dry-run"))
        .assert_failure()
        .assert_stderr_contains("on n2")
        .assert_stderr_contains("not enough space");
    cluster
        .run(&format!("install {new_package}"))
        .assert_failure()
        .assert_stderr_contains("not enough space")
        .assert_output_excludes("Activating");
    assert_eq!(cluster.read_versions()[..2], ["1.0.0"; 2]);
    assert_eq!(read_installed_version(&cluster.get_node_path("small")), "1.0.0");
    assert!(cluster.find_temporary_files().is_empty());

    cluster.add_variables(1, &format!("cache_path={}", quote_path(cluster.context.resolve_path("small/cache"))));
    cluster
        .run(&format!("install {new_package} --limit n1"))
        .assert_failure()
        .assert_stderr_contains("No space left on device");
    assert_eq!(cluster.get_node_path("small/cache/node").read_dir().unwrap().count(), 0);
}

#[test]
#[ignore = "needs sshd"]
fn interrupted_transfer_is_retried_or_changes_no_node() {
    let (cluster, _) = prepare_upgrade(3);
    let new_package = create_large_package(&cluster, "2.0.0");
    cluster.disconnect_after(1, 500_000, usize::MAX);
    let failure_output = cluster
        .run(&format!("install {new_package} --json"))
        .assert_failure()
        .assert_stderr_contains("The connection ended");
    assert_eq!(get_node_fields(&failure_output, "state"), ["behind", "failed", "behind"]);
    assert_eq!(cluster.read_versions(), ["1.0.0"; 3]);
    wait_until("no staged file remains", || cluster.find_temporary_files().is_empty());

    cluster.disconnect_after(1, 500_000, 1);
    cluster.run(&format!("install {new_package}")).assert_success();
    assert_eq!(cluster.read_versions(), ["2.0.0"; 3]);
}

#[test]
#[ignore = "needs sshd"]
fn failed_health_command_rolls_back_all_changed_nodes() {
    let (cluster, new_package) = prepare_upgrade(5);
    let initial_state = cluster.snapshot_trees();
    let health = r#"grep -q =2.0.0 "$ASCEND_CUSTOM_OPP_PATH/version.info" && ! cat ~/sick 2>/dev/null"#;
    cluster.context.write("n3/sick", "the NPU is \u{1b}[31mon fire");
    let install = format!("install {new_package} --wave 1 --json --health {}", quote_path(health));

    let failure_output = cluster
        .run(&install)
        .assert_failure()
        .assert_stderr_contains("the NPU is [31mon fire")
        .assert_output_excludes("\u{1b}");
    assert_eq!(
        get_node_fields(&failure_output, "state"),
        ["rolled_back", "rolled_back", "rolled_back", "failed", "behind"]
    );
    assert_eq!(cluster.snapshot_trees(), initial_state);
    assert!(cluster.find_temporary_files().is_empty());

    cluster.run(&format!("{install} --max-failures 20%")).assert_failure();
    assert_eq!(cluster.read_versions(), ["2.0.0", "2.0.0", "2.0.0", "1.0.0", "2.0.0"]);
    cluster
        .run(&format!("install {new_package} --health 'sleep 600' --health-timeout 1"))
        .assert_failure()
        .assert_stderr_contains("timed out after 1 s");
    assert_eq!(cluster.read_versions(), ["2.0.0", "2.0.0", "2.0.0", "1.0.0", "2.0.0"]);
}

/// Kills the node program, which is the health command's parent, after its swap.
const CRASH_COMMAND: &str = "test $OMNI_PACK_NODE != n1 || kill -9 $PPID";

#[test]
#[ignore = "needs sshd"]
fn agent_crash_after_swap_is_rolled_back_over_new_connection() {
    let (cluster, new_package) = prepare_upgrade(3);
    let failure_output =
        cluster.run(&format!("install {new_package} --wave 1 --json --health '{CRASH_COMMAND}'")).assert_failure();
    assert_eq!(get_node_fields(&failure_output, "state"), ["rolled_back", "failed", "behind"]);
    assert_eq!(cluster.read_versions(), ["1.0.0"; 3]);
}

#[test]
#[ignore = "needs sshd"]
fn failed_rollback_is_reported_and_rerun_checks_health() {
    let (cluster, new_package) = prepare_upgrade(2);
    cluster.install_fake_program(1, "uname", "test -e ~/down && kill -9 $PPID; exec /bin/uname \"$@\"");
    let failure_output =
        cluster.run(&format!("install {new_package} --json --health 'touch ~/down; {CRASH_COMMAND}'")).assert_failure();
    assert_eq!(get_node_fields(&failure_output, "state"), ["rolled_back", "unknown"]);
    assert_eq!(cluster.read_versions(), ["1.0.0", "2.0.0"]);

    std::fs::remove_file(cluster.context.resolve_path("n1/down")).unwrap();
    cluster.run("status --limit n1").assert_failure().assert_stdout_contains("health not confirmed");
    cluster
        .run(&format!("install {new_package} --limit n1 --health false"))
        .assert_failure()
        .assert_stderr_contains("The health command failed");
    assert_eq!(cluster.read_versions(), ["1.0.0"; 2]);
}

#[test]
#[ignore = "needs sshd"]
fn rerun_completes_rollout_killed_in_any_phase() {
    let (cluster, _) = prepare_upgrade(5);
    // It announces the probe, the staging, the canary and two waves.
    for phase_count in 1..=5 {
        let (old_version, new_version) = (format!("{phase_count}.0.0"), format!("{}.0.0", phase_count + 1));
        let install = format!("install {} --wave 2 --json", cluster.create_package(&new_version));
        // Holds the last node, so that the run cannot end before the kill.
        let blocking_option = "--health 'while [ -e ~/hold ]; do sleep 0.05; done'";
        cluster.context.write("n4/hold", "");
        let mut controller =
            cluster.create_command(&format!("{install} {blocking_option}")).stderr(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(controller.stderr.take().unwrap()).lines().map(Result::unwrap);
        let mut phase_lines = lines.filter(|line| !line.starts_with("warning: "));
        phase_lines.nth(phase_count - 1).unwrap();
        controller.kill().unwrap();
        controller.wait().unwrap();
        std::fs::remove_file(cluster.context.resolve_path("n4/hold")).unwrap();

        let rerun = cluster.run(&install).assert_success();
        assert_eq!(cluster.read_versions(), [&*new_version; 5]);
        let finished_count = [0, 0, 0, 1, 3][phase_count - 1];
        assert_eq!(get_node_fields(&rerun, "state")[..finished_count], ["current"; 5][..finished_count]);
        assert_eq!(get_node_fields(&rerun, "payload_bytes")[..finished_count], [0; 5][..finished_count]);
        assert_eq!(
            get_node_fields(&cluster.run("rollback --dry-run --json").assert_success(), "target"),
            [&*old_version; 5]
        );
    }
}

#[test]
#[ignore = "needs sshd"]
fn stale_agent_preserves_trees_staged_by_later_run() {
    let (cluster, new_package) = prepare_upgrade(3);
    // Stages on a canary and on n2, then waits in the canary's health check.
    let start_controller = |canary: &str| {
        let health = "touch ~/began; until [ -e ~/go ] || [ $OMNI_PACK_NODE = n2 ]; do sleep 0.05; done";
        let mut command =
            cluster.create_command(&format!("install {new_package} --limit {canary},n2 --health '{health}'"));
        let controller = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        wait_until("the command starts on a node", || cluster.context.resolve_path(canary).join("began").exists());
        controller
    };
    let (mut stale_controller, mut successor) = (start_controller("n0"), start_controller("n1"));
    let count_disconnects = || cluster.context.read("sshd.log").matches("Disconnected from user").count();
    let initial_state = count_disconnects();
    stale_controller.kill().unwrap();
    stale_controller.wait().unwrap();
    wait_until("both connections close", || count_disconnects() >= initial_state + 2);
    cluster.context.write("n1/go", "");
    assert!(successor.wait().unwrap().success());
    assert_eq!(cluster.read_versions(), ["1.0.0", "2.0.0", "2.0.0"]);
}

#[test]
#[ignore = "needs sshd"]
fn unconfirmed_node_rolls_back_when_controller_disconnects() {
    let (cluster, new_package) = prepare_upgrade(1);
    let health = "touch ~/began; sleep 100";
    let mut controller = cluster
        .create_command(&format!("install {new_package} --health '{health}'"))
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    wait_until("the command starts on a node", || cluster.context.resolve_path("n0/began").exists());
    assert_eq!(cluster.read_versions(), ["2.0.0"]);
    controller.kill().unwrap();
    controller.wait().unwrap();
    assert_eq!(
        get_node_fields(&cluster.run(&format!("install {new_package} --dry-run --json")).assert_success(), "state"),
        ["behind"]
    );
    assert_eq!(cluster.read_versions(), ["1.0.0"]);
}

#[test]
#[ignore = "needs sshd"]
fn untrusted_package_is_not_uploaded() {
    let (cluster, _) = prepare_upgrade(2);
    let untrusted_context = crate::common::TestContext::new();
    let package = quote_path(PackageBuilder::new("omni", "2.0.0", &["Add"]).build_package(&untrusted_context));
    cluster
        .run(&format!("install {package}"))
        .assert_failure()
        .assert_stderr_contains("not trusted")
        .assert_output_excludes("Staging");
    assert_eq!(cluster.read_versions(), ["1.0.0"; 2]);
}
