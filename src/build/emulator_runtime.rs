//! Writes the emulator's AscendCL libraries and headers in the layout of a CANN installation.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use omni_core::files;
use omni_core::home::UserDirectories;
use omni_core::target::Soc;
use omni_emulator::BINARY_VARIABLE;
use omni_exec::{ActionGraph, ActionInput, Cache};

use super::diagnosis::ensure_actions_succeeded;
use super::pipeline::GraphRunner;
use crate::plan::{self, ActionPlanner, SourceCache};
use crate::toolchain::HostTools;
use crate::workspace::SourceRoots;

/// Returns the path of `set_env.sh`. The output directory must be absolute, and empty unless this function wrote it.
pub(crate) fn write_emulator_runtime(soc: &Soc, output_directory: &Path, run_graph: GraphRunner) -> Result<PathBuf> {
    let is_empty = output_directory.read_dir().map_or(true, |mut entries| entries.next().is_none());
    ensure!(
        is_empty || output_directory.join("soc.name").exists(),
        "`{}` is not empty; pass a new directory to `--out`",
        output_directory.display()
    );

    let cache = Cache::open(&UserDirectories::from_environment()?.cache)?;
    let tools = HostTools::discover(&cache)?;
    let sources = SourceCache::new(SourceRoots { root: output_directory.into(), ..Default::default() });
    let mut planner = ActionPlanner { graph: ActionGraph::default(), sources: &sources, tools: &tools };
    let ActionInput::Output(id, directory) = plan::emulator::plan_runtime(&mut planner, soc)? else {
        unreachable!("an action makes the runtime")
    };
    let graph = planner.into_graph();
    let run = run_graph(&graph, &cache)?;
    ensure_actions_succeeded(&graph, &run)?;
    run.copy_output(id, &directory, output_directory)?;
    let script_path = output_directory.join("set_env.sh");
    files::write(&script_path, format_environment_script(output_directory, &tools.omni_pack.root.path)?)?;
    Ok(script_path)
}

fn format_environment_script(directory: &Path, binary_path: &Path) -> Result<String> {
    let quote_path = |path: &Path| -> Result<String> {
        Ok(shlex::try_quote(path.to_str().context("The path is not UTF-8")?)?.into_owned())
    };
    Ok(format!(
        "export {BINARY_VARIABLE}={}\nexport LD_LIBRARY_PATH={}\"${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}\"\n",
        quote_path(binary_path)?,
        quote_path(&directory.join("lib64"))?
    ))
}
