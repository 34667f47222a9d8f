//! Runs a toolkit program and forwards its output.

use std::io::{BufRead, BufReader, Write};
use std::process::ExitStatus;

use anyhow::{Context, Result};
use omni_core::process::ChildCommand;

/// Runs `command`, and writes each line of its stdout and stderr to stderr after `map_line` has transformed it.
pub(super) fn run_and_forward_output(
    mut command: ChildCommand,
    mut map_line: impl FnMut(String) -> String,
) -> Result<ExitStatus> {
    let (reader, writer) = std::io::pipe()?;
    let program = command.get_program().display().to_string();
    let mut child = command
        .stdout(writer.try_clone()?)
        .stderr(writer)
        .spawn()
        .with_context(|| format!("Failed to run `{program}`"))?;
    drop(command);
    for line in BufReader::new(reader).split(b'\n') {
        writeln!(std::io::stderr(), "{}", map_line(String::from_utf8_lossy(&line?).into_owned()))?;
    }
    let status = child.wait()?;
    if std::os::unix::process::ExitStatusExt::signal(&status) == Some(libc::SIGKILL)
        || status.code() == Some(SIGKILL_EXIT_CODE)
    {
        std::process::exit(SIGKILL_EXIT_CODE);
    }
    Ok(status)
}

/// The exit code that makes the scheduler retry with less parallelism.
const SIGKILL_EXIT_CODE: i32 = 128 + libc::SIGKILL;

/// Without these, CANN's errors go to a log file under `HOME`.
pub(super) const LOG_TO_STDOUT: [(&str, &str); 2] =
    [("ASCEND_GLOBAL_LOG_LEVEL", "3"), ("ASCEND_SLOG_PRINT_TO_STDOUT", "1")];
