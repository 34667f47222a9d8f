//! Plans a package's headers, ops-info and sources, and the conflict check against CANN's built-in operators.

use std::collections::BTreeMap;

use anyhow::Result;
use omni_cann::job;
use omni_core::opp::layout;
use omni_exec::{ActionInput, Blob, InputTree};

use super::context::CannCellPlanner;
use super::host::CompiledHostCode;
use super::kernel::KernelCompileInputs;
use crate::plan::context::{CellOperator, CompileOutputs};
use crate::workspace::{HostSettings as HostSources, PackagingOptions};

/// The one header that packages from CANN's template have for all their prototypes.
const PROTO_UMBRELLA_HEADER: &str = "op_proto.h";

impl CannCellPlanner<'_, '_> {
    pub(crate) fn plan_headers(
        &mut self,
        hosts: &[CompiledHostCode<'_>],
        packaging: &PackagingOptions,
        outputs: &mut CompileOutputs,
    ) -> Result<()> {
        let api_dir = [layout::OP_API_HEADERS]
            .into_iter()
            .chain(packaging.api_header_dir.as_deref())
            .collect::<Vec<_>>()
            .join("/");
        let api_headers = self.plan_header_directory(
            hosts,
            job::API_HEADERS,
            |host| &host.api_headers,
            packaging.umbrella_header.as_deref(),
        )?;
        let umbrella_header = hosts.iter().any(|host| !host.in_repository).then_some(PROTO_UMBRELLA_HEADER);
        let proto_headers =
            self.plan_header_directory(hosts, job::PROTO_HEADERS, |host| &host.proto_headers, umbrella_header)?;
        outputs.files.extend([(api_dir, api_headers), (layout::PROTO_HEADERS.into(), proto_headers)]);
        Ok(())
    }

    fn plan_header_directory(
        &mut self,
        hosts: &[CompiledHostCode<'_>],
        generated_directory: &str,
        get_handwritten_headers: fn(&HostSources) -> &Vec<String>,
        umbrella_header: Option<&str>,
    ) -> Result<ActionInput> {
        let mut files = BTreeMap::new();
        for path in hosts.iter().flat_map(|host| get_handwritten_headers(&host.member.variant.host)) {
            let (name, blob) = (path.rsplit('/').next().unwrap_or_default(), self.planner.sources.read_file(path)?);
            let previous_blob = files.insert(name.to_owned(), blob.clone());
            anyhow::ensure!(
                previous_blob.is_none_or(|previous_blob| previous_blob == blob),
                "`{path}` and another header would both ship as `{name}`"
            );
        }
        let directories = hosts
            .iter()
            .filter_map(|host| Some(ActionInput::Output(host.op_build_action?, generated_directory.into())));
        let directory =
            ActionInput::Merged(directories.chain([ActionInput::InputTree(InputTree::new(files))]).collect());
        let Some(umbrella_header) = umbrella_header else { return Ok(directory) };
        let mut action = self.planner.create_step_action(
            "headers",
            self.format_label(umbrella_header),
            &["umbrella", "--", umbrella_header],
        );
        action.inputs.insert(job::OUTPUT_DIRECTORY.into(), directory);
        Ok(self.add_single_output_action(action, job::OUTPUT_DIRECTORY))
    }

    /// Plans the ops-info from the toolkit's ini instead of the manifest, since a release may add keys.
    pub(crate) fn plan_ops_info(&mut self, operators: &[KernelCompileInputs<'_>], outputs: &mut CompileOutputs) {
        if operators.is_empty() {
            return;
        }
        let mut action = self.planner.create_step_action("ops-info", self.format_label("Ops-info"), &["ops-info"]);
        for operator in operators {
            let path = format!("{}/{}", job::OPS_INFO, operator.member.operator.name);
            action.inputs.insert(path, ActionInput::Output(operator.adapter, job::OPS_INFO.into()));
        }
        outputs.files.insert(
            layout::get_ops_info_path(&self.cann.soc.short_name),
            self.add_single_output_action(action, job::OUTPUT_DIRECTORY),
        );
    }

    pub(crate) fn plan_builtin_conflict_check(&mut self, members: &[CellOperator<'_>], outputs: &mut CompileOutputs) {
        let label = self.format_label("Check against the built-in operators");
        let mut action =
            self.with_toolkit(self.planner.create_step_action("check", label, &["clashes", &self.cann.soc.short_name]));
        action.tools.push(self.cann.builtin_operators.clone());
        for CellOperator { operator, .. } in members {
            action.argv.push(format!(
                "--{}={}",
                if operator.overrides_builtin { "overrides" } else { "new" },
                operator.op_type
            ));
        }
        action.inputs.extend(
            outputs.files.get(layout::OP_API_LIBRARY).map(|library| (job::API_LIBRARY.into(), library.clone())),
        );
        outputs.check_outputs.push(self.add_single_output_action(action, job::OUTPUT_DIRECTORY));
    }
}

/// Adds adapters and kernel sources for compilation on the node. The sources keep their relative paths, and a one-line
/// file at the path that the adapter expects includes the real entry file.
pub(crate) fn add_packaged_sources(operators: &[KernelCompileInputs<'_>], vendor: &str, outputs: &mut CompileOutputs) {
    let adapter_directory = layout::get_source_directory(vendor);
    let Some(root) = crate::workspace::join_source_path(&adapter_directory, job::SOURCES_FROM_ADAPTER)
        .filter(|_| !operators.is_empty())
    else {
        return;
    };
    for KernelCompileInputs { member, kernel, adapter, .. } in operators {
        let stem = format!("{adapter_directory}/{}", member.variant.info.get_op_file());
        let entry = Blob::new(format!("#include \"{}/{}\"\n", job::SOURCES_FROM_ADAPTER, kernel.entry));
        outputs.files.insert(format!("{stem}.cpp"), ActionInput::Blob(entry));
        outputs.files.insert(format!("{stem}.py"), ActionInput::Output(*adapter, job::ADAPTER_FILE.into()));
    }
    outputs.files.insert(
        root,
        ActionInput::Merged(
            operators.iter().map(|operator| ActionInput::InputTree(operator.sources.clone())).collect(),
        ),
    );
}
