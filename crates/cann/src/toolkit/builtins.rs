//! The files that name a toolkit's built-in operators. They come with a separate package, which may be absent.

use std::sync::Arc;

use anyhow::Result;
use omni_exec::{Cache, Tool, get_cached_tree_digest};

use super::{SocName, Toolkit};

/// Paths relative to a toolkit's root, for every CANN generation.
pub struct BuiltinFiles {
    /// The directory of ops-info files for one SoC.
    pub aicore_list: String,
    /// The file or directory that lists AI CPU operators, before CANN 9 and from CANN 9.
    pub aicpu_lists: [String; 2],
    /// The aclnn library, and the libraries that CANN 9 splits it into.
    pub api_libraries: [String; 7],
}

impl BuiltinFiles {
    pub fn from_soc(soc: &str) -> Self {
        Self {
            aicore_list: format!("opp/built-in/op_impl/ai_core/tbe/config/{soc}"),
            aicpu_lists: ["aicpu_kernel/config/aicpu_kernel.json", "config"]
                .map(|path| format!("opp/built-in/op_impl/aicpu/{path}")),
            api_libraries: ["", "_math", "_nn", "_cv", "_transformer", "_oam", "_legacy"]
                .map(|suffix| format!("lib64/libopapi{suffix}.so")),
        }
    }

    fn into_paths(self) -> Vec<String> {
        [self.aicore_list].into_iter().chain(self.aicpu_lists).chain(self.api_libraries).collect()
    }
}

impl Toolkit {
    /// The [`BuiltinFiles`] of `soc` as a tool.
    pub fn create_builtins_tool(&self, soc: &SocName, cache: &Cache) -> Result<Arc<Tool>> {
        let identity =
            get_cached_tree_digest(cache, &self.root, &BuiltinFiles::from_soc(&soc.short_name).into_paths())?
                .to_string();
        Ok(Arc::new(Tool { name: "cann-builtins".into(), identity, path: self.root.clone() }))
    }

    /// A warning, if this toolkit lacks the files that the check against built-in names reads for `soc`.
    pub fn describe_unchecked_builtins(&self, soc: &str) -> Option<String> {
        let files = BuiltinFiles::from_soc(soc);
        let mut entries = walkdir::WalkDir::new(self.root.join(&files.aicore_list)).into_iter().flatten();
        let has_types = entries.any(|entry| entry.path().extension().is_some_and(|extension| extension == "json"));
        let has_functions = files.api_libraries.iter().any(|path| self.root.join(path).exists());
        let unchecked_names = match (has_types, has_functions) {
            (true, true) => return None,
            (true, false) => "aclnn functions",
            (false, true) => "operator types",
            (false, false) => "operator types and aclnn functions",
        };
        Some(format!(
            "{unchecked_names} were not checked against the built-in ones: CANN {} has no operator package for {soc}",
            self.release
        ))
    }
}
