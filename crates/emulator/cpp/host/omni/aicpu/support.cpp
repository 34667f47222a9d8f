// Linked into the emulated AI CPU library: its registry, and the C function by which omni-pack runs a kernel.

#include <cxxabi.h>

#include "../host/library.h"
#include "context.h"

namespace {
constexpr int kErrorLevel = 3;

// These three mirror their namesakes in `crates/emulator/src/host/aicpu.rs`.
enum AicpuStatus { kSucceeded, kFailed, kNotRegistered, kNotEmulated };

struct RawTensor {
    int32_t dtype, format;
    size_t rank;
    const int64_t *dims;
    void *data;
    size_t size_bytes;
};

struct RawAttribute {
    enum Kind : int32_t { kInt, kFloat, kBool, kText, kInts, kFloats, kBools } kind;
    const char *name;
    // An item for each number, or for each byte of a text. A float is the bits of a double.
    const int64_t *items;
    size_t item_count;
};

struct UndefinedSymbolError {
    const char *symbol;
};

bool is_kernel_running = false;

std::map<std::string, aicpu::KERNEL_CREATOR_FUN> &GetRegistry() {
    static std::map<std::string, aicpu::KERNEL_CREATOR_FUN> registry;
    return registry;
}

aicpu::Tensor ToTensor(const RawTensor &raw) {
    aicpu::Tensor tensor;
    tensor.GetTensorShape()->SetDimSizes({raw.dims, raw.dims + raw.rank});
    tensor.GetTensorShape()->SetFormat(aicpu::Format(raw.format));
    tensor.SetDataType(aicpu::DataType(raw.dtype));
    tensor.SetData(raw.data);
    tensor.SetDataSize(raw.size_bytes);
    return tensor;
}

aicpu::AttrValue ToAttribute(const RawAttribute &raw) {
    aicpu::AttrValue value;
    if (raw.kind == RawAttribute::kText) return value.SetString({raw.items, raw.items + raw.item_count}), value;
    for (const int64_t *item = raw.items; item < raw.items + raw.item_count; item++) {
        double real;
        memcpy(&real, item, sizeof real);
        switch (raw.kind) {
            case RawAttribute::kInt: value.SetInt(*item); break;
            case RawAttribute::kFloat: value.SetFloat(static_cast<float>(real)); break;
            case RawAttribute::kBool: value.SetBool(*item != 0); break;
            case RawAttribute::kInts: value.AddListInt(*item); break;
            case RawAttribute::kFloats: value.AddListFloat(static_cast<float>(real)); break;
            default: value.AddListBool(*item != 0);
        }
    }
    return value;
}

AicpuStatus RunKernel(aicpu::CpuKernelContext &context) {
    const auto entry = GetRegistry().find(context.GetOpType());
    if (entry == GetRegistry().end()) return kNotRegistered;
    try {
        const uint32_t status = entry->second()->Compute(context);
        if (status == 0) return kSucceeded;
        omni::WriteLog(kErrorLevel, "`Compute` returned %u", status);
    } catch (const UndefinedSymbolError &error) {
        const char *name = abi::__cxa_demangle(error.symbol, nullptr, nullptr, nullptr);
        return omni::WriteLog(kErrorLevel, "`%s` is not emulated", name ? name : error.symbol), kNotEmulated;
    } catch (const std::exception &exception) {
        omni::WriteLog(kErrorLevel, "it threw an exception: %s", exception.what());
    }
    return kFailed;
}
}  // namespace

namespace omni {
// Each function that no source of the package defines calls this.
void RejectSymbol(const char *symbol) {
    if (is_kernel_running) throw UndefinedSymbolError{symbol};
}
}  // namespace omni

bool aicpu::RegistCpuKernel(const std::string &op_type, const KERNEL_CREATOR_FUN &create_kernel) {
    return GetRegistry().emplace(op_type, create_kernel).second;
}

uint32_t aicpu::CpuKernelUtils::ParallelFor(const CpuKernelContext &context, int64_t total, int64_t min_range_size,
                                            const std::function<void(int64_t, int64_t)> &work) {
    const int64_t range_size = std::max<int64_t>({(total - 1) / GetCPUNum(context) + 1, min_range_size, 1});
    for (int64_t start = total > 0 ? (total - 1) / range_size * range_size : -1; start >= 0; start -= range_size) {
        work(start, start + std::min(range_size, total - start));
    }
    return 0;
}

extern "C" __attribute__((visibility("default"))) int omniAicpuRun(const char *op_type, const RawTensor *tensors,
                                                                   size_t input_count, size_t tensor_count,
                                                                   const RawAttribute *attributes,
                                                                   size_t attribute_count, const char **errors) {
    aicpu::CpuKernelContext context;
    context.omni_op_type = op_type;
    for (size_t index = 0; index < tensor_count; index++) {
        (index < input_count ? context.omni_inputs : context.omni_outputs).push_back(ToTensor(tensors[index]));
    }
    for (size_t index = 0; index < attribute_count; index++) {
        context.omni_attributes[attributes[index].name] = ToAttribute(attributes[index]);
    }
    is_kernel_running = true;
    const AicpuStatus status = RunKernel(context);
    is_kernel_running = false;
    fflush(stdout);
    static std::string error_text;
    error_text = omni::TakeLoggedErrors();
    *errors = error_text.c_str();
    return status;
}
