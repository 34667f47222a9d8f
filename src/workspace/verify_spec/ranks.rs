//! The keys of `[verify]` for an operator that runs on several devices.

use omni_core::opp::{AttrType, AttrValue, OpInfo};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::table::{CaseSpec, VerifySpec};

/// The most devices that an operator may need.
const MAX_DEVICE_COUNT: u32 = omni_emulator::device::MAX_RANK_COUNT as u32;

/// What the verifier passes in an attribute.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum RankValue {
    /// The name of the HCCL communicator.
    Group,
    /// The rank of the calling process.
    Rank,
    /// The number of ranks.
    RankCount,
}

impl VerifySpec {
    /// The number of ranks on which `case` runs; `None` if the operator has no communicator.
    pub(crate) fn get_rank_count(&self, case: &CaseSpec) -> Option<u32> {
        let has_group = self.rank_attrs.values().any(|value| *value == RankValue::Group);
        has_group.then(|| case.devices.or(self.devices).unwrap_or(1))
    }

    /// Gives each case the values of `rank_attrs` for rank 0, so that shapes can use them.
    pub(in crate::workspace) fn fill_rank_attrs(&mut self) {
        for case in self.cases.iter_mut().chain(&mut self.bench.cases) {
            for (name, value) in &self.rank_attrs {
                let value = match value {
                    RankValue::Group => AttrValue::Str(String::new()),
                    RankValue::Rank => AttrValue::Int(0),
                    RankValue::RankCount => AttrValue::Int(case.devices.or(self.devices).unwrap_or(1).into()),
                };
                case.attrs.insert(name.clone(), value);
            }
        }
    }

    /// Returns diagnostics with key paths relative to `verify`.
    pub(super) fn validate_ranks(&self, info: &OpInfo) -> Vec<(String, String)> {
        let mut diagnostics = Vec::new();
        let device_count = self.devices.unwrap_or(1);
        let has_group = self.get_rank_count(&CaseSpec::default()).is_some();
        if has_group && device_count > MAX_DEVICE_COUNT {
            diagnostics
                .push(("devices".into(), format!("`devices` is {device_count}; the limit is {MAX_DEVICE_COUNT}")));
        }
        if !has_group && !self.rank_attrs.is_empty() {
            diagnostics.push(("rank_attrs".into(), "one attribute of `rank_attrs` must be \"group\"".into()));
        }
        for (name, value) in &self.rank_attrs {
            let kind = if *value == RankValue::Group { AttrType::Str } else { AttrType::Int };
            if !info.attrs.iter().any(|attr| attr.name == *name && attr.kind == kind) {
                let message = format!("the operator has no attribute `{name}` of the type {:?}", kind.name());
                diagnostics.push((format!("rank_attrs.{name}"), message));
            }
        }
        for (index, case) in self.cases.iter().enumerate() {
            if let Some(count) = case.devices.filter(|count| !(1..=device_count).contains(count)) {
                let message = format!("`devices` is {count}; expected 1 to {device_count}, which is `verify.devices`");
                diagnostics.push((format!("cases.{index}.devices"), message));
            }
        }
        diagnostics
    }
}
