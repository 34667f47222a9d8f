// How a generated `libcust_opapi.so` passes an aclnn call to `libnnopbase.so`.
#pragma once

#include "include/aclnn/acl_meta.h"

namespace omni {
struct Argument {
    enum Kind { kTensor, kTensors, kInt, kFloat, kBool, kText, kInts, kFloats, kBools };

    Argument(const aclTensor *value) : kind(kTensor), pointer(value) {}
    Argument(const aclTensorList *value) : kind(kTensors), pointer(value) {}
    Argument(int64_t value) : kind(kInt), integer(value) {}
    Argument(double value) : kind(kFloat), real(value) {}
    Argument(bool value) : kind(kBool), integer(value) {}
    Argument(const char *value) : kind(kText), pointer(value) {}
    Argument(const aclIntArray *value) : kind(kInts), pointer(value) {}
    Argument(const aclFloatArray *value) : kind(kFloats), pointer(value) {}
    Argument(const aclBoolArray *value) : kind(kBools), pointer(value) {}

    Kind kind;
    const void *pointer = nullptr;
    int64_t integer = 0;
    double real = 0;
};

// Placeholder for an optional argument that an older version of a function does not take.
constexpr const aclTensor *kAbsent = nullptr;
}  // namespace omni

extern "C" {
// `signature` is the JSON of a `Signature` of `crates/emulator/src/aclnn.rs`.
ACL_FUNC_VISIBILITY aclnnStatus omniEmulatorPrepare(const char *op_type, const char *signature,
                                                    const omni::Argument *arguments, size_t count,
                                                    uint64_t *workspace_size, aclOpExecutor **executor);
// The result of this thread's last `omniEmulatorPrepare`, for the verifier.
ACL_FUNC_VISIBILITY const char *omniEmulatorLastTiling();
ACL_FUNC_VISIBILITY aclnnStatus omniEmulatorLaunch(const char *op_type, void *workspace, uint64_t workspace_size,
                                                   aclOpExecutor *executor, aclrtStream stream);
}

namespace omni {
// Calls a hand-written aclnn function. Defined in `omni/opapi/executor.cpp`.
int CallHandWritten(int (*call)(const void *), const void *closure);

template <class Function> int CallHandWritten(const Function &function) {
    return CallHandWritten([](const void *closure) -> int { return (*static_cast<const Function *>(closure))(); },
                           &function);
}

// An argument of a generated function: `kind` is `i`, `a` or `o`, and `index` counts the inputs, attributes or outputs.
struct KernelParameter {
    char kind;
    int index;
    // For an input: the index of the output that changes it in place, or -1.
    int in_place_output;
};

// An operator of the package that hand-written code can launch. The last entry has no `op_type`.
struct KernelEntry {
    const char *op_type;
    // Null for an AI CPU operator.
    const char *signature;
    // Ends with a `kind` of 0.
    const KernelParameter *parameters;
    // Why an AI CPU operator cannot run, or null.
    const char *error;
};
extern const KernelEntry kKernelEntries[];
}  // namespace omni
