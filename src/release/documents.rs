//! The documents that are generated from a draft: provenance, JUnit and the report.

use std::path::{Path, PathBuf};

use anyhow::Result;
use omni_core::files;

use super::layout::{JUNIT, PROVENANCE, REPORT};
use super::{ReleaseDraft, html, junit, provenance};

impl ReleaseDraft {
    /// Each document's name and text.
    pub(super) fn render_documents(&self) -> Result<[(&'static str, String); 3]> {
        let provenance = serde_json::to_string_pretty(&provenance::create_statement(self))? + "\n";
        Ok([(PROVENANCE, provenance), (JUNIT, junit::render(self, None)), (REPORT, html::render_report(self, None))])
    }

    /// Writes the JUnit file and the report for a CI job to keep, whether or not the release was published.
    pub(crate) fn write_reports(&self, dir: &Path, refusal: Option<&anyhow::Error>) -> Result<PathBuf> {
        let refusal = refusal.map(super::format_with_causes);
        let refusal = refusal.as_deref();
        files::write(&dir.join(JUNIT), junit::render(self, refusal))?;
        files::write(&dir.join(REPORT), html::render_report(self, refusal))?;
        Ok(dir.join(REPORT))
    }
}

/// Removes an earlier release's reports, which a CI job would otherwise attribute to a release that fails early.
pub(crate) fn remove_reports(dir: &Path) -> Result<()> {
    let mut stale_paths = [JUNIT, REPORT].map(|name| dir.join(name)).into_iter().filter(|path| path.exists());
    Ok(stale_paths.try_for_each(fs_err::remove_file)?)
}
