//! Gets signatures by compiling each definition against the emulator's headers and running it.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use indexmap::IndexMap;
use omni_core::opp::{OpInfo, parse_ini};
use omni_emulator::job::described;
use omni_exec::{ActionGraph, ActionId, GraphResult};

use super::batches::{BatchMember, generate_batch_source, group_members};
use super::generated_headers::{add_generated_header, to_workspace_path};
use super::include_scan::IncludeClosure;
use super::isolation::isolate_definition;
use super::repository::{OperatorCandidate, SourceRepository};
use super::settings::CmakeSettings;
use crate::plan::emulator::{plan_describe, plan_object};
use crate::plan::{ActionPlanner, SourceCache};
use crate::toolchain::HostTools;
use crate::workspace::CompileSettings;

/// By operator type, and then by the SoC's name as the definition writes it.
pub type SignaturesByType = IndexMap<String, IndexMap<String, OpInfo>>;

pub struct GraphRunner<'a> {
    pub tools: &'a HostTools,
    pub run: &'a dyn Fn(&ActionGraph) -> Result<GraphResult>,
}

/// The code that is compiled to run a definition. Each scope is tried if those before it fail.
#[derive(Clone, Copy, PartialEq, Eq)]
enum CompileScope {
    File,
    /// The `OpDef` without the rest of its file.
    Definition,
    /// The file, and the tiling and inference sources whose functions it names.
    FileAndFunctions,
}

/// The sizes of the batches that are tried in turn. A definition that fails in both is compiled alone.
const BATCH_SIZES: [usize; 2] = [100, 10];

/// A definition, and the settings that it is compiled with.
struct DefinitionUnit {
    path: String,
    /// The SoCs that these settings are for, if the definition depends on settings that differ between SoCs.
    socs: Option<Vec<String>>,
    compile: CompileSettings,
    /// The operator's tiling and inference sources.
    function_sources: Vec<String>,
    batch_member: Option<BatchMember>,
}

struct SignatureReader<'a> {
    repository: &'a SourceRepository,
    sources: &'a SourceCache,
    shared_settings: &'a CompileSettings,
    runner: &'a GraphRunner<'a>,
}

/// One result for each of `candidates`, which all have a definition. `socs` are the selected SoCs.
pub(crate) fn read_signatures(
    repository: &SourceRepository,
    sources: &SourceCache,
    (shared_settings, socs): (&CompileSettings, &[String]),
    candidates: &[&OperatorCandidate],
    runner: &GraphRunner,
) -> Result<Vec<Result<SignaturesByType>>> {
    let reader = SignatureReader { repository, sources, shared_settings, runner };
    let mut pending_units = BTreeMap::new();
    // For each candidate, the index and SoCs of each of its units.
    let mut unit_lists = Vec::new();
    for candidate in candidates {
        let add_unit = |unit: DefinitionUnit| {
            let entry = (pending_units.len(), unit.socs.clone());
            pending_units.insert(entry.0, unit);
            entry
        };
        unit_lists
            .push(reader.create_units(candidate, socs).map(|units| Vec::from_iter(units.into_iter().map(add_unit))));
    }
    let mut results: Vec<_> = pending_units.keys().map(|_| Err(anyhow::anyhow!("not run"))).collect();
    for batch_size in BATCH_SIZES {
        reader.read_batches(&pending_units, batch_size, &mut results)?;
        pending_units.retain(|index, _| results[*index].is_err());
    }
    for scope in [CompileScope::File, CompileScope::Definition, CompileScope::FileAndFunctions] {
        reader.read_single_definitions(&pending_units, scope, &mut results)?;
        pending_units.retain(|index, _| results[*index].is_err());
    }
    let mut merge_results = |units: Vec<(usize, Option<Vec<String>>)>| {
        let mut signatures = SignaturesByType::new();
        for (index, unit_socs) in units {
            for (op_type, mut infos) in std::mem::replace(&mut results[index], Ok(SignaturesByType::new()))? {
                infos.retain(|soc, _| unit_socs.as_ref().is_none_or(|unit_socs| unit_socs.contains(soc)));
                signatures.entry(op_type).or_default().extend(infos);
            }
        }
        Ok(signatures)
    };
    Ok(unit_lists.into_iter().map(|units| merge_results(units?)).collect())
}

fn is_link_error(error: &anyhow::Error) -> bool {
    format!("{error:#}").contains("undefined symbol")
}

impl SignatureReader<'_> {
    /// Returns one unit, or one for each group of `socs` if the definition reads macros or headers that differ by SoC.
    fn create_units(&self, candidate: &OperatorCandidate, socs: &[String]) -> Result<Vec<DefinitionUnit>> {
        let mut default_units = [DEFAULT_SOC].into_iter().chain(socs.iter().map(String::as_str));
        let Some((default_unit, closure)) =
            default_units.find_map(|soc| self.create_unit(candidate, soc).transpose()).transpose()?
        else {
            return Ok(Vec::new());
        };
        let has_generated_header = closure.files.iter().any(|path| to_workspace_path(path).is_some());
        if !has_generated_header && !self.repository.read_text(&default_unit.path)?.contains("#if") {
            return Ok(vec![default_unit]);
        }
        let mut units = IndexMap::<Vec<String>, DefinitionUnit>::new();
        for soc in socs {
            let Some((unit, closure)) = self.create_unit(candidate, soc)? else { continue };
            let is_read = |option: &&String| {
                let name = option.strip_prefix("-D").and_then(|definition| definition.split('=').next());
                name.is_some_and(|name| closure.contains_text(self.sources, name))
            };
            let key = unit.compile.options.iter().filter(is_read).chain(&closure.files).cloned().collect();
            units.entry(key).or_insert(unit).socs.get_or_insert_default().push(soc.clone());
        }
        if units.len() == 1 {
            units[0].socs = None;
        }
        Ok(units.into_values().collect())
    }

    /// Returns the unit and its includes; `None` if CMake does not build the operator for `soc`.
    fn create_unit(
        &self,
        candidate: &OperatorCandidate,
        soc: &str,
    ) -> Result<Option<(DefinitionUnit, IncludeClosure)>> {
        let Self { repository, sources, shared_settings, .. } = *self;
        let path = candidate.definition_path.clone().context("there is no definition")?;
        let mut settings = CmakeSettings::read_without_warnings(repository, candidate, soc)?;
        if settings.is_soc_excluded {
            return Ok(None);
        }
        let operator_directories = ["op_host", "op_kernel"]
            .into_iter()
            .filter_map(|subdirectory| crate::workspace::join_source_path(&candidate.directory, subdirectory));
        let include_dirs = settings.host.include_dirs.iter().chain(&shared_settings.include_dirs).cloned();
        let framework = repository.read_framework(candidate, soc)?;
        let framework_options =
            framework.as_ref().map_or(&shared_settings.options, |framework| &framework.settings.host.options);
        let mut compile = CompileSettings {
            include_dirs: include_dirs.chain(operator_directories).collect(),
            options: [framework_options.as_slice(), &settings.host.options].concat(),
        };
        let closure = loop {
            let closure = IncludeClosure::scan(sources, std::slice::from_ref(&path), &compile.include_dirs, &[])?;
            match add_generated_header(repository, sources, (candidate, soc), &mut settings, &closure) {
                Some(directory) if !compile.include_dirs.contains(&directory) => compile.include_dirs.push(directory),
                _ => break closure,
            }
        };
        let batch_member = BatchMember::read(sources, &closure, &compile, repository.list_op_types(candidate)?);
        let function_sources = [settings.tiling, settings.infershape].concat();
        Ok(Some((DefinitionUnit { path, socs: None, compile, function_sources, batch_member }, closure)))
    }

    /// Sets the result of each of `units` whose batch succeeds.
    fn read_batches(
        &self,
        units: &BTreeMap<usize, DefinitionUnit>,
        batch_size: usize,
        results: &mut [Result<SignaturesByType>],
    ) -> Result<()> {
        let members = units.iter().filter_map(|(index, unit)| Some((*index, unit.batch_member.as_ref()?)));
        let members: BTreeMap<usize, &BatchMember> = members.collect();
        let batches = group_members(members.iter().map(|(index, member)| (*index, *member)), batch_size);
        let create_job = |batch: &Vec<usize>| {
            let first_unit = &units[&batch[0]];
            let path = format!("{}.and-{}-more.cpp", first_unit.path, batch.len() - 1);
            let text = generate_batch_source(&Vec::from_iter(batch.iter().map(|index| members[index])));
            self.sources.add_generated_file(&path, text);
            (vec![path], &first_unit.compile)
        };
        for (batch, result) in batches.iter().zip(self.run_jobs(&Vec::from_iter(batches.iter().map(create_job)))?) {
            let Ok(mut signatures) = result else { continue };
            for index in batch {
                let op_types = members[index].op_types.iter();
                let own_signatures: SignaturesByType =
                    op_types.filter_map(|op_type| signatures.swap_remove_entry(op_type)).collect();
                // The argument of `OP_ADD` may be a macro.
                if own_signatures.len() == members[index].op_types.len() {
                    results[*index] = Ok(own_signatures);
                }
            }
        }
        Ok(())
    }

    fn read_single_definitions(
        &self,
        units: &BTreeMap<usize, DefinitionUnit>,
        scope: CompileScope,
        results: &mut [Result<SignaturesByType>],
    ) -> Result<()> {
        let list_sources = |index: usize, unit: &DefinitionUnit| match scope {
            CompileScope::File => Some(vec![unit.path.clone()]),
            CompileScope::Definition => {
                let path = format!("{}.definition.cpp", unit.path);
                let text = isolate_definition(self.sources, &unit.path, &unit.compile.include_dirs)?;
                self.sources.add_generated_file(&path, text);
                Some(vec![path])
            }
            CompileScope::FileAndFunctions => results[index]
                .as_ref()
                .is_err_and(is_link_error)
                .then(|| [std::slice::from_ref(&unit.path), &unit.function_sources].concat()),
        };
        let (indices, jobs): (Vec<usize>, Vec<_>) = units
            .iter()
            .filter_map(|(index, unit)| Some((*index, (list_sources(*index, unit)?, &unit.compile))))
            .unzip();
        for (index, result) in indices.into_iter().zip(self.run_jobs(&jobs)?) {
            if scope == CompileScope::Definition {
                // An error in the generated source would not name the user's lines.
                if result.is_err() {
                    continue;
                }
                if !results[index].as_ref().is_err_and(is_link_error) {
                    self.repository.add_warning(format!(
                        "{}: only its `OpDef` compiles with the emulator's headers, so the signature was read from that alone",
                        units[&index].path
                    ));
                }
            }
            results[index] = result;
        }
        Ok(())
    }

    /// Compiles, links and runs the sources of each job.
    fn run_jobs(&self, jobs: &[(Vec<String>, &CompileSettings)]) -> Result<Vec<Result<SignaturesByType>>> {
        if jobs.is_empty() {
            return Ok(Vec::new());
        }
        let mut planner =
            ActionPlanner { graph: ActionGraph::default(), sources: self.sources, tools: self.runner.tools };
        let mut action_ranges = Vec::new();
        for (sources, compile) in jobs {
            let first_action_index = planner.graph.actions.len();
            let objects = sources
                .iter()
                .map(|source| Ok((source.clone(), plan_object(&mut planner, source, compile)?)))
                .collect::<Result<_>>();
            action_ranges.push(
                objects.map(|objects| (first_action_index, plan_describe(&mut planner, &sources[0], None, objects))),
            );
        }
        let graph = planner.into_graph();
        let run = (self.runner.run)(&graph)?;
        let collect_result = |(first_action_index, id): (usize, ActionId)| {
            let failed_action = (first_action_index..=id.0).map(ActionId).find(|id| run[*id].get_failure().is_some());
            failed_action.map_or_else(
                || collect_signatures(&run, id),
                |id| Err(crate::build::create_action_error(&graph, &run, id)),
            )
        };
        Ok(action_ranges.into_iter().map(|range| range.and_then(collect_result)).collect())
    }
}

fn collect_signatures(run: &GraphResult, id: ActionId) -> Result<SignaturesByType> {
    let directory = described::get_output_path(described::INI_DIRECTORY);
    let mut signatures = SignaturesByType::new();
    for name in run.list_output_files(id, &directory)? {
        let soc = name.trim_start_matches("aic-").trim_end_matches("-ops-info.ini");
        for info in parse_ini(&String::from_utf8(run.read_output(id, &format!("{directory}/{name}"))?)?)? {
            signatures.entry(info.op_type.clone()).or_default().insert(soc.into(), info);
        }
    }
    Ok(signatures)
}

/// The SoC to use when neither the request nor the repository names one.
pub(super) const DEFAULT_SOC: &str = "ascend910b";
