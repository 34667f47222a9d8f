// `aclOpExecutor`, and the macros by which hand-written code adds launches to it.
#pragma once

#include "types.h"

namespace omni {
// Ends the running hand-written function with the error that `feature` is not emulated. Outside such a function it
// only sets the error message.
void RejectCall(const std::string &feature);
}  // namespace omni

// It owns every object that it creates.
struct aclOpExecutor : omni::ExecutorState {
    aclTensor *AllocTensor(const op::Shape &storage_shape, const op::Shape &original_shape, op::DataType type,
                           op::Format storage_format, op::Format original_format);
    aclTensor *AllocTensor(const op::Shape &shape, op::DataType type, op::Format format = ge::FORMAT_ND) {
        return AllocTensor(shape, shape, type, format, format);
    }
    aclTensor *AllocTensor(op::DataType type, op::Format storage_format, op::Format original_format) {
        return AllocTensor({}, {}, type, storage_format, original_format);
    }
    aclTensor *AllocHostTensor(const op::Shape &shape, op::DataType type, op::Format format = ge::FORMAT_ND);
    template <class T> aclTensor *AllocHostTensor(const T *values, uint64_t count, op::DataType type) {
        aclTensor *tensor = AllocHostTensor({static_cast<int64_t>(count)}, type);
        return tensor->SetData(values, count, type), tensor;
    }

    aclTensor *CreateView(const aclTensor *tensor, const op::Shape &shape, int64_t offset);
    aclTensor *CreateView(const aclTensor *tensor, const op::Shape &shape, const op::Shape &storage_shape,
                          const op::Strides &strides, int64_t offset);

    aclIntArray *AllocIntArray(const int64_t *values, uint64_t count);
    aclFloatArray *AllocFloatArray(const float *values, uint64_t count);
    aclBoolArray *AllocBoolArray(const bool *values, uint64_t count);
    aclTensorList *AllocTensorList(const aclTensor *const *values, uint64_t count);
    aclScalarList *AllocScalarList(const aclScalar *const *values, uint64_t count);
    aclScalar *AllocScalar(const void *value, op::DataType type);
#define OMNI_SCALAR(Type, code) \
    aclScalar *AllocScalar(Type value) { return AllocScalar(&value, ge::DT_##code); }
    OMNI_SCALAR(float, FLOAT) OMNI_SCALAR(double, DOUBLE) OMNI_SCALAR(op::fp16_t, FLOAT16)
    OMNI_SCALAR(op::bfloat16, BF16) OMNI_SCALAR(bool, BOOL) OMNI_SCALAR(int8_t, INT8) OMNI_SCALAR(int16_t, INT16)
    OMNI_SCALAR(int32_t, INT32) OMNI_SCALAR(int64_t, INT64) OMNI_SCALAR(uint8_t, UINT8) OMNI_SCALAR(uint16_t, UINT16)
    OMNI_SCALAR(uint32_t, UINT32) OMNI_SCALAR(uint64_t, UINT64)
#undef OMNI_SCALAR

    template <class T> const aclTensor *ConvertToTensor(const T *values, uint64_t count, op::DataType type) {
        return AllocHostTensor(values, count, type);
    }
    template <class Array> const aclTensor *ConvertToTensor(const Array *array, op::DataType type) {
        return array ? AllocHostTensor(array->GetData(), array->Size(), type) : nullptr;
    }
    const aclTensor *ConvertToTensor(const aclScalar *scalar, op::DataType type);

    // Intermediate tensors have allocations of their own, so this is the largest workspace of a kernel.
    uint64_t GetWorkspaceSize() const { return workspace_size; }
    void AbandonCache(bool = false) {}
};

class UniqueExecutor {
public:
    explicit UniqueExecutor(const char *function_name);
    aclOpExecutor *get() const { return executor_.get(); }
    aclOpExecutor *operator->() const { return get(); }
    void ReleaseTo(aclOpExecutor **executor) {
        if (executor != nullptr) *executor = executor_.release();
    }

private:
    std::unique_ptr<aclOpExecutor> executor_;
};
#define CREATE_EXECUTOR() UniqueExecutor(__func__)

aclnnStatus CommonOpExecutorRun(void *workspace, uint64_t workspace_size, aclOpExecutor *executor, aclrtStream stream);

namespace ge {
enum UnknowShapeOpType { DEPEND_IN_SHAPE = 1, DEPEND_CONST_VALUE, DEPEND_SHAPE_RANGE, DEPEND_COMPUTE };
}

namespace op {
enum CoreType { AI_CORE, AI_CPU };
enum class OpImplMode : uint32_t {
    IMPL_MODE_DEFAULT = 1,
    IMPL_MODE_HIGH_PERFORMANCE = 2,
    IMPL_MODE_HIGH_PRECISION = 4,
    IMPL_MODE_SUPER_PERFORMANCE = 8,
    IMPL_MODE_SUPPORT_OUT_OF_BOUND_INDEX = 0x10,
    IMPL_MODE_ENABLE_FLOAT32_EXECUTION = 0x20,
    IMPL_MODE_ENABLE_HI_FLOAT32_EXECUTION = 0x40,
    IMPL_MODE_KEEP_FP16 = 0x80
};
enum class OpExecMode : uint32_t { OP_EXEC_MODE_DEFAULT, OP_EXEC_MODE_HF32 };

const aclTensor *CopyToNpu(const aclTensor *tensor, aclOpExecutor *executor);
aclnnStatus CopyNpuToNpu(const aclTensor *source, const aclTensor *destination, aclOpExecutor *executor);

namespace internal {
struct AicpuTaskSpace {
    explicit AicpuTaskSpace(const std::string &, ge::UnknowShapeOpType kind = ge::DEPEND_IN_SHAPE, bool = false)
        : computes_shapes(kind >= ge::DEPEND_SHAPE_RANGE) {}
    bool computes_shapes;
};
}  // namespace internal
}  // namespace op

namespace omni {
// One item of `OP_INPUT`, `OP_OUTPUT` or `OP_ATTR`.
struct LaunchValue : Argument {
    using Argument::Argument;
    LaunchValue(std::nullptr_t) : Argument(kAbsent) {}
    LaunchValue(const std::string &text) : Argument(text.c_str()) {}
    LaunchValue(float value) : Argument(double{value}) {}
    LaunchValue(const aclScalar *value) : Argument(kAbsent), scalar(value) {}
    template <class T,
              std::enable_if_t<(std::is_integral_v<T> && !std::is_same_v<T, bool>) || std::is_enum_v<T>, int> = 0>
    LaunchValue(T value) : Argument(static_cast<int64_t>(value)) {}

    const aclScalar *scalar = nullptr;
};

struct LaunchGroup {
    enum Role { kInputs, kOutputs, kAttributes, kIgnored, kWorkspaces, kOutputShapes } role;
    std::vector<LaunchValue> values;
};
using LaunchGroups = std::initializer_list<LaunchGroup>;

aclnnStatus AddKernelLaunch(const char *op_type, aclOpExecutor *executor, LaunchGroups groups);
aclnnStatus AddAicpuLaunch(const char *op_type, const op::internal::AicpuTaskSpace &space, aclOpExecutor *executor,
                           const std::vector<std::string> &attribute_names, LaunchGroups groups);
aclnnStatus InferOutputShapes(const char *op_type, LaunchGroups groups);

template <class... Values> LaunchGroup MakeGroup(LaunchGroup::Role role, const Values &...values) {
    return {role, {LaunchValue(values)...}};
}
}  // namespace omni

#define OMNI_GROUP(role, ...) ::omni::MakeGroup(::omni::LaunchGroup::role, ##__VA_ARGS__)
#define OP_INPUT(...) OMNI_GROUP(kInputs, ##__VA_ARGS__)
#define OP_OUTPUT(...) OMNI_GROUP(kOutputs, ##__VA_ARGS__)
#define OP_ATTR(...) OMNI_GROUP(kAttributes, ##__VA_ARGS__)
#define OP_WORKSPACE(...) OMNI_GROUP(kWorkspaces)
#define OP_OUTSHAPE(...) OMNI_GROUP(kOutputShapes)
// These choose among binaries of differing precision, and the emulator has one.
#define OP_OPTION(...) OMNI_GROUP(kIgnored)
#define OP_MODE(...) OMNI_GROUP(kIgnored)
#define OP_EMPTY_ARG OMNI_GROUP(kIgnored)
#define OP_ATTR_NAMES ::op::FVector<std::string>

#define OP_TYPE_REGISTER(Name) static_assert(true);
#define ADD_TO_LAUNCHER_LIST_AICORE(Name, ...) ::omni::AddKernelLaunch(#Name, executor, {__VA_ARGS__})
#define ADD_TO_LAUNCHER_LIST_AICPU(Name, names, ...) \
    ::omni::AddAicpuLaunch(#Name, space, executor, names, {__VA_ARGS__})
#define ADD_TO_LAUNCHER_LIST_DSA(Name, ...) ::omni::RejectCall("the built-in operator `" #Name "`")
#define INFER_SHAPE(Name, ...) ::omni::InferOutputShapes(#Name, {__VA_ARGS__})
