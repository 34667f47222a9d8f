//! The debug log of `--verbose`.

use std::io::Write;

use omni_core::process::VERBOSE_VARIABLE;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::output::print_stderr;

/// The name prefix of this workspace's crates. Events of other crates may contain credentials.
const TARGET_PREFIX: &str = "omni_";

/// Prints debug events on stderr if `is_verbose` or [`VERBOSE_VARIABLE`] is set.
pub(crate) fn initialize_logging(is_verbose: bool) {
    if is_verbose || std::env::var_os(VERBOSE_VARIABLE).is_some_and(|value| value == "1") {
        let format_layer = tracing_subscriber::fmt::layer().without_time().with_writer(|| RedactingWriter);
        let target_filter = Targets::new().with_target(TARGET_PREFIX, Level::DEBUG);
        tracing_subscriber::registry().with(format_layer).with(target_filter).init();
    }
}

/// Prints to stderr without URL credentials. The subscriber passes each event in one `write` call.
struct RedactingWriter;

impl Write for RedactingWriter {
    fn write(&mut self, event_bytes: &[u8]) -> std::io::Result<usize> {
        print_stderr(String::from_utf8_lossy(event_bytes).trim_end());
        Ok(event_bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
