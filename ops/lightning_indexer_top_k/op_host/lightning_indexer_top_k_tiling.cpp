#include "attention_tiling.h"

namespace optiling {
static ge::graphStatus ComputeTiling(gert::TilingContext *context)
{
    enum Input : size_t { QUERY, KEY, WEIGHTS, QUERY_LENGTHS };
    // A task has one token for each of the two vector cores.
    constexpr int64_t TASK_TOKENS = 2;
    omni::AttentionTiler tiler(context);
    AttentionTilingData &tiling = tiler.tiling;
    const omni::TensorArgument key = tiler.GetInput(KEY, "key");
    const int64_t topK = tiler.GetAttribute<int64_t>(0);
    tiler.ReadQueryAndKey(tiler.GetInput(QUERY, "query"), key, 1);
    tiler.RequireRange("the number of heads of query", tiling.headCount, 1,
                       omni::AttentionTiler::MAX_TASK_ROWS / TASK_TOKENS);
    tiler.RequireRange("top_k", topK, 1, MAX_TOP_K);
    tiler.RequireShape(key, {tiling.pageCount, tiling.pageLength, tiling.width});
    tiler.RequireShape(tiler.GetInput(WEIGHTS, "weights"),
                       {tiling.sequenceCount, tiling.queryCapacity, tiling.headCount});
    tiler.ReadSequenceTables(QUERY_LENGTHS);
    tiler.RequireShape(tiler.GetOutput(0, "indices"), {tiling.sequenceCount, tiling.queryCapacity, topK});
    tiler.RequireShape(tiler.GetOutput(1, "scores"), {tiling.sequenceCount, tiling.queryCapacity, topK});
    if (tiler.HasFailed()) {
        return ge::GRAPH_FAILED;
    }
    tiling.topK = topK;
    tiling.isCausal = tiler.GetAttribute<bool>(1);
    const int64_t taskCount = tiler.SetStepSize(TASK_TOKENS * tiling.headCount, FORWARD_STEP_KEYS);
    return tiler.Finish(taskCount, tiling.taskRowCount * tiling.stepKeyCount * sizeof(float));
}

IMPL_OP_OPTILING(LightningIndexerTopK)
    .Tiling(ComputeTiling)
    .TilingParse<omni::NoCompileInfo>(omni::SkipCompileInfoParsing);
} // namespace optiling
