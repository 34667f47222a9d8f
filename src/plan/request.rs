//! The parameters of a build.

use anyhow::Result;
use indexmap::IndexMap;
use omni_core::target::{Arch, CannVersion};

use crate::toolchain::{EmulationMode, MatrixRequest};
use crate::workspace::Workspace;

/// An empty list selects the workspace's default.
#[derive(Debug, Clone, Default)]
pub struct BuildRequest {
    pub cann: Vec<CannVersion>,
    pub socs: Vec<String>,
    pub archs: Vec<Arch>,
    pub operators: Vec<String>,
    pub groups: Vec<String>,
    /// Overrides the workspace's `emulator_fallback`.
    pub emulation: Option<EmulationMode>,
    /// Overrides the workspace's version.
    pub version: Option<semver::Version>,
    pub compression: omni_package::Compression,
    /// Also make a PyTorch wheel of each package.
    pub torch: bool,
    pub verify: omni_package::verification::VerificationOptions,
}

impl BuildRequest {
    /// Returns the requested matrix, with the defaults of `workspace` for empty lists.
    pub(crate) fn resolve_matrix(&self, workspace: &Workspace) -> Result<MatrixRequest> {
        let Workspace { matrix, catalog, operators, .. } = workspace;
        let soc_names: Vec<&String> = match (&self.socs[..], &matrix.soc[..]) {
            ([], []) => operators.iter().flat_map(|operator| operator.variants.keys()).collect(),
            ([], socs) => socs.iter().map(|soc| &soc.name).collect(),
            (names, _) => names.iter().collect(),
        };
        let socs = soc_names.into_iter().map(|name| catalog.resolve_soc(name).map(|soc| (&soc.name, soc.clone())));
        let mut archs = [&self.archs[..], &matrix.arch, &[Arch::HOST]]
            .into_iter()
            .find(|archs| !archs.is_empty())
            .unwrap_or_default()
            .to_vec();
        archs.sort();
        archs.dedup();
        let fallback = if matrix.emulator_fallback { EmulationMode::Fallback } else { EmulationMode::Never };
        Ok(MatrixRequest {
            cann: if self.cann.is_empty() { &matrix.cann } else { &self.cann }.clone(),
            socs: socs.collect::<Result<IndexMap<_, _>>>()?.into_values().collect(),
            archs,
            has_explicit_socs: !self.socs.is_empty(),
            emulation: self.emulation.unwrap_or(fallback),
        })
    }
}
