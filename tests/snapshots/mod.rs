//! Snapshots of what programs and people rely on: `--help`, JSON documents and the main error messages.
//!
//! After an intended change, run with `INSTA_UPDATE=always` and review the difference.

use std::fmt::Write;

use serde_json::Value;

use crate::common::TestContext;

fn append_help(command: &mut clap::Command, text: &mut String) {
    let help = command.render_long_help();
    writeln!(
        text,
        "$ {} --help
{help}",
        command.get_bin_name().unwrap_or("omni-pack")
    )
    .unwrap();
    for subcommand in command.get_subcommands_mut().filter(|child| !child.is_hide_set() && child.get_name() != "help") {
        append_help(subcommand, text);
    }
}

#[test]
fn help() {
    let (mut command, mut text) = (omni_pack::cli::create_command(), String::new());
    command.build();
    append_help(&mut command, &mut text);
    insta::assert_snapshot!(text);
}

/// Collects `path: type` for each leaf of `value`. The values themselves depend on the machine and the time.
fn collect_leaves(value: &Value, path: &str, leaves: &mut std::collections::BTreeSet<String>) {
    let kind = match value {
        Value::Object(fields) if !fields.is_empty() => {
            return fields.iter().for_each(|(key, field)| collect_leaves(field, &format!("{path}.{key}"), leaves));
        }
        Value::Array(items) if !items.is_empty() => {
            return items.iter().for_each(|item| collect_leaves(item, &format!("{path}[]"), leaves));
        }
        Value::Object(_) => "{}",
        Value::Array(_) => "[]",
        Value::String(_) => "string",
        Value::Number(_) => "number",
        Value::Bool(_) => "boolean",
        Value::Null => "null",
    };
    leaves.insert(format!("  {path}: {kind}\n"));
}

#[test]
fn json_keys() {
    let context = TestContext::with_empty_cache();
    context.write(
        "hosts",
        format!("node ansible_connection=local install_path={}\n", context.resolve_path("remote").display()),
    );
    let mut text = String::new();
    for line in [
        "init .",
        "key generate release --no-passphrase",
        "key list",
        "check",
        "plan",
        "build --out first --package-version 1.0.0",
        "build --out second --package-version 2.0.0",
        "verify $second",
        "inspect $second",
        "diff $first $second",
        "sign first second",
        "install first --install-path node",
        "install second --install-path node",
        "status --install-path node",
        "doctor --install-path node",
        "rollback $vendor --install-path node",
        "uninstall $vendor --install-path node",
        "publish first --channel try",
        "publish second --channel try",
        "changes 1.0.0 2.0.0",
        "yank 1.0.0 --reason test",
        "refresh",
        "prune --channel try",
        "mirror --repo dist/repository --to mirror",
        "cluster hosts -i hosts",
        "cluster install first -i hosts",
        "cluster install second -i hosts",
        "cluster status -i hosts",
        "cluster rollback -i hosts",
        "toolchain list",
        "cache gc",
        "install missing",
    ] {
        let expand = |word: &str| match word.strip_prefix('$') {
            Some("vendor") => std::fs::read_dir(context.resolve_path("node/vendors"))
                .unwrap()
                .map(|entry| entry.unwrap().file_name().into_string().unwrap())
                .find(|name| !name.contains('.'))
                .unwrap(),
            Some(directory) => {
                let pattern = format!("{}/*.run", context.resolve_path(directory).display());
                glob::glob(&pattern).unwrap().next().unwrap().unwrap().display().to_string()
            }
            None => word.into(),
        };
        let output = context.run(&format!("--json {}", Vec::from_iter(line.split(' ').map(expand)).join(" ")));
        let mut leaves = Default::default();
        collect_leaves(&output.parse_json(), "", &mut leaves);
        write!(text, "$ {line} (exit {})\n{}", output.exit_code.unwrap(), String::from_iter(leaves)).unwrap();
    }
    insta::assert_snapshot!(text);
}

#[test]
fn error_messages() {
    let context = TestContext::new();
    context.run("init workspace").assert_success();
    context.run("init invalid").assert_success();
    context.replace_text("invalid/manifests/scaled_add.toml", "inputs", "input");
    context.write("truncated.run", "#!/bin/sh\n");
    context.write("hosts", "node[9:1]\n");
    let mut text = String::new();
    for line in [
        "build",
        "init workspace",
        "-C invalid check",
        "-C workspace build --soc ascend911",
        "-C workspace build --cann 7.0",
        "-C workspace build --op scaled_ad",
        "-C workspace publish missing --channel stabel",
        "inspect truncated.run",
        "install missing --install-path node",
        "rollback omni --install-path node",
        "pack workspace",
        "key trust missing.pub",
        "cluster hosts -i hosts",
        "mirror --repo ftp://localhost/repository --to mirror",
    ] {
        let output = context.run(line);
        let stderr = output.stderr.replace(context.resolve_path("").to_str().unwrap().trim_end_matches('/'), "[WORK]");
        writeln!(text, "$ {line} (exit {})\n{}{stderr}", output.exit_code.unwrap(), output.stdout).unwrap();
    }
    insta::assert_snapshot!(text);
}
