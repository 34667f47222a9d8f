#include "rotary_embedding_qk_grad_tiling.h"

#include "rotary_tiling.h"

namespace optiling {
IMPL_OP_OPTILING(RotaryEmbeddingQkGrad)
    .Tiling(omni::TileRotary<RotaryEmbeddingQkGradTilingData>)
    .TilingParse<omni::NoCompileInfo>(omni::SkipCompileInfoParsing);
} // namespace optiling
