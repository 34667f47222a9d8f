//! The state and helpers that the planning of one toolkit cell shares.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use anyhow::{Result, bail};
use omni_cann::job;
use omni_core::target::Arch;
use omni_exec::{Action, ActionInput, InputTree};

use super::flags;
use crate::plan::context::{ActionPlanner, CellOperator};
use crate::toolchain::{CannToolchain, Cell, Toolchain};

/// The planning state of one cell. The other files of this module add methods to it.
pub(super) struct CannCellPlanner<'a, 'p> {
    pub(super) planner: &'a mut ActionPlanner<'p>,
    pub(super) cell: &'a Cell,
    pub(super) cann: &'a CannToolchain,
    /// The `-I` options for the toolkit's own headers.
    pub(super) include_options: Vec<String>,
    /// By architecture: the toolkit's directories of libraries, and the names of those in them.
    pub(super) library_dirs: BTreeMap<Arch, Vec<String>>,
    pub(super) libraries: BTreeMap<Arch, HashSet<String>>,
    pub(super) compile_names: BTreeSet<String>,
}

impl<'a, 'p> CannCellPlanner<'a, 'p> {
    pub(super) fn new(planner: &'a mut ActionPlanner<'p>, cell: &'a Cell) -> Result<Self> {
        let Toolchain::CannToolchain(cann) = &cell.toolchain else { bail!("{cell} has no toolkit") };
        let archs = [cell.arch, cann.toolkit.arch];
        Ok(Self {
            planner,
            cell,
            cann,
            compile_names: BTreeSet::new(),
            include_options: flags::list_toolkit_includes(cann),
            library_dirs: archs.map(|arch| (arch, cann.toolkit.list_library_directories(arch))).into(),
            libraries: archs.map(|arch| (arch, cann.toolkit.list_libraries(arch))).into(),
        })
    }

    /// Returns the action label for `description` in this cell.
    pub(super) fn format_label(&self, description: impl std::fmt::Display) -> String {
        format!("{description} for {}", self.cell)
    }

    /// Adds the toolkit and its platform properties to `action`.
    pub(super) fn with_toolkit(&self, mut action: Action) -> Action {
        action.tools.push(self.cann.tool.clone());
        action.platform.insert("arch".into(), self.cann.toolkit.arch.to_string());
        action.platform.insert("cann".into(), self.cell.cann.to_string());
        action
    }

    /// Adds `action` to the graph and returns its only output, `path`.
    pub(super) fn add_single_output_action(&mut self, mut action: Action, path: &str) -> ActionInput {
        action.outputs.push(path.into());
        ActionInput::Output(self.planner.graph.add_action(action), path.into())
    }
}

pub(super) fn format_operator_context(member: &CellOperator<'_>) -> String {
    format!("in the operator `{}`", member.operator.name)
}

/// Whether any file of `tree` contains `needle`.
pub(super) fn contains_text(tree: &InputTree, needle: &str) -> bool {
    let finder = memchr::memmem::Finder::new(needle);
    tree.files.values().any(|file| finder.find(&file.bytes).is_some())
}

/// The directory of a source path.
pub(super) fn get_parent_directory(path: &str) -> &str {
    path.rsplit_once('/').map_or(".", |(directory, _)| directory)
}

/// Keeps those of `directories` that are in the toolkit or contain a file of `tree`. The others cannot affect the compile, and
/// omitting them gives a source that operators share a single cache key.
pub(super) fn filter_used_directories<'d>(
    directories: &'d [String],
    tree: &InputTree,
) -> impl Iterator<Item = &'d String> {
    let contains_file = |directory: &str| {
        let prefix = format!("{directory}/");
        tree.files.range(prefix.clone()..).next().is_some_and(|(path, _)| path.starts_with(&prefix))
    };
    directories.iter().filter(move |directory| {
        *directory == "." || directory.starts_with(job::TOOLKIT_VARIABLE) || contains_file(directory)
    })
}
