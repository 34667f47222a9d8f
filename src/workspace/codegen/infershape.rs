//! Writes an operator's shape and dtype inference.

use std::collections::HashMap;

use omni_core::opp::{AttrInfo, AttrType, OpInfo, ParamType, TensorInfo};

use super::shape_code::{ShapeCodeWriter, complete_support_code, format_block};
use super::syntax::GENERATED_HEADER;
use crate::workspace::shape::{Precondition, ShapeInference};

pub(crate) fn generate_infershape(
    info: &OpInfo,
    inferences: &[ShapeInference],
    preconditions: &[(&Precondition, ShapeInference)],
) -> String {
    let support_code = complete_support_code(include_str!("infershape_support.inc"));
    let writer = ShapeCodeWriter { info, format_attribute: &format_attribute };
    let mut shapes = String::new();
    for (precondition, inference) in preconditions {
        let statements = writer.format_precondition(inference, precondition, "return ge::GRAPH_FAILED;");
        shapes += &writer.format_inference_block(inference, "context", statements);
    }
    for inference in inferences {
        let format_output =
            |(index, pattern)| format!("shapes.SetOutput({index}, {});", writer.format_pattern(inference, pattern));
        let statements = inference.outputs.iter().enumerate().map(format_output);
        shapes += &writer.format_inference_block(
            inference,
            "context",
            statements.chain(["return shapes.GetStatus();".into()]),
        );
    }
    let (dtypes, register_dtypes) = if can_infer_dtypes(info) {
        (format_infer_dtypes(info), ".InferDataType(InferDataType)")
    } else {
        Default::default()
    };
    format!(
        "{GENERATED_HEADER}{support_code}
namespace ops {{
static ge::graphStatus InferShape(gert::InferShapeContext *context)
{{
{shapes}    return ge::GRAPH_FAILED;
}}
{dtypes}
IMPL_OP_INFERSHAPE({}).InferShape(InferShape){register_dtypes};
}}  // namespace ops
",
        info.op_type
    )
}

fn format_attribute(index: usize, attr: &AttrInfo) -> String {
    match attr.kind {
        AttrType::Str => format!("context->GetAttrs()->GetStr({index})"),
        AttrType::Bool => format!("*context->GetAttrs()->GetBool({index})"),
        _ => format!("*context->GetAttrs()->GetInt({index})"),
    }
}

/// Iterates over the non-optional inputs, with their indices.
fn iter_required_inputs(info: &OpInfo) -> impl Iterator<Item = (usize, &TensorInfo)> {
    info.inputs.iter().enumerate().filter(|(_, input)| input.param_type != ParamType::Optional)
}

/// False for an operator such as a cast, where an attribute chooses between combinations with the same inputs.
fn can_infer_dtypes(info: &OpInfo) -> bool {
    let mut outputs_by_inputs = HashMap::new();
    (0..info.count_columns()).all(|column| {
        let inputs: Vec<_> = iter_required_inputs(info).map(|(_, input)| input.dtypes[column]).collect();
        let outputs: Vec<_> = info.outputs.iter().map(|output| output.dtypes[column]).collect();
        *outputs_by_inputs.entry(inputs).or_insert_with(|| outputs.clone()) == outputs
    })
}

fn format_infer_dtypes(info: &OpInfo) -> String {
    let blocks: String = (0..info.count_columns()).map(|column| format_dtype_block(info, column)).collect();
    format!(
        "
static ge::graphStatus InferDataType(gert::InferDataTypeContext *context)
{{
{blocks}    return ge::GRAPH_FAILED;
}}
"
    )
}

fn format_dtype_block(info: &OpInfo, column: usize) -> String {
    let conditions = iter_required_inputs(info).map(|(index, input)| {
        format!("context->GetDynamicInputDataType({index}, 0) == ge::{}", input.dtypes[column].get_ge_name())
    });
    let outputs = info.outputs.iter().enumerate();
    let set_statements = outputs.map(|(index, output)| {
        format!("context->SetOutputDataType({index}, ge::{});", output.dtypes[column].get_ge_name())
    });
    format_block(conditions.collect(), &set_statements.chain(["return ge::GRAPH_SUCCESS;".into()]).collect::<Vec<_>>())
}
