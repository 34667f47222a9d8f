//! YAML inventories, inventory directories, and `group_vars/` and `host_vars/`.

use super::fixture::get_node_fields;
use crate::common::{CommandOutput, TestContext};

const YAML_INVENTORY: &str = include_str!("inventory.yml");

fn list_hosts(context: &TestContext, inventory: &str) -> CommandOutput {
    context.run(&format!("cluster hosts -i {inventory}"))
}

/// Each variable shows one rule of precedence, and each skipped file would add a host or change a value.
fn write_inventory_directory(context: &TestContext) {
    for (path, text) in [
        ("10-main.yml", YAML_INVENTORY),
        ("20-racks/rack1", "[a3]\nbig1 ansible_user=inline\n[a2:vars]\nansible_port=2100\n[rack:children]\na3\n"),
        ("30-more.json", "{\n\t\"rack\": {\"hosts\": {\"edge\": {\"ansible_port\": 30}}}\n}"),
        ("40-empty.yml", "---\n"),
        ("README.md", "skipped"),
        (".hidden", "skipped"),
        ("old.bak", "skipped"),
        (
            "group_vars/all.yml",
            "ansible_user: from_all\nansible_ssh_pass: !vault |\n  $ANSIBLE_VAULT;1.1;AES256\n  31\n",
        ),
        ("group_vars/all.yaml", "ansible_user: skipped"),
        ("group_vars/a3/10.yml", "ansible_user: first_file\ninstall_path: /opt/files"),
        ("group_vars/a3/20/main", "ansible_user: from_a3"),
        ("group_vars/a3/30.txt", "ansible_user: skipped"),
        ("group_vars/rack.json", r#"{"ansible_user": "from_rack"}"#),
        ("group_vars/ungrouped", "ansible_port: 40"),
        ("group_vars/web.yml", "not: [valid"),
        ("host_vars/npu01", "ansible_user: from_host"),
        ("host_vars/npu02.yml", "# Only a comment.\n"),
    ] {
        context.write(format!("inventory/{path}"), text);
    }
}

#[test]
fn yaml_inventory_is_read() {
    let expected = "\
NODE               ADDRESS            PORT  USER      INSTALL PATH
login.example.com  login.example.com  22    everyone  /opt/all
npu01              npu01              2022  first     /opt/urgent
npu02              npu02              2000  trainer   /opt/all
spare              192.0.2.9          2200  trainer   /opt/all
big0               big0               2000  trainer   /opt/a 3
";
    let context = TestContext::new();
    let windows_text = format!("\u{feff}{}", YAML_INVENTORY.replace('\n', "\r\n"));
    let gbk_comment_text = [b"# \xbd\xda\xb5\xe3\n", YAML_INVENTORY.as_bytes()].concat();
    for bytes in [YAML_INVENTORY.as_bytes(), windows_text.as_bytes(), &gbk_comment_text] {
        context.write("hosts", bytes);
        assert_eq!(list_hosts(&context, "hosts").assert_success().stdout, expected);
    }
    let output = list_hosts(&context, "hosts --json --limit 'a2[-1]'").assert_success();
    assert_eq!(get_node_fields(&output, "sudo"), ["root"]);
}

#[test]
fn inventory_directory_is_read_with_its_variable_files() {
    let expected = "\
NODE               ADDRESS            PORT  USER       INSTALL PATH
login.example.com  login.example.com  40    from_all   /opt/all
npu01              npu01              2022  from_host  /opt/urgent
npu02              npu02              2100  from_all   /opt/all
spare              192.0.2.9          2200  from_all   /opt/all
big0               big0               2000  from_a3    /opt/files
big1               big1               2000  inline     /opt/files
edge               edge               30    from_rack  /opt/all
";
    let context = TestContext::new();
    write_inventory_directory(&context);
    assert_eq!(list_hosts(&context, "inventory").assert_success().stdout, expected);
}

#[test]
#[ignore = "needs ansible-inventory"]
fn yaml_files_and_directories_match_ansible() {
    let context = TestContext::new();
    write_inventory_directory(&context);
    context.write("hosts.yml", YAML_INVENTORY);
    for inventory in ["hosts.yml", "inventory", "inventory/10-main.yml"] {
        // With an encrypted value, `--list` needs no password.
        let mut ansible = context.create_program_command("ansible-inventory");
        let export = CommandOutput::capture(ansible.env("LC_ALL", "C.UTF-8").args(["-i", inventory, "--list"]));
        context.write("export.json", export.assert_success().stdout);
        let [nodes, expected_nodes] = [inventory, "export.json"].map(|path| {
            let output = list_hosts(&context, &format!("{path} --json")).assert_success();
            let mut nodes = output.parse_json()["nodes"].as_array().unwrap().clone();
            nodes.sort_by_key(|node| node["name"].to_string());
            nodes
        });
        assert_eq!(nodes, expected_nodes, "{inventory}");
    }
}

#[test]
fn invalid_sources_are_refused_without_printing_values() {
    let format_host = |variables: &str| format!("all:\n  hosts:\n    a: {{{variables}}}\n");
    let alias_levels =
        String::from_iter((1..12).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9))));
    for (path, text, expected_error) in [
        ("b", "all:\n  hosts:\n    - a\n".into(), "expected a mapping"),
        ("b", "all:\n  hosts:\n    a: ansible_ssh_pass=hunter2\n".into(), "the host `a` is not valid"),
        ("b", "all:\n  host:\n    a:\n".into(), "`host` is none of"),
        ("b", "all:\n  hosts:\n\ta:\n".into(), "line 3"),
        ("b", "all:\n  hosts:\n    a:\n    a:\n".into(), "duplicate entry"),
        ("b", "all:\n  hosts:\n    7:\n".into(), "quote it"),
        ("b", "all:\n  hosts:\n    b:22:\n    b:23:\n".into(), "two ports"),
        ("b", "g:\n  children:\n    g:\n".into(), "form a cycle"),
        ("b", "plugin: constructed\n".into(), "inventory plugin"),
        ("b", format!("a0: &a0 [x]\n{alias_levels}"), "repetition limit"),
        ("b", format_host("ansible_port: 022"), "octal"),
        ("b", format_host("ansible_user: "), "null value"),
        ("b", format_host("ansible_user: !vault hunter2"), "is encrypted"),
        ("b", format_host("ansible_host: [b]"), "is not a string"),
        ("b.ini", "b\n".into(), "depends on its version"),
        ("b.toml", "[all.hosts.b]\n".into(), "only Ansible reads"),
        ("host_vars/a.yml", "install_path: '{{ root }}'\n".into(), "contains a template"),
        ("group_vars/all", "ansible_become: true\n'ansible_become_method': su\n".into(), "is not supported"),
        ("group_vars/all", "ansible_ssh_pass=hunter2\n".into(), "expected a mapping"),
        ("group_vars/all", "$ANSIBLE_VAULT;1.1;AES256\n3132\n".into(), "is encrypted"),
        ("group_vars/all.yaml", "install_path: /usr/local/Ascend\n".into(), "as in ascend-deployer"),
    ] {
        let context = TestContext::new();
        context.write("inventory/a", "a\n");
        context.write(format!("inventory/{path}"), text);
        let output = list_hosts(&context, "inventory").assert_failure();
        output.assert_stderr_contains(expected_error).assert_output_excludes("hunter2");
    }
}
