//! The libstdc++ that a program started in this environment would load.

use std::path::{Path, PathBuf};

use omni_core::opp::LibraryVersion;
use serde::{Deserialize, Serialize};

use super::LoaderEnvironment;
use super::chip::read_command_output;

const LIBRARY_NAME: &str = "libstdc++.so.6";

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Libstdcxx {
    pub path: PathBuf,
    /// The newest `GLIBCXX_` version that it defines.
    pub glibcxx: LibraryVersion,
}

impl Libstdcxx {
    pub(super) fn detect(environment: &LoaderEnvironment) -> Option<Self> {
        let mut candidate_paths = environment.library_directories.iter().map(|directory| directory.join(LIBRARY_NAME));
        let path = candidate_paths.find(|path| path.is_file()).or_else(find_system_library)?;
        // GCC gives the file the number of its newest version.
        let resolved_path = path.canonicalize().ok()?;
        let patch_version = resolved_path.file_name()?.to_str()?.strip_prefix("libstdc++.so.6.0.")?;
        Some(Self { glibcxx: format!("3.4.{patch_version}").parse().ok()?, path })
    }
}

/// The loader's cache lists the native library first.
fn find_system_library() -> Option<PathBuf> {
    let cache = read_command_output("/sbin/ldconfig", &["-p"]).ok()??;
    cache
        .split_whitespace()
        .map(Path::new)
        .find(|word| word.is_absolute() && word.ends_with(LIBRARY_NAME))
        .map(PathBuf::from)
}
