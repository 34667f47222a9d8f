// The tiling of rotary position embedding and of its gradient, which have the same signature.
#ifndef OMNI_ROTARY_TILING_H
#define OMNI_ROTARY_TILING_H

#include "tiling_tools.h"

namespace omni {
template <typename TilingData>
ge::graphStatus TileRotary(gert::TilingContext *context)
{
    const int64_t maxWidth = 1024;
    const gert::Shape &q = context->GetInputShape(0)->GetStorageShape();
    const gert::Shape &k = context->GetInputShape(1)->GetStorageShape();
    const gert::Shape &cos = context->GetInputShape(2)->GetStorageShape();
    const int64_t width = GetDimFromEnd(cos, 1);
    if (width < 2 || width > maxWidth || width % 2 != 0) {
        return ReportError(context, "a head must have an even number of elements, from 2 to 1024");
    }
    const gert::Shape &sin = context->GetInputShape(3)->GetStorageShape();
    bool isValid = cos == sin && GetDimFromEnd(q, 1) == width && GetDimFromEnd(k, 1) == width &&
                   q.GetDimNum() == cos.GetDimNum() + 1 && k.GetDimNum() == q.GetDimNum();
    for (size_t i = 0; isValid && i + 1 < cos.GetDimNum(); ++i) {
        isValid = q.GetDim(i) == cos.GetDim(i) && k.GetDim(i) == cos.GetDim(i);
    }
    if (!isValid) {
        return ReportError(context, "queries and keys must be [..., heads, d], and cos and sin [..., d]");
    }
    if (context->GetOutputShape(0)->GetStorageShape() != q || context->GetOutputShape(1)->GetStorageShape() != k) {
        return ReportError(context, "the outputs must have the shapes of the first two inputs");
    }

    TilingData tiling;
    tiling.set_tokenCount(cos.GetShapeSize() / width);
    tiling.set_queryHeadCount(GetDimFromEnd(q, 2));
    tiling.set_keyHeadCount(GetDimFromEnd(k, 2));
    tiling.set_width(width);
    tiling.set_interleaved(*context->GetAttrs()->GetAttrPointer<bool>(0));
    return FinishTiling(context, tiling, tiling.get_tokenCount());
}
} // namespace omni

#endif
