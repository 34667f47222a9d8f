//! Converts an operator of the workspace to a self-contained suite.

use anyhow::Result;
use omni_core::target::CannVersion;

use crate::plan::context::CellOperator;
use crate::plan::python_files;
use crate::plan::sources::SourceCache;
use crate::verify::{ReferenceLanguage, ReferenceSources, VerificationSuite};
use crate::workspace::AclnnMode;

pub(crate) fn create_suite(
    sources: &SourceCache,
    cann: &CannVersion,
    member: CellOperator,
    members: &[CellOperator],
) -> Result<VerificationSuite> {
    let CellOperator { operator, variant } = member;
    let mut spec = operator.verify.clone();
    let iter_unsupported_tensors =
        || variant.tensor_cann_ranges.iter().filter(|(_, range)| !range.contains(cann)).map(|(name, _)| name);
    for cases in [&mut spec.cases, &mut spec.bench.cases] {
        for (index, case) in cases.iter_mut().enumerate() {
            // Cases keep their numbers when others are left out.
            case.name = Some(case.get_label(index));
        }
        cases.retain(|case| iter_unsupported_tensors().all(|name| case.omitted_tensors.contains(name)));
    }
    let kernel_members =
        member.collect_dependencies(members).into_iter().filter(|member| member.variant.kernel.is_some());
    Ok(VerificationSuite {
        name: operator.name.clone(),
        info: variant.info.clone(),
        shapes: variant.shapes.clone(),
        preconditions: variant.preconditions.clone(),
        has_key_subset: variant.kernel.as_ref().is_some_and(|kernel| !kernel.tiling_keys.is_empty()),
        reference: spec.reference.as_ref().map(|file| collect_reference_sources(sources, file.clone())).transpose()?,
        spec,
        kind: operator.python.kind,
        has_kernel: variant.kernel.is_some(),
        hand_written_api: variant.host.aclnn != AclnnMode::Generate,
        kernels: kernel_members.map(|member| member.variant.info.get_op_file()).collect(),
    })
}

/// A C++ reference with the headers that it includes, or a Python one with its modules and data files.
fn collect_reference_sources(sources: &SourceCache, entry: String) -> Result<ReferenceSources> {
    let files = match ReferenceLanguage::from_file_name(&entry) {
        ReferenceLanguage::Cpp => {
            let headers = sources.collect_include_closure(&[&entry], &[])?;
            // Comments may be in any encoding.
            headers
                .files
                .iter()
                .map(|(path, blob)| (path.clone(), String::from_utf8_lossy(&blob.bytes).into()))
                .collect()
        }
        ReferenceLanguage::Python => python_files::collect_files(sources, &entry)?,
    };
    Ok(ReferenceSources { entry, files })
}
