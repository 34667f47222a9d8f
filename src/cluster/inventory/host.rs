//! One node, and the inventory variables that describe it.

use std::num::NonZeroU16;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;

use super::deployer;
use super::variables::{
    ADDRESS, ARGUMENTS, BECOME, BECOME_USER, CACHE_PATH, COMMON_ARGUMENTS, CONNECTION, EXTRA_ARGUMENTS, INSTALL_PATH,
    InventoryVariables, KEY, PORT, TIMEOUT, USER, validate_variables,
};

/// For a field that is `None`, the user's ssh configuration or the node supplies the default.
#[derive(Debug, Clone, Serialize)]
pub struct InventoryHost {
    /// The name in the inventory and in reports. May be any text.
    pub name: String,
    pub address: String,
    pub port: Option<NonZeroU16>,
    pub user: Option<String>,
    #[serde(rename = "key")]
    pub key_path: Option<PathBuf>,
    pub ssh_arguments: Vec<String>,
    /// Whether the host is the controller, which needs no ssh.
    #[serde(rename = "local")]
    pub is_local: bool,
    /// The user to become through `sudo`.
    #[serde(rename = "sudo")]
    pub sudo_user: Option<String>,
    pub install_path: Option<PathBuf>,
    /// The directory in which the node caches the node program.
    pub cache_path: Option<PathBuf>,
}

impl InventoryHost {
    pub(super) fn new(name: &str, variables: &InventoryVariables) -> Result<Self> {
        ensure!(
            !name.is_empty() && !name.contains(char::is_control),
            "its name is empty or contains a control character"
        );
        let get_value = |keys: &[&str]| keys.iter().find_map(|key| variables.get(*key)).map(String::as_str);
        let is_local = matches!(get_value(CONNECTION), Some("local" | "ansible.builtin.local"));
        let uses_become = parse_boolean(get_value(BECOME).unwrap_or("no"));
        validate_variables(variables, !is_local, matches!(uses_become, Ok(true)))?;
        deployer::reject_cann_prefix(variables)?;
        match get_value(CONNECTION).filter(|_| !is_local) {
            None | Some("ssh" | "smart" | "paramiko" | "paramiko_ssh" | "ansible.builtin.ssh") => {}
            Some(connection_type) => bail!("`ansible_connection={connection_type}` is neither `ssh` nor `local`"),
        }
        let sudo_user = uses_become?.then(|| get_value(BECOME_USER).unwrap_or("root"));
        let destination = if is_local { "localhost" } else { get_value(ADDRESS).unwrap_or(name) };
        let (login, address) =
            destination.rsplit_once('@').map_or((None, destination), |(user, address_part)| (Some(user), address_part));
        ensure!(
            !deployer::is_address_range(address),
            "`{address}` is an address range of ascend-deployer, which is valid only as the first word of an INI line"
        );
        let parse_port = |text: &str| text.parse().ok().with_context(|| format!("`{text}` is not a port"));
        let mut ssh_arguments = Vec::new();
        for keys in [ARGUMENTS, COMMON_ARGUMENTS, EXTRA_ARGUMENTS] {
            let words = shlex::split(get_value(keys).unwrap_or_default());
            ssh_arguments.extend(words.context("a quote in its ssh arguments is not closed")?);
        }
        if let Some(text) = get_value(TIMEOUT) {
            let seconds: u32 = text.parse().ok().with_context(|| format!("the timeout `{text}` is not an integer"))?;
            ssh_arguments.extend(["-o".into(), format!("ConnectTimeout={seconds}")]);
        }
        Ok(Self {
            name: name.into(),
            address: validate_shell_word(address, "address")?,
            port: get_value(PORT).map(parse_port).transpose()?,
            user: get_value(USER).or(login).map(|user| validate_shell_word(user, "user")).transpose()?,
            key_path: get_value(KEY).filter(|path| !path.is_empty()).map(PathBuf::from),
            ssh_arguments,
            is_local,
            sudo_user: sudo_user.map(|user| validate_shell_word(user, "user")).transpose()?,
            install_path: get_value(INSTALL_PATH).map(parse_absolute_path).transpose()?,
            cache_path: get_value(CACHE_PATH).map(parse_absolute_path).transpose()?,
        })
    }
}

/// ssh pastes addresses and users into the shell commands of `ProxyCommand` and `Match exec`, unquoted.
fn validate_shell_word(text: &str, field_name: &str) -> Result<String> {
    let is_safe = text.chars().all(|c| c.is_ascii_alphanumeric() || "._-:%@+".contains(c));
    ensure!(
        is_safe && !text.is_empty() && !text.starts_with('-'),
        "the {field_name} {text:?} may contain only letters, digits and `._-:%@+`, and not start with `-`"
    );
    Ok(text.into())
}

fn parse_absolute_path(path: &str) -> Result<PathBuf> {
    ensure!(path.starts_with('/') && !path.contains(char::is_control), "{path:?} is not an absolute path on one line");
    Ok(path.into())
}

fn parse_boolean(text: &str) -> Result<bool> {
    match text.to_lowercase().as_str() {
        "true" | "yes" | "on" | "y" | "t" | "1" => Ok(true),
        "false" | "no" | "off" | "n" | "f" | "0" => Ok(false),
        _ => bail!("`ansible_become={text}` is neither true nor false"),
    }
}
