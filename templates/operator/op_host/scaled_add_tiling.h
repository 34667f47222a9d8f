#ifndef TILING_H_ScaledAdd
#define TILING_H_ScaledAdd

#include "register/tilingdata_base.h"

// The parameters passed from host to kernel. The kernel sees a plain struct with these fields, through GET_TILING_DATA.
namespace optiling {
BEGIN_TILING_DATA_DEF(ScaledAddTilingData)
TILING_DATA_FIELD_DEF(uint64_t, rowCount);
TILING_DATA_FIELD_DEF(uint64_t, columnCount);
TILING_DATA_FIELD_DEF(uint32_t, tileLength);
TILING_DATA_FIELD_DEF(float, alpha);
END_TILING_DATA_DEF;

REGISTER_TILING_DATA_CLASS(ScaledAdd, ScaledAddTilingData)
} // namespace optiling

#endif
