//! Creates a workspace from the operator description that `msopgen` takes: manifests, and sources to complete.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use omni_core::files;
use omni_core::home::UserDirectories;
use omni_core::opp::{DType, to_snake_case};
use serde::Deserialize;
use toml::Table;

use super::ImportReport;
use super::findings::{Finding, Severity};
use super::options::ImportOptions;
use super::signatures::DEFAULT_SOC;
use super::write::{format_config, format_manifest};
use crate::workspace::config::{CONFIG_FILE, MatrixSpec, PackageSpec, WorkspaceConfig};
use crate::workspace::manifest::{AttrSpec, ColumnSpec, OperatorManifest, TensorSpec};
use crate::workspace::{Workspace, scaffold, validate_identifier};

const KERNEL_TEMPLATE: &str = r#"#include "kernel_operator.h"

#error "Write the kernel of @TYPE@, and remove this line"
extern "C" __global__ __aicore__ void @NAME@(@PARAMETERS@GM_ADDR workspace, GM_ADDR tiling)
{
    GET_TILING_DATA(tilingData, tiling);
}
"#;
const TILING_TEMPLATE: &str = r#"#include "register/op_impl_registry.h"
#include "register/tilingdata_base.h"

namespace optiling {
BEGIN_TILING_DATA_DEF(@TYPE@TilingData)
TILING_DATA_FIELD_DEF(uint64_t, elementCount);
END_TILING_DATA_DEF;
REGISTER_TILING_DATA_CLASS(@TYPE@, @TYPE@TilingData)

static ge::graphStatus ComputeTiling(gert::TilingContext *context)
{
    @TYPE@TilingData tiling;
    tiling.set_elementCount(context->GetInputShape(0)->GetStorageShape().GetShapeSize());
    tiling.SaveToBuffer(context->GetRawTilingData()->GetData(), context->GetRawTilingData()->GetCapacity());
    context->GetRawTilingData()->SetDataSize(tiling.GetDataSize());
    context->SetBlockDim(1);
    context->GetWorkspaceSizes(1)[0] = 0;
    return ge::GRAPH_SUCCESS;
}

IMPL_OP_OPTILING(@TYPE@).Tiling(ComputeTiling);
} // namespace optiling
"#;

#[derive(Deserialize)]
struct OperatorDescription {
    op: String,
    #[serde(default)]
    input_desc: Vec<TensorDescription>,
    #[serde(default)]
    output_desc: Vec<TensorDescription>,
    #[serde(default)]
    attr: Vec<AttributeDescription>,
}

#[derive(Deserialize)]
struct TensorDescription {
    name: String,
    #[serde(default, alias = "paramType")]
    param_type: ParameterKind,
    format: Option<ColumnSpec>,
    #[serde(rename = "type")]
    dtype: ColumnSpec,
}

#[derive(Deserialize)]
struct AttributeDescription {
    name: String,
    #[serde(default, alias = "paramType")]
    param_type: ParameterKind,
    #[serde(rename = "type")]
    kind: String,
    #[serde(alias = "defaultValue")]
    default_value: Option<serde_json::Value>,
}

#[derive(Default, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum ParameterKind {
    #[default]
    Required,
    Optional,
    Dynamic,
}

pub(super) fn import_description(
    path: &Path,
    output_directory: &Path,
    options: &ImportOptions,
    home: &UserDirectories,
) -> Result<ImportReport> {
    let descriptions: Vec<OperatorDescription> =
        files::read_json(path).context("The file is not an msopgen operator description")?;
    ensure!(!descriptions.is_empty(), "`{}` describes no operator", path.display());
    let config = WorkspaceConfig {
        package: PackageSpec { vendor: options.vendor.clone().unwrap_or("customize".into()), ..PackageSpec::default() },
        matrix: Some(MatrixSpec { cann: options.cann.clone().map(|version| vec![version]), ..MatrixSpec::default() }),
        ..WorkspaceConfig::default()
    };
    let (mut new_files, mut findings) = (vec![(CONFIG_FILE.to_owned(), format_config(&config)?)], Vec::new());
    for description in &descriptions {
        validate_identifier(&description.op)?;
        let name = to_snake_case(&description.op);
        let mut tensor_names: Vec<String> = description.input_desc.iter().map(|tensor| tensor.name.clone()).collect();
        for tensor in &description.output_desc {
            let suffix = if tensor_names.contains(&tensor.name) { "_ref" } else { "" };
            tensor_names.push(format!("{}{suffix}", tensor.name));
        }
        let parameters: String = tensor_names.iter().map(|name| format!("GM_ADDR {name}, ")).collect();
        let fill_template = |template: &str| {
            template.replace("@TYPE@", &description.op).replace("@NAME@", &name).replace("@PARAMETERS@", &parameters)
        };
        let kernel_path = format!("ops/{name}/op_kernel/{name}.cpp");
        let message = format!("{kernel_path}: the description has no code, so write the kernel there");
        findings.push(Finding { severity: Severity::Warning, message });
        new_files.extend([
            (format!("manifests/{name}.toml"), format_manifest(&build_manifest(description, &options.socs)?)),
            (format!("ops/{name}/op_host/{name}_tiling.cpp"), fill_template(TILING_TEMPLATE)),
            (kernel_path, fill_template(KERNEL_TEMPLATE)),
        ]);
    }
    let write_files = |directory: &Path| {
        let mut paths: Vec<_> = new_files.iter().map(|(path, text)| (directory.join(path), text.clone())).collect();
        paths.extend(scaffold::generate_support_files(directory));
        scaffold::write_new_files(paths)?;
        Workspace::load(Some(directory), home)
    };
    // An invalid description is found in a temporary directory, so that it leaves nothing behind.
    write_files(tempfile::tempdir()?.path())?;
    Ok(ImportReport::new(&write_files(output_directory)?, Vec::new(), findings))
}

fn build_manifest(description: &OperatorDescription, socs: &[String]) -> Result<Table> {
    let build_tensor = |tensor: &TensorDescription| {
        let normalize_dtype = |name: &String| name.parse::<DType>().map_or(name.clone(), |dtype| dtype.to_string());
        TensorSpec {
            name: tensor.name.clone(),
            dtype: Some(match &tensor.dtype {
                ColumnSpec::Uniform(name) => ColumnSpec::Uniform(normalize_dtype(name)),
                ColumnSpec::PerCombination(names) => {
                    ColumnSpec::PerCombination(names.iter().map(normalize_dtype).collect())
                }
            }),
            format: tensor.format.clone(),
            optional: (tensor.param_type == ParameterKind::Optional).then_some(true),
            dynamic: (tensor.param_type == ParameterKind::Dynamic).then_some(true),
            ..TensorSpec::default()
        }
    };
    let build_attribute = |attribute: &AttributeDescription| {
        let kind = to_snake_case(&attribute.kind).replace("string", "str");
        let value = attribute.default_value.clone().filter(|_| attribute.param_type == ParameterKind::Optional);
        ensure!(
            value.is_some() || attribute.param_type != ParameterKind::Optional,
            "The optional attribute `{}` has no `default_value`",
            attribute.name
        );
        // Descriptions often write a number as a string.
        let parsed_value =
            value.as_ref().filter(|_| kind != "str").and_then(|value| serde_json::from_str(value.as_str()?).ok());
        let default = parsed_value.or(value).map(serde_json::from_value).transpose()?;
        Ok(AttrSpec { name: attribute.name.clone(), kind, default })
    };
    Ok(Table::try_from(OperatorManifest {
        op_type: description.op.clone(),
        socs: if socs.is_empty() { vec![DEFAULT_SOC.into()] } else { socs.to_vec() },
        inputs: Some(description.input_desc.iter().map(build_tensor).collect()),
        outputs: Some(description.output_desc.iter().map(build_tensor).collect()),
        attrs: Some(description.attr.iter().map(build_attribute).collect::<Result<_>>()?),
        ..OperatorManifest::default()
    })?)
}
