//! The `key=value` files in which CANN's installers record a package and its version.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use omni_core::files;
use omni_core::target::CannVersion;

/// The release of any install, a runtime-only one too.
pub fn read_installed_release(root: &Path) -> Option<CannVersion> {
    read_setting(&find_install_info(root)?, "version").ok()?.parse().ok()
}

/// The file in which an installer names its package and release.
pub(super) fn find_install_info(directory: &Path) -> Option<PathBuf> {
    let names = [
        "x86_64-linux/ascend_toolkit_install.info",
        "aarch64-linux/ascend_toolkit_install.info",
        "ascend_nnae_install.info",
        "x86_64-linux/ascend_nnae_install.info",
        "aarch64-linux/ascend_nnae_install.info",
        "x86_64-linux/ascend_nnrt_install.info",
        "aarch64-linux/ascend_nnrt_install.info",
    ];
    names.iter().map(|name| directory.join(name)).find(|path| path.is_file())
}

/// The value of a `key=value` line.
pub(super) fn read_setting(path: &Path, key: &str) -> Result<String> {
    let text = files::read_text(path)?;
    let value = text.lines().find_map(|line| Some(line.trim().strip_prefix(key)?.strip_prefix('=')?.trim()));
    let value = value.filter(|value| !value.is_empty());
    Ok(value.with_context(|| format!("`{}` has no `{key}=` line", path.display()))?.to_owned())
}
