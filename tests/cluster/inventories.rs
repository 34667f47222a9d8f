//! Reading inventories, through `cluster hosts`.

use std::collections::BTreeMap;

use proptest::prelude::*;
use serde_json::{Value, json};

use super::fixture::get_node_fields;
use crate::common::{CommandOutput, TestContext, create_proptest_config};

const SAMPLE_INVENTORY: &str = include_str!("inventory.ini");

fn run_cluster_hosts(text: impl AsRef<[u8]>, options: &str) -> CommandOutput {
    let context = TestContext::new();
    context.write("hosts", text);
    context.run(&format!("cluster hosts -i hosts {options}"))
}

#[test]
fn ranges_groups_and_variables_are_read() {
    let expected = "\
NODE               ADDRESS            PORT  USER      INSTALL PATH
login.example.com  login.example.com  -     everyone  /opt/loose
spare              spare              2200  ops       /srv/spare
npu01.racka        npu01.racka        2000  first     /opt/a2
npu01.rackb        npu01.rackb        2000  trainer   /opt/a2
npu02.racka        npu02.racka        2000  trainer   /opt/a2
npu02.rackb        npu02.rackb        2000  trainer   /opt/a2
npu03.racka        npu03.racka        2000  trainer   /opt/a2
npu03.rackb        npu03.rackb        2000  trainer   /opt/a2
10.0.0.8           10.0.0.8           2222  trainer   /opt/training
10.0.0.10          10.0.0.10          2222  trainer   /opt/training
10.0.0.12          10.0.0.12          2222  trainer   /opt/training
front desk         10.1.0.1           2000  trainer   /opt/my ops
fd00::7            fd00::7            2022  trainer   /opt/training
fd00::9            fd00::9            2000  trainer   /opt/training
big0               big0               22    deploy    /opt/a 3
big1               big1               22    deploy    /opt/a 3
";
    assert_eq!(run_cluster_hosts(SAMPLE_INVENTORY, "").assert_success().stdout, expected);
    assert_eq!(
        run_cluster_hosts(format!("\u{feff}{}", SAMPLE_INVENTORY.replace('\n', " \r\n")), "").assert_success().stdout,
        expected
    );
}

#[test]
fn plain_host_list_accepts_users_and_ports() {
    let output = run_cluster_hosts("one\nops@two:2200 # a comment\none\nthree slots=8\n", "--json --install-path /opt")
        .assert_success();
    assert_eq!(get_node_fields(&output, "address"), ["one", "two", "three"]);
    assert_eq!(get_node_fields(&output, "user"), [json!(null), json!("ops"), json!(null)]);
    assert_eq!(get_node_fields(&output, "port"), [json!(null), json!(2200), json!(null)]);
    assert_eq!(get_node_fields(&output, "install_path"), ["/opt"; 3]);
}

#[test]
fn ssh_arguments_are_joined_as_ansible_joins_them() {
    let line = "a ansible_ssh_extra_args=-C ansible_ssh_args='-J gate' ansible_ssh_common_args=-4\n";
    assert_eq!(
        get_node_fields(&run_cluster_hosts(line, "--json").assert_success(), "ssh_arguments"),
        [json!(["-J", "gate", "-4", "-C"])]
    );
}

#[test]
fn a_limit_selects_hosts() {
    let select_names = |limit: &str| {
        get_node_fields(
            &run_cluster_hosts(SAMPLE_INVENTORY, &format!("--json --limit '{limit}'")).assert_success(),
            "name",
        )
    };
    assert_eq!(select_names("a3,!spare"), ["big0", "big1"]);
    assert_eq!(select_names("a3, !spare "), ["big0", "big1"]);
    assert_eq!(select_names("training,&urgent"), ["npu01.racka", "big0"]);
    assert_eq!(select_names("*.rackb,ungrouped"), ["login.example.com", "npu01.rackb", "npu02.rackb", "npu03.rackb"]);
    run_cluster_hosts(SAMPLE_INVENTORY, "--limit '!trainig'")
        .assert_failure()
        .assert_stderr_contains("did you mean `training`?");
    run_cluster_hosts(SAMPLE_INVENTORY, "--limit 'a2,&a3'").assert_failure().assert_stderr_contains("selects no host");
}

#[test]
fn invalid_inventory_reports_specific_error() {
    for (text, message) in [
        ("# nothing\n", "it contains no host"),
        ("a\r\n\r\nb c\r\n", "line 3 is not valid"),
        ("a b\n", "expected `key=value`, found `b`"),
        ("a x='y\n", "a quote is not closed"),
        ("[g]\nansible_user=x\n", "go under `[GROUP:vars]`"),
        ("[g h]\na\n", "is not the name of a group"),
        ("[g:var]\n", "is none of"),
        ("a\n[g:vars]\nx=1\n", "line 2 names the group `g`"),
        ("[g:children]\nh\n[h:children]\ng\n", "form a cycle"),
        ("n[3:1]\n", "start is greater than end"),
        ("n[01:100]\n", "differ in length"),
        ("n[1-3]\n", "is not a range"),
        ("n[0:99999999999]\n", "more than 100000 hosts"),
        ("n[0:999][0:999]\n", "more than 100000 hosts"),
        ("a:22\na:23\n", "two ports"),
        ("a\na:23\n", "two ports"),
        ("a install_path=/opt/a#b\n", "`#` inside a word"),
        ("a\n[all:vars]\ninstall_path='/opt/a\\tb'\n", "is not one quoted string"),
        ("a ansible_user=None\n", "null value"),
        ("[g]\na\n[g:vars]\nansible_group_priority=high\n", "is not an integer"),
        ("a ansible_become=yes ansible_become_method=su\n", "`ansible_become_method=su` is not supported"),
        ("a ansible_become=yes ansible_become_flags=-i\n", "`ansible_become_flags=-i` is not supported"),
        ("a ansible_become=yes ansible_become_exe=dzdo\n", "`ansible_become_exe=dzdo` is not supported"),
        ("a ansible_ssh_executable=/opt/ssh\n", "only `ssh` is"),
        ("a ansible_paramiko_host=b\n", "`ansible_paramiko_host` is not supported"),
        ("192.0.2.1-4\n", "is not an address range"),
        ("192.0.2.1-192.0.2.4:22\n", "is not an address range"),
        ("192.0.2.4-192.0.2.1\n", "must be less than the last"),
        ("192.0.2.1-192.0.2.4 step_len=0\n", "not a positive integer"),
        ("192.0.2.1-192.0.2.4 ansible_user=u{index}\n", "only ascend-deployer can evaluate"),
        ("10.0.0.0-10.255.255.255\n", "more than 100000 hosts"),
        (r#"{"_meta": {"hostvars": {}}, "g": {"hosts": ["192.0.2.1-192.0.2.4"]}}"#, "address range of ascend-deployer"),
        (r#"{"_meta": {"hostvars": {"a": {"ansible_ssh_args": ["-C"]}}}}"#, "not a string"),
        ("a install_path=/usr/local/Ascend/\n", "is CANN's prefix"),
        ("a\n[all:vars]\nuser=HwHiAiUser\ninstall_path=/data\n", "is CANN's prefix"),
        ("a Install-Path=/opt\n", "write `install_path`"),
        ("a ansible_port=70000\n", "`70000` is not a port"),
        ("a install_path=~/ops\n", "is not an absolute path"),
        ("a install_path='/opt/{{ name }}'\n", "contains a template"),
        ("a\n[all:vars]\ninstall_path=/opt # here\n", "the comment as part of `install_path`"),
        ("a ansible_connection=winrm\n", "neither `ssh` nor `local`"),
        ("a\nall:\n  hosts:\n", "looks like YAML"),
        ("-V\n", "not start with `-`"),
        ("'a b'\n", "may contain only letters"),
        ("a ansible_host='$(true)'\n", "may contain only letters"),
        ("a ansible_user='x;y'\n", "may contain only letters"),
    ] {
        run_cluster_hosts(text, "").assert_failure().assert_stderr_contains(message);
    }
    run_cluster_hosts(b"\xff\xfea\0", "").assert_failure().assert_stderr_contains("save it as UTF-8");
}

#[test]
fn ranges_have_a_total_limit() {
    run_cluster_hosts("n[1:50000]\n".repeat(1000), "")
        .assert_failure()
        .assert_stderr_contains("line 11 is not valid")
        .assert_stderr_contains("more than 500000 entries");
}

#[test]
fn an_error_omits_passwords() {
    for text in
        ["a ansible_ssh_pass=my hunter2\n", "ansible_ssh_pass=hunter2\n", "a\n[all:vars]\nansible_ssh_pass: hunter2\n"]
    {
        run_cluster_hosts(text, "")
            .assert_failure()
            .assert_stderr_contains("ansible_ssh_pass")
            .assert_output_excludes("hunter2");
    }
}

#[test]
fn address_ranges_expand_as_in_ascend_deployer() {
    let text = "[worker]\n192.0.2.254-192.0.3.3 ansible_ssh_user=\"ops\" ansible_ssh_pass=\"x\" step_len=2 label=\"n{index}\"\n\
                fd00::f-fd00::10 ansible_user=ops\n";
    let output = run_cluster_hosts(text, "--json").assert_success();
    let expected = ["192.0.2.254", "192.0.3.0", "192.0.3.2", "192.0.3.3", "fd00::f", "fd00::10"];
    assert_eq!(get_node_fields(&output, "address"), expected);
    assert_eq!(get_node_fields(&output, "user"), ["ops"; 6]);
    assert_eq!(
        get_node_fields(&run_cluster_hosts("npu-1\n10.0.0.1-a.example\n", "--json").assert_success(), "address"),
        ["npu-1", "10.0.0.1-a.example"]
    );
}

#[test]
fn gbk_is_accepted_in_comments_and_unused_variables() {
    let text = b"# \xbd\xda\xb5\xe3\n[g] # \xbd\xda\n  ; \xb5\x5c\na note=\xbd\xda # \xb5\xe3's\n[g:vars]\nansible_user='ops' # \xbd\xda\n";
    assert_eq!(
        run_cluster_hosts(text, "").assert_success().stdout,
        run_cluster_hosts("a ansible_user=ops\n", "").assert_success().stdout
    );
    for text in [&b"a install_path=/\xbd\xda\n"[..], b"[\xbd\xda]\na\n", b"\xbd\xda ansible_host=a\n"] {
        run_cluster_hosts(text, "")
            .assert_failure()
            .assert_stderr_contains("line 1 is not valid")
            .assert_stderr_contains("save it as UTF-8");
    }
}

#[test]
fn connection_variables_are_applied() {
    let text = r#"a ansible_become=yes ansible_become_method=sudo ansible_sudo_user=npu ansible_ssh_timeout=7
b ansible_become_method=su
[all:vars]
ansible_ssh_common_args="-o ProxyCommand=\"nc %h %p\""
"#;
    let output = run_cluster_hosts(text, "--json").assert_success();
    assert_eq!(get_node_fields(&output, "sudo"), [json!("npu"), json!(null)]);
    assert_eq!(
        get_node_fields(&output, "ssh_arguments")[0],
        json!(["-o", "ProxyCommand=nc %h %p", "-o", "ConnectTimeout=7"])
    );
}

#[test]
fn variable_files_beside_an_ini_file_are_applied() {
    let context = TestContext::new();
    context.write("hosts", "[npu]\na\n");
    context.write("group_vars/npu.yml", r#"{"ntp": "time", "ansible_port": 23}"#);
    context.write("group_vars/web.yml", "ansible_user: www\n");
    context.write("host_vars/a/main.yml", "---\nansible_host: elsewhere\n");
    let node = &context.run("cluster hosts -i hosts --json").assert_success().parse_json()["nodes"][0];
    assert_eq!(json!([node["address"], node["port"], node["user"]]), json!(["elsewhere", 23, null]));
}

#[test]
#[ignore = "needs ansible-inventory"]
fn parsed_inventory_matches_ansible() {
    let context = TestContext::new();
    context.write("hosts", SAMPLE_INVENTORY);
    let listing = CommandOutput::capture(
        context.create_program_command("ansible-inventory").env("LC_ALL", "C.UTF-8").args(["-i", "hosts", "--list"]),
    )
    .assert_success();
    let format_value = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let expected_hosts =
        listing.parse_json()["_meta"]["hostvars"].as_object().unwrap().clone().into_iter().map(|(name, host)| {
            let address = host.get("ansible_host").map_or(name.clone(), format_value);
            (
                name,
                [
                    address,
                    format_value(&host["ansible_port"]),
                    format_value(&host["ansible_user"]),
                    format_value(&host["install_path"]),
                ],
            )
        });
    let expected_hosts = BTreeMap::from_iter(expected_hosts);
    for inventory in [SAMPLE_INVENTORY, &listing.stdout] {
        let nodes =
            run_cluster_hosts(inventory, "--json").assert_success().parse_json()["nodes"].as_array().unwrap().clone();
        let extract_fields =
            |node: &Value| ["address", "port", "user", "install_path"].map(|key| format_value(&node[key]));
        assert_eq!(
            BTreeMap::from_iter(nodes.iter().map(|node| (format_value(&node["name"]), extract_fields(node)))),
            expected_hosts
        );
    }
}

proptest! {
    #![proptest_config(create_proptest_config(2000))]

    #[test]
    fn arbitrary_input_never_panics_or_yields_shell_metacharacters(
        text in r#"(\[|\]|:|:vars|:children|[ab01]| |=|"|'|#|\n|\n|@|-|\$|é|ansible_host=|\[0:2\]){0,14}"#,
    ) {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        for host in omni_pack::cluster::inventory::load(file.path(), &[]).unwrap_or_default() {
            for word in host.user.iter().chain([&host.address]) {
                prop_assert!(!word.starts_with('-') && !word.contains(['$', ' ', '"', '\'', '[', '#', '=']), "{word}");
            }
        }
    }
}
