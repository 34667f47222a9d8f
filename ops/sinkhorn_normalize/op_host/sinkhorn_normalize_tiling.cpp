#include "sinkhorn_normalize_tiling.h"

#include "tiling_tools.h"

namespace optiling {
static ge::graphStatus ComputeTiling(gert::TilingContext *context)
{
    const gert::Shape &x = context->GetInputShape(0)->GetStorageShape();
    const int64_t rowCount = omni::GetDimFromEnd(x, 2), columnCount = omni::GetDimFromEnd(x, 1);
    const int64_t iterationCount = *context->GetAttrs()->GetAttrPointer<int64_t>(0);
    if (rowCount < 1 || rowCount > 128 || columnCount < 1 || columnCount > 64) {
        return omni::ReportError(context, "a matrix must have 1 to 128 rows and 1 to 64 columns");
    }
    if (context->GetOutputShape(0)->GetStorageShape() != x) {
        return omni::ReportError(context, "y must have the shape of x");
    }
    if (iterationCount < 1 || iterationCount > 10000) {
        return omni::ReportError(context, "iterations must be from 1 to 10000");
    }

    SinkhornNormalizeTilingData tiling;
    tiling.set_matrixCount(x.GetShapeSize() / (rowCount * columnCount));
    tiling.set_rowCount(rowCount);
    tiling.set_columnCount(columnCount);
    tiling.set_iterationCount(iterationCount);
    tiling.set_epsilon(*context->GetAttrs()->GetAttrPointer<float>(1));
    return omni::FinishTiling(context, tiling, tiling.get_matrixCount());
}

IMPL_OP_OPTILING(SinkhornNormalize)
    .Tiling(ComputeTiling)
    .TilingParse<omni::NoCompileInfo>(omni::SkipCompileInfoParsing);
} // namespace optiling
