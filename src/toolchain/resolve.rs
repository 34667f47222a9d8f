//! Resolves a matrix request into cells, on installed toolkits or on the emulator.

use anyhow::Result;
use omni_cann::toolkit;
use omni_core::home::UserDirectories;
use omni_core::target::{Arch, TargetCatalog};
use omni_exec::Cache;

use super::cann::{self, ToolkitUsage};
use super::cell::{Cell, Toolchain};
use super::matrix::{EmulationMode, MatrixRequest, ResolvedCells, SkippedCell};

impl ResolvedCells {
    pub(crate) fn resolve_buildable(
        request: &MatrixRequest,
        catalog: &TargetCatalog,
        home: &UserDirectories,
    ) -> Result<Self> {
        if request.emulation == EmulationMode::Always {
            return Self::resolve_emulated(request, catalog);
        }
        let discovered_toolkits = toolkit::discover_toolkits(home)?;
        if discovered_toolkits.is_empty() && request.emulation == EmulationMode::Fallback {
            return Self::resolve_emulated(request, catalog);
        }
        cann::resolve_cells(request, catalog, &discovered_toolkits, &Cache::open(&home.cache)?, ToolkitUsage::Build)
    }

    /// Resolves cells for type checks, which require only the toolkits' headers.
    pub(crate) fn resolve_checkable(
        request: &MatrixRequest,
        catalog: &TargetCatalog,
        home: &UserDirectories,
    ) -> Result<Self> {
        cann::resolve_cells(
            request,
            catalog,
            &toolkit::discover_toolkits(home)?,
            &Cache::open(&home.cache)?,
            ToolkitUsage::Headers,
        )
    }

    fn resolve_emulated(request: &MatrixRequest, catalog: &TargetCatalog) -> Result<Self> {
        let mut releases = request
            .cann
            .iter()
            .map(|cann| catalog.resolve_release(cann))
            .collect::<Result<indexmap::IndexMap<_, _>>>()?;
        if releases.is_empty() {
            releases.extend(catalog.releases.last_key_value());
        }
        let mut resolved_cells = Self::default();
        for (cann, release_info) in releases {
            for soc in &request.socs {
                if !release_info.socs.contains(&soc.name) {
                    let first_release = catalog
                        .find_first_release_for(soc)
                        .map(|first_release| format!(", and {first_release} is the first release that does"));
                    resolved_cells.notes.push(format!(
                        "stock CANN {cann} has no compiler support for {}{}; this cell exists on the emulator only",
                        soc.name,
                        first_release.unwrap_or_default()
                    ));
                }
                for &arch in &request.archs {
                    let (cann, compiler_version) = (cann.clone(), release_info.compiler_version.clone());
                    if arch == Arch::HOST {
                        resolved_cells.cells.push(Cell {
                            cann,
                            compiler_version,
                            soc: soc.clone(),
                            arch,
                            toolchain: Toolchain::Emulator,
                        });
                    } else {
                        let reason =
                            format!("the emulator builds only for this machine's architecture, {}", Arch::HOST);
                        resolved_cells.skipped_cells.push(SkippedCell { cann, soc: soc.name.clone(), arch, reason });
                    }
                }
            }
        }
        Ok(resolved_cells)
    }
}
