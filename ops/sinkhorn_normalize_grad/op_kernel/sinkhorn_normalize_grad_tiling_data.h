#ifndef SINKHORN_NORMALIZE_GRAD_TILING_DATA_H
#define SINKHORN_NORMALIZE_GRAD_TILING_DATA_H

#include <stdint.h>

// The most rows of a tile, and the most columns.
constexpr uint32_t SINKHORN_TILE_SIZE = 64;
// The floats that hold the divisors of all iterations of a tile.
constexpr uint32_t SINKHORN_HISTORY_LENGTH = 16384;

struct SinkhornNormalizeGradTilingData {
    uint64_t matrixCount;
    uint32_t rowCount;
    uint32_t columnCount;
    uint32_t iterationCount;
    uint32_t tileMatrixCount;
    float epsilon;
};

#endif
