//! The compilation database of `check --compile-commands`.

use std::path::PathBuf;

use anyhow::Result;
use omni_core::files;

use crate::plan::{CheckPlan, cann};
use crate::workspace::Workspace;

/// Writes `compile_commands.json` in the workspace directory, and returns its path.
pub(crate) fn write_compile_commands(workspace: &Workspace, checks: &CheckPlan) -> Result<PathBuf> {
    let commands =
        cann::generate_compile_commands(&checks.graph, &checks.sources, &workspace.directory.join(".cache/omni-pack"))?;
    let path = workspace.directory.join("compile_commands.json");
    files::write_atomic(&path, serde_json::to_string_pretty(&commands)?, 0o644)?;
    Ok(path)
}
