#ifndef ROTARY_EMBEDDING_QK_GRAD_TILING_H
#define ROTARY_EMBEDDING_QK_GRAD_TILING_H

#include "register/tilingdata_base.h"

namespace optiling {
BEGIN_TILING_DATA_DEF(RotaryEmbeddingQkGradTilingData)
TILING_DATA_FIELD_DEF(uint64_t, tokenCount);
TILING_DATA_FIELD_DEF(uint32_t, queryHeadCount);
TILING_DATA_FIELD_DEF(uint32_t, keyHeadCount);
TILING_DATA_FIELD_DEF(uint32_t, width);
TILING_DATA_FIELD_DEF(uint32_t, interleaved);
END_TILING_DATA_DEF;

REGISTER_TILING_DATA_CLASS(RotaryEmbeddingQkGrad, RotaryEmbeddingQkGradTilingData)
} // namespace optiling

#endif
