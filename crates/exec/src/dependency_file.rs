//! Checks that every header in the compiler's dependency file is inside the action's private directory.

use std::path::{Component, Path};

use anyhow::{Result, ensure};

/// An action that writes this file, in the syntax of `make`, fails if it lists a path outside the private directory.
pub const DEPENDENCY_FILE: &str = ".dependencies.d";

pub(super) fn check_dependencies(work_directory: &Path) -> Result<()> {
    let path = work_directory.join(DEPENDENCY_FILE);
    if !path.exists() {
        return Ok(());
    }
    for dependency in parse_dependencies(&fs_err::read(path)?) {
        let relative_path = Path::new(&dependency).strip_prefix(work_directory).unwrap_or(Path::new(&dependency));
        let depth = relative_path.components().try_fold(0_usize, |depth, component| match component {
            Component::Normal(_) => Some(depth + 1),
            Component::CurDir => Some(depth),
            Component::ParentDir => depth.checked_sub(1),
            Component::RootDir | Component::Prefix(_) => None,
        });
        ensure!(
            depth.is_some(),
            "the compiler read `{dependency}`, where the cache cannot see it change; name its directory in \
             `[sources.libraries]` of omni-pack.toml, and include it by a relative path"
        );
    }
    Ok(())
}

/// Returns the words of a dependency file: its target and its paths.
pub(super) fn parse_dependencies(bytes: &[u8]) -> Vec<String> {
    // NUL replaces each escaped space while the text is split.
    let text = String::from_utf8_lossy(bytes).replace("\\ ", "\0");
    text.split_ascii_whitespace().map(|word| word.replace('\0', " ")).collect()
}
