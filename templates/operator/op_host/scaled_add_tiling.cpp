// Tiling runs on the host before each launch: it checks the shapes and partitions the work.
#include "scaled_add_tiling.h"

#include <algorithm>
#include <cstdio>

#include "register/op_impl_registry.h"
#include "tiling/platform/platform_ascendc.h"

namespace optiling {
namespace {
// The kernel keeps at most 32 bytes on the chip for each element of a tile, and a core has 192 KiB or more.
constexpr uint64_t TILE_LENGTH = 4096;

// Platform data that ParseCompileInfo could compute once for ComputeTiling. This operator needs none.
struct ScaledAddCompileInfo {};

ge::graphStatus ParseCompileInfo(gert::TilingParseContext *)
{
    return ge::GRAPH_SUCCESS;
}

ge::graphStatus ComputeTiling(gert::TilingContext *context)
{
    // Inputs, outputs and attributes are numbered in the manifest's order.
    const gert::Shape &x = context->GetInputShape(0)->GetStorageShape();
    const gert::Shape &y = context->GetOutputShape(0)->GetStorageShape();
    const int64_t columnCount = context->GetInputShape(1)->GetStorageShape().GetShapeSize();
    if (x.GetDimNum() == 0 || x.GetDim(x.GetDimNum() - 1) != columnCount || y != x) {
        std::fprintf(stderr, "ScaledAdd: bias must have the last dimension of x, and y the shape of x\n");
        return ge::GRAPH_FAILED;
    }
    const uint64_t rowCount = columnCount == 0 ? 0 : x.GetShapeSize() / columnCount;

    ScaledAddTilingData tiling;
    tiling.set_rowCount(rowCount);
    tiling.set_columnCount(columnCount);
    tiling.set_tileLength(TILE_LENGTH);
    tiling.set_alpha(*context->GetAttrs()->GetAttrPointer<float>(0));
    tiling.SaveToBuffer(context->GetRawTilingData()->GetData(), context->GetRawTilingData()->GetCapacity());
    context->GetRawTilingData()->SetDataSize(tiling.GetDataSize());

    // The kernel starts once on each of this many vector cores.
    const uint64_t tileCount = rowCount * ((columnCount + TILE_LENGTH - 1) / TILE_LENGTH);
    const platform_ascendc::PlatformAscendC platform(context->GetPlatformInfo());
    context->SetBlockDim(std::max<uint64_t>(1, std::min<uint64_t>(platform.GetCoreNumAiv(), tileCount)));
    context->GetWorkspaceSizes(1)[0] = 0;
    return ge::GRAPH_SUCCESS;
}
} // namespace

IMPL_OP_OPTILING(ScaledAdd).Tiling(ComputeTiling).TilingParse<ScaledAddCompileInfo>(ParseCompileInfo);
} // namespace optiling
