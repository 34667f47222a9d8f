// CANN generates no aclnn function for an AI CPU operator.
#include "aclnn_flash_attention_work_split.h"

#include "aclnn_kernels/contiguous.h"
#include "opdev/aicpu/aicpu_task.h"
#include "opdev/make_op_executor.h"
#include "opdev/op_dfx.h"
#include "opdev/op_executor.h"
#include "opdev/op_log.h"
#include "work_split.h"

using namespace op;

namespace l0op {
OP_TYPE_REGISTER(FlashAttentionWorkSplit);

static const aclTensor *FlashAttentionWorkSplit(const aclTensor *queryLengths, const aclTensor *keyLengths,
                                                const omni::WorkSplitProblem &problem, int64_t partCount,
                                                aclOpExecutor *executor)
{
    L0_DFX(FlashAttentionWorkSplit, queryLengths, keyLengths, partCount);
    aclTensor *split = executor->AllocTensor(Shape({partCount + 1}), DataType::DT_INT32, Format::FORMAT_ND);
    CHECK_RET(split != nullptr, nullptr);
    static internal::AicpuTaskSpace space("FlashAttentionWorkSplit");
    const aclnnStatus status = ADD_TO_LAUNCHER_LIST_AICPU(
        FlashAttentionWorkSplit,
        OP_ATTR_NAMES({"query_capacity", "num_heads", "num_kv_heads", "parts", "sinks", "causal"}),
        OP_INPUT(queryLengths, keyLengths), OP_OUTPUT(split),
        OP_ATTR(problem.queryCapacity, problem.headCount, problem.kvHeadCount, partCount, problem.sinkCount,
                problem.isCausal));
    return status == ACLNN_SUCCESS ? split : nullptr;
}
} // namespace l0op

static bool IsInt32Vector(const aclTensor *tensor)
{
    return tensor->GetDataType() == DataType::DT_INT32 && tensor->GetViewShape().GetDimNum() == 1;
}

aclnnStatus aclnnFlashAttentionWorkSplitGetWorkspaceSize(const aclTensor *queryLengths, const aclTensor *keyLengths,
                                                         int64_t queryCapacity, int64_t numHeads, int64_t numKvHeads,
                                                         int64_t parts, int64_t sinks, bool causal,
                                                         const aclTensor *workSplit, uint64_t *workspaceSize,
                                                         aclOpExecutor **executor)
{
    L2_DFX_PHASE_1(aclnnFlashAttentionWorkSplit,
                   DFX_IN(queryLengths, keyLengths, queryCapacity, numHeads, numKvHeads, parts, sinks, causal),
                   DFX_OUT(workSplit));
    CHECK_COND(queryLengths && keyLengths && workSplit && workspaceSize && executor, ACLNN_ERR_PARAM_NULLPTR,
               "an argument is null");
    CHECK_COND(IsInt32Vector(queryLengths) && IsInt32Vector(keyLengths) && IsInt32Vector(workSplit),
               ACLNN_ERR_PARAM_INVALID, "queryLengths, keyLengths and workSplit must be int32 vectors");
    CHECK_COND(keyLengths->Size() == queryLengths->Size() && workSplit->Size() - 1 == parts, ACLNN_ERR_PARAM_INVALID,
               "keyLengths must have the size of queryLengths, and workSplit the size parts + 1");
    // The lengths are on the device, so the kernel checks them.
    const omni::WorkSplitProblem problem{0, queryCapacity, numHeads, numKvHeads, sinks, causal, nullptr, nullptr};
    const char *error = omni::ValidateWorkSplitProblem(problem, parts);
    CHECK_COND(error == nullptr, ACLNN_ERR_PARAM_INVALID, "%s", error);

    auto uniqueExecutor = CREATE_EXECUTOR();
    aclOpExecutor *steps = uniqueExecutor.get();
    CHECK_RET(steps != nullptr, ACLNN_ERR_INNER_CREATE_EXECUTOR);
    queryLengths = l0op::Contiguous(queryLengths, steps);
    keyLengths = l0op::Contiguous(keyLengths, steps);
    CHECK_RET(queryLengths != nullptr && keyLengths != nullptr, ACLNN_ERR_INNER_NULLPTR);
    const aclTensor *split = l0op::FlashAttentionWorkSplit(queryLengths, keyLengths, problem, parts, steps);
    CHECK_RET(split != nullptr && l0op::ViewCopy(split, workSplit, steps) != nullptr, ACLNN_ERR_INNER_NULLPTR);
    *workspaceSize = steps->GetWorkspaceSize();
    uniqueExecutor.ReleaseTo(executor);
    return ACLNN_SUCCESS;
}

aclnnStatus aclnnFlashAttentionWorkSplit(void *workspace, uint64_t workspaceSize, aclOpExecutor *executor,
                                         aclrtStream stream)
{
    L2_DFX_PHASE_2(aclnnFlashAttentionWorkSplit);
    return CommonOpExecutorRun(workspace, workspaceSize, executor, stream);
}
