//! `plan`.

use anyhow::Result;
use indexmap::IndexMap;
use omni_core::home::UserDirectories;
use omni_exec::{Action, Cache};
use serde_json::{Value, json};

use super::selection::CellSelectionArgs;
use crate::cli::output::{CommandContext, format_table};
use crate::plan::{BuildPlan, PlannedPackage};

/// Show the cells and actions of a build, and why operators are excluded, without running anything
#[derive(clap::Args)]
pub struct Args {
    /// List every action
    #[arg(long)]
    actions: bool,
    #[command(flatten)]
    selection: CellSelectionArgs,
}

impl Args {
    pub fn run(self, context: &CommandContext) -> Result<()> {
        let (workspace, home) = (context.load_workspace()?, UserDirectories::from_environment()?);
        let plan = BuildPlan::new(&workspace, &self.selection.into_request(), &home, &Cache::open(&home.cache)?)?;
        plan.notes.iter().for_each(|note| context.print_note(note));
        let cells: Vec<Value> = plan.packages.iter().map(|package| create_cell_json(&plan, package)).collect();
        let compile_count = plan.count_kernel_compiles();
        let binary_count: usize = plan.packages.iter().map(|package| package.binary_count).sum();
        let total_line = (compile_count > 0).then(|| {
            format!("{binary_count} binaries from {}", omni_core::format_count(compile_count, "kernel compile"))
        });
        let format_text = || {
            let skipped_lines = plan.skipped_cells.iter().map(|cell| {
                format!("{} with CANN {} on {} is skipped: {}\n", cell.soc, cell.cann, cell.arch, cell.reason)
            });
            plan.packages
                .iter()
                .map(|package| format_cell(&plan, package, self.actions))
                .chain(skipped_lines)
                .chain(total_line)
                .collect::<Vec<_>>()
                .join("\n")
        };
        context.print_result(
            &json!({ "cells": cells, "kernel_compiles": compile_count, "skipped": plan.skipped_cells, "notes": plan.notes }),
            format_text,
        )
    }
}

fn get_package_actions<'a>(plan: &'a BuildPlan, package: &PlannedPackage) -> &'a [Action] {
    &plan.graph.actions[package.actions.clone()]
}

fn create_cell_json(plan: &BuildPlan, package: &PlannedPackage) -> Value {
    let create_action_json = |create_action_json: &Action| json!({ "class": create_action_json.class, "label": create_action_json.label, "argv": create_action_json.argv });
    json!({
        "cann": package.cell.cann,
        "soc": package.cell.soc.name,
        "arch": package.cell.arch,
        "emulated": package.identity.emulated,
        "package": package.identity.format_file_name(),
        "operators": package.operators,
        "left_out": package.excluded_operators,
        "binaries": package.binary_count,
        "actions": get_package_actions(plan, package).iter().map(create_action_json).collect::<Vec<_>>(),
    })
}

fn format_cell(plan: &BuildPlan, package: &PlannedPackage, list_actions: bool) -> String {
    let format_row = |name: &str, value: String| [format!("  {name}"), value];
    let mut classes: IndexMap<&str, usize> = IndexMap::new();
    get_package_actions(plan, package).iter().for_each(|action| *classes.entry(action.class).or_default() += 1);
    let classes: Vec<String> = classes.iter().map(|(class, action_count)| format!("{action_count} {class}")).collect();

    let mut rows = vec![
        format_row("package", package.identity.format_file_name()),
        format_row("operators", package.operators.join(", ")),
    ];
    rows.extend(
        package
            .excluded_operators
            .iter()
            .map(|exclusion| format_row("left out", format!("{}: {}", exclusion.operator, exclusion.reason))),
    );
    rows.push(format_row("binaries", package.binary_count.to_string()));
    rows.push(format_row("actions", classes.join(", ")));
    if list_actions {
        rows.extend(
            get_package_actions(plan, package)
                .iter()
                .map(|action| format_row("", format!("{:8} {}", action.class, action.label))),
        );
    }
    format!("{}{}\n{}", package.cell, if package.identity.emulated { ", emulated" } else { "" }, format_table(rows))
}
