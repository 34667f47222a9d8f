#ifndef SINK_ATTENTION_TILING_H
#define SINK_ATTENTION_TILING_H

#include "register/tilingdata_base.h"

namespace optiling {
BEGIN_TILING_DATA_DEF(SinkAttentionTilingData)
TILING_DATA_FIELD_DEF(uint32_t, sequenceCount);
TILING_DATA_FIELD_DEF(uint32_t, headCount);
TILING_DATA_FIELD_DEF(uint32_t, kvHeadCount);
TILING_DATA_FIELD_DEF(uint32_t, width);
// 0 without the rope inputs.
TILING_DATA_FIELD_DEF(uint32_t, ropeWidth);
// The token capacity of one sequence in each tensor, unless the layout is packed.
TILING_DATA_FIELD_DEF(uint32_t, queryCapacity);
TILING_DATA_FIELD_DEF(uint32_t, ropeCapacity);
TILING_DATA_FIELD_DEF_ARR(uint32_t, 128, keyCapacity);
TILING_DATA_FIELD_DEF_ARR(uint32_t, 128, queryLength);
TILING_DATA_FIELD_DEF_ARR(uint32_t, 128, keyLength);
TILING_DATA_FIELD_DEF(uint32_t, sinkTokens);
TILING_DATA_FIELD_DEF(uint32_t, window);
TILING_DATA_FIELD_DEF(float, scale);
TILING_DATA_FIELD_DEF(uint8_t, headsFirst);
TILING_DATA_FIELD_DEF(uint8_t, packed);
TILING_DATA_FIELD_DEF(uint8_t, tensorForEachSequence);
TILING_DATA_FIELD_DEF(uint8_t, causal);
TILING_DATA_FIELD_DEF(uint8_t, hasLse);
END_TILING_DATA_DEF;

REGISTER_TILING_DATA_CLASS(SinkAttention, SinkAttentionTilingData)
} // namespace optiling

#endif
