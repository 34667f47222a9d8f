//! The manual's own shell blocks, run as they are written, in a directory whose name has a space and Chinese.

use std::path::Path;

use super::ManualPage;
use crate::common::{BINARY_PATH, CommandOutput, TestContext};

pub(super) const WORKING_DIRECTORY: &str = "我的 算子";

/// Returns the shell block of `page` that contains `marker`, without lines that contain any of `excluded_words`.
fn extract_shell_block(page: &str, marker: &str, excluded_words: &[&str]) -> String {
    let page = ManualPage::read(page);
    let block = page.list_code_blocks("sh").into_iter().find(|block| block.contains(marker)).expect(marker);
    block
        .lines()
        .filter(|line| !excluded_words.iter().any(|word| line.contains(word)))
        .map(|line| format!("{line}\n"))
        .collect()
}

#[track_caller]
pub(super) fn run_shell_script(context: &TestContext, script: &str) -> CommandOutput {
    std::fs::create_dir_all(context.resolve_path(WORKING_DIRECTORY)).unwrap();
    let binary_directory = Path::new(BINARY_PATH).parent().unwrap().display();
    let mut bash = context.create_program_command("bash");
    bash.args(["-euxc", script]).current_dir(context.resolve_path(WORKING_DIRECTORY));
    bash.env("PATH", format!("{binary_directory}:{}", std::env::var("PATH").unwrap()))
        .env("OMNI_PACK_KEY_PASSPHRASE", "a b c");
    CommandOutput::capture(&mut bash).assert_success()
}

#[test]
fn readme_quick_starts_install_operator() {
    for page in ["README.md", "README.zh.md"] {
        let context = TestContext::new();
        run_shell_script(&context, &extract_shell_block(page, "omni-pack init", &["cargo install"]));
        run_shell_script(&context, "test -f my-ops/node/vendors/custom/op_api/lib/libcust_opapi.so");
    }
}

#[test]
fn build_and_cache_examples_succeed() {
    let context = TestContext::with_empty_cache();
    let build_script = extract_shell_block("docs/building.md", "omni-pack plan", &[]);
    run_shell_script(&context, &format!("omni-pack init\n{build_script}"))
        .assert_stdout_contains("cann9.0")
        .assert_stdout_contains("-partial-emulated.run");
    run_shell_script(&context, &extract_shell_block("docs/cache.md", "cache gc", &[]));
    assert_eq!(run_shell_script(&context, "omni-pack build --json").parse_json()["actions"]["cached"], 0);
}

#[test]
fn first_release_example_succeeds() {
    let context = TestContext::new();
    let commit_script =
        "omni-pack init; git init; git add .; git -c user.name=a -c user.email=a@example.com commit -m a";
    run_shell_script(
        &context,
        &format!("{commit_script}\n{}", extract_shell_block("docs/releases.md", "--channel try", &["omni-pack serve"])),
    );
    run_shell_script(&context, "omni-pack status --install-path dist/node").assert_stdout_contains("0.1.0-nightly.");

    run_shell_script(&context, "omni-pack changes try try").assert_stdout_contains("no changes");
    run_shell_script(&context, "git clean -xfd; omni-pack release --channel try || test ! -e dist/repository")
        .assert_stderr_contains("has lost `try`");
}
