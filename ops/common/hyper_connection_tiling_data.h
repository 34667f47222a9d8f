// The tiling data of the hyper-connection operators.
#ifndef OMNI_HYPER_CONNECTION_TILING_DATA_H
#define OMNI_HYPER_CONNECTION_TILING_DATA_H

#include <stdint.h>

// One block of floats holds a coefficient for each stream.
constexpr uint32_t MAX_STREAMS = 8;
// A token's logits have one such block for the input weights, one for the output weights, and one for each stream.
constexpr uint32_t MAX_LOGITS = (2 + MAX_STREAMS) * MAX_STREAMS;

struct HyperConnectionTilingData {
    uint64_t tokenCount;
    uint32_t streamCount;
    uint32_t width;
    // 1 / (streamCount * width)
    float inverseLength;
    float epsilon;
};

#endif
