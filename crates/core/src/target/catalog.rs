//! The catalog of CANN releases and SoCs, and the resolution of their names.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{CannVersion, Soc};
use crate::digest::Digest;
use crate::error::format_suggestion;

/// One of the `toolchains/*.toml` files.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CatalogFile {
    /// The version of this file's format [default: 1].
    pub format: Option<u32>,
    /// SoC families by short name.
    #[serde(default)]
    pub soc: IndexMap<String, Soc>,
    /// CANN releases by full name.
    #[serde(default)]
    pub cann: IndexMap<String, CannReleaseInfo>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CannReleaseInfo {
    /// `Version=` in the toolkit's `compiler/version.info`.
    pub compiler_version: String,
    /// The families that the stock toolkit compiles for.
    pub socs: Vec<String>,
    /// The toolkit's installer, by architecture.
    #[serde(default)]
    pub download: BTreeMap<String, ToolkitArchive>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ToolkitArchive {
    /// The URL of a `.run` installer, or of a `.zip` that contains one.
    pub url: String,
    #[schemars(with = "String")]
    pub sha256: Digest,
    /// The `Referer` header that the server requires.
    pub referer: Option<String>,
}

#[derive(Debug, Clone, Default)]
pub struct TargetCatalog {
    pub socs: IndexMap<String, Arc<Soc>>,
    pub releases: BTreeMap<CannVersion, CannReleaseInfo>,
}

impl TargetCatalog {
    pub fn load_builtin() -> Self {
        let mut catalog = Self::default();
        for text in [include_str!("../../toolchains/socs.toml"), include_str!("../../toolchains/cann.toml")] {
            catalog.extend(toml::from_str(text).expect("built-in data parses")).expect("built-in data is valid");
        }
        catalog
    }

    /// Adds a file's entries, which replace earlier ones of the same name.
    pub fn extend(&mut self, file: CatalogFile) -> Result<()> {
        for (name, soc) in file.soc {
            if name.is_empty() || !name.bytes().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == b'_') {
                bail!("the SoC name `{name}` may contain only lower-case letters, digits and `_`");
            }
            if soc.devices.is_empty() || soc.devices.iter().any(|device| device.names.is_empty()) {
                bail!("the SoC `{name}` needs at least one device, each with a name");
            }
            self.socs.insert(name.clone(), Arc::new(Soc { name, ..soc }));
        }
        for (name, mut release_info) in file.cann {
            for soc in &mut release_info.socs {
                *soc = self.resolve_soc(soc)?.name.clone();
            }
            self.releases.insert(name.parse()?, release_info);
        }
        Ok(())
    }

    /// Resolves `name`, which is a short name, an alias or a device name, to a SoC family.
    pub fn resolve_soc(&self, name: &str) -> Result<&Arc<Soc>> {
        let named_soc = self.socs.values().find(|soc| soc.has_name(name));
        let device = self.socs.values().find(|soc| soc.has_device(name));
        match (named_soc, device) {
            // The short name `ascend910b` differs from the first-generation device `Ascend910B` by its case alone.
            (Some(named_soc), Some(device)) if named_soc != device && name.trim().starts_with("Ascend") => bail!(
                "`{name}` is ambiguous: as a device name it is first-generation silicon (`{}`); write `{}` for {} \
                 and its family",
                device.name,
                named_soc.name,
                named_soc.get_full_name(),
            ),
            (Some(soc), _) | (None, Some(soc)) => Ok(soc),
            (None, None) => {
                bail!("unknown SoC `{name}`; {}", format_suggestion(name, self.socs.keys().map(String::as_str)))
            }
        }
    }

    /// The family of a chip, by the name that its driver reports.
    pub fn resolve_device_name(&self, name: &str) -> Result<&Arc<Soc>> {
        let soc = self.socs.values().find(|soc| soc.has_device(name));
        soc.with_context(|| format!("the device name `{name}` does not identify a SoC"))
    }

    /// Returns the newest release of which `requested_version` is a prefix.
    pub fn resolve_release(&self, requested_version: &CannVersion) -> Result<(&CannVersion, &CannReleaseInfo)> {
        self.releases.iter().rfind(|(release, _)| requested_version.is_prefix_of(release)).with_context(|| {
            let release_names: Vec<String> = self.releases.keys().map(CannVersion::to_string).collect();
            format!("unknown CANN release `{requested_version}`; choose from: {}", release_names.join(", "))
        })
    }

    /// The oldest release that compiles for `soc`.
    pub fn find_first_release_for(&self, soc: &Soc) -> Option<&CannVersion> {
        self.releases.iter().find(|(_, release_info)| release_info.socs.contains(&soc.name)).map(|(release, _)| release)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn aliases_resolve_to_soc_family() {
        let catalog = TargetCatalog::load_builtin();
        for (name, family) in [
            ("ascend910b", "ascend910b"),
            ("910B", "ascend910b"),
            ("Ascend910B3", "ascend910b"),
            ("ascend910_95", "ascend950"),
            ("Ascend950", "ascend950"),
            ("910C", "ascend910_93"),
            (" A3 ", "ascend910_93"),
            ("Ascend310P3", "ascend310p"),
        ] {
            assert_eq!(catalog.resolve_soc(name).unwrap().name, family, "{name}");
        }
        assert!(catalog.resolve_soc("Ascend910B").unwrap_err().to_string().contains("first-generation"));
        assert!(catalog.resolve_soc("ascend905").unwrap_err().to_string().contains("did you mean"));
    }

    #[test]
    fn device_name_is_not_resolved_as_short_name() {
        let catalog = TargetCatalog::load_builtin();
        for (name, family) in [
            ("Ascend910B", "ascend910"),
            ("910B4-1", "ascend910b"),
            ("Ascend910_9382", "ascend910_93"),
            ("Ascend950PR_9579", "ascend950"),
        ] {
            assert_eq!(catalog.resolve_device_name(name).unwrap().name, family, "{name}");
        }
        assert!(catalog.resolve_device_name("Ascend910").is_err());
    }

    #[test]
    fn series_resolves_to_newest_release() {
        let catalog = TargetCatalog::load_builtin();
        let resolve_name = |requested_version: &str| {
            catalog.resolve_release(&requested_version.parse().unwrap()).unwrap().0.to_string()
        };
        assert_eq!(
            [resolve_name("8.0"), resolve_name("8.1"), resolve_name("8.0.rc3"), resolve_name("9")],
            ["8.0.0", "8.1.RC1", "8.0.RC3", "9.3.0"]
        );
    }
}
