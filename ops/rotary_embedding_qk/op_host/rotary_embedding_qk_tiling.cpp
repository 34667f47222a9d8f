#include "rotary_embedding_qk_tiling.h"

#include "rotary_tiling.h"

namespace optiling {
IMPL_OP_OPTILING(RotaryEmbeddingQk)
    .Tiling(omni::TileRotary<RotaryEmbeddingQkTilingData>)
    .TilingParse<omni::NoCompileInfo>(omni::SkipCompileInfoParsing);
} // namespace optiling
