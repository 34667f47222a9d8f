/* The arguments and executors of aclnn calls, as the emulator provides them. */
#ifndef OMNI_ACL_META_H
#define OMNI_ACL_META_H

#include <stdbool.h>

#include "../acl/acl.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef int32_t aclnnStatus;
typedef struct aclOpExecutor aclOpExecutor;
typedef struct aclTensor aclTensor;
typedef struct aclScalar aclScalar;
typedef struct aclIntArray aclIntArray;
typedef struct aclFloatArray aclFloatArray;
typedef struct aclBoolArray aclBoolArray;
typedef struct aclTensorList aclTensorList;
typedef struct aclScalarList aclScalarList;

enum {
    OK = 0,
    ACLNN_SUCCESS = 0,
    ACLNN_ERR_PARAM_NULLPTR = 161001,
    ACLNN_ERR_PARAM_INVALID = 161002,
    ACLNN_ERR_RUNTIME_ERROR = 361001,
    ACLNN_ERR_INNER = 561000,
    ACLNN_ERR_INNER_INFERSHAPE_ERROR = 561001,
    ACLNN_ERR_INNER_TILING_ERROR = 561002,
    ACLNN_ERR_INNER_FIND_KERNEL_ERROR = 561003,
    ACLNN_ERR_INNER_NULLPTR = 561103,
    ACLNN_ERR_INNER_OPP_PATH_NOT_FOUND = 561107,
    ACLNN_ERR_INNER_LOAD_JSON_FAILED = 561108
};

aclnnStatus aclnnInit(const char *configPath);
aclnnStatus aclnnFinalize(void);

aclTensor *aclCreateTensor(const int64_t *viewDims, uint64_t rank, aclDataType type, const int64_t *strides,
                           int64_t offset, aclFormat format, const int64_t *storageDims, uint64_t storageRank,
                           void *data);
aclScalar *aclCreateScalar(void *value, aclDataType type);
aclIntArray *aclCreateIntArray(const int64_t *values, uint64_t count);
aclFloatArray *aclCreateFloatArray(const float *values, uint64_t count);
aclBoolArray *aclCreateBoolArray(const bool *values, uint64_t count);
aclTensorList *aclCreateTensorList(const aclTensor *const *values, uint64_t count);
aclScalarList *aclCreateScalarList(const aclScalar *const *values, uint64_t count);

aclnnStatus aclDestroyTensor(const aclTensor *tensor);
aclnnStatus aclDestroyScalar(const aclScalar *scalar);
aclnnStatus aclDestroyIntArray(const aclIntArray *array);
aclnnStatus aclDestroyFloatArray(const aclFloatArray *array);
aclnnStatus aclDestroyBoolArray(const aclBoolArray *array);
/* These two also destroy the list's members. */
aclnnStatus aclDestroyTensorList(const aclTensorList *list);
aclnnStatus aclDestroyScalarList(const aclScalarList *list);

/* The caller frees these three arrays with `delete[]`. */
aclnnStatus aclGetViewShape(const aclTensor *tensor, int64_t **dims, uint64_t *rank);
aclnnStatus aclGetStorageShape(const aclTensor *tensor, int64_t **dims, uint64_t *rank);
aclnnStatus aclGetViewStrides(const aclTensor *tensor, int64_t **strides, uint64_t *rank);
aclnnStatus aclGetViewOffset(const aclTensor *tensor, int64_t *offset);
aclnnStatus aclGetFormat(const aclTensor *tensor, aclFormat *format);
aclnnStatus aclGetDataType(const aclTensor *tensor, aclDataType *type);
aclnnStatus aclGetRawTensorAddr(const aclTensor *tensor, void **data);
aclnnStatus aclGetIntArraySize(const aclIntArray *array, uint64_t *count);
aclnnStatus aclGetFloatArraySize(const aclFloatArray *array, uint64_t *count);
aclnnStatus aclGetBoolArraySize(const aclBoolArray *array, uint64_t *count);
aclnnStatus aclGetTensorListSize(const aclTensorList *list, uint64_t *count);

aclnnStatus aclSetAclOpExecutorRepeatable(aclOpExecutor *executor);
aclnnStatus aclDestroyAclOpExecutor(aclOpExecutor *executor);
aclnnStatus aclSetTensorAddr(aclOpExecutor *executor, size_t index, aclTensor *tensor, void *data);
aclnnStatus aclSetInputTensorAddr(aclOpExecutor *executor, size_t index, aclTensor *tensor, void *data);
aclnnStatus aclSetOutputTensorAddr(aclOpExecutor *executor, size_t index, aclTensor *tensor, void *data);

/* Only the emulator has this: what the package's shape and dtype inference gives for the call, as JSON, or NULL. */
const char *omniEmulatorInferOutputs(aclOpExecutor *executor);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
