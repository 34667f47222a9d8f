// Splits the product into tiles, and gives each cube core a range of them with nearly the same number of fractals.
#include "../op_kernel/tiled_grouped_matmul_tiling_data.h"
#include "tiling_checks.h"

namespace optiling {
namespace {
constexpr int64_t FRACTAL_SIZE = 16;

struct Groups {
    const int64_t *rowCounts;
    int64_t count;
};

// Calls visit(task of one tile, its number of fractals) for each tile, in order.
template <typename Visitor>
void VisitTiles(const Groups &groups, uint32_t columnCount, Visitor visit)
{
    uint32_t groupEndRow = 0;
    for (uint32_t group = 0; group < groups.count; ++group) {
        const uint32_t groupStartRow = groupEndRow;
        groupEndRow += groups.rowCounts[group];
        for (uint32_t row = groupStartRow; row < groupEndRow; row += MATMUL_TILE_ROWS) {
            for (uint32_t column = 0; column < columnCount; column += MATMUL_TILE_COLUMNS) {
                visit(MatmulTask{group, groupEndRow, row, column, 1},
                      omni::DivideUp(std::min(groupEndRow - row, MATMUL_TILE_ROWS), FRACTAL_SIZE) *
                          omni::DivideUp(std::min(columnCount - column, MATMUL_TILE_COLUMNS), FRACTAL_SIZE));
            }
        }
    }
}

// Returns the number of tasks. A tile goes to the core whose share of all fractals contains its midpoint.
int64_t FillTaskTable(TiledGroupedMatmulTilingData &tiling, const Groups &groups, int64_t coreCount)
{
    int64_t totalCost = 0, precedingCost = 0, previousCore = -1, taskCount = 0;
    VisitTiles(groups, tiling.columnCount, [&](const MatmulTask &, int64_t cost) { totalCost += cost; });
    VisitTiles(groups, tiling.columnCount, [&](const MatmulTask &tile, int64_t cost) {
        const int64_t core = (precedingCost + cost / 2) * coreCount / totalCost;
        if (core == previousCore) {
            ++tiling.tasks[taskCount - 1].tileCount;
        } else {
            tiling.tasks[taskCount++] = tile;
        }
        previousCore = core;
        precedingCost += cost;
    });
    return taskCount;
}

ge::graphStatus ComputeTiling(gert::TilingContext *context)
{
    omni::CallChecker checker(context);
    const omni::TensorArgument x = checker.GetInput(0, "x"), weight = checker.GetInput(1, "weight");
    const omni::TensorArgument groupRows = checker.GetInput(2, "group_rows");
    const bool isTransposed = checker.GetAttribute<bool>(0);
    const int64_t rowCount = x.GetDim(0), depth = x.GetDim(1), columnCount = weight.GetDim(isTransposed ? 1 : 2);
    Groups groups{&rowCount, weight.GetDim(0)};
    checker.RequireShape(x, {rowCount, depth});
    checker.RequireShape(weight,
                         {groups.count, isTransposed ? columnCount : depth, isTransposed ? depth : columnCount});
    checker.RequireShape(checker.GetOutput(0, "y"), {rowCount, columnCount});
    checker.RequireRange("the number of rows of x", rowCount, 0);
    checker.RequireRange("the number of columns of x", depth, 1);
    checker.RequireRange("the number of columns of y", columnCount, 0);
    checker.RequireRange("the number of groups", groups.count, 1);
    if (groupRows.GetDim(0) > 0) {
        checker.RequireShape(groupRows, {groups.count});
        groups.rowCounts = context->GetOptionalInputTensor(2)->GetData<int64_t>();
        checker.Require(groups.rowCounts != nullptr, "group_rows must be in host memory");
    } else {
        checker.Require(groups.count == 1, "group_rows is required if weight has more than one group");
    }
    int64_t totalRowCount = 0;
    for (int64_t group = 0; group < groups.count && !checker.HasFailed(); ++group) {
        checker.RequireRange("an entry of group_rows", groups.rowCounts[group], 0, rowCount);
        totalRowCount += checker.HasFailed() ? 0 : groups.rowCounts[group];
    }
    checker.RequireRange("the sum of group_rows", totalRowCount, rowCount, rowCount);
    if (checker.HasFailed()) {
        return ge::GRAPH_FAILED;
    }

    TiledGroupedMatmulTilingData tiling{};
    tiling.depth = depth;
    tiling.columnCount = columnCount;
    tiling.isWeightTransposed = isTransposed;
    const int64_t coreCount = omni::GetBlockCount(context, omni::CoreKind::CUBE, MAX_MATMUL_TASKS);
    const int64_t taskCount = FillTaskTable(tiling, groups, coreCount);
    return omni::SaveTiling(context, tiling, std::max<int64_t>(taskCount, 1));
}
} // namespace

IMPL_OP_OPTILING(TiledGroupedMatmul)
    .Tiling(ComputeTiling)
    .TilingParse<omni::NoCompileInfo>(omni::SkipCompileInfoParsing);
} // namespace optiling
