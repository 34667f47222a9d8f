#include "attention_tiling.h"

namespace optiling {
static ge::graphStatus ComputeTiling(gert::TilingContext *context)
{
    enum Input : size_t { QUERY = 0, KEY_INDICES = 3, QUERY_LENGTHS = 4 };
    omni::AttentionTiler tiler(context);
    AttentionTilingData &tiling = tiler.tiling;
    tiler.ReadAttentionInputs(QUERY, QUERY_LENGTHS);
    const omni::TensorArgument indices = tiler.GetInput(KEY_INDICES, "key_indices");
    tiling.indexCount = tiler.ReadDim(indices, 2, "the last dimension of key_indices", 1);
    tiler.RequireShape(indices, {tiling.sequenceCount, tiling.queryCapacity, tiling.indexCount});
    tiling.scale = tiler.GetAttribute<float>(0);
    return tiler.FinishForwardPass();
}

IMPL_OP_OPTILING(SparseAttention).Tiling(ComputeTiling).TilingParse<omni::NoCompileInfo>(omni::SkipCompileInfoParsing);
} // namespace optiling
