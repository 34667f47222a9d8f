// Each cube core computes the tiles of its entry in the task table.
#include "cube_matmul.h"
#include "tiled_grouped_matmul_tiling_data.h"

using namespace AscendC;
using namespace omni;

namespace {
template <typename T, typename Output>
__aicore__ inline void RunTask(const TiledGroupedMatmulTilingData &tiling, MatmulTask task, GM_ADDR x, GM_ADDR weight,
                               GM_ADDR groupRows, GM_ADDR y)
{
    // The part of the depth that `x` has in L1 at a time.
    constexpr uint32_t LEFT_DEPTH = 1024 / sizeof(T);
    TPipe pipe;
    L1Queue<T> leftTiles;
    leftTiles.Init(pipe, 2, MATMUL_TILE_ROWS, LEFT_DEPTH);
    CubeMatmul<T, MATMUL_TILE_COLUMNS> matmul;
    matmul.Init(pipe);

    const uint32_t depth = tiling.depth, columnCount = tiling.columnCount;
    for (uint32_t tile = 0; tile < task.tileCount; ++tile) {
        while (task.row == task.groupEndRow) {
            task.groupEndRow += MakeGlobalTensor<int64_t>(groupRows).GetValue(++task.group);
        }
        const uint32_t rowCount = GetMin(task.groupEndRow - task.row, MATMUL_TILE_ROWS);
        const uint64_t group = task.group;
        for (uint32_t start = 0; start < depth; start += LEFT_DEPTH) {
            L1Tile<T> left =
                leftTiles.LoadTile(MatrixView<T>(x, depth, rowCount, task.row).SliceColumns(start, LEFT_DEPTH));
            if (tiling.isWeightTransposed) {
                const MatrixView<T> right(weight, depth, columnCount, group * columnCount);
                matmul.AddProduct(left, DepthAxis::COLUMNS,
                                  right.SliceRows(task.column, MATMUL_TILE_COLUMNS).SliceColumns(start, LEFT_DEPTH),
                                  DepthAxis::COLUMNS);
            } else {
                const MatrixView<T> right(weight, columnCount, depth, group * depth);
                matmul.AddProduct(left, DepthAxis::COLUMNS,
                                  right.SliceRows(start, LEFT_DEPTH).SliceColumns(task.column, MATMUL_TILE_COLUMNS),
                                  DepthAxis::ROWS);
            }
            leftTiles.FreeTile(left);
        }
        matmul.StoreSums(
            MatrixView<Output>(y, columnCount, rowCount, task.row).SliceColumns(task.column, MATMUL_TILE_COLUMNS));
        task.column += MATMUL_TILE_COLUMNS;
        if (task.column >= columnCount) {
            task.column = 0;
            task.row += rowCount;
        }
    }
}
} // namespace

extern "C" __global__ __aicore__ void tiled_grouped_matmul(GM_ADDR x, GM_ADDR weight, GM_ADDR groupRows, GM_ADDR y,
                                                           GM_ADDR workspace, GM_ADDR tiling)
{
    (void)workspace;
    KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_AIC_ONLY);
    REGISTER_TILING_DEFAULT(TiledGroupedMatmulTilingData);
    GET_TILING_DATA(tilingData, tiling);
    RunTask<DTYPE_X, DTYPE_Y>(tilingData, tilingData.tasks[GetBlockIdx()], x, weight, groupRows, y);
}
