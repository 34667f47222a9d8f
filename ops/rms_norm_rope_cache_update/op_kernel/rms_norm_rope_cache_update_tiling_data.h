#ifndef RMS_NORM_ROPE_CACHE_UPDATE_TILING_DATA_H
#define RMS_NORM_ROPE_CACHE_UPDATE_TILING_DATA_H

#include <stdint.h>

struct RmsNormRopeCacheUpdateTilingData {
    uint32_t tokenCount;
    uint32_t headCount;
    uint32_t width;
    uint32_t ropeWidth;
    uint32_t slotCount;
    float inverseWidth;
    float epsilon;
    uint8_t isInterleaved;
};

#endif
