// Tiling as CANN 9 repositories write it: a plain struct, a template key, compile info, and the helpers of opbase.
#include "../op_kernel/plain_shared.h"
#include "graph/operator_reg.h"
#include "log/log.h"
#include "op_common/op_host/util/platform_util.h"
#include "register/op_impl_registry.h"
#include "util/math_util.h"

namespace ge {
REG_OP(Plain).INPUT(x, TensorType({DT_FLOAT})).OUTPUT(y, TensorType({DT_FLOAT})).ATTR(negate, Bool, false)
    .OP_END_FACTORY_REG(Plain)
}

namespace optiling {
struct CompileInfo {
    uint32_t coreCount;
};

ge::graphStatus ParseCompileInfo(gert::TilingParseContext *context)
{
    context->GetCompiledInfo<CompileInfo>()->coreCount = Ops::Base::GetAivCoreNum(context);
    return ge::GRAPH_SUCCESS;
}

static ge::graphStatus ComputeTiling(gert::TilingContext *context)
{
    const CompileInfo *info = context->GetCompileInfo<CompileInfo>();
    OP_CHECK_NULL_WITH_CONTEXT(context, info);
    const gert::Shape &shape = context->GetInputShape(0)->GetStorageShape();
    if (Ops::Base::CeilAlign<int64_t>(shape[0], info->coreCount) != info->coreCount) {
        OP_LOGE_FOR_INVALID_SHAPE_WITH_REASON(context->GetNodeName(), "x", Ops::Base::ToString(shape), "too long");
        return ge::GRAPH_FAILED;
    }
    context->GetTilingData<PlainTiling>()->size = shape[0];
    context->SetTilingKey(GET_TPL_TILING_KEY(*context->GetAttrs()->GetBool(0)));
    return context->SetBlockDim(1);
}

IMPL_OP_OPTILING(Plain).Tiling(ComputeTiling).TilingParse<CompileInfo>(ParseCompileInfo);
}  // namespace optiling
