//! The files of a repository in which its PyTorch bindings may be.

use std::path::{Path, PathBuf};

use anyhow::Result;

/// Build outputs, installed packages and vendored projects.
const SKIPPED_DIRECTORIES: [&str; 6] = ["build", "build_out", "dist", "node_modules", "site-packages", "third_party"];
const CPP_EXTENSIONS: [&str; 5] = ["cpp", "cc", "cxx", "h", "hpp"];

#[derive(Default)]
pub(super) struct RepositoryFiles {
    pub root: PathBuf,
    pub setup_scripts: Vec<PathBuf>,
    /// The directories of top-level Python packages.
    pub packages: Vec<PathBuf>,
    pub cpp_files: Vec<PathBuf>,
}

impl RepositoryFiles {
    /// Searches the Git work tree that contains `source_root`, or else `source_root` itself.
    pub fn find(source_root: &Path) -> Result<Self> {
        let source_root = fs_err::canonicalize(source_root)?;
        let root = source_root.ancestors().find(|directory| directory.join(".git").exists()).unwrap_or(&source_root);
        let is_searched = |entry: &walkdir::DirEntry| {
            let is_allowed = |name: &str| !name.starts_with('.') && !SKIPPED_DIRECTORIES.contains(&name);
            entry.depth() == 0 || entry.file_name().to_str().is_some_and(is_allowed)
        };
        let mut files = Self { root: root.into(), ..Self::default() };
        // An unreadable directory holds nothing that the tests could use.
        for entry in walkdir::WalkDir::new(root).sort_by_file_name().into_iter().filter_entry(is_searched).flatten() {
            let (path, directory) = (entry.path(), omni_core::files::get_parent_directory(entry.path()));
            if entry.file_name() == "setup.py" {
                files.setup_scripts.push(path.into());
            } else if entry.file_name() == "__init__.py" && !directory.with_file_name("__init__.py").exists() {
                files.packages.push(directory.into());
            } else if CPP_EXTENSIONS.iter().any(|extension| path.extension() == Some(extension.as_ref())) {
                files.cpp_files.push(path.into());
            }
        }
        Ok(files)
    }
}
