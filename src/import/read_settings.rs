//! Reads an operator's settings from its CMake files and its default source patterns.

use std::rc::Rc;

use anyhow::Result;

use super::cmake::CmakeInterpreter;
use super::commands::CommandTranslator;
use super::generated_headers::report_stale_headers;
use super::includes::find_owner_directory;
use super::intercept::{is_intercepted, is_modules_command};
use super::repository::{OperatorCandidate, RepositoryLayout, SOCS_VARIABLE, SourceRepository, derive_operator_name};
use super::settings::CmakeSettings;
use super::signatures::DEFAULT_SOC;

impl CmakeSettings {
    pub fn read(
        repository: &SourceRepository,
        candidate: &OperatorCandidate,
        op_type: &str,
        soc: &str,
    ) -> Result<Self> {
        Ok(Self::read_with_state(repository, candidate, (op_type, soc), None)?.0)
    }

    /// Also adds the host sources of the dependencies that are not operators, which CMake compiles with this one.
    pub(super) fn read_with_helpers(
        repository: &SourceRepository,
        candidate: &OperatorCandidate,
        op_type: &str,
        soc: &str,
    ) -> Result<Self> {
        let (mut settings, cmake) = Self::read_with_state(repository, candidate, (op_type, soc), None)?;
        let project = repository.find_project(&candidate.directory);
        for dependency in &settings.dependency_paths {
            let Some(directory) = repository.find_helper_directory(&project, dependency) else { continue };
            // An operator may set a variable that makes the shared directory add sources.
            let read_helper = || {
                Self::read_with_state(
                    repository,
                    &OperatorCandidate::from_directory(&directory),
                    ("", soc),
                    Some(&cmake),
                )
            };
            let (helper, _) = repository.with_warnings_suppressed(read_helper)?;
            settings.tiling.extend(helper.tiling);
            settings.infershape.extend(helper.infershape);
            settings.host.include_dirs.extend(helper.host.include_dirs);
            settings.helper_directories.push(directory);
        }
        Ok(settings)
    }

    /// Returns the settings, and the interpreter after the operator's files. It starts as `dependent_state`, if given.
    fn read_with_state(
        repository: &SourceRepository,
        candidate: &OperatorCandidate,
        (op_type, soc): (&str, &str),
        dependent_state: Option<&CmakeInterpreter>,
    ) -> Result<(Self, CmakeInterpreter)> {
        let mut translator = CommandTranslator { repository, candidate, op_type, soc, settings: Self::default() };
        translator.apply_kernel_config()?;
        let mut cmake = translator.create_operator_state(dependent_state)?;
        for subdirectory in ["", "op_host", "op_kernel", "op_api"] {
            cmake.run(&repository.root.join(&candidate.directory).join(subdirectory))?;
        }
        let mut settings = translator.translate_operator(&cmake);
        settings.add_default_sources(repository, candidate, soc)?;
        // The definition is compiled into each host library anyway.
        for sources in [&mut settings.tiling, &mut settings.infershape] {
            sources.retain(|source| Some(source) != candidate.definition_path.as_ref());
        }
        Ok((settings, cmake))
    }

    /// Adds no notes, for a candidate that may not be imported.
    pub(crate) fn read_without_warnings(
        repository: &SourceRepository,
        candidate: &OperatorCandidate,
        soc: &str,
    ) -> Result<Self> {
        repository.with_warnings_suppressed(|| Self::read(repository, candidate, "", soc))
    }

    /// Adds the sources that the vendor's CMake functions select by file name pattern.
    fn add_default_sources(
        &mut self,
        repository: &SourceRepository,
        candidate: &OperatorCandidate,
        soc: &str,
    ) -> Result<()> {
        let find_files = |pattern: &str| repository.find_files(&candidate.directory, pattern);
        if candidate.layout == RepositoryLayout::Project {
            let (mut op_api, mut tiling): (Vec<_>, Vec<_>) =
                list_helper_sources(repository, candidate)?.into_iter().partition(|source| source.contains("/op_api/"));
            let is_listed = |source: &String| self.project_sources.contains(source);
            let has_definition = |source: &String| repository.has_definition(source).unwrap_or(false);
            // If the CMake files list definitions, they list all host sources.
            if self.project_sources.iter().any(has_definition) {
                self.is_soc_excluded = !candidate.definition_path.iter().all(is_listed);
                tiling.retain(is_listed);
            }
            op_api.retain(|source| source.contains("op_host/op_api/") || is_listed(source));
            self.op_api.extend(op_api);
            self.tiling.extend(tiling);
            // The template compiles the same sources into each of its libraries.
            self.infershape.retain(|source| !self.tiling.contains(source));
            return Ok(());
        }
        if !self.uses_default_sources {
            return Ok(());
        }
        let patterns = [
            "op_host/*_tiling*.cpp",
            "op_host/op_tiling/**/*.cpp",
            "op_host/*fallback*.cpp",
            "op_graph/fallback_*.cpp",
        ];
        self.tiling.extend(patterns.into_iter().flat_map(find_files));
        let default_directories: &[&str] = match soc {
            "ascend950" => &["arch35"],
            "ascend310p" => &["arch22"],
            _ => &["arch32", "arch22"],
        };
        let directories = self.tiling_directories.clone();
        for directory in directories.unwrap_or_else(|| default_directories.iter().map(ToString::to_string).collect()) {
            self.tiling.extend(find_files(&format!("op_host/{directory}/**/*_tiling*.cpp")));
        }
        self.infershape.extend(find_files("op_host/*_infershape*.cpp"));
        self.op_api.extend(["op_host/op_api/*.cpp", "op_api/*.cpp"].into_iter().flat_map(find_files));
        Ok(())
    }
}

/// Replaces the definition of `candidate` with the one in a subdirectory of `op_host` that CMake compiles instead.
pub(super) fn select_definition(repository: &SourceRepository, candidate: &mut OperatorCandidate) -> Result<()> {
    // An operator with its own CMake files names its definition there.
    let list_files = |pattern| repository.find_files(&candidate.directory, pattern);
    if candidate.layout != RepositoryLayout::Directory || !list_files("**/CMakeLists.txt").is_empty() {
        return Ok(());
    }
    let mut alternatives = list_files("op_host/*/*.cpp");
    alternatives.retain(|source| repository.has_definition(source).unwrap_or(false));
    let op_types = repository.list_op_types(candidate)?;
    for path in alternatives {
        let alternative = OperatorCandidate { definition_path: Some(path.clone()), ..candidate.clone() };
        if repository.list_op_types(&alternative)? != op_types {
            continue;
        }
        if CmakeSettings::read_without_warnings(repository, candidate, DEFAULT_SOC)?.tiling.contains(&path) {
            *candidate = alternative;
            break;
        }
        repository.add_note(format!("{path}: left out, since CMake compiles this definition only with another `-D`"));
    }
    Ok(())
}

impl CommandTranslator<'_> {
    /// Returns the interpreter for the operator's files, and translates the commands above them that apply to it.
    fn create_operator_state(&mut self, dependent_state: Option<&CmakeInterpreter>) -> Result<CmakeInterpreter> {
        let Self { repository, candidate, soc, .. } = *self;
        let directory = &candidate.directory;
        let Some(framework) = repository.read_framework(candidate, soc)? else {
            let mut cmake = repository.create_interpreter(&repository.find_project(directory), Some(soc))?;
            cmake.has_whole_project = candidate.layout == RepositoryLayout::Project;
            return Ok(cmake);
        };
        let kernel_commands = ["add_ops_compile_options", "add_ops_tiling_keys"];
        for invocation in framework.cmake.invocations.iter().filter(|call| kernel_commands.contains(&&*call.name)) {
            self.translate_command(invocation);
        }
        let parent_state = repository.read_parent_state(&framework, directory, soc)?;
        self.translate_state(&parent_state);
        // A file above several operators may list the sources of all of them.
        let is_own_source = |source: &String| {
            find_owner_directory(source)
                .is_none_or(|owner| owner == directory || !repository.is_operator_directory(owner))
        };
        let CmakeSettings { tiling, infershape, op_api, .. } = &mut self.settings;
        [tiling, infershape, op_api].into_iter().for_each(|sources| sources.retain(is_own_source));
        let mut cmake = dependent_state.unwrap_or(&parent_state).create_child();
        cmake.should_intercept = Rc::new(|invocation| {
            invocation.name == "set" && invocation.get_first_argument() == SOCS_VARIABLE || is_intercepted(invocation)
        });
        cmake.set_variable("OP_DIR", repository.root.join(directory).to_string_lossy());
        cmake.set_variable("OP_NAME", directory.rsplit('/').next().unwrap_or_default());
        Ok(cmake)
    }

    fn translate_state(&mut self, cmake: &CmakeInterpreter) {
        cmake.invocations.iter().for_each(|invocation| self.translate_command(invocation));
        for (invocation, message) in cmake.warnings.iter().filter(|(invocation, _)| !invocation.is_in_framework) {
            self.warn_unsupported(invocation, message);
        }
    }

    fn translate_operator(mut self, cmake: &CmakeInterpreter) -> CmakeSettings {
        let own_prefix = format!("{}/", self.candidate.directory);
        let shared_source_count = self.settings.tiling.iter().filter(|source| !source.starts_with(&own_prefix)).count();
        self.translate_state(cmake);
        for call in cmake.routine_calls.iter().filter(|call| is_modules_command(call)) {
            self.translate_modules_sources(call);
        }
        let mut settings = self.settings;
        // A framework's function that the interpreter ran has already selected the sources.
        settings.uses_default_sources |=
            settings.tiling.len() == shared_source_count && !cmake.routine_calls.iter().any(is_modules_command);
        let architectures = Some(cmake.get_list("ARCH_DIRECTORY")).filter(|directories| !directories.is_empty());
        settings.tiling_directories = settings.tiling_directories.or(architectures);
        let name = self.candidate.directory.rsplit('/').next().unwrap_or_default();
        settings.dependency_paths.extend(cmake.get_list(&format!("{name}_depends")));
        settings.dependencies = settings.dependency_paths.iter().map(|path| derive_operator_name(path)).collect();
        report_stale_headers(self.repository, &cmake.generated_headers);
        settings.generated_headers.clone_from(&cmake.generated_headers);
        settings
    }
}

/// Lists a project's host sources that define no operator, except those named after another definition.
fn list_helper_sources(repository: &SourceRepository, candidate: &OperatorCandidate) -> Result<Vec<String>> {
    let (mut definitions, mut helpers) = (Vec::new(), Vec::new());
    for source in repository.find_files(&candidate.directory, "op_host/**/*.cpp") {
        if repository.has_definition(&source)? { &mut definitions } else { &mut helpers }.push(source);
    }
    let get_stem = |definition_path: &str| {
        definition_path.trim_end_matches(".cpp").trim_end_matches("_def").trim_end_matches("_host").to_owned()
    };
    let find_owner = |helper: &str| {
        definitions
            .iter()
            .filter(|definition_path| helper.starts_with(&get_stem(definition_path)))
            .max_by_key(|definition_path| get_stem(definition_path).len())
    };
    helpers.retain(|helper| {
        find_owner(helper).is_none_or(|definition_path| Some(definition_path) == candidate.definition_path.as_ref())
    });
    Ok(helpers)
}
