//! Resolves a manifest's keys for one SoC.

use super::manifest::SocSpec;
use super::schema::join_key_path;

/// The `[soc.<name>]` table of a manifest; empty if the SoC has no overrides.
pub struct SocOverrides<'a> {
    pub soc: &'a SocSpec,
    /// The key path of that table.
    pub key_path: String,
}

impl SocOverrides<'_> {
    /// Returns the key path and value of `key`: `override_value` if it is set, or else `base_value`.
    pub(crate) fn resolve_key<'v, T>(
        &self,
        key: &str,
        base_value: &'v Option<T>,
        override_value: &'v Option<T>,
    ) -> (String, Option<&'v T>) {
        match override_value {
            Some(value) => (join_key_path(&self.key_path, key), Some(value)),
            None => (key.to_owned(), base_value.as_ref()),
        }
    }
}
