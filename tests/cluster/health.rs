//! Where the health command runs, and what it and `ssh` are given.

use super::fixture::{ClusterFixture, get_node_fields};
use crate::common::CommandOutput;

#[test]
fn current_local_nodes_are_checked() {
    assert_current_nodes_are_checked(&ClusterFixture::with_local_nodes(3));
}

#[test]
#[ignore = "needs sshd"]
fn current_remote_nodes_are_checked_over_one_connection() {
    let cluster = ClusterFixture::new(3);
    assert_current_nodes_are_checked(&cluster);
    let initial_state = cluster.count_logins();
    cluster.run("install dist --health true").assert_success();
    assert_eq!(cluster.count_logins(), initial_state + 3);
}

fn assert_current_nodes_are_checked(cluster: &ClusterFixture) {
    cluster.run(&format!("install {}", cluster.create_package("1.0.0"))).assert_success();
    let install = format!("install {} --json", cluster.create_package("2.0.0"));
    cluster.run(&format!("{install} --limit n0,n1")).assert_success();
    let initial_state = cluster.snapshot_trees();

    let failing_install = format!("{install} --health 'test $OMNI_PACK_NODE != n1'");
    let failure_output = cluster
        .run(&failing_install)
        .assert_failure()
        .assert_stderr_contains("Version 2.0.0 was already installed")
        .assert_stderr_contains("The health command failed");
    assert_eq!(get_node_fields(&failure_output, "state"), ["current", "failed", "behind"]);
    cluster
        .run(&format!("{failing_install} --dry-run"))
        .assert_success()
        .assert_stderr_contains("does not run the health command");
    assert_eq!(cluster.snapshot_trees(), initial_state);

    let health = r#"test $OMNI_PACK_VERSION = 2.0.0 && grep -q =2.0.0 "$ASCEND_CUSTOM_OPP_PATH/version.info""#;
    let success_output = cluster.run(&format!("{install} --health '{health}'")).assert_success();
    assert_eq!(get_node_fields(&success_output, "state"), ["current", "current", "installed"]);
}

const SECRETS: &[&str] = &[
    "OMNI_PACK_SIGNING_KEY",
    "OMNI_PACK_KEY_PASSPHRASE",
    "OMNI_PACK_CREDENTIALS",
    "OMNI_PACK_REPOSITORY",
    "OMNI_PACK_REMOTE",
    "OMNI_PACK_REMOTE_CACHE",
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
];

#[test]
fn no_secret_reaches_a_health_command_a_local_node_or_ssh() {
    let cluster = ClusterFixture::with_local_nodes(1);
    let repository_server = super::repositories::RepositoryServer::start(&cluster.context);
    let url = repository_server.url.replace("://", "://ops:hunter2@");
    // Both fakes record their environment: `uname` is the first thing that a node runs.
    cluster.install_fake_program(0, "uname", "env >node.env; exec /bin/uname \"$@\"");
    cluster.install_fake_program(0, "ssh", "{ env; echo \"$@\"; } >ssh.env; echo refused >&2");
    cluster.context.write("hosts", cluster.context.read("hosts") + "far ansible_host=127.0.0.1\n");

    let mut install = cluster.create_command(&format!("install {url} --channel stable --pull --max-failures 1"));
    install.args(["--health", "env >health.env"]).envs(SECRETS.iter().map(|name| (name, "hunter2")));
    install.env("SOURCE", &url).env("AWS_PROFILE", "kept").env("SSH_AUTH_SOCK", "kept");
    install.env("PATH", format!("{}:/usr/bin:/bin", cluster.context.resolve_path("n0/bin").display()));
    CommandOutput::capture(&mut install)
        .assert_failure()
        .assert_stderr_contains("1 installed, 1 failed")
        .assert_output_excludes("hunter2");
    for file in ["health.env", "node.env", "ssh.env"] {
        let environment_text = cluster.context.read(file);
        assert!(!environment_text.contains("hunter2"), "{file}:\n{environment_text}");
        assert!(
            environment_text.contains("AWS_PROFILE=kept") && environment_text.contains("SSH_AUTH_SOCK=kept"),
            "{file}:\n{environment_text}"
        );
    }
}
