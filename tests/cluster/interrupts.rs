//! A signal leaves no node on a version whose health is unconfirmed, and the nodes' states are reported.

use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use super::fixture::{ClusterFixture, get_node_fields};
use crate::common::{BINARY_PATH, CommandOutput, wait_until};
use crate::package::fixture::quote_path;

/// A controller in a process group of its own, as a shell starts one.
struct ControllerProcess<'a>(&'a ClusterFixture, Child);

impl<'a> ControllerProcess<'a> {
    /// Returns once a node has made the file `began`.
    fn start(cluster: &'a ClusterFixture, mut command: Command) -> Self {
        std::fs::remove_file(cluster.context.resolve_path("began")).ok();
        let create_file = |name| std::fs::File::create(cluster.context.resolve_path(name)).unwrap();
        let controller = Self(
            cluster,
            command.process_group(0).stdout(create_file("out")).stderr(create_file("err")).spawn().unwrap(),
        );
        wait_until("the command starts on a node", || cluster.context.resolve_path("began").exists());
        controller
    }

    fn signal_group(&self, signal: Signal) {
        kill_process_group(Pid::from_child(&self.1), signal).unwrap();
    }

    fn wait_for_output(mut self) -> CommandOutput {
        let code = self.1.wait().unwrap().code();
        CommandOutput { exit_code: code, stdout: self.0.context.read("out"), stderr: self.0.context.read("err") }
    }
}

/// Installs 1.0.0. The returned arguments install 2.0.0, where n0 passes and n1 passes only once there is a file `go`.
fn prepare_upgrade(cluster: &ClusterFixture) -> String {
    cluster.run(&format!("install {}", cluster.create_package("1.0.0"))).assert_success();
    let health = format!("test $OMNI_PACK_NODE != n1 || {{ {}; }}", format_blocking_command(cluster));
    format!("install {} --wave 1 --json --health {}", cluster.create_package("2.0.0"), quote_path(health))
}

fn format_blocking_command(cluster: &ClusterFixture) -> String {
    let wait = "until [ -e go ] || [ ! -e hosts ]; do sleep 0.05; done";
    format!("cd {}; touch began; {wait}", quote_path(cluster.context.resolve_path("")))
}

fn assert_signals_roll_back_all_nodes(cluster: &ClusterFixture) {
    let install = prepare_upgrade(cluster);
    for (signal, signals_group) in [(Signal::INT, true), (Signal::HUP, true), (Signal::TERM, false)] {
        let controller = ControllerProcess::start(cluster, cluster.create_command(&install));
        assert_eq!(cluster.read_versions(), ["2.0.0", "2.0.0", "1.0.0"]);
        match signals_group {
            true => controller.signal_group(signal),
            false => kill_process(Pid::from_child(&controller.1), signal).unwrap(),
        }
        let output = controller
            .wait_for_output()
            .assert_failure()
            .assert_stderr_contains("error: Interrupted: 1 not changed, 2 rolled back");
        assert_eq!(get_node_fields(&output, "state"), ["rolled_back", "rolled_back", "behind"]);
        assert_eq!(cluster.read_versions(), ["1.0.0"; 3]);
        wait_until("no staged file remains", || cluster.find_temporary_files().is_empty());
    }
    cluster.run("status").assert_success();
}

#[test]
fn signal_rolls_back_local_nodes() {
    assert_signals_roll_back_all_nodes(&ClusterFixture::with_local_nodes(3));
}

#[test]
#[ignore = "needs sshd"]
fn signal_rolls_back_remote_nodes() {
    assert_signals_roll_back_all_nodes(&ClusterFixture::new(3));
}

#[test]
fn local_node_rolls_back_when_process_group_is_killed() {
    let cluster = ClusterFixture::with_local_nodes(2);
    let install = prepare_upgrade(&cluster);
    let controller = ControllerProcess::start(&cluster, cluster.create_command(&install));
    cluster.run("status").assert_failure().assert_stdout_contains("health not confirmed");
    controller.signal_group(Signal::KILL);
    controller.wait_for_output();
    assert_eq!(
        get_node_fields(&cluster.run(&format!("{install} --dry-run")).assert_success(), "state"),
        ["current", "behind"]
    );
    assert_eq!(cluster.read_versions(), ["2.0.0", "1.0.0"]);
}

#[test]
fn signal_before_activation_reports_no_change() {
    let cluster = ClusterFixture::with_local_nodes(2);
    let install = prepare_upgrade(&cluster);
    cluster.run("install dist --limit n1").assert_success();
    let controller = ControllerProcess::start(&cluster, cluster.create_command(&install));
    controller.signal_group(Signal::INT);
    assert_eq!(controller.wait_for_output().assert_failure().parse_json()["error"], "Interrupted; no node was changed");
    assert_eq!(cluster.read_versions(), ["1.0.0", "2.0.0"]);
}

#[test]
fn second_signal_exits_immediately_with_error() {
    let cluster = ClusterFixture::with_local_nodes(2);
    let line = prepare_upgrade(&cluster);
    let mut install = cluster.create_command(&line);
    // The connection for the rollback of n1 hangs.
    cluster.install_fake_program(
        0,
        "uname",
        &format!("test ! -e began || {{ {}; }}; exec /bin/uname \"$@\"", format_blocking_command(&cluster)),
    );
    install.env("PATH", format!("{}:/usr/bin:/bin", cluster.context.resolve_path("n0/bin").display()));
    let controller = ControllerProcess::start(&cluster, install);
    wait_until("the controller handles a second signal", || {
        controller.signal_group(Signal::INT);
        cluster.context.read("err").contains("Interrupted again")
    });
    controller.wait_for_output().assert_failure().assert_stderr_contains("the nodes may have different versions");
    // This waits for n1, which rolls itself back.
    assert_eq!(
        get_node_fields(&cluster.run(&format!("{line} --dry-run")).assert_success(), "state"),
        ["current", "behind"]
    );
    assert_eq!(cluster.read_versions(), ["2.0.0", "1.0.0"]);
}

#[test]
fn interrupted_rollback_reports_no_change() {
    let cluster = ClusterFixture::with_local_nodes(2);
    for version in ["1.0.0", "2.0.0"] {
        cluster.run(&format!("install {}", cluster.create_package(version))).assert_success();
    }
    cluster.install_fake_program(0, "uname", &format!("{}; exec /bin/uname \"$@\"", format_blocking_command(&cluster)));
    let mut rollback = cluster.create_command("rollback");
    rollback.env("PATH", format!("{}:/usr/bin:/bin", cluster.context.resolve_path("n0/bin").display()));
    let controller = ControllerProcess::start(&cluster, rollback);
    controller.signal_group(Signal::INT);
    controller.wait_for_output().assert_failure().assert_stderr_contains("Interrupted; no node was changed");
    assert_eq!(cluster.read_versions(), ["2.0.0"; 2]);
}

#[test]
fn sighup_is_ignored_under_nohup() {
    let cluster = ClusterFixture::with_local_nodes(2);
    let mut nohup = cluster.context.create_program_command("nohup");
    nohup.arg(BINARY_PATH).args(cluster.create_command(&prepare_upgrade(&cluster)).get_args());
    let controller = ControllerProcess::start(&cluster, nohup);
    controller.signal_group(Signal::HUP);
    cluster.context.write("go", "");
    controller.wait_for_output().assert_success();
    assert_eq!(cluster.read_versions(), ["2.0.0"; 2]);
}
