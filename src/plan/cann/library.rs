//! Links the host libraries.

use std::collections::BTreeMap;

use anyhow::Result;
use indexmap::IndexSet;
use omni_cann::job;
use omni_cann::job::LibraryRole;
use omni_core::opp::layout;
use omni_core::target::Arch;
use omni_exec::ActionInput;

use super::context::CannCellPlanner;
use super::flags;
use super::host::{CompiledHostCode, OBJECT_PATH, ObjectsBySource, TranslationUnit, TranslationUnits};
use crate::plan::context::{CellOperator, CompileOutputs};
use crate::plan::dependencies::collect_dependencies;
use crate::workspace::{PackagingOptions, ResolvedOperator};

const LIBRARY_PATH: &str = ".out/library.so";
const STUBS_DIRECTORY: &str = ".stubs";

/// Link-time stubs of libraries that the node provides, by architecture and name.
pub type LinkStubs = BTreeMap<Arch, Vec<(String, ActionInput)>>;

struct LinkRequest<'a> {
    description: String,
    soname: &'a str,
    role: LibraryRole,
    arch: Arch,
    in_repository: bool,
    objects: ObjectsBySource,
    /// The libraries that manifests name.
    extra_libraries: IndexSet<&'a str>,
    stubs: &'a [(String, ActionInput)],
}

impl CannCellPlanner<'_, '_> {
    pub(crate) fn plan_stubs(
        &mut self,
        members: &[CellOperator<'_>],
        packaging: &PackagingOptions,
    ) -> Result<LinkStubs> {
        let mut stubs: LinkStubs = [self.cell.arch, self.cann.toolkit.arch].map(|arch| (arch, Vec::new())).into();
        // A stub has no manifest, so it uses the include directories of all operators.
        let directories: IndexSet<&String> =
            members.iter().flat_map(|member| &member.variant.host.compile.include_dirs).collect();
        let include_dirs: Vec<String> = directories.into_iter().cloned().collect();
        let units =
            TranslationUnits { in_repository: true, include_dirs, options: Vec::new(), by_role: BTreeMap::new() };
        for (arch, libraries) in &mut stubs {
            for (name, sources) in &packaging.link_stubs {
                let mut link_action =
                    self.create_compiler_action("link", format!("The stub lib{name}.so ({arch})"), *arch);
                link_action.argv.extend([
                    "-shared".into(),
                    format!("-Wl,-soname,lib{name}.so"),
                    "-o".into(),
                    LIBRARY_PATH.into(),
                ]);
                for (index, path) in sources.iter().enumerate() {
                    let unit = TranslationUnit {
                        path: path.clone(),
                        tree: self.planner.sources.collect_include_closure(&[path], &units.include_dirs)?,
                    };
                    let mut compile = self.create_unit_action(members[0], &units, &unit, LibraryRole::Api, *arch);
                    compile.label = self.format_label(format!("{path} ({arch})"));
                    compile.argv.extend(["-c", "-o", OBJECT_PATH].map(String::from));
                    link_action.argv.push(format!("{index}.o"));
                    link_action
                        .inputs
                        .insert(format!("{index}.o"), self.add_single_output_action(compile, OBJECT_PATH));
                }
                libraries.push((name.clone(), self.add_single_output_action(link_action, LIBRARY_PATH)));
            }
        }
        Ok(stubs)
    }

    pub(crate) fn plan_host_libraries(
        &mut self,
        hosts: &[CompiledHostCode<'_>],
        stubs: &LinkStubs,
        outputs: &mut CompileOutputs,
    ) {
        let arch = self.cell.arch;
        let paths = [
            (LibraryRole::Tiling, layout::get_tiling_library_path(arch)),
            (LibraryRole::Proto, layout::get_proto_library_path(arch)),
            (LibraryRole::Api, layout::OP_API_LIBRARY.into()),
        ];
        for (role, path) in paths {
            let soname = path.rsplit('/').next().unwrap_or_default();
            let mut objects = merge_objects(hosts.iter().map(|host| &host.objects[&role]));
            if role == LibraryRole::Proto {
                objects.extend(self.plan_prototypes(hosts));
            }
            if !objects.is_empty() {
                let (in_repository, extra_libraries) = collect_link_requirements(hosts);
                let library = self.plan_link(LinkRequest {
                    description: soname.into(),
                    soname,
                    role,
                    arch,
                    in_repository,
                    objects,
                    extra_libraries,
                    stubs: &stubs[&arch],
                });
                outputs.files.insert(path, library);
            }
        }
    }

    /// The tiling library for one operator's kernels: its own code, and that of the operators it depends on.
    pub(crate) fn plan_operator_tiling_library(
        &mut self,
        host: &CompiledHostCode<'_>,
        hosts: &[CompiledHostCode<'_>],
        stubs: &LinkStubs,
    ) -> ActionInput {
        let operators = collect_dependencies(host.member.operator, hosts.iter().map(|host| host.member.operator));
        let find_host =
            |operator: &ResolvedOperator| hosts.iter().find(|host| std::ptr::eq(host.member.operator, operator));
        let required_hosts: Vec<&CompiledHostCode<'_>> = operators.into_iter().filter_map(find_host).collect();
        let arch = self.cann.toolkit.arch;
        let (in_repository, extra_libraries) = collect_link_requirements(required_hosts.iter().copied());
        self.plan_link(LinkRequest {
            description: format!("Tiling library of {}", host.member.operator.op_type),
            soname: "libcust_opmaster_rt2.0.so",
            role: LibraryRole::Tiling,
            arch,
            in_repository,
            objects: merge_objects(required_hosts.iter().map(|host| &host.native_tiling_objects)),
            extra_libraries,
            stubs: &stubs[&arch],
        })
    }

    pub(crate) fn plan_definition_library(
        &mut self,
        member: CellOperator<'_>,
        objects: ObjectsBySource,
    ) -> ActionInput {
        self.plan_link(LinkRequest {
            description: format!("Definition library of {}", member.operator.op_type),
            soname: job::DEFINITION_LIBRARY.rsplit('/').next().unwrap_or_default(),
            role: LibraryRole::Definition,
            arch: self.cann.toolkit.arch,
            in_repository: false,
            objects,
            extra_libraries: member.variant.host.link.iter().map(String::as_str).collect(),
            stubs: &[],
        })
    }

    fn plan_link(&mut self, request: LinkRequest<'_>) -> ActionInput {
        let LinkRequest { description, soname, role, arch, in_repository, objects, extra_libraries, stubs } = request;
        let mut action = self.create_compiler_action("link", description, arch);
        action.argv.extend(flags::LINK_FLAGS.map(String::from));
        action.argv.extend([format!("-Wl,-soname,{soname}"), "-o".into(), LIBRARY_PATH.into()]);
        for (index, (source, object)) in objects.into_iter().enumerate() {
            // The linker's messages name this file.
            let path = format!(".objects/{index}/{}.o", source.rsplit('/').next().unwrap_or_default());
            action.argv.push(path.clone());
            action.inputs.insert(path, object);
        }
        action
            .inputs
            .extend(stubs.iter().map(|(name, library)| (format!("{STUBS_DIRECTORY}/lib{name}.so"), library.clone())));
        action.argv.extend((!stubs.is_empty()).then(|| format!("-L{STUBS_DIRECTORY}")));
        action.argv.extend(
            self.library_dirs[&arch]
                .iter()
                .map(|directory| format!("-L{}/{directory}", self.cann.tool.get_link_path())),
        );

        let whole_archives = flags::get_whole_archives(role, in_repository);
        let (required_libraries, optional_libraries) = flags::get_libraries(role);
        let format_link_option = |name: &str| format!("-l{name}");
        action.argv.push("-Wl,--whole-archive".into());
        action.argv.extend(whole_archives.iter().copied().map(format_link_option));
        action.argv.push("-Wl,--no-whole-archive,--no-as-needed".into());
        let extra_libraries =
            extra_libraries.into_iter().filter(|name| role != LibraryRole::Definition || self.has_library(arch, name));
        action.argv.extend(
            required_libraries
                .iter()
                .copied()
                .filter(|name| !whole_archives.contains(name))
                .chain(extra_libraries)
                .map(format_link_option),
        );
        action.argv.push("-Wl,--as-needed".into());
        let available_libraries = optional_libraries.iter().copied().filter(|name| self.has_library(arch, name));
        action.argv.extend(
            available_libraries
                .chain(stubs.iter().map(|(name, _)| name.as_str()))
                .chain(["dl"])
                .map(format_link_option),
        );
        self.add_single_output_action(action, LIBRARY_PATH)
    }

    fn has_library(&self, arch: Arch, name: &str) -> bool {
        self.libraries[&arch].contains(name)
    }
}

/// Merges `lists`, keeping the first object for each source path.
fn merge_objects<'a>(lists: impl Iterator<Item = &'a ObjectsBySource>) -> ObjectsBySource {
    let mut merged_objects = ObjectsBySource::new();
    for (source, object) in lists.flatten() {
        merged_objects.entry(source.clone()).or_insert_with(|| object.clone());
    }
    merged_objects
}

/// Returns whether any of `hosts` uses the repository layout, and the libraries that their manifests link.
fn collect_link_requirements<'h, 'm: 'h>(
    hosts: impl IntoIterator<Item = &'h CompiledHostCode<'m>> + Clone,
) -> (bool, IndexSet<&'m str>) {
    let extra_libraries =
        hosts.clone().into_iter().flat_map(|host| &host.member.variant.host.link).map(String::as_str).collect();
    (hosts.into_iter().any(|host| host.in_repository), extra_libraries)
}
