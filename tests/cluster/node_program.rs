//! The selection, upload and caching of the node program.

use std::path::Path;

use omni_package::node::PROTOCOL_VERSION;

use super::fixture::{NODE_BINARY, get_node_fields, read_installed_version};
use crate::common::{BINARY_PATH, CommandOutput, TestContext};
use crate::package::fixture::{PackageBuilder, quote_path};

const INSTALL_PATH: &str = "运算 root";

/// One local node with an empty cache. Its `PATH` has only a shell and coreutils, so uploads are not compressed.
fn create_minimal_node() -> TestContext {
    let context = TestContext::new();
    std::fs::create_dir(context.resolve_path("bin")).unwrap();
    for tool in ["sh", "getconf", "uname", "mkdir", "mktemp", "head", "wc", "chmod", "mv", "rm"] {
        let tool_path = omni_core::process::find_programs(tool).next().unwrap();
        std::os::unix::fs::symlink(tool_path, context.resolve_path("bin").join(tool)).unwrap();
    }
    let (root, cache) = (quote_path(context.resolve_path(INSTALL_PATH)), quote_path(context.resolve_path("cache")));
    context.write("节点 list", format!("n0 ansible_connection=local install_path={root} cache_path={cache}\n"));
    context
}

fn run_controller(context: &TestContext, controller: impl AsRef<Path>, arguments: &str) -> CommandOutput {
    let mut command = context.create_program_command(controller.as_ref());
    command.args(shlex::split(&format!("cluster {arguments} -i '节点 list' --json")).unwrap());
    CommandOutput::capture(command.env("PATH", context.resolve_path("bin")))
}

fn create_package(context: &TestContext, version: &str) -> String {
    quote_path(PackageBuilder::new("omni", version, &["Add"]).build_package(context))
}

fn get_size_bytes(path: &str) -> u64 {
    std::fs::metadata(path).unwrap().len()
}

#[test]
fn node_program_needs_only_coreutils_and_is_uploaded_again_only_if_truncated_or_overridden() {
    let context = create_minimal_node();
    let install = format!("install {}", create_package(&context, "1.0.0"));
    let count_uploaded_bytes = |options: &str| {
        get_node_fields(
            &run_controller(&context, BINARY_PATH, &format!("{install} {options}")).assert_success(),
            "program_bytes",
        )
    };
    let size_bytes = get_size_bytes(NODE_BINARY);
    assert_eq!(count_uploaded_bytes(""), [size_bytes]);
    assert_eq!(read_installed_version(&context.resolve_path(INSTALL_PATH)), "1.0.0");
    assert_eq!(count_uploaded_bytes(""), [0]);

    let mut cached_paths = context.resolve_path("cache/node").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let program_path = cached_paths.find(|path| path.to_string_lossy().contains("/omni-pack-node-v")).unwrap();
    std::fs::write(program_path, "truncated").unwrap();
    assert_eq!(count_uploaded_bytes(""), [size_bytes]);

    let node_binary_option = format!("--node-binary {}", quote_path(NODE_BINARY));
    assert_eq!(count_uploaded_bytes(&node_binary_option), [size_bytes]);
    assert_eq!(count_uploaded_bytes(&node_binary_option), [0]);
}

#[test]
fn controller_without_node_program_uploads_itself_and_other_builds_reuse_it() {
    let context = create_minimal_node();
    let directory = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let controller = directory.path().join("omni-pack");
    std::fs::hard_link(BINARY_PATH, &controller).unwrap();
    let output = run_controller(&context, controller, &format!("install {}", create_package(&context, "1.0.0")));
    assert_eq!(get_node_fields(&output.assert_success(), "program_bytes"), [get_size_bytes(BINARY_PATH)]);

    let output = run_controller(&context, BINARY_PATH, &format!("install {}", create_package(&context, "2.0.0")));
    assert_eq!(get_node_fields(&output.assert_success(), "program_bytes"), [0]);
    assert_eq!(read_installed_version(&context.resolve_path(INSTALL_PATH)), "2.0.0");
}

#[test]
fn program_of_another_protocol_is_rejected_and_not_cached() {
    let context = create_minimal_node();
    run_controller(&context, BINARY_PATH, "status --node-binary /bin/true")
        .assert_failure()
        .assert_stderr_contains(&format!("`/bin/true` does not implement node protocol version {PROTOCOL_VERSION}"));
    assert_eq!(context.resolve_path("cache/node").read_dir().unwrap().count(), 0);
}
