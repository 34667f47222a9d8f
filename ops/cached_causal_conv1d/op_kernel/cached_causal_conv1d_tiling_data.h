#ifndef CACHED_CAUSAL_CONV1D_TILING_DATA_H
#define CACHED_CAUSAL_CONV1D_TILING_DATA_H

#include <stdint.h>

constexpr uint32_t MAX_CONV_TAPS = 8;
constexpr uint32_t MAX_CONV_TILE_WIDTH = 512;

struct CachedCausalConv1dTilingData {
    uint32_t sequenceCount;
    uint32_t tokenCapacity;
    uint32_t channelCount;
    uint32_t tapCount;
    uint32_t slotCount;
    // The channels of one task: a multiple of 64.
    uint32_t tileWidth;
    uint8_t hasBias;
    uint8_t hasStateIndices;
    uint8_t hasLengths;
    uint8_t hasResets;
    uint8_t appliesSilu;
};

#endif
