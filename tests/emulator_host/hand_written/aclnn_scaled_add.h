#include "aclnn/aclnn_base.h"
#include "aclnn_util.h"

extern "C" {
ACLNN_API aclnnStatus aclnnScaledAddGetWorkspaceSize(const aclTensor *self, const aclTensor *bias,
                                                     const aclScalar *alpha, aclTensor *out, uint64_t *workspaceSize,
                                                     aclOpExecutor **executor);
ACLNN_API aclnnStatus aclnnScaledAdd(void *workspace, uint64_t size, aclOpExecutor *executor, aclrtStream stream);
}
