//! Finds the candidates that a request needs before any is compiled, from their text and their CMake files.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use indexmap::{IndexMap, IndexSet};
use omni_core::error::format_suggestion;
use omni_core::opp::to_snake_case;

use super::repository::{OperatorCandidate, RepositoryLayout, SourceRepository, derive_operator_name};
use super::settings::CmakeSettings;

/// Returns the candidates to import, and the first of the CMake project that has the most, whose vendor and shared
/// settings the workspace gets. A project that defines a type of a larger or earlier one is left out.
pub(super) fn select_projects(
    repository: &SourceRepository,
    mut candidates: Vec<OperatorCandidate>,
) -> (Vec<OperatorCandidate>, Option<OperatorCandidate>) {
    let mut candidates_by_project = IndexMap::<String, Vec<OperatorCandidate>>::new();
    for candidate in &candidates {
        candidates_by_project.entry(repository.find_project(&candidate.directory)).or_default().push(candidate.clone());
    }
    candidates_by_project.sort_by_cached_key(|_, candidates| std::cmp::Reverse(candidates.len()));
    let mut projects_by_type = HashMap::new();
    for (project, project_candidates) in &candidates_by_project {
        let op_types = project_candidates.iter().flat_map(|candidate| repository.list_op_types(candidate)).flatten();
        let op_types: Vec<String> = op_types.collect();
        match op_types.iter().find_map(|op_type| projects_by_type.get_key_value(op_type)) {
            Some((op_type, other_project)) => {
                repository.add_warning(format!(
                    "{project}: this CMake project is left out, since `{other_project}` also defines `{op_type}`; import it by itself"
                ));
                candidates.retain(|candidate| !project_candidates.contains(candidate));
            }
            None => projects_by_type.extend(op_types.into_iter().map(|op_type| (op_type, project))),
        }
    }
    (candidates, candidates_by_project.first().map(|(_, candidates)| candidates[0].clone()))
}

pub struct CandidateIndex<'a> {
    repository: &'a SourceRepository,
    /// By each name and type that their operators may have.
    candidates: IndexMap<String, IndexSet<&'a OperatorCandidate>>,
}

impl<'a> CandidateIndex<'a> {
    pub fn new(repository: &'a SourceRepository, all_candidates: &'a [OperatorCandidate]) -> Self {
        let mut candidates = IndexMap::<String, IndexSet<_>>::new();
        for candidate in all_candidates {
            // Errors in the candidate's files are reported when it is imported.
            let types = repository.list_op_types(candidate).unwrap_or_default();
            let names = types.iter().map(|op_type| candidate.get_operator_name(op_type, types.len()));
            let directory =
                (candidate.layout != RepositoryLayout::Project).then(|| derive_operator_name(&candidate.directory));
            for name in names.chain(directory).chain(types.clone()).filter(|name| !name.is_empty()) {
                candidates.entry(name).or_default().insert(candidate);
            }
        }
        Self { repository, candidates }
    }

    pub(crate) fn find_by_name(&self, name: &str) -> Vec<&'a OperatorCandidate> {
        self.candidates.get(name).into_iter().flatten().copied().collect()
    }

    /// The candidates of these names, and all that they depend on for any of `socs`.
    pub(crate) fn collect_required(
        &self,
        names: &[String],
        socs: &[String],
    ) -> Result<IndexSet<&'a OperatorCandidate>> {
        let mut required_candidates = IndexSet::new();
        for name in names {
            let valid_name = self
                .candidates
                .keys()
                .map(String::as_str)
                .filter(|valid_name| **valid_name == to_snake_case(valid_name));
            ensure!(
                self.candidates.contains_key(name),
                "There is no operator `{name}`; {}",
                format_suggestion(name, valid_name)
            );
            required_candidates.extend(self.find_by_name(name));
        }
        let mut visited_count = 0;
        while let Some(candidate) = required_candidates.get_index(visited_count) {
            required_candidates.extend(self.list_dependencies(candidate, socs));
            visited_count += 1;
        }
        Ok(required_candidates)
    }

    pub(crate) fn list_dependencies(
        &self,
        candidate: &OperatorCandidate,
        socs: &[String],
    ) -> Vec<&'a OperatorCandidate> {
        let settings =
            socs.iter().flat_map(|soc| CmakeSettings::read_without_warnings(self.repository, candidate, soc));
        settings.flat_map(|settings| settings.dependencies).flat_map(|name| self.find_by_name(&name)).collect()
    }
}
