// `op_error_check.h`: each macro logs what is wrong with an argument, and then runs `exit`.
#pragma once

#include "opdev.h"

#define OMNI_REJECT_IF(condition, exit, ...) \
    if (condition) {                         \
        OMNI_LOG(DLOG_ERROR, __VA_ARGS__);   \
        exit;                                \
    }
#define OMNI_TEXT(value) op::ToString(value).GetString()

template <class Object> bool IsNullptr(const Object *object, const char *name) {
    OMNI_REJECT_IF(object == nullptr, return true, "`%s` is null", name)
    return false;
}

inline bool CheckDims(const aclTensor *tensor) {
    for (int64_t dim : op::ToShapeVector(tensor->GetViewShape())) {
        OMNI_REJECT_IF(dim > INT32_MAX, return false, "the dimension %" PRId64 " does not fit in 32 bits", dim)
    }
    return true;
}

#define OP_CHECK_NULL(object, exit) OMNI_REJECT_IF((object) == nullptr, exit, "`%s` is null", #object)
#define OP_CHECK_COMM_INPUT(size, executor) \
    OP_CHECK_NULL(size, return ACLNN_ERR_PARAM_NULLPTR) OP_CHECK_NULL(executor, return ACLNN_ERR_PARAM_NULLPTR)
#define OP_CHECK_ADD_TO_LAUNCHER_LIST_AICORE OMNI_REJECT_IF
#define OP_CHECK_INFERSHAPE OMNI_REJECT_IF

#define OMNI_CHECK_DTYPE(is_valid, tensor, expected, exit)                                                   \
    OMNI_REJECT_IF(!(is_valid), exit, "`%s` has the dtype %s; expected %s", #tensor,                         \
                   OMNI_TEXT((tensor)->GetDataType()), OMNI_TEXT(expected))
#define OP_CHECK_DTYPE_NOT_SUPPORT(tensor, types, exit) \
    OMNI_CHECK_DTYPE(op::CheckType((tensor)->GetDataType(), types), tensor, types, exit)
#define OP_CHECK_DTYPE_NOT_MATCH(tensor, type, exit) \
    OMNI_CHECK_DTYPE((tensor)->GetDataType() == (type), tensor, type, exit)
#define OP_CHECK_DTYPE_NOT_SAME(tensor, other, exit) OP_CHECK_DTYPE_NOT_MATCH(tensor, (other)->GetDataType(), exit)
#define OP_CHECK_RESULT_DTYPE_CAST_FAILED(type, target, exit) \
    OMNI_REJECT_IF(!op::CanCast(type, target), exit, "%s cannot be cast to %s", OMNI_TEXT(type), OMNI_TEXT(target))

#define OMNI_CHECK_SHAPE(is_valid, tensor, relation, shape, exit)                                \
    OMNI_REJECT_IF(!(is_valid), exit, "the shape %s of `%s` " relation " %s",                    \
                   OMNI_TEXT((tensor)->GetViewShape()), #tensor, OMNI_TEXT(shape))
#define OP_CHECK_SHAPE_NOT_EQUAL_WITH_EXPECTED_SIZE(tensor, shape, exit) \
    OMNI_CHECK_SHAPE((tensor)->GetViewShape() == (shape), tensor, "differs from", shape, exit)
#define OP_CHECK_SHAPE_NOT_EQUAL(tensor, other, exit) \
    OP_CHECK_SHAPE_NOT_EQUAL_WITH_EXPECTED_SIZE(tensor, (other)->GetViewShape(), exit)
#define OP_CHECK_BROADCAST_WITH_SHAPE(tensor, shape, exit)                                                             \
    OMNI_CHECK_SHAPE(op::CheckBroadcastShape((tensor)->GetViewShape(), shape), tensor, "cannot broadcast with", shape, \
                     exit)
#define OP_CHECK_BROADCAST(tensor, other, exit) OP_CHECK_BROADCAST_WITH_SHAPE(tensor, (other)->GetViewShape(), exit)
#define OP_CHECK_BROADCAST_AND_INFER_SHAPE(tensor, other, result, exit)                                          \
    OMNI_CHECK_SHAPE(op::BroadcastInferShape((tensor)->GetViewShape(), (other)->GetViewShape(), result), tensor, \
                     "cannot broadcast with", (other)->GetViewShape(), exit)

#define OMNI_CHECK_RANK(tensor, comparison, rank, exit)                                                   \
    OMNI_REJECT_IF(!((tensor)->GetViewShape().GetDimNum() comparison static_cast<size_t>(rank)), exit,    \
                   "`%s` has the rank %zu; expected " #comparison " %zu", #tensor,                        \
                   (tensor)->GetViewShape().GetDimNum(), static_cast<size_t>(rank))
#define OP_CHECK_WRONG_DIMENSION(tensor, rank, exit) OMNI_CHECK_RANK(tensor, ==, rank, exit)
#define OP_CHECK_MAX_DIM(tensor, rank, exit) OMNI_CHECK_RANK(tensor, <=, rank, exit)
#define OP_CHECK_MIN_DIM(tensor, rank, exit) OMNI_CHECK_RANK(tensor, >=, rank, exit)
#define OP_CHECK_TENSORLIST_SIZE_EQUAL(list, other, exit) \
    OMNI_REJECT_IF((list)->Size() != (other)->Size(), exit, "`%s` and `%s` differ in length", #list, #other)

inline bool CheckReduceOutShape(const aclTensor *inferred, const aclTensor *out) {
    if (inferred->Size() == 1 && out->Size() == 1) return true;
    OP_CHECK_SHAPE_NOT_EQUAL(out, inferred, return false)
    return true;
}
