// Launches on torch_npu's current stream, through its task queue, which preserves the launch order.
#pragma once

#include <c10/core/DeviceGuard.h>
#include <torch_npu/csrc/core/npu/NPUFormat.h>
#include <torch_npu/csrc/framework/OpCommand.h>

#include "acl.h"
#include "call.h"
#include "launch_setup.h"

namespace omni {
class Device {
public:
    static constexpr c10::DispatchKey kDispatchKey = c10::DispatchKey::PrivateUse1;

    static void Open() {}

    static std::optional<int> GetPrivateFormat(const at::Tensor &tensor) {
        if (!tensor.is_privateuseone()) return std::nullopt;
        const int format = static_cast<int>(at_npu::native::get_npu_format(tensor));
        return IsPlainFormat(format) ? std::nullopt : std::optional<int>(format);
    }

    static std::vector<int64_t> GetStorageSizes(const at::Tensor &tensor) {
        return GetPrivateFormat(tensor) ? at_npu::native::get_npu_storage_sizes(tensor) : tensor.sizes().vec();
    }

    explicit Device(at::Device device) : guard_(device) {}

    void *GetDeviceAddress(const at::Tensor &dense_tensor, bool /*read*/, bool /*written*/) {
        return dense_tensor.data_ptr();
    }

    // Tensors may be freed while the launch waits in the queue: their memory is reused only by later work.
    void Launch(const std::string &function, const at::Tensor &workspace, uint64_t size, void *executor,
                std::shared_ptr<AclObjectPool> objects) {
        void *address = size == 0 ? nullptr : workspace.data_ptr();
        void *stream = setup_.stream();
        at_npu::native::OpCommand command;
        command.Name(function);
        command.SetCustomHandler([function, address, size, executor, stream, objects] {
            LaunchSetup::PrepareQueueThread(stream);
            InvokeChecked(function, address, size, executor, stream);
            return 0;
        });
        command.Run();
    }

private:
    c10::DeviceGuard guard_;
    // After `guard_`, because it applies to the current device.
    LaunchSetup setup_;
};
}  // namespace omni
