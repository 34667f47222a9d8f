//! This program as a tool of actions. Each crate that implements steps has its own cache identity, so that an edit
//! elsewhere leaves that crate's results cached. An identity is the same on every machine.

#[cfg(test)]
mod digest;

use std::path::Path;
use std::sync::Arc;

use clap::Subcommand;
use omni_exec::Tool;

pub(crate) const TOOL_NAME: &str = "omni-pack";
pub(crate) const PACKAGE_IDENTITY: &str = env!("OMNI_PACKAGE_IDENTITY");

/// The running program, once for each identity.
#[derive(Debug, Clone)]
pub struct ProgramTools {
    cann: Arc<Tool>,
    emulator: Arc<Tool>,
    package: Arc<Tool>,
    /// Covers every crate, since verification calls them all.
    pub root: Arc<Tool>,
}

impl ProgramTools {
    pub(crate) fn locate() -> std::io::Result<Self> {
        Ok(Self::with_path(&std::env::current_exe()?))
    }

    pub fn with_path(path: &Path) -> Self {
        let create_tool =
            |identity: &str| Arc::new(Tool { name: TOOL_NAME.into(), identity: identity.into(), path: path.into() });
        Self {
            cann: create_tool(env!("OMNI_CANN_IDENTITY")),
            emulator: create_tool(env!("OMNI_EMULATOR_IDENTITY")),
            package: create_tool(PACKAGE_IDENTITY),
            root: create_tool(env!("OMNI_PACK_IDENTITY")),
        }
    }

    /// The tool of the crate that implements `omni-pack step <step_name>`.
    pub(crate) fn get_step_tool(&self, step_name: &str) -> &Arc<Tool> {
        match step_name {
            "pack" => &self.package,
            _ if omni_cann::step::CannStep::has_subcommand(step_name) => &self.cann,
            _ if omni_emulator::step::EmulatorStep::has_subcommand(step_name) => &self.emulator,
            _ => &self.root,
        }
    }

    pub(crate) fn into_vec(self) -> Vec<Arc<Tool>> {
        vec![self.cann, self.emulator, self.package, self.root]
    }
}
