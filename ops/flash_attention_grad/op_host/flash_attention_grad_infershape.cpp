// Written by hand, because optional inputs give the shapes of their gradients.
#include "flash_attention_grad_tensors.h"
#include "register/op_impl_registry.h"

namespace ops {
using namespace flash_attention_grad;

static ge::graphStatus InferGradientShapes(gert::InferShapeContext *context)
{
    for (size_t index = 0; index < OUTPUT_COUNT; ++index) {
        const gert::Shape *input = context->GetOptionalInputShape(GRADIENTS[index].input);
        if (gert::Shape *output = context->GetOutputShape(index)) {
            *output = input == nullptr ? gert::Shape({0}) : *input;
        }
    }
    return ge::GRAPH_SUCCESS;
}

static ge::graphStatus InferGradientDataTypes(gert::InferDataTypeContext *context)
{
    for (size_t index = 0; index < OUTPUT_COUNT; ++index) {
        context->SetOutputDataType(index, context->GetInputDataType(QUERY));
    }
    return ge::GRAPH_SUCCESS;
}

IMPL_OP_INFERSHAPE(FlashAttentionGrad).InferShape(InferGradientShapes).InferDataType(InferGradientDataTypes);
} // namespace ops
