#ifndef ACLNN_FLASH_ATTENTION_WORK_SPLIT_H
#define ACLNN_FLASH_ATTENTION_WORK_SPLIT_H

#include "aclnn/acl_meta.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The lengths are int32 vectors with an entry for each sequence. `workSplit` is an int32 vector of `parts` + 1. */
__attribute__((visibility("default"))) aclnnStatus aclnnFlashAttentionWorkSplitGetWorkspaceSize(
    const aclTensor *queryLengths, const aclTensor *keyLengths, int64_t queryCapacity, int64_t numHeads,
    int64_t numKvHeads, int64_t parts, int64_t sinks, bool causal, const aclTensor *workSplit, uint64_t *workspaceSize,
    aclOpExecutor **executor);

__attribute__((visibility("default"))) aclnnStatus aclnnFlashAttentionWorkSplit(void *workspace, uint64_t workspaceSize,
                                                                                aclOpExecutor *executor,
                                                                                aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
