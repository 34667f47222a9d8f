#include "../op_kernel/sinkhorn_normalize_grad_tiling_data.h"
#include "tiling_checks.h"

namespace optiling {
static ge::graphStatus ComputeTiling(gert::TilingContext *context)
{
    omni::CallChecker checker(context);
    const omni::TensorArgument x = checker.GetInput(1, "x");
    const int64_t iterationCount = checker.GetAttribute<int64_t>(0);
    SinkhornNormalizeGradTilingData tiling{};
    // A matrix of one row normalizes to ones, up to epsilon. Its gradient would be mostly rounding error.
    tiling.rowCount = checker.ReadDim(x, -2, "the number of rows of a matrix", 2, SINKHORN_TILE_SIZE);
    tiling.columnCount = checker.ReadDim(x, -1, "the number of columns of a matrix", 1, SINKHORN_TILE_SIZE);
    checker.RequireRange("iterations", iterationCount, 1, SINKHORN_HISTORY_LENGTH / (2 * SINKHORN_TILE_SIZE));
    checker.RequireShape(checker.GetInput(0, "grad_y"), {}, x.GetShape());
    checker.RequireShape(checker.GetOutput(0, "grad_x"), {}, x.GetShape());
    if (checker.HasFailed()) {
        return ge::GRAPH_FAILED;
    }
    tiling.matrixCount = x.GetShape().GetShapeSize() / (tiling.rowCount * tiling.columnCount);
    tiling.iterationCount = iterationCount;
    tiling.epsilon = checker.GetAttribute<float>(1);
    const int64_t maxDivisorCount = omni::RoundUp(tiling.rowCount, 8) + omni::RoundUp(tiling.columnCount, 16);
    tiling.tileMatrixCount = std::min<int64_t>(SINKHORN_TILE_SIZE / tiling.rowCount,
                                               SINKHORN_HISTORY_LENGTH / (iterationCount * maxDivisorCount));
    return omni::SaveTiling(context, tiling, omni::GetBlockCount(context, omni::CoreKind::VECTOR, tiling.matrixCount));
}

IMPL_OP_OPTILING(SinkhornNormalizeGrad)
    .Tiling(ComputeTiling)
    .TilingParse<omni::NoCompileInfo>(omni::SkipCompileInfoParsing);
} // namespace optiling
