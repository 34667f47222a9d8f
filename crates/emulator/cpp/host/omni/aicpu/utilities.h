// `kernel_util.h`. CANN's includes Eigen, so this does if an include directory has it.
#pragma once

#include <climits>
#include <cmath>
#include <sstream>

#if __has_include("unsupported/Eigen/CXX11/Tensor")
#include "unsupported/Eigen/CXX11/Tensor"
#endif

#include "../host/secure.h"
#include "context.h"
#include "log.h"
#include "status.h"

namespace aicpu {
constexpr uint32_t kResvCpuNum = 2, kThreadNum = 32;
constexpr uint32_t kFirstInputIndex = 0, kSecondInputIndex = 1, kThirdInputIndex = 2, kFourthInputIndex = 3;
constexpr uint32_t kFifthInputIndex = 4, kSixthInputIndex = 5, kSeventhInputIndex = 6, kEighthInputIndex = 7;
constexpr uint32_t kFirstOutputIndex = 0, kSecondOutputIndex = 1, kThirdOutputIndex = 2;
constexpr int32_t kDynamicInput = -1, kDynamicOutput = -2;

template <class... Parts> std::string ConcatString(const Parts &...parts) {
    std::ostringstream text;
    return (text << ... << parts), text.str();
}

template <class T> std::string VectorToString(const std::vector<T> &values) {
    std::string text;
    for (const T &value : values) text += ConcatString(text.empty() ? "" : ", ", value);
    return text;
}

template <class From, class To> To *PtrToPtr(From *pointer) { return reinterpret_cast<To *>(pointer); }

inline std::string DTypeStr(DataType type) { return omni::GetDataTypeName(ge::DataType(type)); }
inline std::string FormatToSerialString(Format format) { return ge::GetFormatName(ge::Format(format)); }
inline bool IsEmptyTensor(Tensor *tensor) { return tensor->NumElements() == 0; }
inline bool IsScalar(const std::vector<int64_t> &dims) { return dims.empty(); }
inline bool IsVector(const std::vector<int64_t> &dims) { return dims.size() == 1; }
inline bool IsVectorOrHigher(const std::vector<int64_t> &dims) { return !dims.empty(); }
inline bool IsMatrix(const std::vector<int64_t> &dims) { return dims.size() == 2; }
inline bool IsSquareMatrix(const std::vector<int64_t> &dims) { return IsMatrix(dims) && dims[0] == dims[1]; }
inline bool MulWithoutOverflow(int64_t left, int64_t right, int64_t &product) {
    return !ge::MulOverflow(left, right, product);
}
inline bool AddWithoutOverflow(int64_t left, int64_t right, int64_t &sum) { return !ge::AddOverflow(left, right, sum); }
inline int64_t CeilMultiple(int64_t value, int64_t unit) { return unit ? (value + unit - 1) / unit : 0; }
inline bool AddrAlignedCheck(const void *address, uint64_t alignment = 16) {
    return reinterpret_cast<uintptr_t>(address) % alignment == 0;
}
inline bool BiggerMemCpy(void *destination, size_t capacity, const void *source, size_t size) {
    return size <= capacity && (memcpy(destination, source, size), true);
}
inline bool BiggerMemSet(void *destination, size_t capacity, int value, size_t size) {
    return size <= capacity && (memset(destination, value, size), true);
}

// Checks that the context has at least these inputs, exactly these outputs, and these attributes.
inline uint32_t NormalCheck(CpuKernelContext &context, uint32_t input_count, uint32_t output_count,
                            const std::vector<std::string> &attribute_names = {}) {
    KERNEL_CHECK_FALSE(input_count == uint32_t(kDynamicInput) || context.GetInputsSize() >= input_count,
                       KERNEL_STATUS_PARAM_INVALID, "it has %u inputs; expected %u", context.GetInputsSize(),
                       input_count)
    KERNEL_CHECK_FALSE(output_count == uint32_t(kDynamicOutput) || context.GetOutputsSize() == output_count,
                       KERNEL_STATUS_PARAM_INVALID, "it has %u outputs; expected %u", context.GetOutputsSize(),
                       output_count)
    for (const std::string &name : attribute_names) {
        KERNEL_CHECK_NULLPTR(context.GetAttr(name), KERNEL_STATUS_PARAM_INVALID, "it has no attribute `%s`",
                             name.c_str())
    }
    return KERNEL_STATUS_OK;
}
inline uint32_t NormalMathCheck(CpuKernelContext &context) { return NormalCheck(context, 2, 1); }
}  // namespace aicpu
