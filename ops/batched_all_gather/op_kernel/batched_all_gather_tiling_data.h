#ifndef BATCHED_ALL_GATHER_TILING_DATA_H
#define BATCHED_ALL_GATHER_TILING_DATA_H

#include <cstdint>

#include "kernel_tiling/kernel_tiling.h"

constexpr uint32_t MAX_GATHERED_TENSOR_COUNT = 128;

struct BatchedAllGatherTilingData {
    // HCCL reads its settings from the start of the tiling data.
    Mc2InitTiling initTiling;
    Mc2CcTiling collectiveTiling;
    uint64_t tensorCount;
    // The byte offset of each tensor in a row of the output, and then the row's size.
    uint64_t offsets[MAX_GATHERED_TENSOR_COUNT + 1];
};

#endif
