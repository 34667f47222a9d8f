#include "../op_kernel/cached_causal_conv1d_tiling_data.h"
#include "tiling_checks.h"

namespace optiling {
static ge::graphStatus ComputeTiling(gert::TilingContext *context)
{
    omni::CallChecker checker(context);
    const omni::TensorArgument x = checker.GetInput(0, "x"), weight = checker.GetInput(1, "weight"),
                               state = checker.GetInput(2, "state"), bias = checker.GetInput(3, "bias"),
                               stateIndices = checker.GetInput(4, "state_indices"),
                               lengths = checker.GetInput(5, "lengths"), resets = checker.GetInput(6, "resets");
    CachedCausalConv1dTilingData tiling{};
    tiling.sequenceCount = checker.ReadDim(x, 0, "the number of sequences", 0);
    tiling.tokenCapacity = checker.ReadDim(x, 1, "the number of tokens", 0);
    tiling.channelCount = checker.ReadDim(x, 2, "the number of channels", 1, 1 << 24);
    tiling.tapCount = checker.ReadDim(weight, 0, "the number of taps of weight", 2, MAX_CONV_TAPS);
    tiling.slotCount = checker.ReadDim(state, 0, "the number of slots of state", 0);
    checker.RequireShape(x, {tiling.sequenceCount, tiling.tokenCapacity, tiling.channelCount});
    checker.RequireShape(checker.GetOutput(0, "y"), {}, x.GetShape());
    checker.RequireShape(weight, {tiling.tapCount, tiling.channelCount});
    checker.RequireShape(state, {stateIndices.IsPresent() ? tiling.slotCount : tiling.sequenceCount,
                                 tiling.tapCount - 1, tiling.channelCount});
    checker.RequireShape(bias, {tiling.channelCount});
    for (const omni::TensorArgument &table : {stateIndices, lengths, resets}) {
        checker.RequireShape(table, {tiling.sequenceCount});
    }
    if (checker.HasFailed()) {
        return ge::GRAPH_FAILED;
    }
    tiling.hasBias = bias.IsPresent();
    tiling.hasStateIndices = stateIndices.IsPresent();
    tiling.hasLengths = lengths.IsPresent();
    tiling.hasResets = resets.IsPresent();
    tiling.appliesSilu = checker.GetAttribute<bool>(0);

    // The widest tiles that still give each core a task.
    const int64_t coreCount = omni::GetBlockCount(context, omni::CoreKind::VECTOR);
    const int64_t tilesPerSequence = omni::DivideUp(coreCount, std::max(1U, tiling.sequenceCount));
    tiling.tileWidth = std::min<int64_t>(MAX_CONV_TILE_WIDTH,
                                         omni::RoundUp(omni::DivideUp(tiling.channelCount, tilesPerSequence), 64));
    const int64_t taskCount = omni::DivideUp(tiling.channelCount, tiling.tileWidth) * tiling.sequenceCount;
    return omni::SaveTiling(context, tiling, omni::GetBlockCount(context, omni::CoreKind::VECTOR, taskCount));
}

IMPL_OP_OPTILING(CachedCausalConv1d)
    .Tiling(ComputeTiling)
    .TilingParse<omni::NoCompileInfo>(omni::SkipCompileInfoParsing);
} // namespace optiling
