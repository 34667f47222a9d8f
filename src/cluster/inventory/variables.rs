//! Which inventory variables are read, which are rejected, and which can be ignored.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};

pub type InventoryVariables = BTreeMap<String, String>;

// Where Ansible has two aliases, the one with precedence comes first.
pub const ADDRESS: &[&str] = &["ansible_ssh_host", "ansible_host"];
pub const PORT: &[&str] = &["ansible_ssh_port", "ansible_port"];
pub const USER: &[&str] = &["ansible_ssh_user", "ansible_user"];
pub const KEY: &[&str] = &["ansible_ssh_private_key_file", "ansible_private_key_file"];
pub(crate) const ARGUMENTS: &[&str] = &["ansible_ssh_args"];
pub(crate) const COMMON_ARGUMENTS: &[&str] = &["ansible_ssh_common_args"];
pub(crate) const EXTRA_ARGUMENTS: &[&str] = &["ansible_ssh_extra_args"];
pub(crate) const TIMEOUT: &[&str] = &["ansible_ssh_timeout", "ansible_timeout"];
pub(crate) const CONNECTION: &[&str] = &["ansible_connection"];
pub(crate) const BECOME: &[&str] = &["ansible_become"];
pub(crate) const BECOME_USER: &[&str] = &["ansible_sudo_user", "ansible_become_user"];
pub const INSTALL_PATH: &[&str] = &["install_path"];
pub(crate) const CACHE_PATH: &[&str] = &["cache_path"];
pub(crate) const GROUP_PRIORITY: &str = "ansible_group_priority";
/// The variables in which ascend-deployer names the account that owns CANN.
pub(crate) const ACCOUNT_KEYS: &[&str] = &["user", "group", "HIAI_GROUP"];

const SUPPORTED_VARIABLES: &[&[&str]] = &[
    ADDRESS,
    PORT,
    USER,
    KEY,
    ARGUMENTS,
    COMMON_ARGUMENTS,
    EXTRA_ARGUMENTS,
    TIMEOUT,
    CONNECTION,
    BECOME,
    BECOME_USER,
    INSTALL_PATH,
    CACHE_PATH,
];

/// A variable with one of these prefixes configures the login, or privilege escalation.
const LOGIN_PREFIXES: &[&str] = &["ansible_ssh_", "ansible_paramiko_", "ansible_private_key"];
const BECOME_PREFIXES: &[&str] = &["ansible_become_", "ansible_sudo_"];

/// These change neither the machine nor the account. Without a password or a known host key, a login fails.
const IGNORED_VARIABLES: &[&str] = &[
    "ansible_ssh_pass",
    "ansible_ssh_password",
    "ansible_ssh_password_mechanism",
    "ansible_become_pass",
    "ansible_become_password",
    "ansible_sudo_pass",
    "ansible_ssh_host_key_checking",
    "ansible_ssh_pipelining",
    "ansible_ssh_retries",
    "ansible_ssh_transfer_method",
    "ansible_ssh_use_tty",
    "ansible_ssh_verbosity",
];

/// The values that describe what omni-pack does in any case.
const SUPPORTED_VALUES: &[(&str, &[&str])] = &[
    ("ansible_ssh_executable", &["ssh"]),
    ("ansible_become_method", &["sudo", "ansible.builtin.sudo"]),
    ("ansible_become_exe", &["sudo"]),
    ("ansible_sudo_exe", &["sudo"]),
    ("ansible_become_flags", &["-H -S -n"]),
    ("ansible_sudo_flags", &["-H -S -n"]),
];

const MAX_VALUE_BYTES: usize = 4096;

/// Whether the variable is supported or rejected, and so must not be skipped.
pub(crate) fn is_significant(key: &str) -> bool {
    is_supported(key) || has_prefix(key, LOGIN_PREFIXES) || has_prefix(key, BECOME_PREFIXES)
}

/// Whether a parser must keep the variable for [`validate_variables`] or for a host.
pub(crate) fn is_relevant(key: &str) -> bool {
    is_significant(key) || is_supported(&normalize_key(key)) || key == GROUP_PRIORITY || ACCOUNT_KEYS.contains(&key)
}

fn is_supported(key: &str) -> bool {
    SUPPORTED_VARIABLES.iter().any(|aliases| aliases.contains(&key))
}

fn has_prefix(key: &str, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| key.starts_with(prefix)) && !IGNORED_VARIABLES.contains(&key)
}

fn normalize_key(key: &str) -> String {
    key.to_lowercase().replace('-', "_")
}

/// A range or a group copies each value to all its hosts.
pub(crate) fn validate_length(key: &str, value: &str) -> Result<()> {
    ensure!(value.len() <= MAX_VALUE_BYTES, "the value of `{key}` is longer than {MAX_VALUE_BYTES} bytes");
    Ok(())
}

/// Rejects the variables of one host that would have another effect in Ansible than here.
pub(crate) fn validate_variables(variables: &InventoryVariables, uses_ssh: bool, uses_become: bool) -> Result<()> {
    for (key, value) in variables {
        if is_supported(key) {
            let is_template = ["{{", "{%", "{#"].iter().any(|delimiter| value.contains(delimiter));
            ensure!(!is_template, "`{key}` contains a template, which only Ansible can render; use a literal value");
        } else if is_supported(&normalize_key(key)) {
            bail!("`{key}` would have no effect; write `{}`", normalize_key(key));
        } else if (uses_ssh && has_prefix(key, LOGIN_PREFIXES)) || (uses_become && has_prefix(key, BECOME_PREFIXES)) {
            let Some((_, values)) = SUPPORTED_VALUES.iter().find(|(name, _)| name == key) else {
                bail!("the connection variable `{key}` is not supported");
            };
            ensure!(values.contains(&value.as_str()), "`{key}={value}` is not supported; only `{}` is", values[0]);
        }
    }
    Ok(())
}
