#include <unistd.h>

#include <stdexcept>

#include "log/log.h"
#include "register/op_impl_registry.h"
#include "register/tilingdata_base.h"
#include "tiling/platform/platform_ascendc.h"

namespace optiling {
// Each field needs padding before it, or after it.
BEGIN_TILING_DATA_DEF(Inner)
TILING_DATA_FIELD_DEF(uint8_t, flag);
TILING_DATA_FIELD_DEF(int16_t, count);
END_TILING_DATA_DEF;
REGISTER_TILING_DATA_CLASS(InnerOp, Inner)

BEGIN_TILING_DATA_DEF(EchoTiling)
TILING_DATA_FIELD_DEF(uint8_t, valueCount);
TILING_DATA_FIELD_DEF_STRUCT(Inner, inner);
TILING_DATA_FIELD_DEF(uint8_t, items);
TILING_DATA_FIELD_DEF_ARR(float, 21, values);
TILING_DATA_FIELD_DEF(int64_t, stateSize);
END_TILING_DATA_DEF;
REGISTER_TILING_DATA_CLASS(Echo, EchoTiling)

static ge::graphStatus InjectFault(gert::TilingContext *context, const std::string &mode)
{
    OP_CHECK_IF(mode == "reject", OP_LOGE(context, "%d is too many", 42), return ge::GRAPH_FAILED);
    if (mode == "throw") throw std::runtime_error("test exception");
    if (mode == "read the device") return *context->GetRequiredInputTensor(3)->GetData<uint32_t>();
    while (mode == "hang in tiling") pause();
    const std::map<std::string, int> keys = {
        {"crash in the kernel", 2}, {"hang in the kernel", 3}, {"overrun", 4}, {"bad key", 9}};
    return context->SetTilingKey(keys.count(mode) ? keys.at(mode) : 1);
}

static ge::graphStatus ComputeTiling(gert::TilingContext *context)
{
    const gert::RuntimeAttrs *attrs = context->GetAttrs();
    const gert::Tensor *lengths = context->GetRequiredInputTensor(2);
    const platform_ascendc::PlatformAscendC platform(context->GetPlatformInfo());
    uint64_t ubSize = 0;
    platform.GetCoreMemSize(platform_ascendc::CoreMemType::UB, ubSize);
    const gert::ContinuousVector *pad = attrs->GetListListInt(7)->Get(1);

    EchoTiling tiling;
    uint8_t valueCount = 0;
    const auto appendValue = [&](float value) { tiling.get_values()[valueCount++] = value; };
    appendValue(*attrs->GetFloat(2));
    appendValue(attrs->GetListInt(4)->GetData()[attrs->GetListInt(4)->GetSize() - 1]);
    appendValue(attrs->GetListFloat(5)->GetData()[1]);
    appendValue(static_cast<const bool *>(attrs->GetAttrPointer<gert::ContinuousVector>(6)->GetData())[2]);
    appendValue(static_cast<const int64_t *>(pad->GetData())[pad->GetSize() - 1]);
    appendValue(lengths->GetData<int64_t>()[lengths->GetShapeSize() - 1]);
    appendValue(context->GetOptionalInputDesc(1) != nullptr);
    appendValue(platform.GetCoreNumAiv());
    appendValue(ubSize);
    tiling.set_valueCount(valueCount);
    tiling.inner.set_flag(*attrs->GetBool(3));
    tiling.inner.set_count(*attrs->GetInt(1));
    tiling.set_items(context->GetIrInputInstanceInfo(0)->GetInstanceNum());
    tiling.set_stateSize(context->GetRequiredInputShape(3)->GetStorageShape().GetShapeSize());

    gert::TilingData *raw = context->GetRawTilingData();
    tiling.SaveToBuffer(raw->GetData(), raw->GetCapacity());
    raw->SetDataSize(tiling.GetDataSize());
    context->GetWorkspaceSizes(1)[0] = platform.GetLibApiWorkSpaceSize() + 64;
    context->SetBlockDim(1);
    return InjectFault(context, getenv("ECHO_MODE") ? getenv("ECHO_MODE") : attrs->GetStr(0));
}

IMPL_OP_OPTILING(Echo).Tiling(ComputeTiling);
}  // namespace optiling
