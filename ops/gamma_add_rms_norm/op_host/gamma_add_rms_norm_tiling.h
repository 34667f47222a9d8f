#ifndef GAMMA_ADD_RMS_NORM_TILING_H
#define GAMMA_ADD_RMS_NORM_TILING_H

#include "register/tilingdata_base.h"

namespace optiling {
BEGIN_TILING_DATA_DEF(GammaAddRmsNormTilingData)
TILING_DATA_FIELD_DEF(uint64_t, rowCount);
TILING_DATA_FIELD_DEF(uint64_t, columnCount);
TILING_DATA_FIELD_DEF(uint32_t, tileRows);
// Elements from one row of a tile to the next: a whole number of 32-byte blocks.
TILING_DATA_FIELD_DEF(uint32_t, tileColumns);
TILING_DATA_FIELD_DEF(float, epsilon);
TILING_DATA_FIELD_DEF(float, inverseColumns);
TILING_DATA_FIELD_DEF(uint32_t, addGammaOffset);
END_TILING_DATA_DEF;

REGISTER_TILING_DATA_CLASS(GammaAddRmsNorm, GammaAddRmsNormTilingData)
} // namespace optiling

#endif
