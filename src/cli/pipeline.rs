//! The progress and diagnostics that `build` and `release` print.

use std::collections::HashSet;

use anyhow::Result;
use omni_core::format_count;
use omni_core::home::UserDirectories;
use omni_exec::Cache;
use omni_package::Signer;

use super::output::{CommandContext, format_path, print_stderr};
use super::progress::RunArgs;
use crate::build::{BuildPipeline, BuildReport};
use crate::plan::BuildPlan;
use crate::workspace::Workspace;

/// Further errors are only counted; each already has a line in the progress output.
const MAX_PRINTED_ERRORS: usize = 5;

/// Calls `run_build` with a pipeline that prints notes and progress, then collects the cache's garbage if it is due.
pub(crate) fn with_pipeline<T>(
    context: &CommandContext,
    workspace: &Workspace,
    run_args: &RunArgs,
    signer: &Signer,
    run_build: impl FnOnce(&BuildPipeline) -> Result<T>,
) -> Result<T> {
    let cache = Cache::open(&UserDirectories::from_environment()?.cache)?;
    let command_prefix = match &context.workspace_directory {
        Some(directory) => format!("omni-pack -C {}", shlex::try_quote(&directory.to_string_lossy())?),
        None => "omni-pack".into(),
    };
    let build_result = run_build(&BuildPipeline {
        workspace,
        signer,
        cache: &cache,
        remote_npu_socs: run_args.list_remote_npu_socs(workspace)?,
        command_prefix: &command_prefix,
        report_plan: &|plan| print_plan_notes(context, plan),
        run_graph: &|graph, cache| run_args.with_workspace(workspace).run(graph, cache),
    })?;
    super::cache::collect_garbage_if_due(context, cache);
    Ok(build_result)
}

fn print_plan_notes(context: &CommandContext, plan: &BuildPlan) {
    plan.notes.iter().for_each(|note| context.print_note(note));
    for cell in &plan.skipped_cells {
        context.print_note(format!("skipping {} with CANN {} on {}: {}", cell.soc, cell.cann, cell.arch, cell.reason));
    }
}

/// Prints the verification gaps and stale packages of `report`, then its errors.
pub(crate) fn print_problems(context: &CommandContext, report: &BuildReport) {
    let notes: indexmap::IndexSet<_> = report.packages.iter().flat_map(|package| &package.notes).collect();
    notes.into_iter().for_each(|note| context.print_warning(note));
    for stale_path in report.failed_packages.iter().filter_map(|failed| failed.stale_path.as_ref()) {
        context.print_warning(format!("`{}` is from an earlier build", format_path(stale_path)));
    }
    // One source error fails each binary of a kernel with the same message.
    let mut root_causes = HashSet::new();
    let distinct_errors = report.errors.iter().filter(|error| root_causes.insert(error.root_cause().to_string()));
    let errors: Vec<_> = distinct_errors.take(MAX_PRINTED_ERRORS).collect();
    for error in &errors {
        print_stderr("");
        context.print_error(error);
    }
    if report.errors.len() > errors.len() {
        context.print_note(format!("{} not shown", format_count(report.errors.len() - errors.len(), "more error")));
    }
}
