//! Loading, validating and scaffolding workspaces and manifests.

mod diagnostics;
mod generated;
mod planning;
mod scaffold;
mod shapes;
mod signatures;

use omni_core::home::UserDirectories;
use omni_pack::workspace::Workspace;

use crate::common::TestContext;

const MANIFEST_PATH: &str = "manifests/scaled_add.toml";

/// Creates a workspace with `init`.
fn create_workspace() -> TestContext {
    let context = TestContext::new();
    context.run("init").assert_success();
    context
}

/// Adds an operator whose sources are empty, which is enough for everything but compiling.
fn add_operator(context: &TestContext, name: &str, manifest: &str) {
    context.write(format!("manifests/{name}.toml"), manifest);
    context.write(format!("ops/{name}/op_kernel/{name}.cpp"), "");
    context.write(format!("ops/{name}/op_host/{name}_tiling.cpp"), "");
}

pub(crate) fn load_workspace(context: &TestContext) -> anyhow::Result<Workspace> {
    Workspace::load(
        Some(&context.resolve_path("")),
        &UserDirectories {
            config: context.get_home_directory(),
            data: context.get_home_directory(),
            cache: context.get_cache_directory().into(),
        },
    )
}
