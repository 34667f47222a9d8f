#include "register/op_impl_registry.h"

namespace ops {
namespace {
constexpr size_t PARTS_ATTRIBUTE = 3;

ge::graphStatus InferShape(gert::InferShapeContext *context)
{
    const int64_t *partCount = context->GetAttrs()->GetAttrPointer<int64_t>(PARTS_ATTRIBUTE);
    if (partCount == nullptr || *partCount < 1 || *partCount >= INT32_MAX) {
        return ge::GRAPH_FAILED;
    }
    *context->GetOutputShape(0) = gert::Shape({*partCount + 1});
    return ge::GRAPH_SUCCESS;
}

ge::graphStatus InferDataType(gert::InferDataTypeContext *context)
{
    return context->SetOutputDataType(0, ge::DT_INT32);
}
} // namespace

IMPL_OP_INFERSHAPE(FlashAttentionWorkSplit).InferShape(InferShape).InferDataType(InferDataType);
} // namespace ops
