#include "attention_tiling.h"
#include "flash_attention_grad_tensors.h"

namespace optiling {
namespace {
using namespace flash_attention_grad;

void RequireGradientShapes(omni::AttentionTiler &tiler)
{
    for (size_t index = 0; index < OUTPUT_COUNT; ++index) {
        const omni::TensorArgument input = tiler.GetInput(GRADIENTS[index].input, GRADIENTS[index].name);
        const omni::TensorArgument output = tiler.GetOutput(index, GRADIENTS[index].name);
        // An absent output may also appear as a tensor of the shape [] or [0].
        tiler.Require(input.IsPresent() == (output.GetShape().GetDimNum() > 1),
                      "a rope or sink input and its gradient output must be passed together");
        if (input.IsPresent()) {
            tiler.RequireShape(output, {}, input.GetShape());
        }
    }
}

ge::graphStatus ComputeTiling(gert::TilingContext *context)
{
    omni::AttentionTiler tiler(context);
    AttentionTilingData &tiling = tiler.tiling;
    tiler.Require(!tiler.GetInput(BLOCK_TABLE, "block_table").IsPresent(),
                  "block_table must be absent: a paged cache has no backward pass");
    tiler.ReadAttentionInputs(QUERY, QUERY_LENGTHS);
    tiler.ReadSinks(SINK_KEY);
    tiler.RequireResultShapes(tiler.GetInput(ATTENTION, "attention"), tiler.GetInput(LSE, "lse"));
    tiler.RequireQueryShape(tiler.GetInput(GRAD_ATTENTION, "grad_attention"), tiling.valueWidth);
    RequireGradientShapes(tiler);
    if (tiler.HasFailed()) {
        return ge::GRAPH_FAILED;
    }
    tiling.scale = tiler.GetAttribute<float>(0);
    tiling.isCausal = tiler.GetAttribute<bool>(1);

    constexpr int64_t MAX_TASK_ROWS = omni::AttentionTiler::MAX_TASK_ROWS, BLOCK_BYTES = 32;
    const int64_t queryTaskCount = tiler.SetStepSize(MAX_TASK_ROWS, BACKWARD_STEP_KEYS);
    const int64_t keyTileCount = omni::DivideUp(tiling.sinkCount, tiling.stepKeyCount) +
                                 omni::DivideUp(tiling.keyCapacity, tiling.stepKeyCount) * tiling.sequenceCount;
    const int64_t scoreBytes = tiling.taskRowCount * tiling.stepKeyCount * (sizeof(float) + sizeof(uint16_t));
    const int64_t sumBytes = MAX_TASK_ROWS * (tiling.width + tiling.ropeWidth + tiling.valueWidth) * sizeof(float);
    omni::RequireConcurrentBlocks(context);
    return tiler.Finish(std::max(queryTaskCount, keyTileCount * tiling.kvHeadCount), 2 * scoreBytes + sumBytes,
                        2 * tiler.GetRowCount() * BLOCK_BYTES);
}
} // namespace

IMPL_OP_OPTILING(FlashAttentionGrad)
    .Tiling(ComputeTiling)
    .TilingParse<omni::NoCompileInfo>(omni::SkipCompileInfoParsing);
} // namespace optiling
