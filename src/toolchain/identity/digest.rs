//! Digests a crate's sources, those of the workspace crates that it depends on, and its libraries' locked versions.
//! Compiled into `build.rs`, and into the library only for the tests below.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

const SOURCE_DIRECTORIES: [&str; 3] = ["src", "cpp", "toolchains"];

/// Modules of the root package that no step calls.
const EXCLUDED_MODULES: [&str; 3] = ["src/cluster", "src/import", "src/release"];

/// Name prefixes of libraries that shape no action's output: transport, terminal, pages and tests.
const EXCLUDED_LIBRARIES: &str = "backon bazel- clap futures- http- hyper indicatif insta maud object_store proptest \
                                  prost reqwest rpassword rustls tokio tonic tracing url uuid";

/// Returns the identity of the crate `root_name`, and the directories that it covers. `locate_crate` gives the
/// directory of a workspace crate, and `None` for a library.
pub fn compute_identity(
    root_name: &str,
    lock_file: &str,
    locate_crate: impl Fn(&str) -> Option<PathBuf>,
) -> io::Result<(String, Vec<PathBuf>)> {
    let (mut hasher, mut directories) = (Sha256::new(), Vec::new());
    for (name, version) in collect_dependencies(root_name, lock_file) {
        let Some(crate_directory) = locate_crate(name) else {
            hasher.update(format!("{name} {version}\n"));
            continue;
        };
        for directory in SOURCE_DIRECTORIES.map(|name| crate_directory.join(name)) {
            if directory.exists() {
                hash_directory(&mut hasher, &crate_directory, &directory)?;
                directories.push(directory);
            }
        }
    }
    Ok((hasher.finalize().iter().map(|byte| format!("{byte:02x}")).collect(), directories))
}

/// The name and version of `root_name` and of its transitive dependencies.
fn collect_dependencies<'a>(root_name: &'a str, lock_file: &'a str) -> BTreeSet<(&'a str, &'a str)> {
    let (mut visited, mut pending) = (BTreeSet::new(), vec![root_name]);
    while let Some(dependency) = pending.pop() {
        for entry in lock_file.split("[[package]]").skip(1) {
            // Its strings are the name, the version, perhaps a source and a checksum, and the dependencies.
            let mut strings = entry.split('"').skip(1).step_by(2);
            let (Some(name), Some(version)) = (strings.next(), strings.next()) else { continue };
            let is_match = dependency.split(' ').zip([name, version]).all(|(expected, actual)| expected == actual);
            let is_excluded = || EXCLUDED_LIBRARIES.split_whitespace().any(|prefix| name.starts_with(prefix));
            if is_match && !is_excluded() && visited.insert((name, version)) {
                pending.extend(strings);
            }
        }
    }
    visited
}

fn hash_directory(hasher: &mut Sha256, crate_directory: &Path, directory: &Path) -> io::Result<()> {
    let is_source = |entry: &walkdir::DirEntry| {
        let name = entry.file_name().to_string_lossy();
        let is_untracked = name.starts_with(['.', '#'])
            || ["~", ".orig", ".rej", "__pycache__"].iter().any(|suffix| name.ends_with(suffix));
        !is_untracked && !EXCLUDED_MODULES.iter().any(|module| entry.path() == crate_directory.join(module))
    };
    for entry in walkdir::WalkDir::new(directory).sort_by_file_name().into_iter().filter_entry(is_source) {
        let path = entry?.into_path();
        if path.is_file() {
            hasher.update(path.strip_prefix(crate_directory).unwrap_or(&path).as_os_str().as_encoded_bytes());
            hasher.update(Sha256::digest(std::fs::read(path)?));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const CRATES: [&str; 4] = ["cann", "emulator", "package", "pack"];
    const LOCK_FILE: &str = include_str!("../../../Cargo.lock");

    /// The crates whose identity changes when `path` is added and `lock_file` replaces the real one.
    fn list_changed_crates(path: &str, lock_file: &str) -> Vec<&'static str> {
        let root = tempfile::tempdir().unwrap();
        let locate_crate = |name: &str| Some(root.path().join(name.strip_prefix("omni-")?));
        let compute = |name, lock_file| compute_identity(&format!("omni-{name}"), lock_file, locate_crate).unwrap().0;
        let before = CRATES.map(|name| compute(name, LOCK_FILE));
        omni_core::files::write(&root.path().join(path), "edited").unwrap();
        let pairs = CRATES.into_iter().zip(before);
        pairs.filter(|(name, before)| compute(name, lock_file) != *before).map(|(name, _)| name).collect()
    }

    #[test]
    fn an_edit_changes_the_crate_and_its_dependents_only() {
        assert_eq!(list_changed_crates("core/src/digest.rs", LOCK_FILE), CRATES);
        assert_eq!(list_changed_crates("cann/src/job.rs", LOCK_FILE), ["cann", "pack"]);
        assert_eq!(list_changed_crates("emulator/cpp/kernel/kernel_operator.h", LOCK_FILE), ["emulator", "pack"]);
        for path in ["pack/src/release/html/style.css", "core/src/.digest.rs.swp", "pack/src/__pycache__/a.pyc"] {
            assert!(list_changed_crates(path, LOCK_FILE).is_empty(), "{path}");
        }
    }

    #[test]
    fn a_library_upgrade_changes_the_crates_whose_output_it_shapes() {
        let upgrade = |name: &str| {
            let entry = format!("name = \"{name}\"\nversion = \"");
            assert!(LOCK_FILE.contains(&entry), "{name}");
            list_changed_crates("unrelated", &LOCK_FILE.replace(&entry, &format!("{entry}1")))
        };
        assert_eq!(upgrade("zstd-sys"), ["package", "pack"]);
        assert!(upgrade("tokio").is_empty());
    }
}
