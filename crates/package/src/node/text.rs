//! Sanitizes other programs' output for reports.

use std::os::unix::fs::FileExt;

const MAX_TAIL_BYTES: u64 = 2000;

/// The last lines of a log.
pub fn read_log_tail(log_file: &std::fs::File) -> String {
    let size_bytes = log_file.metadata().map_or(0, |metadata| metadata.len());
    let mut bytes = vec![0; size_bytes.min(MAX_TAIL_BYTES) as usize];
    log_file.read_exact_at(&mut bytes, size_bytes.saturating_sub(MAX_TAIL_BYTES)).ok();
    strip_control_characters(String::from_utf8_lossy(&bytes).trim())
}

/// Removes control characters other than newline and tab, so that `text` cannot control a terminal.
pub fn strip_control_characters(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n' && c != '\t', "")
}
