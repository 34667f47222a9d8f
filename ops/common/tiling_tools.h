// Helpers shared by the operators' tiling functions.
#ifndef OMNI_TILING_TOOLS_H
#define OMNI_TILING_TOOLS_H

#include <algorithm>
#include <cstdio>

#include "register/op_impl_registry.h"
#include "tiling/platform/platform_ascendc.h"

namespace omni {
struct NoCompileInfo {};

inline ge::graphStatus SkipCompileInfoParsing(gert::TilingParseContext *)
{
    return ge::GRAPH_SUCCESS;
}

inline ge::graphStatus ReportError(const gert::TilingContext *context, const char *reason)
{
    std::fprintf(stderr, "%s: %s\n", context->GetNodeType(), reason);
    return ge::GRAPH_FAILED;
}

// The size of the dimension at index `rank - distance`, or -1 if the rank is less than `distance`.
inline int64_t GetDimFromEnd(const gert::Shape &shape, size_t distance)
{
    return distance <= shape.GetDimNum() ? shape.GetDim(shape.GetDimNum() - distance) : -1;
}

// Saves the tiling data, and sets the block count to `taskCount`, clamped to the number of vector cores.
template <typename TilingData>
ge::graphStatus FinishTiling(gert::TilingContext *context, TilingData &tiling, uint64_t taskCount)
{
    gert::TilingData *rawTilingData = context->GetRawTilingData();
    tiling.SaveToBuffer(rawTilingData->GetData(), rawTilingData->GetCapacity());
    rawTilingData->SetDataSize(tiling.GetDataSize());
    const platform_ascendc::PlatformAscendC platform(context->GetPlatformInfo());
    context->SetBlockDim(std::max<uint64_t>(1, std::min<uint64_t>(platform.GetCoreNumAiv(), taskCount)));
    context->GetWorkspaceSizes(1)[0] = 0;
    return ge::GRAPH_SUCCESS;
}
} // namespace omni

#endif
