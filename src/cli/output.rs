//! The context of every command, and its output: results on stdout, all other messages on stderr.

use std::fmt::Display;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use omni_core::error::{ReportedError, collect_hints};
use omni_core::home::UserDirectories;
use omni_core::redact::redact_message;
use omni_core::target::TargetCatalog;
use serde::Serialize;
use unicode_width::UnicodeWidthStr;

use crate::workspace::{Diagnostics, Workspace};

pub struct CommandContext {
    /// The value of `-C`.
    pub workspace_directory: Option<PathBuf>,
    pub is_json: bool,
    has_printed_result: AtomicBool,
}

impl CommandContext {
    pub fn new(workspace_directory: Option<PathBuf>, json: bool) -> Self {
        Self { workspace_directory, is_json: json, has_printed_result: AtomicBool::new(false) }
    }

    /// Loads the workspace that `-C` names, or the one that contains the current directory.
    pub fn load_workspace(&self) -> Result<Workspace> {
        let (directory, home) = (self.workspace_directory.as_deref(), UserDirectories::from_environment()?);
        let result = Workspace::load(directory, &home);
        // A change in an imported repository is reported first, since it may be the cause of a manifest's errors.
        match &result {
            Ok(workspace) => crate::import::ensure_import_current(workspace)?,
            Err(_) => Workspace::load_without_operators(directory, &home)
                .iter()
                .try_for_each(crate::import::ensure_import_current)?,
        }
        result
    }

    /// Loads the workspace without its operators; `None` outside a workspace.
    pub(crate) fn load_optional_workspace(&self) -> Result<Option<Workspace>> {
        let workspace_directory = self.workspace_directory.as_deref();
        let has_workspace = workspace_directory.is_some() || Workspace::find_root(None).is_ok();
        has_workspace
            .then(|| Workspace::load_without_operators(workspace_directory, &UserDirectories::from_environment()?))
            .transpose()
    }

    /// Loads the workspace's catalog of CANN releases and SoCs, or the built-in one outside a workspace.
    pub(crate) fn load_catalog(&self) -> Result<TargetCatalog> {
        Ok(self.load_optional_workspace()?.map_or_else(TargetCatalog::load_builtin, |workspace| workspace.catalog))
    }

    /// Prints the paths in `files` as the command's result.
    pub(crate) fn print_written_files(&self, files: &[PathBuf]) -> Result<()> {
        let format_lines = || files.iter().map(|path| format!("Wrote {}\n", format_path(path))).collect();
        self.print_result(&serde_json::json!({ "files": files }), format_lines)
    }

    /// Prints the command's result, once: `value` with `--json`, or else `text`. The command may still fail.
    pub(crate) fn print_result(&self, value: &impl Serialize, text: impl FnOnce() -> String) -> Result<()> {
        self.has_printed_result.store(true, Ordering::Relaxed);
        let text = if self.is_json { serde_json::to_string_pretty(value)? } else { text() };
        if text.is_empty() {
            return Ok(());
        }
        match writeln!(std::io::stdout().lock(), "{}", text.trim_end()) {
            Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
            _ => Ok(()),
        }
    }

    pub(crate) fn print_note(&self, message: impl Display) {
        print_stderr(format_args!("note: {message}"));
    }

    pub(crate) fn print_warning(&self, message: impl Display) {
        print_stderr(format_args!("warning: {message}"));
    }

    /// Prints an error with its causes and hints.
    pub(crate) fn print_error(&self, error: &anyhow::Error) {
        print_stderr(format_args!("error: {error}"));
        for cause in error.chain().skip(1) {
            print_stderr(format_args!("  {}", cause.to_string().replace('\n', "\n  ")));
        }
        for hint in collect_hints(error) {
            print_stderr(format_args!("\nhint: {hint}"));
        }
    }

    /// Reports a failed command. With `--json`, stdout still receives exactly one document.
    pub(super) fn report_failure(&self, error: &anyhow::Error) {
        if !error.is::<ReportedError>() {
            self.print_error(error);
        }
        if self.is_json && !self.has_printed_result.load(Ordering::Relaxed) {
            let hints = Vec::from_iter(collect_hints(error).into_iter().map(redact_message));
            let mut document = serde_json::json!({ "error": redact_message(&format!("{error:#}")), "hints": hints });
            if let Some(Diagnostics(diagnostics)) = error.downcast_ref() {
                document["mistakes"] = serde_json::json!(diagnostics);
            }
            self.print_result(&document, String::new).ok();
        }
    }
}

/// Prints a line on stderr. Write errors are ignored, so that a closed pipe does not abort the command.
pub(crate) fn print_stderr(line: impl Display) {
    writeln!(std::io::stderr().lock(), "{}", redact_message(&line.to_string())).ok();
}

/// Formats `path` relative to the current directory if it is below that directory.
pub fn format_path(path: &Path) -> String {
    let current_directory = std::env::current_dir().unwrap_or_default();
    path.strip_prefix(current_directory).unwrap_or(path).display().to_string()
}

/// Formats `rows` as text with aligned columns.
pub(crate) fn format_table<Row: AsRef<[String]>>(rows: impl IntoIterator<Item = Row>) -> String {
    let rows: Vec<Row> = rows.into_iter().collect();
    let get_width =
        |column: usize| rows.iter().filter_map(|row| row.as_ref().get(column)).map(|cell| cell.width()).max();
    let column_widths: Vec<usize> = (0..).map_while(get_width).collect();
    let format_row = |row: &Row| {
        let cells = row
            .as_ref()
            .iter()
            .zip(&column_widths)
            .map(|(cell, width)| cell.clone() + &" ".repeat(width + 2 - cell.width()));
        format!("{}\n", cells.collect::<String>().trim_end())
    };
    rows.iter().map(format_row).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn chinese_characters_have_display_width_two() {
        let rows = [["算子", "a"], ["ops", "b"]].map(|row| row.map(String::from));
        assert_eq!(super::format_table(rows), "算子  a\nops   b\n");
    }
}
