//! `check`.

use anyhow::{Result, ensure};
use omni_core::format_count;
use omni_core::home::UserDirectories;
use omni_core::target::{Arch, CannVersion};
use omni_exec::Cache;
use serde_json::json;

use crate::build::{create_action_error, write_compile_commands};
use crate::cli::output::{CommandContext, format_path};
use crate::cli::progress::RunArgs;
use crate::plan::{BuildRequest, CheckPlan};
use crate::workspace::Workspace;

/// Report every error in the workspace's files; with `--cann`, type-check the sources too
#[derive(clap::Args)]
pub struct Args {
    /// Type-check host and kernel sources against the headers of these installed releases
    #[arg(long, value_delimiter = ',', value_name = "RELEASES")]
    cann: Vec<CannVersion>,
    /// For these SoCs [default: the workspace's]
    #[arg(long, value_delimiter = ',', value_name = "SOCS", requires = "cann")]
    soc: Vec<String>,
    /// Only these operators
    #[arg(long, value_delimiter = ',', value_name = "OPERATORS", requires = "cann")]
    op: Vec<String>,
    /// Also write `compile_commands.json` in the workspace, for editors
    #[arg(long, requires = "cann")]
    compile_commands: bool,
    #[command(flatten)]
    run: RunArgs,
}

impl Args {
    pub fn run(self, context: &CommandContext) -> Result<()> {
        let workspace = context.load_workspace()?;
        CheckPlan::ensure_aicpu_loads(
            &workspace,
            if self.cann.is_empty() { &workspace.matrix.cann } else { &self.cann },
        )?;
        if !self.cann.is_empty() {
            return self.run_type_checks(context, &workspace);
        }
        let operator_names: Vec<&str> = workspace.operators.iter().map(|operator| &*operator.name).collect();
        context.print_result(&json!({ "operators": operator_names, "mistakes": [] }), || {
            format!("No errors in {}", format_count(operator_names.len(), "operator"))
        })
    }

    fn run_type_checks(self, context: &CommandContext, workspace: &Workspace) -> Result<()> {
        let home = UserDirectories::from_environment()?;
        let cache = Cache::open(&home.cache)?;
        let request = BuildRequest {
            cann: self.cann,
            socs: self.soc,
            operators: self.op,
            archs: vec![Arch::HOST],
            ..BuildRequest::default()
        };
        let checks = CheckPlan::new(workspace, &request, &home, &cache)?;
        checks.notes.iter().for_each(|note| context.print_note(note));
        if self.compile_commands {
            let path = write_compile_commands(workspace, &checks)?;
            context.print_note(format!("wrote `{}`", format_path(&path)));
        }
        let run = self.run.with_workspace(workspace).run(&checks.graph, &cache)?;
        let errors: Vec<_> = run.iter_failures().map(|(id, _)| create_action_error(&checks.graph, &run, id)).collect();
        let error_messages: Vec<String> = errors.iter().map(|error| format!("{error:#}")).collect();
        let check_count = format_count(run.iter_distinct().count(), "type check");
        let document =
            json!({ "operators": checks.operators, "mistakes": error_messages, "actions": run.count_actions() });
        context.print_result(&document, || match errors[..] {
            [] => format!("No errors in {}; {check_count} passed", format_count(checks.operators.len(), "operator")),
            _ => String::new(),
        })?;
        errors.iter().for_each(|error| context.print_error(error));
        ensure!(errors.is_empty(), "{} of {check_count} failed", errors.len());
        Ok(())
    }
}
