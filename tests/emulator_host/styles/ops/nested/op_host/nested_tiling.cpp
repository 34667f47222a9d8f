// Uses a library function's tiling data, a struct for one key, a function of another operator, and its own log macro.
#include "base/alog_pub.h"
#include "register/op_impl_registry.h"
#include "tiling/tiling_api.h"

#define LOG_ERROR(text) AlogRecord(OP, DLOG_TYPE_DEBUG, DLOG_ERROR, "%s %s", OPS_UTILS_LOG_SUB_MOD_NAME, text)

namespace optiling {
BEGIN_TILING_DATA_DEF(NestedTiling)
TILING_DATA_FIELD_DEF(int8_t, sign);
TILING_DATA_FIELD_DEF_STRUCT(TopkTiling, topK);
TILING_DATA_FIELD_DEF(uint32_t, size);
END_TILING_DATA_DEF;
REGISTER_TILING_DATA_CLASS(Nested_7, NestedTiling)

ge::graphStatus ParseCompileInfo(gert::TilingParseContext *context);

static ge::graphStatus ComputeTiling(gert::TilingContext *context)
{
    const platform_ascendc::PlatformAscendC platform(context->GetPlatformInfo());
    const int64_t size = context->GetInputShape(0)->GetStorageShape().GetShapeSize();
    NestedTiling original;
    if (!AscendC::TopKTilingFunc(platform, 32, 1, size, 4, true, AscendC::TOPK_NORMAL, true, original.topK)) {
        return LOG_ERROR("k is too large"), ge::GRAPH_FAILED;
    }
    original.set_sign(std::pow(-1, *context->GetAttrs()->GetBool(0)));
    NestedTiling tiling = original;
    tiling.set_size(size);
    original.set_sign(0);
    tiling.SaveToBuffer(context->GetRawTilingData()->GetData(), context->GetRawTilingData()->GetCapacity());
    context->GetRawTilingData()->SetDataSize(tiling.GetDataSize());
    context->SetTilingKey(7);
    return context->SetBlockDim(1);
}

IMPL_OP_OPTILING(Nested).Tiling(ComputeTiling).TilingParse<uint32_t>(ParseCompileInfo);
}  // namespace optiling
