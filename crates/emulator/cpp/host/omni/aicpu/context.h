// The context, tensors and attributes of an AI CPU kernel, and its registration.
#pragma once

#include "../host/system.h"
#include "../host/types.h"

#define AICPU_VISIBILITY

namespace aicpu {
#define OMNI_ENUMERATOR(name, number, bits) DT_##name = number,
enum DataType { OMNI_DATA_TYPES(OMNI_ENUMERATOR) DT_MAX, DT_BFLOAT16 = DT_BF16 };
#undef OMNI_ENUMERATOR
#define OMNI_ENUMERATOR(name, number) FORMAT_##name = number,
enum Format { OMNI_FORMATS(OMNI_ENUMERATOR) FORMAT_END, FORMAT_MAX = 0xff };
#undef OMNI_ENUMERATOR
enum DeviceType { HOST, DEVICE };

// An element that is narrower than a byte counts as one byte.
inline int GetSizeByDataType(DataType type) { return static_cast<int>(ge::GetSizeInBytes(1, ge::DataType(type))); }

// Copies share one shape, so that a change through `Tensor::GetTensorShape` reaches the tensor.
class TensorShape {
public:
    Format GetFormat() const { return state_->format; }
    void SetFormat(Format format) { state_->format = format; }
    bool GetUnknownRank() const { return state_->has_unknown_rank; }
    void SetUnknownRank(bool has_unknown_rank) { state_->has_unknown_rank = has_unknown_rank; }
    std::vector<int64_t> GetDimSizes() const { return state_->dims; }
    void SetDimSizes(const std::vector<int64_t> &dims) { state_->dims = dims; }
    int32_t GetDims() const { return static_cast<int32_t>(state_->dims.size()); }
    int64_t GetDimSize(int32_t axis) const { return axis >= 0 && axis < GetDims() ? state_->dims[axis] : 0; }
    int64_t NumElements() const {
        int64_t count = 1;
        for (int64_t dim : state_->dims) count *= dim;
        return count;
    }

private:
    struct State {
        std::vector<int64_t> dims;
        Format format = FORMAT_ND;
        bool has_unknown_rank = false;
    };
    std::shared_ptr<State> state_ = std::make_shared<State>();
};

class Tensor {
public:
    std::shared_ptr<TensorShape> GetTensorShape() const { return std::make_shared<TensorShape>(shape_); }
    bool SetTensorShape(const TensorShape *shape) {
        if (shape == nullptr) return false;
        shape_.SetFormat(shape->GetFormat());
        return shape_.SetDimSizes(shape->GetDimSizes()), true;
    }
    DataType GetDataType() const { return type_; }
    void SetDataType(DataType type) { type_ = type; }
    void *GetData() const { return data_; }
    void SetData(void *data) { data_ = data; }
    uint64_t GetDataSize() const { return size_bytes_; }
    void SetDataSize(uint64_t size_bytes) { size_bytes_ = size_bytes; }
    int64_t NumElements() const { return shape_.NumElements(); }
    int64_t CalcDataSizeByShape() const { return NumElements() * GetSizeByDataType(type_); }

private:
    TensorShape shape_;
    DataType type_ = DT_FLOAT;
    void *data_ = nullptr;
    uint64_t size_bytes_ = 0;
};

// As on the device, the getter of another type than the attribute's returns zero or an empty list.
class AttrValue {
public:
#define OMNI_VALUE(Name, Type)                                                                  \
    Type Get##Name() const { return Name##_value; }                                             \
    void Set##Name(const Type &value) { Name##_value = value; }                                 \
    std::vector<Type> GetList##Name() const { return Name##_list; }                             \
    void SetList##Name(const std::vector<Type> &values) { Name##_list = values; }               \
    void AddList##Name(const Type &value) { Name##_list.push_back(value); }                     \
    int32_t List##Name##Size() const { return static_cast<int32_t>(Name##_list.size()); }       \
                                                                                                \
private:                                                                                        \
    Type Name##_value{};                                                                        \
    std::vector<Type> Name##_list;                                                              \
                                                                                                \
public:
    OMNI_VALUE(Int, int64_t) OMNI_VALUE(Float, float) OMNI_VALUE(Bool, bool) OMNI_VALUE(String, std::string)
#undef OMNI_VALUE

    // aclnn passes a dtype as an integer.
    DataType GetDataType() const { return DataType(GetInt()); }
};

class CpuKernelContext {
public:
    std::string GetOpType() const { return omni_op_type; }
    Tensor *Input(uint32_t index) const { return index < GetInputsSize() ? &omni_inputs[index] : nullptr; }
    Tensor *Output(uint32_t index) const { return index < GetOutputsSize() ? &omni_outputs[index] : nullptr; }
    uint32_t GetInputsSize() const { return static_cast<uint32_t>(omni_inputs.size()); }
    uint32_t GetOutputsSize() const { return static_cast<uint32_t>(omni_outputs.size()); }
    AttrValue *GetAttr(std::string name) const {
        const auto entry = omni_attributes.find(name);
        return entry == omni_attributes.end() ? nullptr : &entry->second;
    }

    std::string omni_op_type;
    mutable std::vector<Tensor> omni_inputs, omni_outputs;
    mutable std::map<std::string, AttrValue> omni_attributes;
};

class CpuKernel {
public:
    virtual uint32_t Compute(CpuKernelContext &context) = 0;
    virtual ~CpuKernel() = default;
};

struct CpuKernelUtils {
    // Divides `0..total` into ranges of at least `min_range_size`, and runs them one after another, the last first.
    static uint32_t ParallelFor(const CpuKernelContext &context, int64_t total, int64_t min_range_size,
                                const std::function<void(int64_t, int64_t)> &work);
    static uint32_t GetCPUNum(const CpuKernelContext &) { return 6; }
    static std::shared_ptr<Tensor> CreateTensor() { return std::make_shared<Tensor>(); }
    static std::shared_ptr<TensorShape> CreateTensorShape() { return std::make_shared<TensorShape>(); }
    static std::shared_ptr<AttrValue> CreateAttrValue() { return std::make_shared<AttrValue>(); }
};

using KERNEL_CREATOR_FUN = std::function<std::shared_ptr<CpuKernel>()>;
bool RegistCpuKernel(const std::string &op_type, const KERNEL_CREATOR_FUN &create_kernel);

template <class T, class... Arguments> std::shared_ptr<T> MakeShared(Arguments &&...arguments) {
    return std::make_shared<T>(std::forward<Arguments>(arguments)...);
}
}  // namespace aicpu

#define REGISTER_CPU_KERNEL(op_type, Kernel)                 \
    [[maybe_unused]] static bool omni_registered_##op_type = \
        ::aicpu::RegistCpuKernel(op_type, [] { return std::make_shared<Kernel>(); })
#define REGISTER_CPU_KERNELV2 REGISTER_CPU_KERNEL
