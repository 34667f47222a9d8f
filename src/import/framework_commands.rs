//! Translates the commands of a repository's build framework. Those that only drive the vendor's tools are skipped.

use super::cmake::{CmakeInvocation, UNSET_MARKER};
use super::commands::{CommandTranslator, is_test_target};
use super::intercept::is_flags_assignment;

/// Substrings of the names of the targets that compile an operator's host code, or give them include directories.
const HOST_TARGETS: [&str; 7] = ["tiling", "infer", "opsproto", "proto_headers", "opapi", "op_host_aclnn", "intf_pub"];
/// The prefixes of the options that omni-pack's build sets itself.
const BUILT_IN_OPTIONS: [&str; 9] = [
    "-DBUILD_OPEN_PROJECT",
    "-DOPS_UTILS_LOG_",
    "-DLOG_CPP",
    "-Dgoogle=",
    "-DDISABLE_COMPILE_V1",
    "-D_GLIBCXX_USE_CXX11_ABI",
    "-D_FORTIFY_SOURCE",
    "-fno-strict-aliasing",
    "-fvisibility",
];

impl CommandTranslator<'_> {
    pub(super) fn translate_framework_command(&mut self, invocation: &CmakeInvocation) {
        let (name, target) = (invocation.name.as_str(), invocation.get_first_argument());
        let has_target = name.starts_with("target_") || name == "add_library";
        if has_target && is_test_target(target) {
            return;
        }
        let is_host_target = HOST_TARGETS.iter().any(|part| target.contains(part)) && !target.contains("stub");
        // A manifest has one list of options for all host libraries, and takes the tiling library's.
        let has_host_options = !has_target || target.ends_with("tiling") || target.ends_with("_tiling_obj");
        match name {
            "target_sources" => self.add_framework_sources(invocation),
            "add_library" if target.starts_with("common_") => self.add_framework_sources(invocation),
            "include_directories" | "target_include_directories" if !has_target || is_host_target => {
                let directories = self.list_framework_values(invocation);
                let directories = directories.iter().filter_map(|path| self.find_include_directory(invocation, path));
                for directory in directories.collect::<Vec<_>>() {
                    if !self.settings.host.include_dirs.contains(&directory) {
                        self.settings.host.include_dirs.push(directory);
                    }
                }
            }
            "add_compile_definitions" | "target_compile_definitions" if has_host_options => {
                self.add_framework_options(invocation, "-D");
            }
            "add_definitions" | "add_compile_options" | "target_compile_options" if has_host_options => {
                self.add_framework_options(invocation, "");
            }
            "set" if is_flags_assignment(invocation) => {
                let args = invocation.args.iter().skip(1).filter_map(|flags| shlex::split(flags)).flatten().collect();
                self.add_framework_options(&CmakeInvocation { args, ..invocation.clone() }, "");
            }
            "install" if target == "DIRECTORY" => self.add_shared_kernel_directories(invocation),
            _ => {}
        }
    }

    fn list_framework_values(&self, invocation: &CmakeInvocation) -> Vec<String> {
        let mut values = Self::list_argument_values(invocation);
        values.retain(|value| !value.contains(UNSET_MARKER) && !value.contains("$<"));
        values
    }

    /// The source path of a directory that exists, or that a download would create.
    fn find_include_directory(&self, invocation: &CmakeInvocation, path: &str) -> Option<String> {
        let directory = self.repository.to_source_path(invocation.directory.join(path))?;
        (self.repository.root.join(&directory).is_dir() || directory.starts_with("third_party/")).then_some(directory)
    }

    fn add_framework_options(&mut self, invocation: &CmakeInvocation, prefix: &str) {
        for value in self.list_framework_values(invocation) {
            let option = prefix.to_owned() + value.strip_prefix(prefix).unwrap_or(&value);
            let is_semantic = ["-D", "-U", "-f"].iter().any(|flag| option.len() > 2 && option.starts_with(flag));
            let is_built_in = BUILT_IN_OPTIONS.iter().any(|built_in| option.starts_with(built_in));
            if is_semantic && !is_built_in && !self.settings.host.options.contains(&option) {
                self.settings.host.options.push(option);
            }
        }
    }

    fn add_framework_sources(&mut self, invocation: &CmakeInvocation) {
        let target = invocation.get_first_argument();
        let mut sources = self.list_framework_values(invocation);
        sources.retain(|path| path.ends_with(".cpp") || path.ends_with(".cc"));
        let sources: Vec<String> =
            sources.iter().filter_map(|path| self.find_existing_source(invocation, path)).collect();
        if target.starts_with("common_") {
            self.settings.tiling.extend(sources);
        } else if !(sources.is_empty() || target.contains("opdef") || target.starts_with("op_host_aclnn")) {
            self.add_sources(invocation, sources);
        }
    }

    /// The directories that are installed as `ascendc/common` are on each kernel's include path.
    fn add_shared_kernel_directories(&mut self, invocation: &CmakeInvocation) {
        let destination = invocation.get_keyword_arguments("DESTINATION", &[]).into_iter().next();
        if !destination.is_some_and(|destination| destination.trim_end_matches('/').ends_with("ascendc/common")) {
            return;
        }
        for path in invocation.get_keyword_arguments("DIRECTORY", &["DESTINATION"]) {
            let path = if path.ends_with('/') { path } else { format!("{path}/..") };
            let directory = self.find_include_directory(invocation, &path).filter(|_| !path.contains(UNSET_MARKER));
            self.settings.kernel.include_dirs.extend(directory);
        }
    }
}
