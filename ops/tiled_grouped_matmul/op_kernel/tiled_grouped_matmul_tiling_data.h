// The task table, which tells each cube core which tiles of `y` to compute.
#ifndef TILED_GROUPED_MATMUL_TILING_DATA_H
#define TILED_GROUPED_MATMUL_TILING_DATA_H

#include <stdint.h>

// One tile fills the accumulator of ascend910b.
constexpr uint32_t MATMUL_TILE_ROWS = 128;
constexpr uint32_t MATMUL_TILE_COLUMNS = 256;
constexpr uint32_t MAX_MATMUL_TASKS = 64;

// Consecutive tiles, in the order of groups, then rows, then columns. A task may continue into later groups.
struct MatmulTask {
    uint32_t group;
    // The end of that group's rows in `x`, and the first row and column of the first tile in `y`.
    uint32_t groupEndRow;
    uint32_t row;
    uint32_t column;
    uint32_t tileCount;
};

struct TiledGroupedMatmulTilingData {
    uint32_t depth;
    uint32_t columnCount;
    uint32_t isWeightTransposed;
    // By cube core.
    MatmulTask tasks[MAX_MATMUL_TASKS];
};

#endif
