//! Loads the nodes and their connection settings from an Ansible inventory, or a plain list of hosts.

mod constants;
mod deployer;
mod groups;
mod host;
mod ini;
mod ini_values;
mod json;
mod limit;
mod pattern;
mod sources;
mod variable_files;
mod variables;
mod yaml;

use std::path::Path;

use anyhow::{Context, Result, ensure};
use groups::InventoryGroups;
pub use host::InventoryHost;
use omni_core::error::UsageError;

/// The hosts of the inventory file or directory `path`, in its order. `limits` holds the `--limit` argument, if there is one.
pub fn load(path: &Path, limits: &[String]) -> Result<Vec<InventoryHost>> {
    // Ansible would ignore all but the last.
    ensure!(limits.len() <= 1, UsageError("`--limit` is given more than once; join the patterns with commas".into()));
    let read_hosts = || select_hosts(&sources::load_groups(path)?, limits.first());
    read_hosts().with_context(|| format!("Failed to read the inventory `{}`", path.display()))
}

fn select_hosts(groups: &InventoryGroups, limit: Option<&String>) -> Result<Vec<InventoryHost>> {
    ensure!(groups.host_names().next().is_some(), "it contains no host");
    let selected_names = limit.map(|limit| limit::select_hosts(groups, limit)).transpose()?;
    let create_host = |name| {
        InventoryHost::new(name, &groups.resolve_variables(name))
            .with_context(|| format!("the host {name:?} is not valid"))
    };
    groups
        .host_names()
        .filter(|name| selected_names.as_ref().is_none_or(|selected_names| selected_names.contains(name)))
        .map(create_host)
        .collect()
}
