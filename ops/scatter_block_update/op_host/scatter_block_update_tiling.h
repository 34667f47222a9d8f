#ifndef SCATTER_BLOCK_UPDATE_TILING_H
#define SCATTER_BLOCK_UPDATE_TILING_H

#include "register/tilingdata_base.h"

namespace optiling {
BEGIN_TILING_DATA_DEF(ScatterBlockUpdateTilingData)
TILING_DATA_FIELD_DEF(uint64_t, tokenCount);
TILING_DATA_FIELD_DEF(int64_t, blockCount);
TILING_DATA_FIELD_DEF(int64_t, blockSize);
TILING_DATA_FIELD_DEF(uint64_t, rowBytes);
END_TILING_DATA_DEF;

REGISTER_TILING_DATA_CLASS(ScatterBlockUpdate, ScatterBlockUpdateTilingData)
} // namespace optiling

#endif
