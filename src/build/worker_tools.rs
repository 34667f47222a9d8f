//! Resolves an action's tools on a remote worker. The action fails if a tool's identity differs from the client's.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use omni_cann::toolkit;
use omni_cann::toolkit::{DiscoveredToolkit, Toolkit, ToolkitPython};
use omni_core::home::UserDirectories;
use omni_core::target::{Arch, CannVersion, TargetCatalog};
use omni_exec::{Action, Cache, Tool};

use crate::plan::verify::find_npu_for_release;
use crate::toolchain;
use crate::toolchain::{HostTools, user_python};
use crate::verify::{self, Npu};

/// Replaces `action.tools` with the local tools that have the same names and identities.
pub(crate) fn resolve_tools(action: &mut Action) -> Result<()> {
    let home = UserDirectories::from_environment()?;
    // The cache memoizes tool digests, so that each action need not hash a whole toolkit.
    let cache = Cache::open(&home.cache).or_else(|_| Cache::open(Path::new("cache")))?;
    let resolver = ToolResolver { home, cache, action };
    let tools = action.tools.iter().map(|tool| resolver.resolve_tool(tool)).collect::<Result<_>>()?;
    action.tools = tools;
    if action.platform.contains_key("npu") {
        action.env.extend(Npu::get_forwarded_environment());
    }
    Ok(())
}

/// The kinds of tool that a worker can resolve.
enum WorkerToolKind {
    OmniPack,
    Compiler,
    Toolkit,
    BuiltIns,
    ToolkitPython,
    Runtime,
    UserPython,
}

impl WorkerToolKind {
    fn from_tool(tool: &Tool) -> Option<Self> {
        Some(match tool.name.as_str() {
            toolchain::identity::TOOL_NAME => Self::OmniPack,
            "c++" => Self::Compiler,
            "cann" => Self::Toolkit,
            "cann-builtins" => Self::BuiltIns,
            "python" | "python-user" | "python-library" => Self::ToolkitPython,
            verify::paths::CANN_TOOL => Self::Runtime,
            "user-python" | "user-packages" => Self::UserPython,
            _ => return None,
        })
    }
}

/// An action with any other tool, such as the client's PyTorch, runs on the client.
pub(crate) fn can_run_on_worker(action: &Action) -> bool {
    action.tools.iter().all(|tool| WorkerToolKind::from_tool(tool).is_some())
}

struct ToolResolver<'a> {
    home: UserDirectories,
    cache: Cache,
    action: &'a Action,
}

impl ToolResolver<'_> {
    fn resolve_tool(&self, expected_tool: &Tool) -> Result<Arc<Tool>> {
        let (name, mut mismatches) = (&expected_tool.name, Vec::new());
        for tool in self.list_candidates(expected_tool).with_context(|| format!("there is no usable `{name}`"))? {
            if tool.name == *name && tool.identity == expected_tool.identity {
                return Ok(tool);
            }
            mismatches
                .extend((tool.name == *name).then(|| format!("`{}` is {:.40}", tool.path.display(), tool.identity)));
        }
        ensure!(!mismatches.is_empty(), "there is no `{name}`");
        bail!("`{name}` differs from the caller's, which is {:.40}: {}", expected_tool.identity, mismatches.join(", "))
    }

    /// Lists the local tools of the kind of `expected_tool`, with the same lookup as a local build.
    fn list_candidates(&self, expected_tool: &Tool) -> Result<Vec<Arc<Tool>>> {
        let create_tool =
            |path: PathBuf, identity: String| Arc::new(Tool { name: expected_tool.name.clone(), identity, path });
        match WorkerToolKind::from_tool(expected_tool).context("this omni-pack does not support that tool name")? {
            WorkerToolKind::OmniPack => Ok(toolchain::identity::ProgramTools::locate()?.into_vec()),
            WorkerToolKind::Compiler => self.list_compilers(expected_tool),
            WorkerToolKind::Toolkit => {
                self.list_toolkits()?.iter().map(|(_, toolkit)| toolkit.create_tool(&self.cache)).collect()
            }
            WorkerToolKind::BuiltIns => {
                let mut tools = Vec::new();
                for (_, toolkit) in self.list_toolkits()? {
                    for soc in TargetCatalog::load_builtin().socs.values().filter_map(|soc| toolkit.find_soc_name(soc))
                    {
                        tools.push(toolkit.create_builtins_tool(&soc, &self.cache)?);
                    }
                }
                Ok(tools)
            }
            WorkerToolKind::Runtime => Ok(vec![create_tool(
                self.find_runtime(&expected_tool.identity.parse()?)?,
                expected_tool.identity.clone(),
            )]),
            WorkerToolKind::ToolkitPython => {
                let find_python = |(discovered_toolkit, toolkit): &(DiscoveredToolkit, Toolkit)| {
                    ToolkitPython::find_interpreter(&self.cache, toolkit, discovered_toolkit.python.as_deref())
                };
                let pythons: Vec<ToolkitPython> =
                    self.list_toolkits()?.iter().map(find_python).collect::<Result<_>>()?;
                Ok(pythons.iter().flat_map(ToolkitPython::create_tools).collect())
            }
            WorkerToolKind::UserPython => user_python::create_tools("The action", &[]),
        }
    }

    /// Lists the host compiler and, if its identity is not that of `expected_tool`, the cross compiler.
    fn list_compilers(&self, expected_tool: &Tool) -> Result<Vec<Arc<Tool>>> {
        let host_compiler = HostTools::discover(&self.cache)?.cxx;
        let cross_arch = if Arch::HOST == Arch::X86_64 { Arch::Aarch64 } else { Arch::X86_64 };
        let cross_compiler = (host_compiler.identity != expected_tool.identity)
            .then(|| toolchain::find_compiler_for_arch(&self.cache, cross_arch).ok());
        Ok([host_compiler].into_iter().chain(cross_compiler.flatten()).collect())
    }

    /// Lists the toolkits that match the action's `cann` platform property.
    fn list_toolkits(&self) -> Result<Vec<(DiscoveredToolkit, Toolkit)>> {
        let release = self.action.platform.get("cann");
        let matches_release = |toolkit: &Toolkit| release.is_none_or(|release| *release == toolkit.release.to_string());
        let attach_toolkit = |discovered_toolkit: DiscoveredToolkit| {
            discovered_toolkit
                .toolkit
                .as_ref()
                .ok()
                .cloned()
                .filter(matches_release)
                .map(|toolkit| (discovered_toolkit, toolkit))
        };
        Ok(toolkit::discover_toolkits(&self.home)?.into_iter().filter_map(attach_toolkit).collect())
    }

    /// Returns the root of a CANN installation of `release` that detects an NPU of the action's SoC.
    fn find_runtime(&self, release: &CannVersion) -> Result<PathBuf> {
        let soc = self.action.platform.get("npu").context("the action has no `npu` platform property")?;
        Ok(find_npu_for_release(release, TargetCatalog::load_builtin().resolve_soc(soc)?, &self.home)?.root)
    }
}
