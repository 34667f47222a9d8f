//! Evaluates the CMake files above the operators' directories, without the operators.

use std::collections::HashSet;
use std::path::Path;
use std::rc::Rc;

use anyhow::Result;
use omni_core::redact::redact_url;

use super::build_script::find_default_vendor;
use super::cmake::{CmakeInterpreter, CmakeInvocation, UNSET_MARKER};
use super::commands::CommandTranslator;
use super::declarations::find_npu_architecture;
use super::intercept::is_intercepted;
use super::kernel_copies::CUSTOM_COMMANDS;
use super::repository::{OperatorCandidate, SOCS_VARIABLE, SourceRepository, TOOLKIT_VARIABLES};
use super::settings::CmakeSettings;

/// The functions that create the host targets, which a framework calls for its first operator.
const TARGET_FUNCTIONS: [&str; 3] = ["add_tiling_modules", "add_infer_modules", "add_opapi_modules"];
/// The subdirectories that hold code for all operators.
const SHARED_DIRECTORIES: [&str; 2] = ["common", "utils"];

/// A repository's build framework, configured for one SoC.
pub struct BuildFramework {
    /// The state in which an operator's CMake files start.
    pub cmake: CmakeInterpreter,
    /// The options, include directories and sources that all operators share.
    pub settings: CmakeSettings,
    /// The reason why the evaluation stopped early.
    pub error: Option<String>,
    /// The project's own variables for the SoC, which it refuses to run without.
    pub soc_variables: Vec<(String, String)>,
    pub generated_header_names: HashSet<String>,
}

impl BuildFramework {
    pub(super) fn read(repository: &SourceRepository, project: &str, soc: &str) -> Result<Self> {
        let framework = Self::evaluate(repository, project, soc, Vec::new())?;
        let Some((error, name)) = framework.find_required_soc_variable() else { return Ok(framework) };
        let architectures = find_npu_architecture(soc).into_iter();
        let architectures =
            architectures.flat_map(|number| ["", "dav-", "dav_"].map(|prefix| format!("{prefix}{number}")));
        for value in [soc.to_owned()].into_iter().chain(architectures) {
            let other = Self::evaluate(repository, project, soc, vec![(name.clone(), value)])?;
            if !other.iter_fatal_errors().any(|other| other.file == error.file && other.line == error.line) {
                return Ok(other);
            }
        }
        Ok(framework)
    }

    fn iter_fatal_errors(&self) -> impl Iterator<Item = &CmakeInvocation> {
        let invocations = self.cmake.invocations.iter();
        invocations
            .filter(|invocation| invocation.name == "message" && invocation.get_first_argument() == "FATAL_ERROR")
    }

    /// Finds a fatal error that names an empty variable for the SoC or its architecture. Returns it and the name.
    fn find_required_soc_variable(&self) -> Option<(CmakeInvocation, String)> {
        let is_required = |word: &&str| {
            word.contains('_')
                && word.split('_').any(|part| ["ARCH", "SOC"].contains(&part))
                && self.cmake.variables.get(word).is_none_or(String::is_empty)
        };
        self.iter_fatal_errors().find_map(|error| {
            let is_separator = |character: char| !character.is_ascii_alphanumeric() && character != '_';
            let name = error.args.iter().flat_map(|arg| arg.split(is_separator)).find(is_required)?;
            Some((error.clone(), name.into()))
        })
    }

    /// Creates an interpreter for the root of `project`, with the variables of a custom package's build.
    pub(super) fn create_interpreter(
        repository: &SourceRepository,
        project: &str,
        soc: &str,
        soc_variables: &[(String, String)],
    ) -> Result<CmakeInterpreter> {
        let mut cmake = repository.create_interpreter(project, Some(soc))?;
        cmake.variables.extend(soc_variables.iter().cloned());
        // The vendor's `build.sh` sets the first three for a custom package, and `find_package` sets the last.
        for name in ["ENABLE_CUSTOM", "ENABLE_PACKAGE", "ENABLE_BINARY", "alog_FOUND"] {
            cmake.variables.set_default(name, "ON");
        }
        let build_script = repository.read_text(&format!("{project}/build.sh")).unwrap_or_default();
        if let Some(vendor) = find_default_vendor(&build_script) {
            cmake.variables.set_default("VENDOR_NAME", vendor);
        }
        (cmake.has_whole_project, cmake.is_reading_framework) = (true, true);
        Ok(cmake)
    }

    /// Whether `invocation` sets a variable whose value the importer has chosen.
    pub(super) fn is_fixed_assignment(invocation: &CmakeInvocation) -> bool {
        let name = invocation.get_first_argument();
        invocation.name == "set" && (name == SOCS_VARIABLE || TOOLKIT_VARIABLES.contains(&name))
    }

    fn evaluate(
        repository: &SourceRepository,
        project: &str,
        soc: &str,
        soc_variables: Vec<(String, String)>,
    ) -> Result<Self> {
        let project_directory: std::path::PathBuf = repository.root.join(project).components().collect();
        let mut cmake = Self::create_interpreter(repository, project, soc, &soc_variables)?;
        let root_directory = project_directory.clone();
        cmake.should_intercept = Rc::new(move |invocation: &CmakeInvocation| {
            if invocation.name == "add_subdirectory" && invocation.directory == root_directory {
                return !is_shared_directory(&root_directory, &root_directory.join(invocation.get_first_argument()));
            }
            Self::is_fixed_assignment(invocation) || is_intercepted(invocation)
        });
        let result = cmake
            .run(&project_directory)
            .and_then(|()| TARGET_FUNCTIONS.iter().try_for_each(|name| cmake.call_if_defined(name)));
        let candidate = OperatorCandidate::from_directory(project);
        let mut translator =
            CommandTranslator { repository, candidate: &candidate, op_type: "", soc, settings: Default::default() };
        cmake.invocations.iter().for_each(|invocation| translator.translate_framework_command(invocation));
        cmake.list_framework_commands(&CUSTOM_COMMANDS).iter().for_each(|command| translator.translate_copies(command));
        Ok(Self {
            settings: translator.settings,
            generated_header_names: cmake.list_generated_header_names(),
            cmake,
            error: result.err().map(|error| format!("{error:#}")),
            soc_variables,
        })
    }

    /// Returns the URL and revision of the download whose name or URL contains `library`.
    pub(super) fn find_download(&self, library: &str) -> Option<String> {
        let commands = ["fetchcontent_declare", "externalproject_add"];
        let mut downloads = self.cmake.invocations.iter().filter(|invocation| commands.contains(&&*invocation.name));
        downloads.find_map(|invocation| {
            let find_value = |keywords: [&str; 2]| {
                let mut values = keywords.iter().flat_map(|keyword| invocation.get_keyword_arguments(keyword, &[]));
                values.next().filter(|value| !value.contains(UNSET_MARKER))
            };
            let url = find_value(["GIT_REPOSITORY", "URL"])?;
            let revision = find_value(["GIT_TAG", "URL_HASH"]).map(|revision| format!(" at {revision}"));
            (invocation.get_first_argument().to_lowercase().contains(library) || url.contains(&format!("/{library}")))
                .then(|| redact_url(&url) + &revision.unwrap_or_default())
        })
    }
}

/// Whether `directory` is `common` or `utils`, directly below the project or its `src`.
fn is_shared_directory(project_directory: &Path, directory: &Path) -> bool {
    let base_directories = [project_directory.to_owned(), project_directory.join("src")];
    base_directories.iter().any(|base| SHARED_DIRECTORIES.iter().any(|name| base.join(name) == directory))
}
