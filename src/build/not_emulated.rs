//! Finds the operators of a run that fail only because they use a feature that the emulator lacks.

use std::collections::BTreeSet;

use omni_exec::{ActionGraph, ActionId, GraphResult};
use omni_package::verification::OperatorRecord;

use super::diagnosis::find_not_emulated_error;
use crate::plan::{BuildPlan, NotEmulatedOperator, PlannedPackage};

/// An operator is listed if each of its failed compile actions reports such a feature, or each of its failed cases does.
pub(super) fn find_not_emulated_operators(plan: &BuildPlan, run: &GraphResult) -> Vec<NotEmulatedOperator> {
    let mut operators = Vec::new();
    for package in &plan.packages {
        for (operator, final_actions) in &package.emulator_actions {
            let errors: Option<Vec<String>> = collect_failed_actions(&plan.graph, run, final_actions)
                .into_iter()
                .map(|id| find_not_emulated_error(&run.read_log(id).ok()?))
                .collect();
            operators.extend(errors.into_iter().flatten().next().map(|error| NotEmulatedOperator {
                soc: package.cell.soc.name.clone(),
                operator: operator.clone(),
                error,
            }));
        }
        operators.extend(find_not_emulated_cases(plan, package, run));
    }
    operators
}

fn find_not_emulated_cases(plan: &BuildPlan, package: &PlannedPackage, run: &GraphResult) -> Vec<NotEmulatedOperator> {
    let is_verified = package.cell.is_emulated() && package.actions.clone().all(|id| run[ActionId(id)].is_success());
    let record = is_verified.then(|| package.verification.read_record(&plan.graph, run).ok()).flatten();
    let describe_operator = |operator: OperatorRecord| {
        let failed_cases = Vec::from_iter(operator.cases.iter().filter(|case| !case.failures.is_empty()));
        let case = failed_cases.first().filter(|_| failed_cases.iter().all(|case| case.is_not_emulated))?;
        let error = format!("case {}: {}", case.name, case.failures[0].lines().next()?);
        Some(NotEmulatedOperator { soc: package.cell.soc.name.clone(), operator: operator.name.clone(), error })
    };
    record.into_iter().flat_map(|record| record.operators).filter_map(describe_operator).collect()
}

/// The failed actions among `final_actions` and their transitive dependencies.
fn collect_failed_actions(graph: &ActionGraph, run: &GraphResult, final_actions: &[ActionId]) -> BTreeSet<ActionId> {
    let (mut visited, mut pending) = (BTreeSet::new(), final_actions.to_vec());
    while let Some(id) = pending.pop() {
        if !run[id].is_success() && visited.insert(run[id].duplicate_of.unwrap_or(id)) {
            pending.extend(graph.actions[id.0].collect_dependencies());
        }
    }
    visited.retain(|id| run[*id].get_failure().is_some());
    visited
}
