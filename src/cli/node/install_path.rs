//! The `--install-path` option of the node commands.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use omni_core::target::TargetCatalog;
use omni_package::install::{InstallDestination, LoaderEnvironment, NodeInfo};

#[derive(clap::Args)]
pub struct InstallPathArgs {
    /// The directory that holds `vendors/` [default: from ASCEND_CUSTOM_OPP_PATH or ASCEND_OPP_PATH]
    #[arg(long, value_name = "DIR")]
    install_path: Option<PathBuf>,
}

impl InstallPathArgs {
    pub(crate) fn select_destination(
        &self,
        environment: &LoaderEnvironment,
        vendor: &str,
    ) -> Result<InstallDestination> {
        InstallDestination::resolve(self.install_path.as_deref(), environment, vendor)
    }

    fn get_root(&self) -> Result<Option<PathBuf>> {
        Ok(self.install_path.as_ref().map(std::path::absolute).transpose()?)
    }

    /// For read-only commands: a nonexistent path is an error, not an empty installation.
    pub(crate) fn get_existing_root(&self) -> Result<Option<PathBuf>> {
        let Some(root) = self.get_root()? else { return Ok(None) };
        if let Some(directory) = omni_package::install::find_blocking_directory(&root) {
            anyhow::bail!(
                "This user may not enter the directory {}, on the way to {}",
                directory.display(),
                root.display()
            );
        }
        ensure!(root.is_dir(), "The install path {} does not exist", root.display());
        omni_package::install::ensure_outside_vendors(&root)?;
        Ok(Some(root))
    }
}

/// Probes this node. `soc` is the value of `--soc`, and must match the SoC that `npu-smi` reports, if any.
pub(super) fn probe_node(
    environment: &LoaderEnvironment,
    install_path: &InstallPathArgs,
    soc: Option<&str>,
) -> Result<NodeInfo> {
    let mut node = NodeInfo::detect(environment, install_path.get_root()?.as_deref());
    if let Some(name) = soc {
        let requested_soc = TargetCatalog::load_builtin().resolve_soc(name)?.name.clone();
        let detected_soc = node.soc.replace(requested_soc.clone()).unwrap_or(requested_soc.clone());
        ensure!(
            detected_soc == requested_soc,
            "`--soc` is {requested_soc}, but this node has {detected_soc} ({})",
            node.chip
        );
    }
    Ok(node)
}
