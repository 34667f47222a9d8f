//! The headers that CMake generates, which the workspace keeps in `generated/`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use omni_core::digest::Digest;

use super::include_scan::IncludeClosure;
use super::repository::{OperatorCandidate, SourceRepository};
use super::settings::CmakeSettings;
use crate::plan::SourceCache;
use crate::workspace::LIBRARIES_DIRECTORY;

pub(super) const GENERATED_DIRECTORY: &str = "generated";
const DIGEST_LENGTH: usize = 8;

/// The text of each header, by the absolute path that CMake writes it to.
pub(super) type GeneratedHeaders = BTreeMap<PathBuf, String>;

/// Returns the path in the workspace of the source path `path`, if it is in the workspace.
pub(super) fn to_workspace_path(path: &str) -> Option<&str> {
    path.strip_prefix(LIBRARIES_DIRECTORY)?.strip_prefix("/workspace/")
}

/// Finds a generated header among the unresolved includes of `closure`, and adds it to `sources` and to the
/// `workspace_files` of `settings`. Returns its include directory.
pub(super) fn add_generated_header(
    repository: &SourceRepository,
    sources: &SourceCache,
    (candidate, soc): (&OperatorCandidate, &str),
    settings: &mut CmakeSettings,
    closure: &IncludeClosure,
) -> Option<String> {
    let mut names =
        closure.unresolved_includes.keys().filter(|name| !name.starts_with(['.', '/']) && !name.contains(".."));
    let (name, text) = names.find_map(|name| {
        let find_text = |headers: &GeneratedHeaders| {
            headers.iter().find(|(path, _)| path.ends_with(name)).map(|(_, text)| text.clone())
        };
        let text = find_text(&settings.generated_headers);
        Some((name, text.or_else(|| find_text(repository.read_project_headers(candidate, soc, name)?.as_ref()))?))
    })?;
    // SoCs and operators that generate the same text share the directory.
    let stem = Path::new(name).file_stem()?.to_str()?;
    let digest = Digest::from_bytes(format!("{name}\n{text}")).to_string();
    let directory = format!("{GENERATED_DIRECTORY}/{stem}-{}", &digest[digest.len() - DIGEST_LENGTH..]);
    Some(add_workspace_header(sources, settings, &directory, name, text))
}

/// Adds the header `name` in the workspace's `directory` to `sources` and `settings`. Returns its include directory.
pub(super) fn add_workspace_header(
    sources: &SourceCache,
    settings: &mut CmakeSettings,
    directory: &str,
    name: &str,
    text: String,
) -> String {
    let include_dir = format!("{LIBRARIES_DIRECTORY}/workspace/{directory}");
    sources.add_generated_file(&format!("{include_dir}/{name}"), text.clone());
    settings.workspace_files.insert(format!("{directory}/{name}"), text);
    include_dir
}

/// Reports the headers that an earlier run of CMake left in the repository with another text than `headers` have.
pub(super) fn report_stale_headers(repository: &SourceRepository, headers: &GeneratedHeaders) {
    for (path, text) in headers {
        let Some(path) = repository.to_source_path(path) else { continue };
        if repository.read_text(&path).is_ok_and(|stale_text| stale_text != *text) {
            repository.add_warning(format!(
                "{path}: CMake generates this header, and this copy is not right for every SoC; delete it and run `import --update`"
            ));
        }
    }
}
