//! `verify.hazards`. The doc comments are the schema's help text.

use omni_emulator::device::{AcceptedHazard, FaultKind};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::table::VerifySpec;
use crate::workspace::document::TomlDocument;
use crate::workspace::paths::PathResolver;

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HazardSpec {
    pub rule: HazardRule,
    /// The kernel's source file or header that the message names.
    pub file: String,
    #[schemars(range(min = 1))]
    pub line: u32,
    /// Why the hazard is harmless. The verification record shows it.
    pub reason: String,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum HazardRule {
    #[serde(rename = "synchronisation")]
    Synchronization,
    BufferOverflow,
    Overlap,
    Race,
    Queue,
    Event,
    Uninitialized,
    Determinism,
    TilingData,
}

impl VerifySpec {
    /// Validates `hazards`, and replaces each `file` with its source path.
    pub(in crate::workspace) fn resolve_hazards(&mut self, paths: &PathResolver<'_>, document: &TomlDocument) {
        for (index, hazard) in self.hazards.iter_mut().enumerate() {
            let get_key_path = |key| format!("verify.hazards.{index}.{key}");
            if let Some(path) = document.check_result(&get_key_path("file"), paths.resolve_file(&hazard.file)) {
                hazard.file = path;
            }
            if hazard.reason.trim().is_empty() {
                document.report_error(&get_key_path("reason"), "`reason` must say why the hazard is harmless");
            }
        }
    }

    pub(crate) fn list_accepted_hazards(&self) -> Vec<AcceptedHazard> {
        let convert_hazard = |HazardSpec { rule, file, line, reason }| {
            let rule = match rule {
                HazardRule::Synchronization => FaultKind::Synchronization,
                HazardRule::BufferOverflow => FaultKind::BufferOverflow,
                HazardRule::Overlap => FaultKind::Overlap,
                HazardRule::Race => FaultKind::Race,
                HazardRule::Queue => FaultKind::Queue,
                HazardRule::Event => FaultKind::Event,
                HazardRule::Uninitialized => FaultKind::Uninitialized,
                HazardRule::Determinism => FaultKind::Determinism,
                HazardRule::TilingData => FaultKind::TilingData,
            };
            AcceptedHazard { rule, file, line, reason }
        };
        self.hazards.iter().cloned().map(convert_hazard).collect()
    }
}
