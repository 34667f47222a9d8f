#include "aclnn_prefix_sum.h"

#include "opdev/aicpu/aicpu_task.h"
#include "opdev/make_op_executor.h"

aclnnStatus aclnnPrefixSumGetWorkspaceSize(const aclTensor *x, char *fault, const aclTensor *y, uint64_t *size,
                                           aclOpExecutor **result) {
    auto owner = CREATE_EXECUTOR();
    aclOpExecutor *executor = owner.get();
    static op::internal::AicpuTaskSpace space("PrefixSum");
    ADD_TO_LAUNCHER_LIST_AICPU(PrefixSum, OP_ATTR_NAMES({"fault"}), OP_INPUT(x), OP_OUTPUT(y), OP_ATTR(fault));
    *size = executor->GetWorkspaceSize();
    owner.ReleaseTo(result);
    return ACLNN_SUCCESS;
}

aclnnStatus aclnnPrefixSum(void *workspace, uint64_t size, aclOpExecutor *executor, aclrtStream stream) {
    return CommonOpExecutorRun(workspace, size, executor, stream);
}
