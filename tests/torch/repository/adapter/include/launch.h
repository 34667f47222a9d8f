// Calls aclnn as the helper headers of operator repositories do.
#pragma once

#include <ATen/ops/empty.h>
#include <aclnn/acl_meta.h>
#include <dlfcn.h>
#include <torch/library.h>
#include <torch_npu/csrc/core/npu/NPUStream.h>

inline aclTensor *Convert(const at::Tensor &tensor) {
    const aclDataType dtype = tensor.scalar_type() == at::kInt ? ACL_INT32 : ACL_FLOAT;
    return aclCreateTensor(tensor.sizes().data(), tensor.dim(), dtype, tensor.strides().data(), tensor.storage_offset(),
                           ACL_FORMAT_ND, nullptr, 0, const_cast<void *>(tensor.storage().data()));
}

inline double Convert(double value) { return value; }

template <typename... Arguments>
void Launch(const std::string &name, Arguments... arguments) {
    void *library = dlopen("libcust_opapi.so", RTLD_LAZY);
    const auto prepare = reinterpret_cast<int (*)(decltype(Convert(arguments))..., uint64_t *, aclOpExecutor **)>(
        dlsym(library, (name + "GetWorkspaceSize").c_str()));
    const auto launch =
        reinterpret_cast<int (*)(void *, uint64_t, aclOpExecutor *, aclrtStream)>(dlsym(library, name.c_str()));
    const aclrtStream stream = c10_npu::getCurrentNPUStream().stream(false);
    uint64_t size = 0;
    aclOpExecutor *executor = nullptr;
    TORCH_CHECK(prepare(Convert(arguments)..., &size, &executor) == 0, aclGetRecentErrMsg());
    // The tensor is destroyed before the launch.
    const auto options = at::TensorOptions(at::kPrivateUse1).dtype(at::kByte);
    void *workspace = at::empty({static_cast<int64_t>(size)}, options).data_ptr();
    at_npu::native::OpCommand::RunOpApi(name, [=] { return launch(workspace, size, executor, stream); });
}
