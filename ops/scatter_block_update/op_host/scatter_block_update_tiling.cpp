#include "scatter_block_update_tiling.h"

#include "tiling_tools.h"

namespace optiling {
static ge::graphStatus ComputeTiling(gert::TilingContext *context)
{
    const gert::Shape &cache = context->GetInputShape(0)->GetStorageShape();
    const gert::Shape &indices = context->GetInputShape(1)->GetStorageShape();
    const gert::Shape &update = context->GetInputShape(2)->GetStorageShape();
    bool isValid = indices.GetDimNum() == 2 && indices.GetDim(1) == 2 && update.GetDimNum() >= 1 &&
                   update.GetDim(0) == indices.GetDim(0) && cache.GetDimNum() == update.GetDimNum() + 1;
    uint64_t rowBytes = ge::GetSizeByDataType(context->GetInputDesc(0)->GetDataType());
    for (size_t i = 1; isValid && i < update.GetDimNum(); ++i) {
        isValid = update.GetDim(i) == cache.GetDim(i + 1);
        rowBytes *= update.GetDim(i);
    }
    if (!isValid) {
        return omni::ReportError(context,
                                 "cache must be [blocks, size, ...], indices [tokens, 2] and update [tokens, ...]");
    }

    ScatterBlockUpdateTilingData tiling;
    tiling.set_tokenCount(update.GetDim(0));
    tiling.set_blockCount(cache.GetDim(0));
    tiling.set_blockSize(cache.GetDim(1));
    tiling.set_rowBytes(rowBytes);
    return omni::FinishTiling(context, tiling, tiling.get_tokenCount());
}

IMPL_OP_OPTILING(ScatterBlockUpdate)
    .Tiling(ComputeTiling)
    .TilingParse<omni::NoCompileInfo>(omni::SkipCompileInfoParsing);
} // namespace optiling
