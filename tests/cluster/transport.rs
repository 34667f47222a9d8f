//! Connections to a node: host keys, the user's ssh configuration, the node program's upload, and shell quoting.

use omni_core::target::Arch;

use super::fixture::{
    ClusterFixture, NODE_BINARY, generate_ssh_key, get_node_address, get_node_fields, read_installed_version,
};
use crate::common::CommandOutput;
use crate::package::fixture::{PackageBuilder, create_elf, get_elf_machine, quote_path};

#[test]
fn remote_command_is_overridden_only_where_ssh_has_that_option() {
    let rejection =
        r#"case "$*" in *RemoteCommand*) echo 'Bad configuration option: remotecommand' >&2; exit 255; esac"#;
    for (option_check, expected_override) in [(rejection, false), ("", true)] {
        let cluster = ClusterFixture::with_local_nodes(1);
        cluster.add_variables(0, "ansible_connection=ssh ansible_host=127.0.0.1");
        let script = format!("{option_check}\ncase \"$*\" in *-V) exit; esac\necho \"$@\" >arguments; exec sh");
        cluster.install_fake_program(0, "ssh", &script);
        let path = format!("{}:/usr/bin:/bin", cluster.context.resolve_path("n0/bin").display());
        CommandOutput::capture(cluster.create_command("status").env("PATH", path)).assert_success();
        assert_eq!(cluster.context.read("arguments").contains("RemoteCommand=none"), expected_override);
    }
}

#[test]
#[ignore = "needs sshd"]
fn unknown_or_changed_host_key_is_rejected_despite_ssh_config() {
    let cluster = ClusterFixture::new(1);
    let package = cluster.create_package("1.0.0");
    cluster.context.write("ssh_config", cluster.context.read("ssh_config") + "StrictHostKeyChecking no\n");
    cluster.add_variables(0, "ansible_ssh_common_args='-o StrictHostKeyChecking=no'");
    generate_ssh_key(&cluster.context, "another");
    for known_hosts in [String::new(), format!("[127.0.0.*]:* {}", cluster.context.read("another.pub"))] {
        cluster.context.write("known_hosts", &known_hosts);
        cluster
            .run(&format!("install {package}"))
            .assert_failure()
            .assert_stderr_contains("Host key verification failed")
            .assert_stderr_contains("hint: Check the");
        assert_eq!(cluster.context.read("known_hosts"), known_hosts);
    }
    assert_eq!(cluster.count_logins(), 0);
}

#[test]
#[ignore = "needs sshd"]
fn aliases_jump_hosts_and_login_banners_are_supported() {
    let cluster = ClusterFixture::new(3);
    let alias =
        format!("Host behind\nHostName {}\nProxyJump {}\nRequestTTY force\n", get_node_address(1), get_node_address(0));
    cluster.context.write("ssh_config", cluster.context.read("ssh_config") + &alias);
    cluster.context.write("hosts", format!("# two nodes\nbehind\nroot@{}:{}\n", get_node_address(2), cluster.port));
    cluster.context.write("n2/.bashrc", "printf 'Welcome!\\n\\377no line break'; echo grumble >&2");
    cluster.run(&format!("install {}", cluster.create_package("1.0.0"))).assert_success();
    assert_eq!(cluster.read_versions(), ["-", "1.0.0", "1.0.0"]);
    assert_eq!(cluster.count_logins(), 3);
}

#[test]
#[ignore = "needs sshd"]
fn install_prefers_fastest_allowed_cipher() {
    let cluster = ClusterFixture::new(3);
    let only_ctr = format!("Host {}\nCiphers aes192-ctr\n", get_node_address(1));
    cluster.context.write("ssh_config", cluster.context.read("ssh_config") + &only_ctr);
    let get_log_path = |node| cluster.context.resolve_path(format!("ssh{node}.log"));
    for (node, extra_options) in [(0, ""), (1, ""), (2, "-c aes128-ctr")] {
        cluster.add_variables(
            node,
            &format!("ansible_ssh_extra_args='-v -E {} {extra_options}'", get_log_path(node).display()),
        );
    }
    cluster.run(&format!("install {}", cluster.create_package("1.0.0"))).assert_success();
    for (node, cipher) in ["aes256-gcm@openssh.com", "aes192-ctr", "aes128-ctr"].into_iter().enumerate() {
        assert!(
            cluster.context.read(get_log_path(node)).contains(&format!("client->server cipher: {cipher} ")),
            "{cipher}"
        );
    }
}

#[test]
#[ignore = "needs sshd and zstd"]
fn shell_metacharacters_are_not_evaluated_and_node_program_is_uploaded_once() {
    let cluster = ClusterFixture::new(1);
    let marker = cluster.context.resolve_path("ran");
    let special_text = format!("it's a \"$(touch {0})\" `touch {0}`; & * \\ %h 节点", marker.display());
    let (root, cache) = (
        cluster.context.resolve_path(format!("root {special_text}")),
        cluster.context.resolve_path(format!("cache {special_text}")),
    );
    let paths = format!("install_path={} cache_path={}", quote_path(&root), quote_path(&cache));
    cluster.context.write(
        "hosts",
        format!("{} ansible_host={} {paths}\n", quote_path(format!("-o {special_text}")), get_node_address(0)),
    );
    cluster.context.copy_path(
        PackageBuilder::new("omni", "1.0.0", &["Add"]).build_package(&cluster.context).parent().unwrap(),
        "a $directory",
    );

    let health = r#"printf '%s\n' "$OMNI_PACK_NODE" "$ASCEND_CUSTOM_OPP_PATH" '$HOME' >~/seen"#;
    let first_output =
        cluster.run(&format!("install 'a $directory' --json --health {}", quote_path(health))).assert_success();
    assert_eq!(read_installed_version(&root), "1.0.0");
    assert_eq!(cluster.context.read("n0/seen"), format!("-o {special_text}\n{}/vendors/omni\n$HOME\n", root.display()));
    let uploaded_bytes = get_node_fields(&first_output, "program_bytes")[0].as_u64().unwrap();
    assert!((1..std::fs::metadata(NODE_BINARY).unwrap().len() / 2).contains(&uploaded_bytes), "needs zstd");
    assert_eq!(get_node_fields(&cluster.run("install 'a $directory' --json").assert_success(), "program_bytes"), [0]);
    assert!(!marker.exists());
}

#[test]
#[ignore = "needs sshd"]
fn incompatible_node_requires_static_program() {
    let cluster = ClusterFixture::new(2);
    let other_arch = if Arch::HOST == Arch::X86_64 { Arch::Aarch64 } else { Arch::X86_64 };
    cluster.install_fake_program(0, "uname", &format!("echo {other_arch}"));
    cluster.install_fake_program(1, "getconf", "echo glibc 2.5");
    let failure_output =
        cluster.run("status").assert_failure().assert_stderr_contains(&format!("scripts/build-static {other_arch}"));
    failure_output.assert_stderr_contains(&format!("runs on {} with glibc 2.5", Arch::HOST));

    cluster.context.write("broken", create_elf(get_elf_machine(other_arch), &[], None, b""));
    cluster
        .run("status --limit n0 --node-binary broken")
        .assert_failure()
        .assert_stderr_contains("The connection ended");
}

#[test]
#[ignore = "needs sshd"]
fn unresponsive_node_times_out() {
    let cluster = ClusterFixture::new(1);
    cluster.install_fake_program(0, "uname", "cat >/dev/null");
    cluster.run("status --timeout 1").assert_failure().assert_stderr_contains("did not respond within `--timeout`");
}

#[test]
#[ignore = "needs sshd and sudo"]
fn ansible_become_installs_as_another_user() {
    use std::os::unix::fs::{MetadataExt, PermissionsExt};
    let cluster = ClusterFixture::new(1);
    let open = tempfile::tempdir().unwrap();
    std::fs::set_permissions(open.path(), std::fs::Permissions::from_mode(0o777)).unwrap();
    let paths = format!("install_path={0} cache_path={0}", quote_path(open.path()));
    cluster.add_variables(0, &format!("ansible_become=true ansible_become_user=nobody {paths}"));
    cluster.run(&format!("install {}", cluster.create_package("1.0.0"))).assert_success();
    assert_eq!(read_installed_version(open.path()), "1.0.0");
    assert_ne!(open.path().join("vendors/omni").metadata().unwrap().uid(), 0);
}
