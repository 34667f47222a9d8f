//! Differences between a worktree and its commit that `git status` does not report, and the files that builds leave in it.

use std::os::unix::fs::symlink;

use omni_pack::release::SourceRevision;
use omni_pack::workspace::Workspace;

use crate::common::{CommandOutput, TestContext};

const KERNEL: &str = "ops/scaled_add/op_kernel/scaled_add.cpp";

fn run_git(context: &TestContext, line: &str) -> String {
    let mut git = context.create_program_command("git");
    git.args(["-c", "user.name=Test", "-c", "user.email=test@example.com"]).args(line.split(' '));
    CommandOutput::capture(&mut git).assert_success().stdout
}

fn create_checkout() -> TestContext {
    let context = TestContext::new();
    context.run("init").assert_success();
    context.write("omni-pack.toml", context.read("omni-pack.toml") + "\n[channels.nightly]\nemulated = true\n");
    for line in ["init", "add .", "commit -m first"] {
        run_git(&context, line);
    }
    context
}

#[track_caller]
fn assert_hidden_difference_is_refused(context: &TestContext, expected_message: &str, expected_path: &str) {
    assert_eq!(run_git(context, "status --porcelain"), "");
    context
        .run("build --channel nightly")
        .assert_failure()
        .assert_stderr_contains(expected_message)
        .assert_stderr_contains(expected_path);
}

#[test]
fn an_index_flag_hides_no_change() {
    for flag in ["--assume-unchanged", "--skip-worktree"] {
        let context = create_checkout();
        run_git(&context, &format!("update-index {flag} {KERNEL}"));
        let home = omni_core::home::UserDirectories {
            config: context.get_home_directory(),
            data: context.get_home_directory(),
            cache: context.get_home_directory(),
        };
        SourceRevision::from_workspace(&Workspace::load(Some(&context.resolve_path("")), &home).unwrap(), &[]).unwrap();
        context.replace_text(KERNEL, "#include", "\n#include");
        assert_hidden_difference_is_refused(&context, "needs a clean tree", KERNEL);
    }
}

#[test]
fn a_replaced_commit_hides_no_change() {
    let context = create_checkout();
    context.replace_text(KERNEL, "#include", "\n#include");
    for line in ["tag first", "commit -a --amend -m second", "replace first HEAD", "reset --soft first"] {
        run_git(&context, line);
    }
    assert_hidden_difference_is_refused(&context, "needs a clean tree", KERNEL);
}

#[test]
fn a_submodule_hides_no_change() {
    let context = create_checkout();
    context.write("module/shared.h", "");
    for line in ["-C module init", "-C module add .", "-C module commit -m first", "add module", "commit -m module"] {
        run_git(&context, line);
    }
    run_git(&context, "-C module update-index --assume-unchanged shared.h");
    context.write("module/shared.h", "changed");
    assert_hidden_difference_is_refused(&context, "needs a clean tree", "module/shared.h");
}

#[test]
fn an_input_that_is_in_no_commit_is_refused() {
    const HEADER: &str = "ops/scaled_add/op_kernel/local.h";
    let context = create_checkout();
    context.replace_text(KERNEL, "#include", "#include \"local.h\"\n#include");
    context.write("committed.h", "// committed\n");
    run_git(&context, "add .");
    run_git(&context, "commit -m include");
    context.write(".git/info/exclude", "local.*\n");
    let assert_refused = |path| assert_hidden_difference_is_refused(&context, "are in no commit", path);

    context.write(HEADER, "// ignored\n");
    assert_refused(HEADER);
    fs_err::remove_file(context.resolve_path(HEADER)).unwrap();
    symlink(context.resolve_path("committed.h"), context.resolve_path(HEADER)).unwrap();
    assert_refused(HEADER);

    fs_err::remove_file(context.resolve_path(HEADER)).unwrap();
    context.write(context.get_home_directory().join("outside.h"), "// outside\n");
    symlink(context.get_home_directory().join("outside.h"), context.resolve_path(HEADER)).unwrap();
    run_git(&context, &format!("add --force {HEADER}"));
    run_git(&context, "commit -m link");
    assert_refused("outside.h");
    context.write("toolchains/local.toml", "");
    assert_refused("toolchains/local.toml");
}

#[test]
fn a_debug_directory_is_deleted_with_its_nightly_package() {
    let context = create_checkout();
    let report = context.run("build --channel nightly --json").assert_success().parse_json();
    let debug_directory = format!("{}.debug", report["packages"][0]["path"].as_str().unwrap());
    context.write(format!("{debug_directory}/kernel.cce"), "");
    run_git(&context, "commit --allow-empty -m second");
    context.run("build --channel nightly").assert_success();
    assert!(!context.resolve_path(debug_directory).exists());
}
