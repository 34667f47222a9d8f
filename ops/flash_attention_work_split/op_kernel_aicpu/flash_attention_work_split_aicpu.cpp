// The AI CPU kernel. The number of parts is the size of the output, less one.
#include "cpu_kernel.h"
#include "log.h"
#include "status.h"
#include "work_split.h"

namespace aicpu {
namespace {
const char *const FLASH_ATTENTION_WORK_SPLIT = "FlashAttentionWorkSplit";
}

class FlashAttentionWorkSplitKernel : public CpuKernel {
public:
    uint32_t Compute(CpuKernelContext &context) override
    {
        const Tensor *queryLengths = context.Input(0), *keyLengths = context.Input(1), *split = context.Output(0);
        KERNEL_CHECK_FALSE(queryLengths && keyLengths && split, KERNEL_STATUS_PARAM_INVALID, "a tensor is missing");
        const auto getInteger = [&context](const char *name, int64_t defaultValue) {
            const AttrValue *attribute = context.GetAttr(name);
            return attribute ? attribute->GetInt() : defaultValue;
        };
        const AttrValue *causal = context.GetAttr("causal");
        const omni::WorkSplitProblem problem{queryLengths->NumElements(),
                                             getInteger("query_capacity", -1),
                                             getInteger("num_heads", 0),
                                             getInteger("num_kv_heads", 0),
                                             getInteger("sinks", 0),
                                             causal == nullptr || causal->GetBool(),
                                             static_cast<const int32_t *>(queryLengths->GetData()),
                                             static_cast<const int32_t *>(keyLengths->GetData())};
        // Graph mode reaches this kernel without the aclnn function.
        const bool hasValidTensors = keyLengths->NumElements() == problem.sequenceCount &&
                                     queryLengths->GetDataType() == DT_INT32 && keyLengths->GetDataType() == DT_INT32;
        KERNEL_CHECK_FALSE(hasValidTensors, KERNEL_STATUS_PARAM_INVALID, "the lengths must be int32 of one shape");
        const int64_t partCount = split->NumElements() - 1;
        const char *error = omni::ValidateWorkSplitProblem(problem, partCount);
        KERNEL_CHECK_FALSE(error == nullptr, KERNEL_STATUS_PARAM_INVALID, "%s", error);
        omni::ComputeWorkSplit(problem, partCount, static_cast<int32_t *>(split->GetData()));
        return KERNEL_STATUS_OK;
    }
};

REGISTER_CPU_KERNEL(FLASH_ATTENTION_WORK_SPLIT, FlashAttentionWorkSplitKernel);
} // namespace aicpu
