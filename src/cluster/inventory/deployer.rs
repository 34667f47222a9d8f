//! Where an inventory of ascend-deployer differs from Ansible's: address ranges, and the meaning of `install_path`.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::num::NonZeroUsize;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use omni_core::error::Hint;

use super::constants::MAX_HOSTS;
use super::variables::{self, ACCOUNT_KEYS, InventoryVariables};

pub(crate) const STEP_KEY: &str = "step_len";
const CANN_ACCOUNT: &str = "HwHiAiUser";

/// Whether `text` has the form `ADDRESS-ADDRESS`, valid or not. No such text is a DNS name.
pub(crate) fn is_address_range(text: &str) -> bool {
    let is_numeric = |bound: &str| bound.chars().all(|c| c.is_ascii_digit() || ".-".contains(c));
    text.split_once('-').is_some_and(|(first, last)| {
        (first.matches('.').count() == 3 && is_numeric(text))
            || (first.parse::<IpAddr>().is_ok() && (first.contains(':') || last.contains(':')))
    })
}

/// Every `step_len`-th address from the first, and always the last.
pub(crate) fn expand_address_range(range: &str, host_variables: &InventoryVariables) -> Result<Vec<String>> {
    let bounds = range.split_once('-').and_then(|(first, last)| Some((first.parse().ok()?, last.parse().ok()?)));
    let (first, last, is_ipv4): (u128, u128, bool) = match bounds {
        Some((IpAddr::V4(first), IpAddr::V4(last))) => (first.to_bits().into(), last.to_bits().into(), true),
        Some((IpAddr::V6(first), IpAddr::V6(last))) => (first.to_bits(), last.to_bits(), false),
        _ => bail!("`{range}` is not an address range such as `10.0.0.1-10.0.0.9`"),
    };
    ensure!(first < last, "the first address of the range `{range}` must be less than the last");
    let step_text = host_variables.get(STEP_KEY).map_or("1", String::as_str);
    let step: NonZeroUsize =
        step_text.parse().ok().with_context(|| format!("`step_len={step_text}` is not a positive integer"))?;
    if let Some((key, _)) =
        host_variables.iter().find(|(key, value)| variables::is_significant(key) && value.contains('{'))
    {
        bail!("`{key}` contains an expression, which only ascend-deployer can evaluate; list each host separately");
    }
    ensure!(
        (last - first).div_ceil(step.get() as u128) < MAX_HOSTS as u128,
        "`{range}` has more than {MAX_HOSTS} hosts"
    );
    let format_address = |bits: u128| match u32::try_from(bits) {
        Ok(bits) if is_ipv4 => Ipv4Addr::from_bits(bits).to_string(),
        _ => Ipv6Addr::from_bits(bits).to_string(),
    };
    Ok((first..last).step_by(step.get()).chain([last]).map(format_address).collect())
}

/// Fails if `install_path` has ascend-deployer's meaning. No loader reads a `vendors/` directly below CANN's prefix.
pub(crate) fn reject_cann_prefix(host_variables: &InventoryVariables) -> Result<()> {
    let Some(path) = host_variables.get("install_path") else { return Ok(()) };
    let has_account =
        ACCOUNT_KEYS.iter().any(|key| host_variables.get(*key).is_some_and(|value| value == CANN_ACCOUNT));
    if !has_account && !Path::new(path).ends_with("Ascend") {
        return Ok(());
    }
    Err(anyhow!(
        "`install_path={path}` is CANN's prefix, as in ascend-deployer; omni-pack expects the directory that holds `vendors/`"
    )
    .with_hint("Use a copy of the inventory without that variable: each node then uses its CANN, or `--install-path`"))
}
