//! The installer's checks by name, and the set of them that `--force` overrides.

use std::str::FromStr;

use anyhow::{Context, Error, Result, ensure};
use serde::{Deserialize, Serialize};

/// A reason to refuse. The install's receipt records each one that `--force` overrode.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum InstallCheck {
    Emulated,
    Soc,
    Cann,
    Arch,
    Glibc,
    Libstdcxx,
    KernelPath,
    AicpuName,
    Partial,
    InUse,
    Damaged,
}

impl InstallCheck {
    /// The checks that `--force` can override.
    pub(crate) const FORCEABLE: [Self; 10] = [
        Self::Soc,
        Self::Cann,
        Self::Arch,
        Self::Glibc,
        Self::Libstdcxx,
        Self::KernelPath,
        Self::AicpuName,
        Self::Partial,
        Self::InUse,
        Self::Damaged,
    ];
}

/// The name in receipts and in `--force=CHECK`.
impl std::fmt::Display for InstallCheck {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// A subset of [`InstallCheck::FORCEABLE`]; the default is empty. Parses from `all`, or from comma-separated check names.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "Vec<InstallCheck>", from = "Vec<InstallCheck>")]
pub struct ForcedChecks {
    mask: u32,
    /// Local to a process: it is neither parsed nor serialized.
    is_in_use_deferred: bool,
}

impl ForcedChecks {
    /// The set for a `--force` with no value.
    pub fn all() -> Self {
        Self::from_iter(InstallCheck::FORCEABLE)
    }

    /// Adds `check`, unless it is not forceable.
    #[must_use]
    pub fn with(self, check: InstallCheck) -> Self {
        Self { mask: self.mask | (u32::from(InstallCheck::FORCEABLE.contains(&check)) << check as u32), ..self }
    }

    /// Skips the check `in_use` without recording an override, for a step after which the caller runs that check.
    #[must_use]
    pub(crate) fn with_in_use_deferred(self) -> Self {
        Self { is_in_use_deferred: !self.contains(InstallCheck::InUse), ..self }
    }

    pub(super) fn is_in_use_deferred(self) -> bool {
        self.is_in_use_deferred
    }

    pub fn contains(self, check: InstallCheck) -> bool {
        self.mask & (1 << check as u32) != 0
    }

    pub fn iter(self) -> impl Iterator<Item = InstallCheck> {
        InstallCheck::FORCEABLE.into_iter().filter(move |check| self.contains(*check))
    }
}

impl FromIterator<InstallCheck> for ForcedChecks {
    fn from_iter<I: IntoIterator<Item = InstallCheck>>(checks: I) -> Self {
        checks.into_iter().fold(Self::default(), Self::with)
    }
}

impl From<Vec<InstallCheck>> for ForcedChecks {
    fn from(checks: Vec<InstallCheck>) -> Self {
        Self::from_iter(checks)
    }
}

impl From<ForcedChecks> for Vec<InstallCheck> {
    fn from(checks: ForcedChecks) -> Self {
        checks.iter().collect()
    }
}

impl FromStr for ForcedChecks {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if text == "all" {
            return Ok(Self::all());
        }
        let parse_check = |name: &str| {
            ensure!(name != InstallCheck::Emulated.to_string(), "the check `{name}` cannot be overridden");
            let check = InstallCheck::FORCEABLE.into_iter().find(|check| check.to_string() == name);
            check.with_context(|| format!("`{name}` is not a check; expected one of {}", Self::all()))
        };
        text.split(',').map(parse_check).collect()
    }
}

/// The value of `--force=`.
impl std::fmt::Display for ForcedChecks {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(&self.iter().map(|check| check.to_string()).collect::<Vec<_>>().join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_subset_round_trips_through_text_and_json() {
        for selection in 1..1u32 << InstallCheck::FORCEABLE.len() {
            let selected_checks =
                InstallCheck::FORCEABLE.into_iter().enumerate().filter(|(index, _)| (selection >> index) & 1 == 1);
            let expected: Vec<InstallCheck> = selected_checks.map(|(_, check)| check).collect();
            let checks = ForcedChecks::from(expected.clone());
            assert_eq!(Vec::from(checks), expected);
            assert_eq!(checks.to_string().parse::<ForcedChecks>().unwrap(), checks);
            assert_eq!(serde_json::from_value::<ForcedChecks>(serde_json::json!(checks)).unwrap(), checks);
        }
    }

    #[test]
    fn unknown_and_unforceable_checks_are_rejected() {
        for text in ["", "soc,", "SOC", "signature", "emulated", "soc,all"] {
            assert!(text.parse::<ForcedChecks>().is_err(), "{text}");
        }
        assert!(!ForcedChecks::all().with(InstallCheck::Emulated).contains(InstallCheck::Emulated));
    }
}
