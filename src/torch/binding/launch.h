// Runs a validated call through aclnn's two phases.
#pragma once

#ifdef OMNI_EMULATED
#include "device_emulator.h"
#else
#include "device_npu.h"
#endif

namespace omni {
class AclnnLaunch {
public:
    // The first phase: kernel selection and tiling.
    explicit AclnnLaunch(const OperatorCall &call) : call_(call), device_(*call.device) {
        std::vector<AclnnValue> values;
        for (const AclnnArgument &spec : call.op.aclnn_arguments) values.push_back(ConvertArgument(spec));
        const std::string function = call.op.function + "GetWorkspaceSize";
        CheckStatus(function, call.op.prepare(FindSymbol(function), values.data(), &workspace_size_, &executor_));
    }

    AclnnLaunch(const AclnnLaunch &) = delete;

    // An executor is freed by its launch, or else only once it is marked repeatable.
    ~AclnnLaunch() {
        if (executor_ != nullptr && InvokeFunction<int>("aclSetAclOpExecutorRepeatable", executor_) == 0) {
            InvokeFunction<int>("aclDestroyAclOpExecutor", executor_);
        }
    }

    at::Tensor AllocateWorkspace() const {
        return at::empty({static_cast<int64_t>(workspace_size_)}, at::TensorOptions(*call_.device).dtype(at::kByte));
    }

    void Run(const at::Tensor &workspace) {
        TORCH_CHECK_VALUE(workspace.is_contiguous() && workspace.nbytes() >= workspace_size_, call_.op.name,
                          ": `workspace` must be contiguous and hold ", workspace_size_, " bytes");
        device_.Launch(call_.op.function, workspace, workspace_size_, std::exchange(executor_, nullptr), objects_);
        for (const auto &[view, dense_tensor] : write_backs_) view.copy_(dense_tensor);
    }

private:
    AclnnValue ConvertArgument(const AclnnArgument &spec) {
        AclnnValue value{};
        if (!spec.is_argument) {
            const size_t tensor_count = call_.tensors[spec.index].size();
            for (const at::Tensor &tensor : call_.tensors[spec.index])
                value.pointer = CreateAclTensor(spec.index, tensor);
            if (spec.kind == ArgumentKind::kTensorList) value.pointer = objects_->CreateTensorList(tensor_count);
            return value;
        }
        const c10::IValue &argument = call_.arguments[spec.index];
        if (argument.isNone()) return value;
        switch (spec.kind) {
            case ArgumentKind::kFloat: value.number = argument.toScalar().toDouble(); break;
            case ArgumentKind::kString: value.pointer = const_cast<char *>(argument.toStringRef().c_str()); break;
            case ArgumentKind::kInts: value.pointer = CreateAclArray<int64_t>("IntArray", argument); break;
            case ArgumentKind::kFloats: value.pointer = CreateAclArray<float>("FloatArray", argument); break;
            case ArgumentKind::kBools: value.pointer = CreateAclArray<bool>("BoolArray", argument); break;
            case ArgumentKind::kScalar: value.pointer = CreateAclScalar(argument); break;
            default: value.integer = argument.toScalar().toLong();
        }
        return value;
    }

    // Kernels assume dense tensors, so a view gets a dense copy, which is copied back if it is written.
    void *CreateAclTensor(size_t index, const at::Tensor &tensor) {
        const TensorSpec &tensor_spec = call_.op.tensors[index];
        const at::Tensor dense_tensor = tensor.contiguous();
        if (tensor_spec.is_written && !dense_tensor.is_same(tensor)) write_backs_.emplace_back(tensor, dense_tensor);
        retained_tensors_.push_back(dense_tensor);
        const std::vector<int64_t> storage = Device::GetStorageSizes(dense_tensor);
        return objects_->CreateObject(
            "Tensor", dense_tensor.sizes().data(), uint64_t{dense_tensor.sizes().size()},
            tensor_spec.dtypes[call_.GetColumn()], dense_tensor.strides().data(), int64_t{0},
            tensor_spec.formats[call_.GetColumn()], storage.data(), uint64_t{storage.size()},
            device_.GetDeviceAddress(dense_tensor, index < call_.op.input_count, tensor_spec.is_written));
    }

    template <typename Element>
    void *CreateAclArray(const std::string &kind, const c10::IValue &list) {
        c10::SmallVector<Element, 16> elements;
        for (const c10::IValue &item : list.toListRef()) elements.push_back(item.toScalar().to<Element>());
        return objects_->CreateObject(kind, elements.data(), uint64_t{elements.size()});
    }

    void *CreateAclScalar(const c10::IValue &argument) {
        constexpr int kInt64 = 9, kDouble = 11, kBool = 12;
        AclnnValue value{};
        if (argument.isDouble()) {
            value.number = argument.toDouble();
        } else {
            value.integer = argument.toScalar().toLong();
        }
        return objects_->CreateObject("Scalar", &value,
                                      argument.isDouble() ? kDouble
                                      : argument.isBool() ? kBool
                                                          : kInt64);
    }

    const OperatorCall &call_;
    Device device_;
    std::shared_ptr<AclObjectPool> objects_ = std::make_shared<AclObjectPool>();
    std::vector<at::Tensor> retained_tensors_;
    std::vector<std::pair<at::Tensor, at::Tensor>> write_backs_;
    uint64_t workspace_size_ = 0;
    void *executor_ = nullptr;
};
}  // namespace omni
