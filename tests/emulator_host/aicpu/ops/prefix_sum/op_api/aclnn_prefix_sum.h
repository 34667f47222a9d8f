#include "aclnn/aclnn_base.h"

extern "C" {
aclnnStatus aclnnPrefixSumGetWorkspaceSize(const aclTensor *x, char *fault, const aclTensor *y, uint64_t *size,
                                           aclOpExecutor **executor);
aclnnStatus aclnnPrefixSum(void *workspace, uint64_t size, aclOpExecutor *executor, aclrtStream stream);
}
