#include "../op_kernel/batched_all_gather_tiling_data.h"
#include "tiling/tiling_api.h"
#include "tiling_tools.h"

namespace optiling {
namespace {
enum Attribute { GROUP, RANK_SIZE, TOTAL };

// `HcclCMDType::HCCL_CMD_ALLGATHER`.
constexpr uint32_t ALL_GATHER_COMMAND = 6;
// With less to pack, a further core costs more than it saves.
constexpr uint64_t MIN_BYTES_PER_CORE = 32768;

ge::graphStatus ComputeTiling(gert::TilingContext *context)
{
    auto *tiling = context->GetTilingData<BatchedAllGatherTilingData>();
    if (tiling == nullptr || context->GetDynamicInputShape(0, 0) == nullptr ||
        context->GetDynamicInputShape(0, MAX_GATHERED_TENSOR_COUNT) != nullptr) {
        return omni::ReportError(context, "x must have 1 to 128 tensors");
    }
    *tiling = {};
    const ge::DataType dtype = context->GetOutputDesc(0)->GetDataType();
    const uint64_t elementBytes = ge::GetSizeByDataType(dtype);
    uint64_t rowBytes = 0;
    while (const gert::StorageShape *shape = context->GetDynamicInputShape(0, tiling->tensorCount)) {
        if (context->GetDynamicInputDesc(0, tiling->tensorCount)->GetDataType() != dtype) {
            return omni::ReportError(context, "every tensor of x must have the dtype of y");
        }
        rowBytes += shape->GetStorageShape().GetShapeSize() * elementBytes;
        tiling->offsets[++tiling->tensorCount] = rowBytes;
    }
    const gert::RuntimeAttrs *attrs = context->GetAttrs();
    const int64_t total = *attrs->GetAttrPointer<int64_t>(TOTAL);
    const gert::Shape &y = context->GetOutputShape(0)->GetStorageShape();
    if (static_cast<uint64_t>(total) != rowBytes / elementBytes || y.GetDimNum() != 2 ||
        y.GetDim(0) != *attrs->GetAttrPointer<int64_t>(RANK_SIZE) || y.GetDim(1) != total) {
        return omni::ReportError(context, "total must be the number of elements in x, and y must be [rank_size, total]");
    }

    AscendC::Mc2CcTilingConfig config(attrs->GetAttrPointer<char>(GROUP), ALL_GATHER_COMMAND, "AllGather=level0:fullmesh");
    if (config.GetTiling(tiling->initTiling) != 0 || config.GetTiling(tiling->collectiveTiling) != 0) {
        return omni::ReportError(context, "group must be the name of an HCCL communicator");
    }
    const platform_ascendc::PlatformAscendC platform(context->GetPlatformInfo());
    context->SetBlockDim(std::min<uint64_t>(platform.GetCoreNumAiv(), rowBytes / MIN_BYTES_PER_CORE + 1));
    context->GetWorkspaceSizes(1)[0] = platform.GetLibApiWorkSpaceSize() + rowBytes;
    return ge::GRAPH_SUCCESS;
}
} // namespace

IMPL_OP_OPTILING(BatchedAllGather).Tiling(ComputeTiling).TilingParse<omni::NoCompileInfo>(omni::SkipCompileInfoParsing);
} // namespace optiling
