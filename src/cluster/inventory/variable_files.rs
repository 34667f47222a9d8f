//! The `group_vars/` and `host_vars/` directories of an inventory.

use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use omni_core::error::Hint;

use super::constants::EXPORT_HINT;
use super::groups::InventoryGroups;
use super::variables::InventoryVariables;
use super::{sources, yaml};

pub(super) const GROUP_VARS_DIRECTORY: &str = "group_vars";
pub(super) const HOST_VARS_DIRECTORY: &str = "host_vars";
/// In the order in which Ansible tries them, after the name without an extension.
const EXTENSIONS: [&str; 3] = ["yml", "yaml", "json"];

pub(super) fn load_variable_files(inventory_directory: &Path, groups: &mut InventoryGroups) -> Result<()> {
    let [group_directory, host_directory] =
        [GROUP_VARS_DIRECTORY, HOST_VARS_DIRECTORY].map(|name| inventory_directory.join(name));
    let (group_members, host_members) = groups.get_members_mut();
    for (directory, members) in [(group_directory, group_members), (host_directory, host_members)] {
        if directory.is_dir() {
            for (name, member) in members.iter_mut().filter(|(name, _)| !name.contains('/')) {
                member.file_variables = load_member_variables(&directory, name)?;
            }
        }
    }
    Ok(())
}

/// Reads the first of `name`, `name.yml`, `name.yaml` and `name.json` that exists, which may be a directory.
fn load_member_variables(directory: &Path, name: &str) -> Result<InventoryVariables> {
    let mut member_variables = InventoryVariables::new();
    let file_names = [name.to_owned()].into_iter().chain(EXTENSIONS.map(|extension| format!("{name}.{extension}")));
    let Some(root) = file_names.map(|file_name| directory.join(file_name)).find(|path| path.exists()) else {
        return Ok(member_variables);
    };
    let is_included = |entry: &walkdir::DirEntry| {
        let has_valid_extension = entry.path().extension().is_none_or(|extension| {
            entry.file_type().is_file() && EXTENSIONS.iter().any(|valid_extension| extension == *valid_extension)
        });
        let file_name = entry.file_name().to_string_lossy();
        entry.depth() == 0 || (has_valid_extension && !file_name.starts_with('.') && !file_name.ends_with('~'))
    };
    for path in sources::list_files(&root, is_included)? {
        member_variables.extend(load_file(&path).with_context(|| format!("`{}` is not valid", path.display()))?);
    }
    Ok(member_variables)
}

fn load_file(path: &Path) -> Result<InventoryVariables> {
    let text = sources::read_text(path)?;
    ensure!(
        !text.starts_with("$ANSIBLE_VAULT"),
        anyhow!("it is encrypted, and may set connection variables").with_hint(EXPORT_HINT)
    );
    yaml::convert_variables(&yaml::parse_document(&text)?)
}
