// Distributes the rows among the vector cores, and sizes a tile so that the kernel's buffers fill one core.
#include "gamma_add_rms_norm_tiling.h"

#include <algorithm>
#include <cstdio>

#include "register/op_impl_registry.h"
#include "tiling/platform/platform_ascendc.h"

namespace optiling {
namespace {
constexpr uint64_t KEY_WHOLE_ROWS = 1;
constexpr uint64_t KEY_SPLIT_ROWS = 2;
constexpr uint64_t BLOCK_BYTES = 32;
constexpr uint64_t MAX_TILE_ROWS = 32;
// For the kernel's small buffers: a value for each row, and the work space of a sum.
constexpr uint64_t RESERVED_BYTES = 2048;

struct GammaAddRmsNormCompileInfo {};

ge::graphStatus ReportError(const char *reason)
{
    std::fprintf(stderr, "GammaAddRmsNorm: %s\n", reason);
    return ge::GRAPH_FAILED;
}

bool EndsWith(const gert::Shape &shape, const gert::Shape &suffix)
{
    if (suffix.GetDimNum() > shape.GetDimNum()) {
        return false;
    }
    const size_t suffixStart = shape.GetDimNum() - suffix.GetDimNum();
    for (size_t i = 0; i < suffix.GetDimNum(); ++i) {
        if (shape.GetDim(suffixStart + i) != suffix.GetDim(i)) {
            return false;
        }
    }
    return true;
}

ge::graphStatus ComputeTiling(gert::TilingContext *context)
{
    const gert::Shape &x1 = context->GetInputShape(0)->GetStorageShape();
    const gert::Shape &gamma = context->GetInputShape(2)->GetStorageShape();
    if (context->GetInputShape(1)->GetStorageShape() != x1) {
        return ReportError("x2 must have the shape of x1");
    }
    if (!EndsWith(x1, gamma) || gamma.GetShapeSize() <= 0) {
        return ReportError("gamma must have the last dimensions of x1, and at least one element");
    }
    const uint64_t columnCount = gamma.GetShapeSize();
    const uint64_t rowCount = x1.GetShapeSize() / columnCount;
    const auto getOutputSize = [context](size_t index) -> uint64_t {
        return context->GetOutputShape(index)->GetStorageShape().GetShapeSize();
    };
    if (getOutputSize(0) != rowCount * columnCount || getOutputSize(1) != rowCount ||
        getOutputSize(2) != rowCount * columnCount) {
        return ReportError("y and x must have the shape of x1, and rstd one element for each row");
    }

    const platform_ascendc::PlatformAscendC platform(context->GetPlatformInfo());
    uint64_t bufferBytes = 0;
    platform.GetCoreMemSize(platform_ascendc::CoreMemType::UB, bufferBytes);
    const uint64_t coreCount = std::max<uint64_t>(1, std::min<uint64_t>(platform.GetCoreNumAiv(), rowCount));

    // Each tile element occupies three double-buffered queues and two float buffers; a column also has its gamma.
    const uint64_t typeBytes = context->GetInputDesc(0)->GetDataType() == ge::DT_FLOAT ? 4 : 2;
    const uint64_t elementBytes = 6 * typeBytes + 2 * sizeof(float);
    const uint64_t blockLength = BLOCK_BYTES / typeBytes;
    const uint64_t usableBytes = bufferBytes - RESERVED_BYTES;
    const uint64_t maxWidth = usableBytes / (elementBytes + sizeof(float)) / blockLength * blockLength;
    const uint64_t tileColumns = std::min((columnCount + blockLength - 1) / blockLength * blockLength, maxWidth);
    const uint64_t maxRowCount = (usableBytes - tileColumns * sizeof(float)) / (tileColumns * elementBytes);

    GammaAddRmsNormTilingData tiling;
    tiling.set_rowCount(rowCount);
    tiling.set_columnCount(columnCount);
    tiling.set_tileRows(std::min(maxRowCount, MAX_TILE_ROWS));
    tiling.set_tileColumns(tileColumns);
    tiling.set_epsilon(*context->GetAttrs()->GetAttrPointer<float>(0));
    tiling.set_inverseColumns(1.0f / columnCount);
    tiling.set_addGammaOffset(*context->GetAttrs()->GetAttrPointer<bool>(1));
    tiling.SaveToBuffer(context->GetRawTilingData()->GetData(), context->GetRawTilingData()->GetCapacity());
    context->GetRawTilingData()->SetDataSize(tiling.GetDataSize());
    context->SetTilingKey(columnCount <= maxWidth ? KEY_WHOLE_ROWS : KEY_SPLIT_ROWS);
    context->SetBlockDim(coreCount);
    context->GetWorkspaceSizes(1)[0] = 0;
    return ge::GRAPH_SUCCESS;
}

ge::graphStatus ParseCompileInfo(gert::TilingParseContext *)
{
    return ge::GRAPH_SUCCESS;
}
} // namespace

IMPL_OP_OPTILING(GammaAddRmsNorm).Tiling(ComputeTiling).TilingParse<GammaAddRmsNormCompileInfo>(ParseCompileInfo);
} // namespace optiling
