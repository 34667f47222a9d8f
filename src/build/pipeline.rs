//! The stages of a build: plan, run, then deliver the packages that pass.

use std::path::Path;

use anyhow::Result;
use omni_core::home::UserDirectories;
use omni_exec::{ActionGraph, Cache, GraphResult};
use omni_package::{PackageIdentity, Signer};

use super::not_emulated::find_not_emulated_operators;
use super::report::BuildReport;
use crate::plan::{BuildPlan, BuildRequest, NotEmulatedOperator};
use crate::toolchain::Toolchain;
use crate::workspace::Workspace;

/// Runs a graph with the caller's limits and progress display. Failed actions are reported in the `Run`.
pub type GraphRunner<'a> = &'a dyn Fn(&ActionGraph, &Cache) -> Result<GraphResult>;

pub struct BuildPipeline<'a> {
    pub workspace: &'a Workspace,
    pub signer: &'a Signer,
    pub cache: &'a Cache,
    /// The SoCs whose packages are verified on the NPUs of remote workers.
    pub remote_npu_socs: Vec<String>,
    /// The command that starts omni-pack on `workspace`, for hints that reproduce a failure.
    pub command_prefix: &'a str,
    /// Called with the plan before its first action runs.
    pub report_plan: &'a dyn Fn(&BuildPlan),
    pub run_graph: GraphRunner<'a>,
}

impl BuildPipeline<'_> {
    pub(crate) fn create_plan(&self, request: BuildRequest) -> Result<BuildPlan> {
        self.create_plan_without(request, &[])
    }

    fn create_plan_without(&self, mut request: BuildRequest, operators: &[NotEmulatedOperator]) -> Result<BuildPlan> {
        request.verify.farm_npus.clone_from(&self.remote_npu_socs);
        let home = UserDirectories::from_environment()?;
        let plan = BuildPlan::without_operators(self.workspace, &request, &home, self.cache, operators)?;
        tracing::debug!(package_count = plan.packages.len(), action_count = plan.graph.actions.len(), "created plan");
        Ok(plan)
    }

    /// Plans and runs `request`. If it names no operator, the packages of emulated cells omit the operators that are
    /// not emulated.
    pub(crate) fn build_packages(&self, request: BuildRequest, output_directory: &Path) -> Result<BuildReport> {
        let mut plan = self.create_plan(request.clone())?;
        let mut run = self.run_actions(&plan)?;
        let (mut omitted_operators, mut previous_runs) = (Vec::new(), Vec::new());
        // Cases run only once every remaining operator compiles, so they can add operators in a later round.
        while request.operators.is_empty() {
            let new_operators = find_not_emulated_operators(&plan, &run);
            if new_operators.is_empty() {
                break;
            }
            omitted_operators.extend(new_operators);
            let partial_plan = self.create_plan_without(request.clone(), &omitted_operators)?;
            if partial_plan.graph.actions.len() >= plan.graph.actions.len() {
                break;
            }
            let partial_run = (self.run_graph)(&partial_plan.graph, self.cache)?;
            previous_runs.push((std::mem::replace(&mut plan, partial_plan), std::mem::replace(&mut run, partial_run)));
        }
        let mut report = self.deliver_packages(&plan, &run, output_directory);
        if previous_runs.is_empty() {
            return Ok(report);
        }
        previous_runs.iter().rev().for_each(|(plan, run)| report.add_previous_run(&plan.graph, run));
        for package in &mut report.packages {
            let complete_name = PackageIdentity { partial: false, ..package.identity.clone() }.format_file_name();
            if package.identity.partial && output_directory.join(&complete_name).exists() {
                package.notes.push(format!("`{complete_name}` is from an earlier build"));
            }
        }
        Ok(report)
    }

    /// Runs `plan`, and writes the packages that pass to `output_directory`.
    pub(crate) fn run_plan(&self, plan: &BuildPlan, output_directory: &Path) -> Result<BuildReport> {
        Ok(self.deliver_packages(plan, &self.run_actions(plan)?, output_directory))
    }

    fn run_actions(&self, plan: &BuildPlan) -> Result<GraphResult> {
        plan.ensure_aicpu_loads(self.workspace)?;
        (self.report_plan)(plan);
        (self.run_graph)(&plan.graph, self.cache)
    }

    fn deliver_packages(&self, plan: &BuildPlan, run: &GraphResult, output_directory: &Path) -> BuildReport {
        let mut report = BuildReport::deliver_packages(plan, run, self.signer, output_directory, self.command_prefix);
        for built_package in &mut report.packages {
            let planned_package = plan.packages.iter().find(|package| package.identity == built_package.identity);
            if let Some(Toolchain::CannToolchain(cann)) = planned_package.map(|package| &package.cell.toolchain) {
                built_package.notes.extend(cann.toolkit.describe_unchecked_builtins(&cann.soc.short_name));
            }
        }
        report
    }
}
