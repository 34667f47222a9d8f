//! Finds the files of an inventory, and chooses a parser for each.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use omni_core::error::Hint;
use omni_core::files;

use super::constants::EXPORT_HINT;
use super::groups::InventoryGroups;
use super::variable_files::{GROUP_VARS_DIRECTORY, HOST_VARS_DIRECTORY, load_variable_files};
use super::{ini, json, yaml};

/// What Ansible skips in an inventory directory by default, besides hidden files.
const IGNORED_NAMES: [&str; 3] = [GROUP_VARS_DIRECTORY, HOST_VARS_DIRECTORY, "vars_plugins"];
const IGNORED_SUFFIXES: [&str; 12] =
    [".pyc", ".pyo", ".swp", ".bak", "~", ".rpm", ".md", ".txt", ".rst", ".orig", ".cfg", ".retry"];

/// `path` is a file or a directory.
pub(super) fn load_groups(path: &Path) -> Result<InventoryGroups> {
    let mut groups = InventoryGroups::new(true);
    if path.is_dir() {
        for file_path in list_files(path, is_inventory_entry)? {
            add_directory_file(&file_path, &mut groups)
                .with_context(|| format!("`{}` is not valid", file_path.display()))?;
        }
        load_variable_files(path, &mut groups)?;
    } else {
        let text = read_text(path)?;
        if json::is_export(&text) {
            return json::parse(&text);
        }
        add_source(path, &text, &mut groups)?;
        load_variable_files(files::get_parent_directory(path), &mut groups)?;
    }
    groups.finalize()
}

fn is_inventory_entry(entry: &walkdir::DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy();
    let has_ignored_suffix = IGNORED_SUFFIXES.iter().any(|suffix| name.ends_with(suffix));
    entry.depth() == 0 || !(name.starts_with('.') || IGNORED_NAMES.contains(&&*name) || has_ignored_suffix)
}

fn add_directory_file(path: &Path, groups: &mut InventoryGroups) -> Result<()> {
    ensure!(
        path.extension().is_none_or(|extension| extension != "ini"),
        anyhow!("whether Ansible reads an `.ini` file in a directory depends on its version")
            .with_hint("Remove the extension, or pass this file to `--inventory`")
    );
    add_source(path, &read_text(path)?, groups)
}

fn add_source(path: &Path, text: &str, groups: &mut InventoryGroups) -> Result<()> {
    let is_script = text.starts_with("#!") && fs_err::metadata(path)?.permissions().mode() & 0o111 != 0;
    let is_toml = path.extension().is_some_and(|extension| extension == "toml");
    ensure!(
        !is_script && !is_toml && !text.starts_with("$ANSIBLE_VAULT"),
        anyhow!("only Ansible reads a script, TOML or an encrypted inventory").with_hint(EXPORT_HINT)
    );
    if yaml::is_yaml(text) { yaml::parse(text, groups) } else { ini::parse(text, groups) }
}

/// The files at or below `root`, depth first and sorted by name, as Ansible reads them.
pub(super) fn list_files(root: &Path, is_included: impl Fn(&walkdir::DirEntry) -> bool) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in
        walkdir::WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_included)
    {
        let entry = entry?;
        paths.extend(entry.file_type().is_file().then(|| entry.into_path()));
    }
    Ok(paths)
}

/// A comment may have any encoding. The parsers reject U+FFFD in what they use.
pub(super) fn read_text(path: &Path) -> Result<String> {
    let bytes = fs_err::read(path)?;
    ensure!(!bytes.contains(&0), "it is not UTF-8 text; save it as UTF-8");
    Ok(String::from_utf8_lossy(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes)).into_owned())
}
