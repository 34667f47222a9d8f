#include "attention_tiling.h"

namespace optiling {
static ge::graphStatus ComputeTiling(gert::TilingContext *context)
{
    enum Input : size_t { QUERY = 0, QUERY_LENGTHS = 3, SINK_KEY = 8, WORK_SPLIT = 11 };
    omni::AttentionTiler tiler(context);
    tiler.ReadAttentionInputs(QUERY, QUERY_LENGTHS);
    tiler.ReadSinks(SINK_KEY);
    const omni::TensorArgument workSplit = tiler.GetInput(WORK_SPLIT, "work_split");
    if (workSplit.IsPresent()) {
        tiler.tiling.partCount = tiler.ReadDim(workSplit, 0, "the length of work_split", 2) - 1;
        tiler.RequireShape(workSplit, {tiler.tiling.partCount + 1});
    }
    tiler.tiling.scale = tiler.GetAttribute<float>(0);
    tiler.tiling.isCausal = tiler.GetAttribute<bool>(1);
    return tiler.FinishForwardPass();
}

IMPL_OP_OPTILING(FlashAttention).Tiling(ComputeTiling).TilingParse<omni::NoCompileInfo>(omni::SkipCompileInfoParsing);
} // namespace optiling
