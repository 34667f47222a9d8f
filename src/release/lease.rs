//! Keeps pruning away from versions that are being added, with no lock that a killed process could leave held.
//!
//! Each side writes its lease and then lists the other's, so at least one sees the other. Pruning skips a version
//! with an upload lease, and an upload waits while its version has a pruning lease.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use omni_core::retry::Backoff;
use semver::Version;

use super::layout::LEASES_DIRECTORY;
use super::store::RepositoryStore;

const POLL_INTERVAL: Duration = Duration::from_millis(250);
const MAX_POLL_COUNT: u32 = 240;

#[derive(Clone, Copy)]
struct LeaseKind {
    prefix: &'static str,
    /// An older lease was left by a process that was killed.
    lifetime: Duration,
}

const ADDING: LeaseKind = LeaseKind { prefix: "adding_", lifetime: Duration::from_hours(24) };
const PRUNING: LeaseKind = LeaseKind { prefix: "pruning_", lifetime: Duration::from_mins(15) };
const WRITING: LeaseKind = LeaseKind { prefix: "writing_", lifetime: Duration::from_mins(15) };

/// `busy/<work>_<random>`, which lists versions, for as long as this lives.
pub struct Lease<'a> {
    store: &'a dyn RepositoryStore,
    name: String,
}

impl<'a> Lease<'a> {
    pub(crate) fn acquire_for_upload(store: &'a dyn RepositoryStore, versions: &[&Version]) -> Result<Self> {
        let lease = Self::create(store, ADDING, versions)?;
        for _ in 0..MAX_POLL_COUNT {
            let pruning_versions = lease.list_leased_versions(PRUNING)?;
            if !versions.iter().any(|version| pruning_versions.contains(version)) {
                return Ok(lease);
            }
            std::thread::sleep(POLL_INTERVAL);
        }
        bail!("The release is being pruned; try again in {} minutes", PRUNING.lifetime.as_secs() / 60)
    }

    /// Also returns the versions that have an upload lease, which must not be pruned.
    pub(crate) fn acquire_for_pruning(
        store: &'a dyn RepositoryStore,
        versions: &[&Version],
    ) -> Result<(Self, BTreeSet<Version>)> {
        let lease = Self::create(store, PRUNING, versions)?;
        let uploading_versions = lease.list_leased_versions(ADDING)?;
        Ok((lease, uploading_versions))
    }

    /// Excludes every other holder of a write lease. The store must list a file as soon as it is written.
    pub(crate) fn acquire_for_write(store: &'a dyn RepositoryStore) -> Result<Self> {
        for delay in Backoff::with_timeout(POLL_INTERVAL * MAX_POLL_COUNT) {
            let lease = Self::create(store, WRITING, &[])?;
            if lease.list_other_leases(WRITING)?.is_empty() {
                return Ok(lease);
            }
            // Two writers may see each other; both release their leases, and the jitter separates them.
            drop(lease);
            std::thread::sleep(delay);
        }
        let minutes = WRITING.lifetime.as_secs() / 60;
        bail!("Another process is writing to {}; if it was killed, try again in {minutes} minutes", store.name())
    }

    fn create(store: &'a dyn RepositoryStore, kind: LeaseKind, versions: &[&Version]) -> Result<Self> {
        let name = format!("{}{}", kind.prefix, uuid::Uuid::new_v4().simple());
        store.write(&format!("{LEASES_DIRECTORY}/{name}"), serde_json::to_vec(versions)?)?;
        Ok(Self { store, name })
    }

    /// Lists the versions that have a lease of `kind`.
    fn list_leased_versions(&self, kind: LeaseKind) -> Result<BTreeSet<Version>> {
        let mut versions = BTreeSet::new();
        for path in self.list_other_leases(kind)? {
            if let Some(bytes) = self.store.read(&path)? {
                let leased_versions = serde_json::from_slice::<Vec<Version>>(&bytes);
                versions.extend(leased_versions.with_context(|| format!("Failed to read `{path}`"))?);
            }
        }
        Ok(versions)
    }

    /// Lists the paths of the other leases of `kind`, and removes the expired ones.
    fn list_other_leases(&self, kind: LeaseKind) -> Result<Vec<String>> {
        let leases = self.store.list(LEASES_DIRECTORY)?;
        // Ages are by the store's clock, which need not agree with this machine's.
        let (_, now) = leases
            .iter()
            .find(|(name, _)| *name == self.name)
            .with_context(|| format!("`{LEASES_DIRECTORY}/{}` is missing after a successful write", self.name))?;
        let mut paths = Vec::new();
        for (name, time) in leases.iter().filter(|(name, _)| name.starts_with(kind.prefix) && *name != self.name) {
            let path = format!("{LEASES_DIRECTORY}/{name}");
            if now.duration_since(*time).is_ok_and(|age| age > kind.lifetime) {
                self.store.remove(&path)?;
            } else {
                paths.push(path);
            }
        }
        Ok(paths)
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        self.store.remove(&format!("{LEASES_DIRECTORY}/{}", self.name)).ok();
    }
}
