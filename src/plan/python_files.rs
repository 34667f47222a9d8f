//! The files that go with a Python reference: the modules that it imports, and the data files that they name.
//!
//! The cases file is published, so it takes no other file of the reference's directory.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use anyhow::{Result, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use glob::Pattern;
use omni_core::files;
use omni_exec::Blob;
use regex_lite::Regex;

use super::sources::SourceCache;
use crate::workspace::join_source_path;

/// Begins the key of a file that is not UTF-8, whose value is then Base64. No source path is absolute.
const BINARY_PREFIX: &str = "/base64/";
const MAX_TOTAL_BYTES: u64 = 256 << 20;
/// Ends the search in a cycle of symbolic links.
const MAX_DEPTH: usize = 16;

static IMPORT_STATEMENT: LazyLock<Regex> = LazyLock::new(|| compile_regex(r"(?m)^.*import(\s*\([^)]*\)|\\\r?\n|.)*"));
static STRING_LITERAL: LazyLock<Regex> = LazyLock::new(|| compile_regex(r#""[^"\n]+"|'[^'\n]+'"#));
static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| compile_regex(r"(\{[^}]*\}|%\d*[sd]|\*)+"));
static EXTENSION: LazyLock<Regex> = LazyLock::new(|| compile_regex(r"\.\w+$"));

fn compile_regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is a valid constant")
}

/// The `files` of the reference `entry`, for the cases file.
pub fn collect_files(sources: &SourceCache, entry: &str) -> Result<BTreeMap<String, String>> {
    // A reference in another encoding gets an error that names it.
    files::read_text(&sources.get_real_path(entry))?;
    let entry_directory = get_parent(entry);
    let (mut collected_files, mut visited_paths, mut pending_paths) =
        (BTreeMap::new(), BTreeSet::new(), vec![entry.to_owned()]);
    let mut total_bytes = 0;
    while let Some(path) = pending_paths.pop() {
        if !visited_paths.insert(path.clone()) {
            continue;
        }
        total_bytes += fs_err::metadata(sources.get_real_path(&path))?.len();
        ensure!(
            total_bytes <= MAX_TOTAL_BYTES,
            "the files that `{entry}` names exceed {} MiB with `{path}`",
            MAX_TOTAL_BYTES >> 20
        );
        let bytes = fs_err::read(sources.get_real_path(&path))?;
        if path.ends_with(".py") {
            let references = ModuleReferences::parse(&String::from_utf8_lossy(&bytes));
            for directory in BTreeSet::from([entry_directory, get_parent(&path)]) {
                pending_paths.extend(references.find_files(sources, directory, 0)?);
                let named_paths = references.paths.iter().filter_map(|name| join_source_path(directory, name));
                pending_paths.extend(named_paths.filter(|path| sources.get_real_path(path).is_file()));
            }
        }
        match String::from_utf8(bytes) {
            Ok(text) => collected_files.insert(path, text),
            Err(error) => {
                collected_files.insert(format!("{BINARY_PREFIX}{path}"), BASE64_STANDARD.encode(error.as_bytes()))
            }
        };
    }
    Ok(collected_files)
}

/// The contents of a reference's `files`, by source path.
pub(crate) fn decode_files(files: &BTreeMap<String, String>) -> Result<BTreeMap<String, Blob>> {
    let decode_file = |(key, text): (&String, &String)| match key.strip_prefix(BINARY_PREFIX) {
        Some(path) => Ok((path.to_owned(), Blob::new(BASE64_STANDARD.decode(text)?))),
        None => Ok((key.clone(), Blob::new(text.as_str()))),
    };
    files.iter().map(decode_file).collect()
}

fn get_parent(path: &str) -> &str {
    path.rsplit_once('/').map_or(".", |(directory, _)| directory)
}

/// The modules and paths that one Python module may reference.
struct ModuleReferences {
    /// The words of its import statements.
    modules: BTreeSet<String>,
    /// Its string literals.
    paths: BTreeSet<String>,
    /// The components of `paths` that have a placeholder or wildcard and an extension, such as `table_{dtype}.npy`.
    patterns: Vec<Pattern>,
}

impl ModuleReferences {
    fn parse(text: &str) -> Self {
        let statements = IMPORT_STATEMENT.find_iter(text).map(|statement| statement.as_str());
        let identifiers = statements
            .flat_map(|statement| statement.split(|character: char| !character.is_alphanumeric() && character != '_'));
        let literals = STRING_LITERAL.find_iter(text).map(|literal| &text[literal.start() + 1..literal.end() - 1]);
        let paths: BTreeSet<String> = literals.map(String::from).collect();
        let components = paths.iter().flat_map(|path| path.split('/'));
        let globs = components.filter(|name| EXTENSION.is_match(name) && !name.ends_with(".py")).map(|name| {
            // `name + ".npy"`
            let name = if name.starts_with('.') { format!("*{name}") } else { name.into() };
            PLACEHOLDER.replace_all(&name, "*").into_owned()
        });
        let patterns = globs.filter(|glob| glob.contains('*')).filter_map(|glob| Pattern::new(&glob).ok()).collect();
        Self { modules: identifiers.map(String::from).collect(), paths, patterns }
    }

    fn has_component(&self, name: &str) -> bool {
        self.paths.iter().any(|path| path.split('/').any(|component| component == name))
    }

    /// The files in `directory` that are named, and those in its named subdirectories.
    fn find_files(&self, sources: &SourceCache, directory: &str, depth: usize) -> Result<Vec<String>> {
        let mut matching_paths = Vec::new();
        for (name, path) in list_directory(sources, directory, depth)? {
            if sources.get_real_path(&path).is_file() {
                let is_module = name.strip_suffix(".py").is_some_and(|stem| self.modules.contains(stem));
                let is_match = self.patterns.iter().any(|pattern| pattern.matches(&name));
                matching_paths.extend((is_module || is_match || self.has_component(&name)).then_some(path));
            } else if self.modules.contains(&name) || self.has_component(&name) {
                let named_files = self.find_files(sources, &path, depth + 1)?;
                let is_package =
                    self.modules.contains(&name) && sources.get_real_path(&path).join("__init__.py").is_file();
                // A module that names a directory, and no file in it, lists the directory.
                let is_listed = named_files.is_empty() && !self.modules.contains(&name);
                if is_package || is_listed {
                    let all_files = list_recursively(sources, &path, depth + 1)?;
                    matching_paths.extend(all_files.into_iter().filter(|path| is_listed || path.ends_with(".py")));
                }
                matching_paths.extend(named_files);
            }
        }
        Ok(matching_paths)
    }
}

/// The name and source path of each entry of `directory` that is not hidden or bytecode.
fn list_directory(sources: &SourceCache, directory: &str, depth: usize) -> Result<Vec<(String, String)>> {
    let mut entries = Vec::new();
    if depth < MAX_DEPTH && sources.get_real_path(directory).is_dir() {
        for entry in fs_err::read_dir(sources.get_real_path(directory))? {
            let name = entry?.file_name().into_string().ok();
            let name = name.filter(|name| !name.starts_with('.') && name != "__pycache__");
            entries.extend(name.and_then(|name| join_source_path(directory, &name).map(|path| (name, path))));
        }
    }
    Ok(entries)
}

fn list_recursively(sources: &SourceCache, directory: &str, depth: usize) -> Result<Vec<String>> {
    let mut matching_paths = Vec::new();
    for (_, path) in list_directory(sources, directory, depth)? {
        matching_paths.extend(list_recursively(sources, &path, depth + 1)?);
        matching_paths.extend(sources.get_real_path(&path).is_file().then_some(path));
    }
    Ok(matching_paths)
}
