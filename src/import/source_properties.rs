//! Translates the options of single sources. A manifest gives them to all of the operator's host sources.

use super::cmake::CmakeInvocation;
use super::commands::CommandTranslator;
use super::include_scan::IncludeClosure;
use super::repository::SourceRepository;
use super::settings::{CmakeSettings, SourceMacro};
use crate::plan::SourceCache;

/// Each source property that holds options, and the prefix that makes an item of it an option.
const OPTION_PROPERTIES: [(&str, &str); 4] =
    [("COMPILE_DEFINITIONS", "-D"), ("INCLUDE_DIRECTORIES", "-I"), ("COMPILE_OPTIONS", ""), ("COMPILE_FLAGS", "")];

pub(super) fn has_source_options(invocation: &CmakeInvocation) -> bool {
    invocation.args.iter().any(|arg| OPTION_PROPERTIES.iter().any(|(property, _)| arg == property))
}

impl CommandTranslator<'_> {
    /// Translates `set_source_files_properties` or `set_property`.
    pub(super) fn translate_source_properties(&mut self, invocation: &CmakeInvocation) {
        let paths = invocation.args.iter().take_while(|arg| !arg.starts_with("PROPERT"));
        let sources: Vec<String> = paths.filter_map(|path| self.find_existing_source(invocation, path)).collect();
        let is_for_sources = invocation.name != "set_property" || invocation.get_first_argument() == "SOURCE";
        if is_for_sources && sources.is_empty() {
            return self.warn_unsupported(invocation, "these options are left out, since their sources do not exist");
        }
        let previous_count = self.settings.host.options.len();
        for (property, prefix) in OPTION_PROPERTIES {
            let mut values = invocation.get_keyword_arguments(property, &[]);
            if invocation.name == "set_source_files_properties" {
                values.truncate(1);
            }
            let separator = if property == "COMPILE_FLAGS" { ' ' } else { ';' };
            let args = values.iter().flat_map(|value| value.split(separator)).map(String::from).collect();
            self.add_host_options(&CmakeInvocation { args, ..invocation.clone() }, prefix);
        }
        if is_for_sources && self.settings.host.options[previous_count..].iter().any(|option| !option.starts_with("-D"))
        {
            self.warn_unsupported(invocation, "these options apply to all of the operator's host sources");
        }
        let location = self.format_location(invocation);
        let definitions =
            self.settings.host.options[previous_count..].iter().filter_map(|option| option.strip_prefix("-D"));
        for name in definitions.filter(|_| !sources.is_empty()).filter_map(|definition| definition.split('=').next()) {
            let (name, sources, location) = (name.into(), sources.clone(), location.clone());
            self.settings.source_macros.push(SourceMacro { name, sources, location });
        }
    }
}

/// Reports each macro of single sources that another host source of the operator reads.
pub(super) fn report_source_macros(
    repository: &SourceRepository,
    sources: &SourceCache,
    settings: &CmakeSettings,
    include_dirs: &[String],
) {
    for SourceMacro { name, sources: own_sources, location } in &settings.source_macros {
        let reads_macro = |source: &&String| {
            let closure = IncludeClosure::scan(sources, std::slice::from_ref(source), include_dirs, &[]);
            closure.is_ok_and(|closure| closure.contains_text(sources, name))
        };
        let host_sources = settings.tiling.iter().chain(&settings.infershape).chain(&settings.op_api);
        if let Some(source) = host_sources.filter(|source| !own_sources.contains(source)).find(reads_macro) {
            repository.add_warning(format!("{location}: `{name}` is also defined for `{source}`, which reads it"));
        }
    }
}
