//! Runs `--before` and `--after` around a change to a vendor, and records on the node that it is drained.

use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use omni_core::error::Hint;
use semver::Version;
use serde::{Deserialize, Serialize};

use super::command::{CommandKind, CommandTarget, NodeCommand};
use super::journal::ActivationJournal;
use crate::install::{ForcedChecks, InstallCheck, wait_until_unused};

/// The time that a process which `--before` signaled may take to unload the vendor.
const UNLOAD_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct DrainHooks {
    /// Takes the node out of service, and stops the processes that have the vendor loaded.
    pub before: Option<NodeCommand>,
    /// Returns the node to service.
    pub after: Option<NodeCommand>,
}

impl DrainHooks {
    pub fn is_empty(&self) -> bool {
        self.before.is_none() && self.after.is_none()
    }

    /// The checks to apply while `before` has not run yet.
    pub(super) fn defer_checks(&self, force: ForcedChecks) -> ForcedChecks {
        if self.before.is_some() { force.with_in_use_deferred() } else { force }
    }
}

/// Exists from the start of `--before` until the node is in service again.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct DrainRecord {
    /// The version that `cluster rollback` was rolling back from. `None` for an install.
    pub rollback_from: Option<Version>,
}

/// The hooks of one request, applied to one vendor.
pub(super) struct DrainController<'a> {
    pub hooks: &'a DrainHooks,
    pub target: CommandTarget<'a>,
    pub journal: ActivationJournal,
}

impl DrainController<'_> {
    /// Whether an earlier run left the node drained. Fails if this run has no command to end that.
    pub fn check_resumable(&self) -> Result<bool> {
        let is_drained = self.journal.is_drained();
        ensure!(
            !is_drained || self.hooks.after.is_some(),
            anyhow!("An earlier run left the node drained, and this run has no `--after` command")
                .with_hint("Pass that run's `--before` and `--after`; `--after true` if the node is in service again")
        );
        Ok(is_drained)
    }

    /// Runs `before`. On a node that is drained already it may find nothing to stop, so its failure is ignored.
    pub fn drain_node(&self, record: &DrainRecord, force: ForcedChecks) -> Result<()> {
        let was_drained = self.journal.is_drained();
        if self.hooks.after.is_some() {
            self.journal.write_drain_record(record)?;
        }
        let Some(before) = &self.hooks.before else { return Ok(()) };
        let before_result = before.run(CommandKind::Before, &self.target, true);
        if before_result.is_ok() && !force.contains(InstallCheck::InUse) {
            wait_until_unused(&self.target.vendor_directory, UNLOAD_TIMEOUT);
        }
        if was_drained { Ok(()) } else { before_result }
    }

    /// Runs `after`, then `health`. The node counts as drained until both have succeeded.
    pub fn resume_node(&self, health: Option<&NodeCommand>) -> Result<()> {
        // A background process that survived a failure would run one version's tiling code with another's kernels.
        for (kind, command) in [(CommandKind::After, self.hooks.after.as_ref()), (CommandKind::Health, health)] {
            command.map_or(Ok(()), |command| command.run(kind, &self.target, true))?;
        }
        self.journal.clear_drain_record()
    }
}
