#ifndef SINKHORN_NORMALIZE_TILING_H
#define SINKHORN_NORMALIZE_TILING_H

#include "register/tilingdata_base.h"

namespace optiling {
BEGIN_TILING_DATA_DEF(SinkhornNormalizeTilingData)
TILING_DATA_FIELD_DEF(uint64_t, matrixCount);
TILING_DATA_FIELD_DEF(uint32_t, rowCount);
TILING_DATA_FIELD_DEF(uint32_t, columnCount);
TILING_DATA_FIELD_DEF(uint32_t, iterationCount);
TILING_DATA_FIELD_DEF(float, epsilon);
END_TILING_DATA_DEF;

REGISTER_TILING_DATA_CLASS(SinkhornNormalize, SinkhornNormalizeTilingData)
} // namespace optiling

#endif
