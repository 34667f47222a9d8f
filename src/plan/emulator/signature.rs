//! Checks a manifest against the operator's own `OpDef`, whichever toolchain ran that.

use anyhow::Result;
use omni_emulator::job::SignatureSpec;
use omni_exec::ActionInput;

use crate::plan::context::{ActionPlanner, CellOperator};
use crate::toolchain::Cell;
use crate::workspace::OpDefSource;

/// `inis` is a directory that holds `aic-<soc>-ops-info.ini`. An operator without a definition of its own has no check.
pub(crate) fn check_signature(
    planner: &mut ActionPlanner,
    cell: &Cell,
    member: &CellOperator,
    inis: ActionInput,
) -> Result<Option<ActionInput>> {
    let OpDefSource::File(definition) = &member.variant.host.definition else { return Ok(None) };
    let spec = SignatureSpec {
        soc: cell.soc.name.clone(),
        definition_path: definition.clone(),
        ini: member.variant.info.to_ini(),
    };
    let label = format!("signature of {} for {cell}", member.operator.op_type);
    let mut action = planner.create_step_action("check", label, &["check-signature", "spec.json", "ini", "checked"]);
    action
        .inputs
        .extend([("spec.json".into(), ActionInput::from_text(serde_json::to_vec(&spec)?)), ("ini".into(), inis)]);
    action.outputs.push("checked".into());
    Ok(Some(ActionInput::Output(planner.graph.add_action(action), "checked".into())))
}
