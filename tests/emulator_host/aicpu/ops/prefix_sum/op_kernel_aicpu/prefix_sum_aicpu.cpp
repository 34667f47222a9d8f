// The attribute `fault` selects a fault.
#include "cpu_kernel.h"
#include "cpu_kernel_utils.h"
#include "utils/kernel_util.h"

namespace aicpu {
const char *const kPrefixSum = "PrefixSum";
void CallMissingLibrary();

struct PrefixSumKernel : CpuKernel {
    uint32_t Compute(CpuKernelContext &context) override {
        KERNEL_HANDLE_ERROR(NormalCheck(context, 1, 1, {"fault"}), "the arguments are invalid");
        const std::string fault = context.GetAttr("fault")->GetString();
        int32_t *x = static_cast<int32_t *>(context.Input(0)->GetData());
        int32_t *y = static_cast<int32_t *>(context.Output(0)->GetData());
        const int64_t count = context.Input(0)->GetTensorShape()->GetDimSize(0);
        KERNEL_CHECK_FALSE(fault != "status", KERNEL_STATUS_PARAM_INVALID, "%ld elements are too many", count);
        if (fault == "overrun") y[count] = 0;
        if (fault == "underrun") y[-1] = 0;
        if (fault == "overread") y[0] = x[count + 1];
        if (fault == "crash") context.Input(1)->SetData(nullptr);
        if (fault == "library") CallMissingLibrary();
        CpuKernelUtils::ParallelFor(context, count, 8, [&](int64_t start, int64_t end) {
            int32_t sum = fault == "race" && start > 0 ? y[start - 1] : 0;
            for (int64_t index = fault == "race" ? start : 0; index < end; index++) {
                sum += x[index];
                if (index >= start) y[index] = sum + (fault == "numbers" && index == 70);
            }
        });
        if (fault == "input") x[3]++;
        return KERNEL_STATUS_OK;
    }
};

REGISTER_CPU_KERNEL(kPrefixSum, PrefixSumKernel);
}  // namespace aicpu
