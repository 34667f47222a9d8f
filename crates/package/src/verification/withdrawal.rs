//! A failure replaces the earlier record of a package, and stays until the failed case passes.

use std::path::Path;

use anyhow::{Context, Result, anyhow};
use omni_core::error::Hint;
use omni_core::files;

use super::{OperatorRecord, VerificationRecord};
use crate::get_signature_path;

impl VerificationRecord {
    /// Replaces the record at `path` with this failed one, without a signature. Returns false if there is no record
    /// of the same package bytes at `path`.
    pub fn withdraw_previous(&self, path: &Path) -> Result<bool> {
        if self.read_previous(path).is_none() {
            return Ok(false);
        }
        // The earlier signature does not match the new bytes, so the pass is withdrawn by this one write.
        files::write_atomic(path, self.to_json()?, 0o644).context("Failed to withdraw the earlier record")?;
        std::fs::remove_file(get_signature_path(path)).ok();
        Ok(true)
    }

    /// Fails if the record at `path` has a failed case that this one ran only with other seeds.
    pub fn ensure_failures_repeated(&self, path: &Path) -> Result<()> {
        let Some(previous_record) = self.read_previous(path) else { return Ok(()) };
        for operator in previous_record.list_runs() {
            for failed_case in operator.cases.iter().filter(|case| !case.failures.is_empty()) {
                let cases = self
                    .list_runs()
                    .filter(|current_operator| current_operator.op_type == operator.op_type)
                    .flat_map(|current_operator| &current_operator.cases);
                // Each seed derives other cases, so any case shows which seeds the search used.
                let is_derived = failed_case.get_search_filter().is_some();
                let seeds: Vec<u64> =
                    cases.filter(|case| is_derived || case.name == failed_case.name).map(|case| case.seed).collect();
                if !seeds.is_empty() && !seeds.contains(&failed_case.seed) {
                    let (path, op_type, name, seed) =
                        (path.display(), &operator.op_type, &failed_case.name, failed_case.seed);
                    let error = anyhow!("`{path}` records that `{op_type}` failed the case {name} with seed {seed}");
                    return Err(error.with_hint(format!("Pass with `--seed {seed}`, or delete that record")));
                }
            }
        }
        Ok(())
    }

    fn read_previous(&self, path: &Path) -> Option<Self> {
        Self::read(path).ok().filter(|previous_record| previous_record.package_sha256 == self.package_sha256)
    }

    fn list_runs(&self) -> impl Iterator<Item = &OperatorRecord> {
        self.operators.iter().chain(&self.source_check)
    }
}
