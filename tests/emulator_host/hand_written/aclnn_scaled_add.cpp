// Computes in float32, through each emulated built-in operator. Some values of `alpha` select a fault.
#include "aclnn_scaled_add.h"

#include "aclnn_kernels/cast.h"
#include "aclnn_kernels/common/op_error_check.h"
#include "opdev/make_op_executor.h"

namespace l0op {
const aclTensor *UnsqueezeNd(const aclTensor *x, int64_t axis, aclOpExecutor *executor);
const aclTensor *SqueezeNd(const aclTensor *x, int64_t axis, aclOpExecutor *executor);
const aclTensor *BroadcastTo(const aclTensor *x, const aclIntArray *shape, aclOpExecutor *executor);
const aclTensor *Mul(const aclTensor *x, const aclTensor *y, aclOpExecutor *executor);
}  // namespace l0op

enum Fault { kDropsAlpha = 101, kOmitsCast, kOmitsCopy, kRefuses, kUsesBuiltin, kLosesPrecision };

aclnnStatus aclnnScaledAddGetWorkspaceSize(const aclTensor *self, const aclTensor *bias, const aclScalar *alpha,
                                           aclTensor *out, uint64_t *workspaceSize, aclOpExecutor **result) {
    const int32_t fault = alpha->ToInt32();
    OP_CHECK_SHAPE_NOT_EQUAL(out, self, return ACLNN_ERR_PARAM_INVALID);
    OP_CHECK_MAX_DIM(self, fault == kRefuses ? 1 : 8, return ACLNN_ERR_PARAM_INVALID);
    auto owner = CREATE_EXECUTOR();
    aclOpExecutor *executor = owner.get();
    const auto to_array = [executor](op::FVector<int64_t> values) {
        return executor->AllocIntArray(values.data(), values.size());
    };
    const int64_t column_count = bias->Size();
    const aclTensor *x = l0op::Reshape(l0op::Contiguous(self, executor), op::Shape{-1, column_count}, executor);
    if (fault == kLosesPrecision) x = l0op::Cast(x, op::DataType::DT_INT32, executor);
    x = l0op::Transpose(l0op::Cast(x, op::DataType::DT_FLOAT, executor), to_array({1, 0}), executor);
    x = l0op::SqueezeNd(l0op::Transpose(l0op::UnsqueezeNd(x, -1, executor), to_array({1, 2, 0}), executor), 1,
                        executor);
    bias = l0op::BroadcastTo(l0op::Cast(bias, op::DataType::DT_FLOAT, executor), to_array({3, column_count}), executor);
    bias = l0op::SqueezeNd(l0op::Slice(bias, to_array({2, 0}), to_array({1, -1}), executor), int64_t{0}, executor);
    if (fault == kUsesBuiltin) x = l0op::Mul(x, x, executor);

    const aclTensor *y = executor->AllocTensor(op::DataType::DT_FLOAT, op::Format::FORMAT_ND, op::Format::FORMAT_ND);
    const float factor = fault == kDropsAlpha ? 1 : alpha->ToFloat();
    INFER_SHAPE(ScaledAdd, OP_INPUT(x, bias), OP_OUTPUT(y), OP_ATTR(factor));
    ADD_TO_LAUNCHER_LIST_AICORE(ScaledAdd, OP_INPUT(x, bias), OP_OUTPUT(y), OP_ATTR(factor));
    if (fault != kOmitsCast) y = l0op::Cast(y, out->GetDataType(), executor);
    CHECK_RET(fault == kOmitsCopy || l0op::ViewCopy(y, out, executor) != nullptr, ACLNN_ERR_INNER_NULLPTR);
    *workspaceSize = executor->GetWorkspaceSize();
    owner.ReleaseTo(result);
    return ACLNN_SUCCESS;
}

aclnnStatus aclnnScaledAdd(void *workspace, uint64_t size, aclOpExecutor *executor, aclrtStream stream) {
    return CommonOpExecutorRun(workspace, size, executor, stream);
}
