//! The toolkits that a user has registered: `toolkits.toml` in the configuration directory.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use omni_core::files;
use omni_core::home::UserDirectories;
use serde::{Deserialize, Serialize};

const FORMAT: u32 = 1;

#[derive(Debug, Serialize, Deserialize)]
pub struct ToolkitRegistry {
    format: u32,
    #[serde(default, rename = "toolkit")]
    pub(super) toolkits: Vec<RegisteredToolkit>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct RegisteredToolkit {
    pub root: PathBuf,
    pub python: Option<PathBuf>,
}

impl ToolkitRegistry {
    pub(super) fn load(home: &UserDirectories) -> Result<Self> {
        let path = get_registry_path(home);
        if !path.exists() {
            return Ok(Self { format: FORMAT, toolkits: Vec::new() });
        }
        let read_registry = || -> Result<Self> {
            let table: toml::Table = files::read_text(&path)?.parse()?;
            let format = table.get("format").and_then(toml::Value::as_integer).unwrap_or(0);
            ensure!(format <= FORMAT.into(), "it has format {format}, which needs a newer omni-pack");
            Ok(table.try_into()?)
        };
        read_registry().with_context(|| format!("Failed to read `{}`", path.display()))
    }

    /// Registers `root` at the front, so that it takes precedence over another copy of its release.
    pub fn add_toolkit(home: &UserDirectories, root: PathBuf, python: Option<PathBuf>) -> Result<()> {
        Self::update_toolkits(home, |toolkits| {
            toolkits.retain(|entry| entry.root != root);
            toolkits.insert(0, RegisteredToolkit { root, python });
        })
    }

    /// Unregisters `roots` without deleting their files. Returns false if none of them was registered.
    pub fn remove_toolkits(home: &UserDirectories, roots: &[PathBuf]) -> Result<bool> {
        Self::update_toolkits(home, |toolkits| toolkits.extract_if(.., |entry| roots.contains(&entry.root)).count() > 0)
    }

    fn update_toolkits<T>(
        home: &UserDirectories,
        edit_toolkits: impl FnOnce(&mut Vec<RegisteredToolkit>) -> T,
    ) -> Result<T> {
        fs_err::create_dir_all(&home.config)?;
        let lock = fs_err::File::create(home.config.join("toolkits.lock"))?;
        lock.file().lock()?;
        let mut registry = Self::load(home)?;
        let result = edit_toolkits(&mut registry.toolkits);
        files::write_atomic(&get_registry_path(home), toml::to_string(&registry)?, 0o644)?;
        Ok(result)
    }
}

fn get_registry_path(home: &UserDirectories) -> PathBuf {
    home.config.join("toolkits.toml")
}
