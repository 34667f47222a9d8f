// libopapi.so of the fake CANN: two built-in operators that take 10 microseconds each.
#include "device.h"

extern "C" int aclnnMulsGetWorkspaceSize(const aclTensor *self, const aclScalar *other, aclTensor *out, uint64_t *size,
                                         aclOpExecutor **executor)
{
    const auto kernel = [self = *self, other = *other, out = *out] {
        for (int64_t i = 0; i < out.size; ++i) {
            out.data[i] = self.data[i] * other.value;
        }
        return 0;
    };
    *size = 0;
    *executor = new aclOpExecutor{kernel, 10};
    return 0;
}
DEFINE_LAUNCH_FUNCTION(aclnnMuls)

extern "C" int aclnnAddGetWorkspaceSize(const aclTensor *self, const aclTensor *other, const aclScalar *alpha,
                                        aclTensor *out, uint64_t *size, aclOpExecutor **executor)
{
    const auto kernel = [self = *self, other = *other, alpha = *alpha, out = *out] {
        for (int64_t i = 0; i < out.size; ++i) {
            out.data[i] = self.data[i] + alpha.value * other.data[i % other.size];
        }
        return 0;
    };
    *size = 0;
    *executor = new aclOpExecutor{kernel, 10};
    return 0;
}
DEFINE_LAUNCH_FUNCTION(aclnnAdd)
