#include "../op_kernel/rms_norm_rope_cache_update_tiling_data.h"
#include "tiling_checks.h"

namespace optiling {
static ge::graphStatus ComputeTiling(gert::TilingContext *context)
{
    constexpr int64_t MAX_WIDTH = 1024, MAX_HEADS = 4096;
    omni::CallChecker checker(context);
    const omni::TensorArgument kv = checker.GetInput(0, "kv"), gamma = checker.GetInput(1, "gamma"),
                               cos = checker.GetInput(2, "cos"), keyCache = checker.GetInput(5, "key_cache");
    RmsNormRopeCacheUpdateTilingData tiling{};
    tiling.tokenCount = checker.ReadDim(kv, 0, "the number of tokens", 0);
    tiling.headCount = checker.ReadDim(kv, 1, "the number of heads", 1, MAX_HEADS);
    tiling.width = checker.ReadDim(gamma, 0, "the length of gamma", 1, MAX_WIDTH);
    tiling.ropeWidth = checker.ReadDim(cos, 1, "the last dimension of cos", 2, MAX_WIDTH);
    checker.Require(tiling.ropeWidth % 2 == 0, "the last dimension of cos must be even");
    const int64_t blockCount = checker.ReadDim(keyCache, 0, "the number of blocks of key_cache", 0);
    const int64_t blockSize = checker.ReadDim(keyCache, 1, "the block size of key_cache", 0);
    checker.RequireRange("the number of slots of key_cache", blockCount * blockSize, 0);
    checker.RequireShape(kv, {tiling.tokenCount, tiling.headCount, tiling.width + tiling.ropeWidth});
    checker.RequireShape(gamma, {tiling.width});
    checker.RequireShape(cos, {tiling.tokenCount, tiling.ropeWidth});
    checker.RequireShape(checker.GetInput(3, "sin"), {}, cos.GetShape());
    checker.RequireShape(checker.GetInput(4, "slots"), {tiling.tokenCount});
    checker.RequireShape(keyCache, {blockCount, blockSize, tiling.headCount, tiling.width});
    checker.RequireShape(checker.GetInput(6, "rope_cache"),
                         {blockCount, blockSize, tiling.headCount, tiling.ropeWidth});
    if (checker.HasFailed()) {
        return ge::GRAPH_FAILED;
    }
    tiling.slotCount = blockCount * blockSize;
    tiling.inverseWidth = 1.0f / tiling.width;
    tiling.epsilon = checker.GetAttribute<float>(0);
    tiling.isInterleaved = checker.GetAttribute<bool>(1);
    return omni::SaveTiling(context, tiling, omni::GetBlockCount(context, omni::CoreKind::VECTOR, tiling.tokenCount));
}

IMPL_OP_OPTILING(RmsNormRopeCacheUpdate)
    .Tiling(ComputeTiling)
    .TilingParse<omni::NoCompileInfo>(omni::SkipCompileInfoParsing);
} // namespace optiling
