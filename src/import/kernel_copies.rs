//! The directories that a framework's custom commands copy into `ascendc/common`, which is on each kernel's include path.

use super::cmake::{CmakeInvocation, UNSET_MARKER};
use super::commands::CommandTranslator;
use super::generated_headers::{GENERATED_DIRECTORY, add_workspace_header};
use super::include_scan::IncludeClosure;
use super::settings::CmakeSettings;
use crate::plan::SourceCache;
use crate::workspace::join_source_path;

pub(super) const CUSTOM_COMMANDS: [&str; 2] = ["add_custom_target", "add_custom_command"];

impl CommandTranslator<'_> {
    /// Translates each `cp -r` and `cmake -E copy_directory` of a custom command.
    pub(super) fn translate_copies(&mut self, invocation: &CmakeInvocation) {
        for command in invocation.args.split(|arg| arg == "COMMAND").skip(1) {
            let words: Vec<&str> = command.iter().map(String::as_str).collect();
            let (source, destination) = match words[..] {
                ["cp", _, source, destination, ..] => (source.trim_end_matches("/*"), destination),
                [.., "-E", "copy_directory", source, destination] => (source, destination),
                _ => continue,
            };
            let Some((_, subdirectory)) = destination.rsplit_once("ascendc/common") else { continue };
            let Some(directory) =
                self.find_existing_source(invocation, source).filter(|_| !source.contains(UNSET_MARKER))
            else {
                continue;
            };
            let mut subdirectory = subdirectory.trim_matches('/').to_owned();
            if words[0] == "cp" && !words[2].ends_with(['*', '.']) {
                subdirectory = join_source_path(&subdirectory, directory.rsplit('/').next().unwrap_or_default())
                    .unwrap_or_default();
            }
            match directory.strip_suffix(&format!("/{subdirectory}")) {
                _ if subdirectory.is_empty() => self.settings.kernel.include_dirs.push(directory),
                Some(parent_directory) => self.settings.kernel.include_dirs.push(parent_directory.into()),
                None => self.settings.renamed_directories.push((subdirectory, directory)),
            }
        }
    }
}

/// Adds a forwarding header for each unresolved include of `closure` that names a directory by the name of its copy.
/// Returns whether there were any.
pub(super) fn add_forwarding_headers(
    sources: &SourceCache,
    renamed_directories: &[(String, String)],
    settings: &mut CmakeSettings,
    closure: &IncludeClosure,
) -> bool {
    let previous_count = settings.workspace_files.len();
    for name in closure.unresolved_includes.keys().filter(|name| !name.contains("..")) {
        for (copy_name, directory) in renamed_directories {
            let Some(path) = name.strip_prefix(&format!("{copy_name}/")) else { continue };
            // The repository's root would bring unrelated headers onto the include path.
            let (base_directory, relative_directory) = directory.split_once('/').unwrap_or((".", directory));
            if sources.has_file(&format!("{directory}/{path}")) {
                let text = format!("#include \"{relative_directory}/{path}\"\n");
                let header_directory = format!("{GENERATED_DIRECTORY}/{}", directory.replace('/', "-"));
                for include_dir in
                    [add_workspace_header(sources, settings, &header_directory, name, text), base_directory.into()]
                {
                    if !settings.kernel.include_dirs.contains(&include_dir) {
                        settings.kernel.include_dirs.push(include_dir);
                    }
                }
            }
        }
    }
    settings.workspace_files.len() > previous_count
}
