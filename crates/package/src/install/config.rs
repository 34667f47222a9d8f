//! `vendors/config.ini`. CANN has six parsers for it, and one line with no blank, comment or CR is all they agree on.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use omni_core::files;

pub(super) fn get_config_path(vendors_directory: &Path) -> PathBuf {
    vendors_directory.join("config.ini")
}

/// The vendors in `config.ini`. Accepts a BOM, any line ending, quotes, whitespace and comments.
pub(super) fn read(vendors_directory: &Path) -> Result<Vec<String>> {
    let path = get_config_path(vendors_directory);
    if !path.exists() {
        return Ok(Vec::new());
    }
    parse(&files::read_text(&path)?.replace('"', " "))
        .with_context(|| format!("{} cannot be rewritten without loss", path.display()))
}

fn parse(text: &str) -> Result<Vec<String>> {
    let mut names = indexmap::IndexSet::new();
    for line in
        text.split(['\n', '\r']).filter_map(|line| line.split('#').next()).filter(|line| !line.trim().is_empty())
    {
        match line.split_once('=') {
            Some((key, list)) if key.trim().eq_ignore_ascii_case("load_priority") => {
                names.extend(list.split(',').map(str::trim));
            }
            _ => bail!("its line {:?} is not `load_priority=a,b`; correct or remove it", line.trim()),
        }
    }
    Ok(names.into_iter().filter(|name| !name.is_empty()).map(str::to_owned).collect())
}

pub(super) fn render_config(names: &[String]) -> String {
    format!("load_priority={}\n", names.join(","))
}

pub(super) fn list_registered_directories(vendors_directory: &Path) -> Vec<PathBuf> {
    read(vendors_directory).unwrap_or_default().iter().map(|name| vendors_directory.join(name)).collect()
}

/// Lists `vendor` at `position`, or not at all. The others keep their order.
pub(super) fn set_load_priority(vendors_directory: &Path, vendor: &str, position: Option<usize>) -> Result<()> {
    let mut names = read(vendors_directory)?;
    names.retain(|name| name != vendor);
    if let Some(position) = position {
        names.insert(position.min(names.len()), vendor.to_owned());
    }
    if !names.is_empty() {
        files::write_atomic(&get_config_path(vendors_directory), render_config(&names), 0o644)
    } else if get_config_path(vendors_directory).exists() {
        // An empty list makes one of the parsers raise.
        Ok(fs_err::remove_file(get_config_path(vendors_directory))?)
    } else {
        Ok(())
    }
}

pub(super) fn get_load_priority(vendors_directory: &Path, vendor: &str) -> Result<Option<usize>> {
    Ok(read(vendors_directory)?.iter().position(|name| name == vendor))
}
