//! `[channels.<name>]` of `omni-pack.toml`. The comments on [`ChannelSpec`] are the editor's help text.

use std::num::NonZeroU16;

use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A channel's repository and release policy.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ChannelSpec {
    /// A directory relative to the workspace, or `s3://bucket/prefix`. `--repo` overrides it.
    pub repository: Option<String>,
    /// Versions carry the date and the commit [default: true for the channel called `nightly`].
    pub nightly: Option<bool>,
    /// The channel holds emulated packages, and no others [default: false].
    pub emulated: Option<bool>,
    /// Where every binary must have passed [default: `npu`; `emulator` in an emulated channel].
    pub verification: Option<VerificationRequirement>,
    /// Release a package for each of these groups, in place of the whole workspace's.
    pub groups: Option<Vec<String>>,
    /// How many releases stay when older ones are pruned [default: 30 in a nightly channel, or else all].
    pub keep: Option<NonZeroU16>,
    /// Clients refuse an index that was not renewed for this long [default: 14 in a nightly channel, or else 90].
    pub lifetime_days: Option<NonZeroU16>,
}

/// The minimum verification that a channel requires.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum VerificationRequirement {
    /// Every binary passed on an NPU.
    Npu,
    /// Every operator's sources passed on the emulator, or its binaries on an NPU.
    Emulator,
    /// No case failed; running cases is not required.
    None,
}

/// A channel's policy with defaults applied. The index stores it for hosts that have no workspace.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChannelPolicy {
    pub nightly: bool,
    pub emulated: bool,
    pub verification: VerificationRequirement,
    pub keep: Option<NonZeroU16>,
    pub lifetime_days: u16,
}

impl ChannelPolicy {
    /// Describes each key in which this policy is weaker than `current_policy`, with both values.
    pub(crate) fn list_relaxations(&self, current_policy: &Self) -> Vec<String> {
        let get_keep = |policy: &Self| policy.keep.map_or(u32::MAX, |keep| keep.get().into());
        let format_keep = |policy: &Self| policy.keep.map_or("all".into(), |keep| keep.to_string());
        let format_level = |policy: &Self| format!("{:?}", policy.verification).to_lowercase();
        let mut relaxations = Vec::new();
        if get_keep(self) < get_keep(current_policy) {
            relaxations.push(format!("`keep`: {} -> {}", format_keep(current_policy), format_keep(self)));
        }
        if self.verification.get_rank() < current_policy.verification.get_rank() {
            relaxations.push(format!("`verification`: {} -> {}", format_level(current_policy), format_level(self)));
        }
        if self.lifetime_days > current_policy.lifetime_days {
            relaxations.push(format!("`lifetime_days`: {} -> {}", current_policy.lifetime_days, self.lifetime_days));
        }
        if self.nightly && !current_policy.nightly {
            relaxations.push("`nightly`: false -> true".into());
        }
        relaxations
    }
}

impl VerificationRequirement {
    /// A higher rank requires stronger evidence.
    fn get_rank(self) -> u8 {
        match self {
            Self::None => 0,
            Self::Emulator => 1,
            Self::Npu => 2,
        }
    }
}

impl ChannelSpec {
    pub(crate) fn resolve_policy(&self, name: &str) -> ChannelPolicy {
        let nightly = self.nightly.unwrap_or(name == "nightly");
        let emulated = self.emulated.unwrap_or(false);
        ChannelPolicy {
            nightly,
            emulated,
            verification: self.verification.unwrap_or(if emulated {
                VerificationRequirement::Emulator
            } else {
                VerificationRequirement::Npu
            }),
            keep: self.keep.or(NonZeroU16::new(if nightly { 30 } else { 0 })),
            lifetime_days: self.lifetime_days.map_or(if nightly { 14 } else { 90 }, u16::from),
        }
    }

    pub fn validate(&self, name: &str) -> Result<()> {
        validate_channel_name(name)?;
        let policy = self.resolve_policy(name);
        ensure!(
            !policy.emulated || policy.verification != VerificationRequirement::Npu,
            "an emulated package never runs on an NPU"
        );
        Ok(())
    }
}

/// Validates `name`, which becomes a component of paths and URLs.
pub(crate) fn validate_channel_name(name: &str) -> Result<()> {
    let has_valid_characters = name
        .chars()
        .all(|character| character.is_ascii_lowercase() || character.is_ascii_digit() || "_-.".contains(character));
    ensure!(
        has_valid_characters
            && name.len() <= 64
            && name.starts_with(|character: char| character.is_ascii_alphanumeric()),
        "the channel name {name:?} must be at most 64 lowercase letters, digits, `_`, `-` and `.`, starting with a letter or digit"
    );
    Ok(())
}
