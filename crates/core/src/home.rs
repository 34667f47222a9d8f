//! The per-user configuration, data and cache directories.

use std::path::PathBuf;

use anyhow::{Context, Result};

/// The per-user directories: under `OMNI_PACK_HOME`, or else the XDG ones.
#[derive(Debug, Clone)]
pub struct UserDirectories {
    /// Keys and the list of toolkits.
    pub config: PathBuf,
    /// Toolkits installed by `toolchain install`.
    pub data: PathBuf,
    /// Data that can be regenerated. `OMNI_PACK_CACHE` overrides only this directory, so that it can be shared.
    pub cache: PathBuf,
}

impl UserDirectories {
    pub fn from_environment() -> Result<Self> {
        let resolve_directory = |subdirectory: &str, xdg_variable: &str, default_path: &str| {
            let override_path =
                read_path_variable("OMNI_PACK_HOME").map(|home| home.join(subdirectory).components().collect());
            let get_xdg_directory =
                || read_path_variable(xdg_variable).or_else(|| Some(std::env::home_dir()?.join(default_path)));
            override_path
                .or_else(|| Some(get_xdg_directory()?.join("omni-pack")))
                .context("There is no home directory; set `OMNI_PACK_HOME`")
        };
        Ok(Self {
            config: resolve_directory("", "XDG_CONFIG_HOME", ".config")?,
            data: resolve_directory("", "XDG_DATA_HOME", ".local/share")?,
            cache: read_path_variable("OMNI_PACK_CACHE")
                .map_or_else(|| resolve_directory("cache", "XDG_CACHE_HOME", ".cache"), Ok)?,
        })
    }
}

/// An environment variable as an absolute path; an empty one counts as unset.
fn read_path_variable(name: &str) -> Option<PathBuf> {
    std::path::absolute(std::env::var_os(name)?).ok()
}
