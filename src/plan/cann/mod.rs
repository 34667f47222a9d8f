//! The actions that build a cell with an installed toolkit's own programs.
//!
//! For each operator: its definition is compiled and given to `op_build`, which writes the ini and the aclnn and
//! prototype sources; the ini gives the adapter; and `opc` compiles each binary from the adapter and a tiling
//! library that holds this operator alone, so that no edit reaches another operator's kernels.

mod aicpu;
mod check;
mod context;
mod flags;
mod host;
mod kernel;
mod library;
mod packaged_sources;

use std::collections::BTreeSet;

use anyhow::{Context, Result};
pub(crate) use check::{generate_compile_commands, plan_checks};
use context::{CannCellPlanner, format_operator_context};

use super::context::{ActionPlanner, CellOperator, CompileOutputs};
use crate::toolchain::Cell;
use crate::workspace::PackagingOptions;

/// Adds the actions that build a cell's libraries, headers and kernels. Also returns a name for each `opc` run; cells
/// that share a run return the same name.
pub(crate) fn plan_compile(
    planner: &mut ActionPlanner<'_>,
    cell: &Cell,
    members: &[CellOperator<'_>],
    packaging: &PackagingOptions,
) -> Result<(CompileOutputs, BTreeSet<String>)> {
    let mut cell_planner = CannCellPlanner::new(planner, cell)?;
    let mut outputs = CompileOutputs::default();
    let hosts = members
        .iter()
        .map(|member| cell_planner.plan_host(*member).with_context(|| format_operator_context(member)))
        .collect::<Result<Vec<_>>>()?;
    let stubs = cell_planner.plan_stubs(members, packaging)?;
    cell_planner.plan_host_libraries(&hosts, &stubs, &mut outputs);
    let kernel_inputs = cell_planner.plan_kernels(&hosts, &stubs, &mut outputs)?;
    cell_planner.plan_aicpu(members, packaging, &mut outputs)?;
    cell_planner.plan_headers(&hosts, packaging, &mut outputs)?;
    cell_planner.plan_ops_info(&kernel_inputs, &mut outputs);
    if packaging.ship_sources {
        packaged_sources::add_packaged_sources(&kernel_inputs, &packaging.vendor, &mut outputs);
    }
    cell_planner.plan_builtin_conflict_check(members, &mut outputs);
    Ok((outputs, cell_planner.compile_names))
}
