//! The limits and hints that several parsers share.

/// The maximum number of hosts in one inventory.
pub(crate) const MAX_HOSTS: usize = 100_000;

pub(crate) const EXPORT_HINT: &str =
    "`ansible-inventory -i INVENTORY --list > hosts.json` writes an inventory that omni-pack reads";
