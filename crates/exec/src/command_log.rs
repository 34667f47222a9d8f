//! Relays the commands that an action starts as debug events of this process.
//!
//! They pass through a file outside the action's working directory, so neither its outputs nor its cached log contain
//! them. The two variables that enable this are not part of the action key.

use std::io::{BufRead, BufReader};
use std::path::Path;

use anyhow::Result;
use omni_core::process::{COMMAND_LOG_VARIABLE, ChildCommand, VERBOSE_VARIABLE};

pub struct CommandLog(fs_err::File);

impl CommandLog {
    /// If debug events are enabled, creates the file `path` and makes `command` log its children to it.
    pub(crate) fn attach_if_verbose(command: &mut ChildCommand, path: &Path) -> Result<Option<Self>> {
        if !tracing::enabled!(tracing::Level::DEBUG) {
            return Ok(None);
        }
        command.env(VERBOSE_VARIABLE, "1").env(COMMAND_LOG_VARIABLE, path);
        Ok(Some(Self(fs_err::File::create_new(path)?)))
    }

    /// Emits one event for each line that was appended since the last call.
    pub(crate) fn relay_new_lines(&self) {
        for line in BufReader::new(&self.0).lines().map_while(Result::ok) {
            tracing::debug!("{line}");
        }
    }
}
