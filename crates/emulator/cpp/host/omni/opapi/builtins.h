// The built-in operators that CANN's `aclnn_kernels` headers declare. `builtins.cpp` defines those that are emulated.
#pragma once

#include "opdev.h"

namespace l0op {
const aclTensor *Contiguous(const aclTensor *x, aclOpExecutor *executor);
const aclTensor *ViewCopy(const aclTensor *x, const aclTensor *y, aclOpExecutor *executor);
const aclTensor *Cast(const aclTensor *x, op::DataType type, aclOpExecutor *executor);
const aclTensor *Reshape(const aclTensor *x, const op::Shape &shape, aclOpExecutor *executor);
const aclTensor *Reshape(const aclTensor *x, const aclIntArray *shape, aclOpExecutor *executor);
const aclTensor *Transpose(const aclTensor *x, const aclIntArray *axes, aclOpExecutor *executor);
const aclTensor *Slice(const aclTensor *x, const aclIntArray *offsets, const aclIntArray *sizes,
                       aclOpExecutor *executor);
const aclTensor *ReFormat(const aclTensor *x, const op::Format &format, aclOpExecutor *executor = nullptr);

const aclTensor *Pad(const aclTensor *x, const aclTensor *paddings, aclOpExecutor *executor);
const aclTensor *TransData(const aclTensor *x, op::Format format, int64_t group_count, aclOpExecutor *executor);
const aclTensor *TransDataSpecial(const aclTensor *x, op::Format format, int64_t group_count, aclOpExecutor *executor);
}  // namespace l0op
