//! Evaluates the CMake files that several operators share, once for each SoC.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::Path;
use std::rc::Rc;

use anyhow::Result;

use super::cmake::{CMAKE_LISTS_FILE, CmakeInterpreter, CmakeInvocation};
use super::framework::BuildFramework;
use super::generated_headers::GeneratedHeaders;
use super::intercept::{is_ignored_directory, is_intercepted};
use super::repository::{OperatorCandidate, RepositoryLayout, SourceRepository};
use crate::workspace::join_source_path;

/// By directory and SoC.
type CacheMap<T> = RefCell<HashMap<[String; 2], Rc<T>>>;

#[derive(Default)]
pub(super) struct ProjectCache {
    frameworks: CacheMap<BuildFramework>,
    parent_states: CacheMap<CmakeInterpreter>,
    project_headers: CacheMap<GeneratedHeaders>,
}

fn get_or_insert<T>(cache: &CacheMap<T>, key: [&str; 2], create: impl FnOnce() -> Result<T>) -> Result<Rc<T>> {
    let key = key.map(String::from);
    if let Some(value) = cache.borrow().get(&key) {
        return Ok(value.clone());
    }
    let value = Rc::new(create()?);
    cache.borrow_mut().insert(key, value.clone());
    Ok(value)
}

impl SourceRepository {
    /// The framework above the directory of `candidate`; `None` if its own CMake files are the whole project.
    pub(super) fn read_framework(
        &self,
        candidate: &OperatorCandidate,
        soc: &str,
    ) -> Result<Option<Rc<BuildFramework>>> {
        let project = self.find_project(&candidate.directory);
        if candidate.layout == RepositoryLayout::Project || project == candidate.directory {
            return Ok(None);
        }
        let read_framework = || self.with_warnings_suppressed(|| BuildFramework::read(self, &project, soc));
        get_or_insert(&self.project_cache.frameworks, [&project, soc], read_framework).map(Some)
    }

    /// The state in which the CMake files of `directory` start. Its invocations are those of the files between
    /// `directory` and the project's root.
    pub(super) fn read_parent_state(
        &self,
        framework: &BuildFramework,
        directory: &str,
        soc: &str,
    ) -> Result<Rc<CmakeInterpreter>> {
        let parent_directory = join_source_path(directory, "..").unwrap_or(".".into());
        get_or_insert(&self.project_cache.parent_states, [&parent_directory, soc], || {
            if self.find_project(&parent_directory) == parent_directory {
                let mut cmake = framework.cmake.create_child();
                cmake.has_whole_project = cmake.framework_files.len() > 1;
                return Ok(cmake);
            }
            let mut cmake = CmakeInterpreter::clone(&*self.read_parent_state(framework, &parent_directory, soc)?);
            let path = self.root.join(&parent_directory);
            // The files of an enclosing operator describe only that operator.
            if path.join(CMAKE_LISTS_FILE).is_file() && !path.join("op_host").is_dir() {
                let is_subdirectory = |invocation: &CmakeInvocation| invocation.name == "add_subdirectory";
                cmake.should_intercept =
                    Rc::new(move |invocation| is_subdirectory(invocation) || is_intercepted(invocation));
                cmake.run(&path)?;
                cmake.invocations.retain(|invocation| !is_subdirectory(invocation));
            }
            Ok(cmake)
        })
    }

    /// The headers that the project of `candidate` generates when it is evaluated with all its operators; `None` if no
    /// command in the files that were read generates one with the name `header`.
    pub(super) fn read_project_headers(
        &self,
        candidate: &OperatorCandidate,
        soc: &str,
        header: &str,
    ) -> Option<Rc<GeneratedHeaders>> {
        let framework = self.read_framework(candidate, soc).ok()??;
        if !framework.generated_header_names.contains(Path::new(header).file_name()?.to_str()?) {
            return None;
        }
        let project = self.find_project(&candidate.directory);
        let read_headers = || {
            let mut cmake = BuildFramework::create_interpreter(self, &project, soc, &framework.soc_variables)?;
            cmake.should_intercept = Rc::new(|invocation| {
                BuildFramework::is_fixed_assignment(invocation) || is_ignored_directory(invocation)
            });
            cmake.run(&self.root.join(&project))?;
            Ok(cmake.generated_headers)
        };
        get_or_insert(&self.project_cache.project_headers, [&project, soc], || {
            Ok(read_headers().unwrap_or_else(|error: anyhow::Error| {
                self.add_warning(format!("{project}: its generated headers are unknown: {error:#}"));
                GeneratedHeaders::new()
            }))
        })
        .ok()
    }
}
