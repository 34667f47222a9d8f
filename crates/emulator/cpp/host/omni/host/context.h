// The contexts passed to tiling and inference functions. Each is a view of one `omni::NodeContext`.
#pragma once

#include "tensor.h"

namespace fe {
class PlatFormInfos;
}

namespace gert {
class AnchorInstanceInfo {
public:
    size_t GetInstanceStart() const { return start_; }
    size_t GetInstanceNum() const { return count_; }

private:
    size_t start_, count_;
};
}  // namespace gert

namespace omni {
// The inputs, or the outputs, of a call. An absent optional tensor keeps its index in `tensors`, as it does in aclnn.
struct TensorGroup {
    gert::Tensor *const *tensors;
    size_t tensor_count;
    const gert::AnchorInstanceInfo *params;
    size_t param_count;

    gert::Tensor *GetTensor(size_t index) const { return index < tensor_count ? tensors[index] : nullptr; }
    const gert::AnchorInstanceInfo *GetParamInfo(size_t param) const {
        return param < param_count ? params + param : nullptr;
    }
    gert::Tensor *GetTensor(size_t param, size_t index) const {
        const bool exists = param < param_count && index < params[param].GetInstanceNum();
        return exists ? GetTensor(params[param].GetInstanceStart() + index) : nullptr;
    }
};

// Mirrors `RawNodeContext` in `crates/emulator/src/host/abi.rs`.
struct NodeContext {
    const char *op_type;
    TensorGroup inputs, outputs;
    gert::RuntimeAttrs attrs;
    fe::PlatFormInfos *platform;
    void *compile_info;
    gert::TilingData tiling_data;
    gert::TypedContinuousVector<size_t> workspaces;
    uint64_t tiling_key;
    uint32_t block_dim, schedule_mode, local_memory_size;
    int32_t tiling_cond, deterministic;
    bool need_atomic;
};

inline gert::StorageShape *GetStorageShapeOrNull(gert::Tensor *tensor) {
    return tensor ? &tensor->GetShape() : nullptr;
}
inline gert::Shape *GetOriginShapeOrNull(gert::Tensor *tensor) {
    return tensor ? &tensor->MutableOriginShape() : nullptr;
}
inline ge::DataType GetDataTypeOrUndefined(const gert::Tensor *tensor) {
    return tensor ? tensor->GetDataType() : ge::DT_UNDEFINED;
}

template <class T> ge::graphStatus StoreValue(T &destination, T value) {
    destination = value;
    return ge::GRAPH_SUCCESS;
}
}  // namespace omni

// Defines the four input getters of `Property`. Each applies `convert` to the tensor.
#define OMNI_INPUT_GETTERS(Result, Property, convert)                                                           \
    Result GetInput##Property(size_t index) const { return convert(node_.inputs.GetTensor(index)); }            \
    Result GetRequiredInput##Property(size_t param) const { return convert(node_.inputs.GetTensor(param, 0)); } \
    Result GetOptionalInput##Property(size_t param) const { return convert(node_.inputs.GetTensor(param, 0)); } \
    Result GetDynamicInput##Property(size_t param, size_t index) const {                                        \
        return convert(node_.inputs.GetTensor(param, index));                                                   \
    }

// Defines the getters of a view's layout. The emulator makes every view contiguous, so no tensor is a view.
#define OMNI_VIEW_GETTERS(Kind, ...)                                       \
    bool Kind##IsView(__VA_ARGS__) const { return false; }                 \
    const Stride *Get##Kind##Stride(__VA_ARGS__) const { return nullptr; } \
    int64_t Get##Kind##Offset(__VA_ARGS__) const { return -1; }

namespace gert {
class KernelContext {
public:
    const char *GetNodeType() const { return node_.op_type; }
    const char *GetNodeName() const { return node_.op_type; }
    const RuntimeAttrs *GetAttrs() const { return &node_.attrs; }

protected:
    omni::NodeContext node_;
};

class ComputeNodeInfo : public KernelContext {
public:
    size_t GetIrInputsNum() const { return node_.inputs.param_count; }
    size_t GetIrOutputsNum() const { return node_.outputs.param_count; }
    size_t GetInputsNum() const { return node_.inputs.tensor_count; }
    size_t GetOutputsNum() const { return node_.outputs.tensor_count; }
    const AnchorInstanceInfo *GetInputInstanceInfo(size_t param) const { return node_.inputs.GetParamInfo(param); }
    const AnchorInstanceInfo *GetOutputInstanceInfo(size_t param) const { return node_.outputs.GetParamInfo(param); }
    const CompileTimeTensorDesc *GetInputTdInfo(size_t index) const { return node_.inputs.GetTensor(index); }
    const CompileTimeTensorDesc *GetOutputTdInfo(size_t index) const { return node_.outputs.GetTensor(index); }
};

class ExtendedKernelContext : public KernelContext {
public:
    OMNI_INPUT_GETTERS(const CompileTimeTensorDesc *, Desc, )
    const CompileTimeTensorDesc *GetOutputDesc(size_t index) const { return node_.outputs.GetTensor(index); }
    const AnchorInstanceInfo *GetIrInputInstanceInfo(size_t param) const { return node_.inputs.GetParamInfo(param); }
    const AnchorInstanceInfo *GetIrOutputInstanceInfo(size_t param) const { return node_.outputs.GetParamInfo(param); }
    size_t GetComputeNodeInputNum() const { return node_.inputs.tensor_count; }
    size_t GetComputeNodeOutputNum() const { return node_.outputs.tensor_count; }
    const ComputeNodeInfo *GetComputeNodeInfo() const { return reinterpret_cast<const ComputeNodeInfo *>(this); }
};

class TilingContext : public ExtendedKernelContext {
public:
    OMNI_INPUT_GETTERS(const StorageShape *, Shape, omni::GetStorageShapeOrNull)
    OMNI_INPUT_GETTERS(const Tensor *, Tensor, )
    const StorageShape *GetOutputShape(size_t index) const {
        return omni::GetStorageShapeOrNull(node_.outputs.GetTensor(index));
    }

    fe::PlatFormInfos *GetPlatformInfo() const { return node_.platform; }
    const void *GetCompileInfo() const { return node_.compile_info; }
    template <class T> const T *GetCompileInfo() const { return static_cast<const T *>(node_.compile_info); }
    int32_t GetDeterministic() const { return node_.deterministic; }
    int32_t GetDeterministicLevel() const { return node_.deterministic; }
    bool GetPcieThroughFlag() const { return false; }

    OMNI_VIEW_GETTERS(Input, size_t)
    OMNI_VIEW_GETTERS(RequiredInput, size_t)
    OMNI_VIEW_GETTERS(OptionalInput, size_t)
    OMNI_VIEW_GETTERS(DynamicInput, size_t, size_t)
    OMNI_VIEW_GETTERS(Output, size_t)

    ge::graphStatus SetTilingKey(uint64_t key) { return omni::StoreValue(node_.tiling_key, key); }
    ge::graphStatus SetBlockDim(uint32_t block_count) { return omni::StoreValue(node_.block_dim, block_count); }
    ge::graphStatus SetSimdNumBlocks(uint32_t block_count) { return SetBlockDim(block_count); }
    ge::graphStatus SetScheduleMode(uint32_t mode) { return omni::StoreValue(node_.schedule_mode, mode); }
    ge::graphStatus SetLocalMemorySize(uint32_t size) { return omni::StoreValue(node_.local_memory_size, size); }
    ge::graphStatus SetDynUBufSize(uint32_t size) { return SetLocalMemorySize(size); }
    ge::graphStatus SetTilingCond(int32_t cond) { return omni::StoreValue(node_.tiling_cond, cond); }
    ge::graphStatus SetNeedAtomic(bool is_needed) { return omni::StoreValue(node_.need_atomic, is_needed); }
    // Only collective communication runs on the AI CPU, and its kernels are not emulated.
    ge::graphStatus SetAicpuBlockDim(uint32_t) { return ge::GRAPH_SUCCESS; }
    ge::graphStatus SetAicpuNumBlocks(uint32_t) { return ge::GRAPH_SUCCESS; }
    uint32_t GetDynUBufSize() const { return node_.local_memory_size; }
    uint64_t GetTilingKey() const { return node_.tiling_key; }
    uint32_t GetBlockDim() const { return node_.block_dim; }
    uint32_t GetSimdNumBlocks() const { return node_.block_dim; }
    uint32_t GetScheduleMode() const { return node_.schedule_mode; }
    uint32_t GetLocalMemorySize() const { return node_.local_memory_size; }
    int32_t GetTilingCond() const { return node_.tiling_cond; }
    bool NeedAtomic() const { return node_.need_atomic; }

    TilingData *GetRawTilingData() { return &node_.tiling_data; }
    template <class T> T *GetTilingData() {
        if (sizeof(T) > node_.tiling_data.GetCapacity()) return nullptr;
        node_.tiling_data.SetDataSize(sizeof(T));
        return static_cast<T *>(node_.tiling_data.GetData());
    }
    size_t *GetWorkspaceSizes(size_t count) {
        return node_.workspaces.SetSize(count) == ge::GRAPH_SUCCESS ? node_.workspaces.MutableData() : nullptr;
    }
    size_t GetWorkspaceNum() const { return node_.workspaces.GetSize(); }
};

class TilingParseContext : public ExtendedKernelContext {
public:
    const char *GetCompiledJson() const { return "{}"; }
    template <class T> T *GetCompiledInfo() { return static_cast<T *>(node_.compile_info); }
    fe::PlatFormInfos *GetPlatformInfo() const { return node_.platform; }
};

class InferShapeContext : public ExtendedKernelContext {
public:
    OMNI_INPUT_GETTERS(const Shape *, Shape, omni::GetOriginShapeOrNull)
    OMNI_INPUT_GETTERS(const Tensor *, Tensor, )
    Shape *GetOutputShape(size_t index) { return omni::GetOriginShapeOrNull(node_.outputs.GetTensor(index)); }
};

class InferDataTypeContext : public ExtendedKernelContext {
public:
    OMNI_INPUT_GETTERS(ge::DataType, DataType, omni::GetDataTypeOrUndefined)
    ge::DataType GetOutputDataType(size_t index) const {
        return omni::GetDataTypeOrUndefined(node_.outputs.GetTensor(index));
    }
    ge::graphStatus SetOutputDataType(size_t index, ge::DataType type) {
        Tensor *output = node_.outputs.GetTensor(index);
        if (output == nullptr) return ge::GRAPH_FAILED;
        output->SetDataType(type);
        return ge::GRAPH_SUCCESS;
    }
};

// Only the graph engine infers formats and ranges, so such functions compile and link but are never called.
class InferFormatContext : public InferShapeContext {
    static StorageFormat *GetFormatOrNull(Tensor *tensor) { return tensor ? &tensor->MutableFormat() : nullptr; }

public:
    OMNI_INPUT_GETTERS(StorageFormat *, Format, GetFormatOrNull)
    StorageFormat *GetOutputFormat(size_t index) { return GetFormatOrNull(node_.outputs.GetTensor(index)); }
    StorageFormat *GetRequiredOutputFormat(size_t param) { return GetDynamicOutputFormat(param, 0); }
    StorageFormat *GetDynamicOutputFormat(size_t param, size_t index) {
        return GetFormatOrNull(node_.outputs.GetTensor(param, index));
    }
};

using TensorRange = Range<Tensor>;
class InferShapeRangeContext : public ExtendedKernelContext {
    static std::nullptr_t GetNullRange(Tensor *) { return nullptr; }

public:
    OMNI_INPUT_GETTERS(const Range<Shape> *, ShapeRange, GetNullRange)
    OMNI_INPUT_GETTERS(const TensorRange *, TensorRange, GetNullRange)
    Range<Shape> *GetOutputShapeRange(size_t) { return nullptr; }
};
}  // namespace gert

#undef OMNI_INPUT_GETTERS
#undef OMNI_VIEW_GETTERS
