//! `omni-pack build` on the emulator, from sources to signed packages.

mod caching;
mod failures;
mod headers;
mod host_scopes;
mod includes;
mod packages;
mod verbose;

use std::path::PathBuf;

use serde_json::Value;

use crate::common::TestContext;

const KERNEL_PATH: &str = "ops/scaled_add/op_kernel/scaled_add.cpp";

/// Initializes `context` as a workspace of small operators, each with one binary.
fn create_workspace_with_operators(context: TestContext, names: &[&str]) -> TestContext {
    context.run("init").assert_success();
    for name in names {
        context.run(&format!("new {name}")).assert_success();
    }
    for name in names.iter().chain(&["scaled_add"]) {
        context.replace_text(&format!("manifests/{name}.toml"), r#""float16", "bfloat16", "float32""#, r#""float32""#);
    }
    context
}

fn run_build(context: &TestContext, arguments: &str) -> Value {
    context.run(&format!("build --json {arguments}")).assert_success().parse_json()
}

fn get_package_path(report: &Value) -> PathBuf {
    report["packages"][0]["path"].as_str().unwrap().into()
}

/// The names in `dist/`.
fn list_output_files(context: &TestContext) -> Vec<String> {
    let entries = std::fs::read_dir(context.resolve_path("dist")).into_iter().flatten();
    let mut names: Vec<String> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}
