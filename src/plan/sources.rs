//! The workspace's source files, each read once, and the headers that they may include.
//!
//! Every `#include` is followed whatever the `#if`s around it, and in every directory where it could be found. So a
//! new file that shadows a header changes the key, and a header that the scan misses is an error.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, ensure};
use omni_exec::{Blob, DEPENDENCY_FILE, InputTree};

use super::includes::{HeaderName, IncludeScan, render_directives, scan_includes};
use super::macro_includes::MacroIncludes;
use super::staging::{generate_forwarding_header, list_staged_paths};
use crate::workspace::{SourceRoots, join_source_path};

/// Makes the compiler list the headers that it read, apart from the system's, for the executor to check.
pub(crate) const DEPENDENCY_FLAGS: [&str; 3] = ["-MMD", "-MF", DEPENDENCY_FILE];

/// The pseudo-path of the directives rendered from compiler options, which resolve from the source root.
const COMMAND_LINE: &str = "<command line>";

pub struct SourceCache {
    roots: SourceRoots,
    files: Mutex<HashMap<String, Option<Arc<ScannedSource>>>>,
    /// Cached by entries, include directories and options, which all cells and binaries of an operator share.
    closures: Mutex<HashMap<[Vec<String>; 3], Arc<InputTree>>>,
}

struct ScannedSource {
    blob: Blob,
    scan: IncludeScan,
}

/// The state of one traversal of includes.
#[derive(Default)]
struct IncludeTraversal {
    files: BTreeMap<String, Blob>,
    pending_paths: Vec<String>,
    /// By source path: includes that resolve to it in an action, and to no file in the real tree.
    unreachable_paths: BTreeMap<String, String>,
    staged_directories: Vec<String>,
    forwarding_headers: BTreeMap<String, Blob>,
}

impl SourceCache {
    pub fn new(roots: SourceRoots) -> Self {
        Self { roots, files: Mutex::default(), closures: Mutex::default() }
    }

    pub fn read_file(&self, path: &str) -> Result<Blob> {
        Ok(self
            .load(path)?
            .with_context(|| format!("`{}` does not exist", self.get_real_path(path).display()))?
            .blob
            .clone())
    }

    pub(crate) fn has_file(&self, path: &str) -> bool {
        self.load(path).is_ok_and(|source| source.is_some())
    }

    /// Adds a file that is not on disk.
    pub(crate) fn add_generated_file(&self, path: &str, text: String) {
        let source = ScannedSource { scan: scan_includes(text.as_bytes()), blob: Blob::new(text) };
        self.files.lock().expect("no panic while loading").insert(path.into(), Some(Arc::new(source)));
    }

    /// The header names that the file `path` includes literally, each with whether it is quoted; `None` if there is
    /// no such file.
    pub(crate) fn list_includes(&self, path: &str) -> Result<Option<Vec<(String, bool)>>> {
        let describe_include = |include: &HeaderName| (include.name().into(), matches!(include, HeaderName::Quoted(_)));
        Ok(self.load(path)?.map(|source| source.scan.includes.iter().map(describe_include).collect()))
    }

    /// Returns the file system path of the source path `path`.
    pub(crate) fn get_real_path(&self, path: &str) -> PathBuf {
        self.roots.get_real_path(path)
    }

    /// `entries` and every file of the workspace that they may include, as an input for the path `""`.
    pub(crate) fn collect_include_closure(
        &self,
        entries: &[impl AsRef<str>],
        include_dirs: &[String],
    ) -> Result<Arc<InputTree>> {
        self.collect_inputs(entries, include_dirs, &[])
    }

    /// [`Self::collect_include_closure`], with the headers that normalized compiler `options` name.
    pub(crate) fn collect_inputs(
        &self,
        entries: &[impl AsRef<str>],
        include_dirs: &[String],
        options: &[String],
    ) -> Result<Arc<InputTree>> {
        let entries = entries.iter().map(|entry| entry.as_ref().to_owned()).collect();
        let key = [entries, include_dirs.to_vec(), options.to_vec()];
        let mut closures = self.closures.lock().expect("no panic while following includes");
        if let Some(cached_value) = closures.get(&key) {
            return Ok(cached_value.clone());
        }
        let tree = self.follow_includes(&key[0], include_dirs, &render_directives(options))?;
        closures.insert(key, tree.clone());
        Ok(tree)
    }

    fn follow_includes(&self, entries: &[String], include_dirs: &[String], directives: &str) -> Result<Arc<InputTree>> {
        entries.iter().try_for_each(|entry| self.read_file(entry).map(drop))?;
        let mut traversal = IncludeTraversal { pending_paths: entries.to_vec(), ..IncludeTraversal::default() };
        let staged_directories = entries.iter().filter_map(|entry| self.roots.staged_directories.get(entry));
        traversal.staged_directories.extend(staged_directories.flatten().cloned());
        let IncludeScan { includes, mut has_macro_operand } = scan_includes(directives.as_bytes());
        for include in &includes {
            self.resolve_include(COMMAND_LINE, include, include_dirs, &mut traversal)?;
        }
        let (mut macros, mut parsed_paths) = (MacroIncludes::default(), BTreeSet::new());
        macros.add_file(COMMAND_LINE, directives.as_bytes());
        while !traversal.pending_paths.is_empty() {
            while let Some(path) = traversal.pending_paths.pop() {
                let Some(source) = self.load(&path)?.filter(|_| !traversal.files.contains_key(&path)) else { continue };
                traversal.files.insert(path.clone(), source.blob.clone());
                has_macro_operand |= source.scan.has_macro_operand;
                for include in &source.scan.includes {
                    self.resolve_include(&path, include, include_dirs, &mut traversal)?;
                }
            }
            let parsed_count = parsed_paths.len();
            for (path, blob) in traversal.files.iter().filter(|_| has_macro_operand) {
                if parsed_paths.insert(path.clone()) {
                    macros.add_file(path, &blob.bytes);
                }
            }
            if parsed_paths.len() > parsed_count {
                for (path, include) in macros.resolve_includes()? {
                    self.resolve_include(&path, &include, include_dirs, &mut traversal)?;
                }
            }
        }
        for (path, description) in &traversal.unreachable_paths {
            ensure!(
                !traversal.files.contains_key(path),
                "{description} through a symbolic link, which is not `{path}`"
            );
        }
        traversal.files.extend(traversal.forwarding_headers);
        Ok(InputTree::new(traversal.files))
    }

    /// Adds each file that `include`, in the file `path`, may resolve to.
    fn resolve_include(
        &self,
        path: &str,
        include: &HeaderName,
        include_dirs: &[String],
        traversal: &mut IncludeTraversal,
    ) -> Result<()> {
        let name = include.name();
        ensure!(
            !(name.starts_with('/') && Path::new(name).is_file()),
            "`{path}` includes `{name}` by its absolute path, which the cache cannot track; \
             name its directory in `[sources.libraries]` of omni-pack.toml"
        );
        let including_directory = matches!(include, HeaderName::Quoted(_))
            .then(|| path.rsplit_once('/').map_or("", |(directory, _)| directory));
        let directories = include_dirs.iter().map(String::as_str).filter(|directory| !directory.starts_with("${"));
        let directories = including_directory.into_iter().chain(directories);
        if !name.split('/').any(|component| component == "..") {
            traversal.pending_paths.extend(directories.filter_map(|directory| join_source_path(directory, name)));
            return Ok(());
        }
        // An action's directory has no symbolic links and ends at the source root, so `..` may resolve differently.
        let mut is_first_match = true;
        for directory in directories.clone() {
            let (real_path, source_path) =
                (self.get_real_path(directory).join(name), join_source_path(directory, name));
            let mut traversed_dirs = name.match_indices("..").map(|(offset, _)| &name[..offset]);
            if !real_path.is_file() {
                if is_first_match && traversed_dirs.all(|prefix| self.get_real_path(directory).join(prefix).is_dir()) {
                    traversal.unreachable_paths.extend(source_path.zip(Some(format!("`{path}` includes `{name}`"))));
                }
                continue;
            }
            let source = source_path.as_deref().map(|path| self.load(path)).transpose()?.flatten();
            let real_bytes = fs_err::read(&real_path)?;
            if source.is_some_and(|source| *source.blob.bytes == *real_bytes) {
                // The compiler reaches `dir/../x.h` only through a `directory` that exists.
                let markers =
                    traversed_dirs.filter_map(|prefix| join_source_path(directory, &format!("{prefix}.keep")));
                traversal.files.extend(markers.map(|marker| (marker, Blob::new(""))));
                traversal.pending_paths.extend(source_path);
            } else {
                ensure!(
                    !is_first_match,
                    "`{path}` includes `{name}`, which is `{}`: its `..` leaves the source root, a library or a \
                     symbolic link; name the header's directory in `[sources.libraries]` or `include_dirs`, and \
                     include it without `..`",
                    fs_err::canonicalize(&real_path)?.display()
                );
            }
            is_first_match = false;
        }
        if is_first_match && !traversal.staged_directories.is_empty() {
            let header_path = directories.into_iter().find_map(|directory| join_source_path(directory, name));
            for target in list_staged_paths(name, &traversal.staged_directories, include_dirs) {
                if let (Some(header_path), Some(_)) = (&header_path, self.load(&target)?) {
                    let header = Blob::new(generate_forwarding_header(header_path, &target));
                    traversal.forwarding_headers.insert(header_path.clone(), header);
                    traversal.pending_paths.push(target);
                    break;
                }
            }
        }
        Ok(())
    }

    fn load(&self, path: &str) -> Result<Option<Arc<ScannedSource>>> {
        let mut files = self.files.lock().expect("no panic while loading");
        if let Some(cached_value) = files.get(path) {
            return Ok(cached_value.clone());
        }
        let source = match fs_err::read(self.get_real_path(path)) {
            Ok(bytes) => Some(Arc::new(ScannedSource { scan: scan_includes(&bytes), blob: Blob::new(bytes) })),
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::NotFound
                        | ErrorKind::NotADirectory
                        | ErrorKind::IsADirectory
                        | ErrorKind::InvalidFilename
                ) =>
            {
                None
            }
            Err(error) => return Err(error.into()),
        };
        files.insert(path.to_owned(), source.clone());
        Ok(source)
    }
}
