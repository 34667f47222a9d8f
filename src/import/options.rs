//! The options of an import, which the workspace records for `import --update`.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ImportOptions {
    /// All SoCs if empty.
    pub socs: Vec<String>,
    /// All operators if empty.
    pub operators: Vec<String>,
    /// For each SoC, only the operators that the repository's build script lists.
    pub shipped_only: bool,
    /// CMake cache variables.
    pub defines: IndexMap<String, String>,
    /// Header directories, absolute or relative to the repository's root.
    pub include_directories: Vec<String>,
    /// Globs of operator names or directories.
    pub exclusions: Vec<String>,
    pub vendor: Option<String>,
    pub cann: Option<String>,
}

impl ImportOptions {
    /// Adds the defines, include directories and exclusions of `other`, whose other options replace these.
    pub(crate) fn merge(mut self, other: Self) -> Self {
        for (list, other_list) in [(&mut self.socs, other.socs), (&mut self.operators, other.operators)] {
            if !other_list.is_empty() {
                *list = other_list;
            }
        }
        for (list, mut other_list) in
            [(&mut self.include_directories, other.include_directories), (&mut self.exclusions, other.exclusions)]
        {
            other_list.retain(|item| !list.contains(item));
            list.extend(other_list);
        }
        self.defines.extend(other.defines);
        self.shipped_only |= other.shipped_only;
        Self { vendor: other.vendor.or(self.vendor), cann: other.cann.or(self.cann), ..self }
    }

    /// Whether an exclusion matches the source path `path` or its last component.
    pub(crate) fn is_excluded(&self, path: &str) -> bool {
        let name = path.rsplit('/').next().unwrap_or_default();
        let mut patterns = self.exclusions.iter().flat_map(|text| glob::Pattern::new(text.trim_end_matches('/')));
        patterns.any(|pattern| pattern.matches(path) || pattern.matches(name))
    }
}
