//! The status of each discovered toolkit, for `toolchain list`.

use std::path::PathBuf;

use anyhow::Result;
use omni_cann::toolkit::{self, DiscoveredToolkit, ToolkitPython};
use omni_core::error::collect_hints;
use omni_core::home::UserDirectories;
use omni_core::target::{CannVersion, TargetCatalog};
use omni_exec::Cache;
use serde::Serialize;

/// Lists the toolkits whose roots are in `selected_roots`, or all toolkits if that is empty.
pub(crate) fn list_toolkits(
    home: &UserDirectories,
    catalog: &TargetCatalog,
    selected_roots: &[PathBuf],
) -> Result<Vec<ToolkitStatus>> {
    let cache = Cache::open(&home.cache)?;
    let mut candidates = toolkit::discover_toolkits(home)?;
    candidates.retain(|candidate| selected_roots.is_empty() || selected_roots.contains(&candidate.root));
    Ok(candidates.into_iter().map(|candidate| ToolkitStatus::new(candidate, catalog, &cache)).collect())
}

#[derive(Default, Serialize)]
pub struct ToolkitStatus {
    pub root: PathBuf,
    pub cann: Option<CannVersion>,
    pub compiler_version: Option<String>,
    pub socs: Vec<String>,
    pub python: Option<PathBuf>,
    pub problem: Option<String>,
    pub hints: Vec<String>,
}

impl ToolkitStatus {
    fn new(candidate: DiscoveredToolkit, catalog: &TargetCatalog, cache: &Cache) -> Self {
        let mut status = Self { root: candidate.root, ..Self::default() };
        let python = candidate.toolkit.and_then(|toolkit| {
            status.socs = catalog
                .socs
                .values()
                .filter(|soc| toolkit.find_soc_name(soc).is_some())
                .map(|soc| soc.name.clone())
                .collect();
            (status.cann, status.compiler_version) =
                (Some(toolkit.release.clone()), Some(toolkit.compiler_version.clone()));
            toolkit.check_complete()?;
            ToolkitPython::find_interpreter(cache, &toolkit, candidate.python.as_deref())
        });
        match python {
            Ok(python) => status.python = Some(python.executable),
            Err(error) => {
                (status.problem, status.hints) =
                    (Some(format!("{error:#}")), collect_hints(&error).into_iter().map(String::from).collect())
            }
        }
        status
    }
}
