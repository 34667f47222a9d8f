//! Builds one operator for one cell, and runs its cases as a benchmark.

use anyhow::{Result, bail};
use omni_core::error::UsageError;
use omni_core::home::UserDirectories;
use omni_core::target::CannVersion;
use omni_exec::Cache;
use omni_package::verification::{VerificationOptions, VerificationRecord};

use super::diagnosis::ensure_actions_succeeded;
use super::pipeline::GraphRunner;
use crate::plan::{BuildPlan, BuildRequest};
use crate::toolchain::EmulationMode;
use crate::workspace::Workspace;

pub struct BenchmarkRequest<'a> {
    /// The operator's name or type.
    pub operator: &'a str,
    /// Defaults to the last release of the workspace's matrix.
    pub cann: Option<CannVersion>,
    /// Defaults to the first SoC of the workspace's matrix that the operator supports.
    pub soc: Option<String>,
    pub emulate: bool,
}

impl BenchmarkRequest<'_> {
    /// Returns the verification record and the operator's name.
    pub fn run(
        &self,
        workspace: &Workspace,
        options: VerificationOptions,
        run_graph: GraphRunner,
    ) -> Result<(VerificationRecord, String)> {
        let home = UserDirectories::from_environment()?;
        let operator = crate::plan::find_operator(workspace, self.operator)?;
        let supported_soc =
            workspace.matrix.soc.iter().map(|soc| &soc.name).find(|soc| operator.variants.contains_key(*soc));
        let request = BuildRequest {
            cann: self.cann.iter().chain(workspace.matrix.cann.last()).take(1).cloned().collect(),
            socs: self.soc.iter().chain(supported_soc).chain(operator.variants.keys()).take(1).cloned().collect(),
            archs: vec![omni_core::target::Arch::HOST],
            operators: vec![operator.name.clone()],
            emulation: self.emulate.then_some(EmulationMode::Always),
            verify: options,
            ..BuildRequest::default()
        };
        let cache = Cache::open(&home.cache)?;
        let plan = BuildPlan::new(workspace, &request, &home, &cache)?;
        let [package] = &plan.packages[..] else { bail!(UsageError("Choose one CANN release, with `--cann`".into())) };
        let run = run_graph(&plan.graph, &cache)?;
        ensure_actions_succeeded(&plan.graph, &run)?;
        Ok((package.verification.read_record(&plan.graph, &run)?, operator.name.clone()))
    }
}
