//! `--verbose`.

use super::{create_workspace_with_operators, run_build};
use crate::common::{CommandOutput, TestContext};

#[test]
fn verbose_logs_child_processes_without_secrets_and_keeps_cache_keys() {
    const SECRET: &str = "Hunter2Secret";
    let context = create_workspace_with_operators(TestContext::with_empty_cache(), &[]);
    let mut command = context.create_command("build -v --json");
    command.env("AWS_SECRET_ACCESS_KEY", SECRET).env("https_proxy", format!("http://user:{SECRET}@proxy.invalid"));
    let output = CommandOutput::capture(&mut command).assert_success().assert_output_excludes(SECRET);
    assert_eq!(output.parse_json()["actions"]["kernels_compiled"], 1);

    let debug_lines = Vec::from_iter(output.stderr.lines().filter_map(|line| line.strip_prefix("DEBUG ")));
    assert!(debug_lines.iter().all(|line| line.starts_with("omni_")), "{debug_lines:#?}");
    // The first command is an action; the second is a child of an action's step.
    for expected_argument in ["-D__CCE_AICORE__=220", "step verify-worker"] {
        let is_expected_command = |line: &&str| line.contains(expected_argument) && line.contains(" PATH=");
        assert!(debug_lines.iter().any(is_expected_command), "no `{expected_argument}` in {debug_lines:#?}");
    }

    assert_eq!(run_build(&context, "")["actions"]["ran"], 0);
    context.run("build").assert_success().assert_output_excludes("DEBUG");
}

#[test]
fn release_creates_one_plan() {
    let context = create_workspace_with_operators(TestContext::new(), &[]);
    context.run("key generate release --no-passphrase").assert_success();
    for arguments in ["init -q", "add -A", "-c user.name=test -c user.email=test@example.com commit -qm init"] {
        CommandOutput::capture(context.create_program_command("git").args(arguments.split(' '))).assert_success();
    }
    let mut command = context.create_command("release --channel try");
    let output = CommandOutput::capture(command.env("OMNI_PACK_VERBOSE", "1")).assert_success();
    assert_eq!(output.stderr.matches("created plan").count(), 1, "{}", output.stderr);
}
