// The part of torch_npu's C++ interface that the bindings of custom operators use, for the emulator.
#pragma once

#include <ATen/core/Tensor.h>
#include <acl/acl.h>
#include <c10/core/DeviceGuard.h>
#include <unistd.h>

#include <climits>
#include <functional>
#include <string>
#include <vector>

#define TORCH_NPU_API __attribute__((visibility("default")))

#define ASCEND_LOGD(...) static_cast<void>(0)
#define ASCEND_LOGI(...) static_cast<void>(0)
#define ASCEND_LOGW(...) static_cast<void>(0)
#define ASCEND_LOGE(...) static_cast<void>(0)
#define OPS_ERROR(...) ""
#define PTA_ERROR(...) ""
#define NPU_CHECK_ERROR(status, ...) omni_npu::CheckStatus(#status, status)

// Bindings rely on this declaration in torch_npu's headers.
using std::string;

#pragma GCC visibility push(default)
namespace omni_npu {
constexpr c10::DeviceType kDeviceType = c10::DeviceType::PrivateUse1;

// Throws an error with the runtime's message unless `status` is 0.
void CheckStatus(const std::string &operation, int status);
// Calls `handler`, then waits for its kernels, so that a kernel's fault is raised by the call that launched it.
void RunHandler(const std::string &name, const std::function<int()> &handler);
c10::DeviceIndex GetCurrentDevice();
}  // namespace omni_npu

namespace torch_npu {
// Some bindings declare a copy of these two types and cast a storage to it, so the layout must be torch_npu's.
struct NPUStorageDesc {
    c10::SmallVector<int64_t, 5> base_sizes_, base_strides_, storage_sizes_;
    int64_t base_offset_ = 0;
    char base_dtype_ = 0;
    aclFormat origin_format_ = ACL_FORMAT_ND, npu_format_ = ACL_FORMAT_ND;
    caffe2::TypeMeta data_type_;
};

struct NPUStorageImpl : c10::StorageImpl {
    using c10::StorageImpl::StorageImpl;
    NPUStorageDesc get_npu_desc() const { return npu_desc_; }

    NPUStorageDesc npu_desc_;
};

struct NPUBridge {
    static NPUStorageImpl *GetNpuStorageImpl(const at::Tensor &tensor) {
        TORCH_CHECK(tensor.is_privateuseone(), "The tensor is on ", tensor.device(), "; expected an NPU tensor");
        return static_cast<NPUStorageImpl *>(tensor.storage().unsafeGetStorageImpl());
    }
    static NPUStorageDesc &GetNpuStorageImplDesc(const at::Tensor &tensor) {
        return GetNpuStorageImpl(tensor)->npu_desc_;
    }
};

namespace utils {
inline c10::DeviceType get_npu_device_type() { return omni_npu::kDeviceType; }
inline bool is_npu(const at::Tensor &tensor) { return tensor.defined() && tensor.is_privateuseone(); }
inline bool is_npu(const at::Device &device) { return device.is_privateuseone(); }
inline bool is_npu(const at::TensorOptions &options) { return is_npu(options.device()); }
}  // namespace utils
}  // namespace torch_npu

namespace c10_npu {
// The emulator runs work in the order of submission, so every stream is the device's default stream.
class NPUStream {
public:
    explicit NPUStream(c10::Stream stream) : stream_(stream) {}
    aclrtStream stream(bool = true) const { return nullptr; }
    operator aclrtStream() const { return stream(); }
    operator c10::Stream() const { return stream_; }
    c10::Stream unwrap() const { return stream_; }
    c10::Device device() const { return stream_.device(); }
    c10::DeviceIndex device_index() const { return stream_.device_index(); }
    c10::StreamId id() const { return stream_.id(); }
    void synchronize() const { NPU_CHECK_ERROR(aclrtSynchronizeDevice()); }

private:
    c10::Stream stream_;
};

NPUStream getCurrentNPUStream(c10::DeviceIndex device_index = -1);
inline NPUStream getDefaultNPUStream(c10::DeviceIndex device_index = -1) { return getCurrentNPUStream(device_index); }
inline c10::DeviceIndex current_device() { return omni_npu::GetCurrentDevice(); }
inline aclError GetDevice(int32_t *device_index) { return *device_index = current_device(), ACL_SUCCESS; }
// No stream has a core limit.
inline bool check_enqueue_need_use(aclrtStream) { return false; }
inline bool check_dequeue_need_use(aclrtStream) { return false; }

struct NPUGuard : c10::DeviceGuard {
    using c10::DeviceGuard::DeviceGuard;
    explicit NPUGuard(c10::DeviceIndex index) : c10::DeviceGuard(c10::Device(omni_npu::kDeviceType, index)) {}
};

struct OptionalNPUGuard : c10::OptionalDeviceGuard {
    using c10::OptionalDeviceGuard::OptionalDeviceGuard;
    explicit OptionalNPUGuard(c10::DeviceIndex index)
        : c10::OptionalDeviceGuard(c10::Device(omni_npu::kDeviceType, index)) {}
};

namespace NPUCachingAllocator {
inline void recordStream(const c10::DataPtr &, NPUStream) {}
}  // namespace NPUCachingAllocator
}  // namespace c10_npu

namespace at_npu::native {
using PROC_FUNC = std::function<int()>;

int64_t get_npu_format(const at::Tensor &tensor);
std::vector<int64_t> get_npu_storage_sizes(const at::Tensor &tensor);
at::Tensor npu_format_cast(const at::Tensor &tensor, int64_t format);
at::Tensor empty_with_format(c10::IntArrayRef sizes, const c10::TensorOptions &options, int64_t format,
                             bool keep_format = false);

namespace custom_ops {
using native::npu_format_cast;
}  // namespace custom_ops

class OpCommand {
public:
    OpCommand &Name(const std::string &name) { return name_ = name, *this; }
    OpCommand &SetCustomHandler(PROC_FUNC handler) { return handler_ = std::move(handler), *this; }
    void Run() { omni_npu::RunHandler(name_, handler_); }
    static void RunOpApi(const std::string &name, PROC_FUNC handler, bool = false) {
        omni_npu::RunHandler(name, handler);
    }
    static void RunOpApiV2(const std::string &name, const PROC_FUNC &handler, bool = false) {
        omni_npu::RunHandler(name, handler);
    }

private:
    std::string name_;
    PROC_FUNC handler_;
};

struct FormatHelper {
    static aclFormat GetFormat(const at::Tensor &tensor) { return static_cast<aclFormat>(get_npu_format(tensor)); }
    static bool IsBaseFormatType(aclFormat format) {
        return format == ACL_FORMAT_ND || format == ACL_FORMAT_NCHW || format == ACL_FORMAT_NHWC ||
               format == ACL_FORMAT_NCDHW;
    }
    static bool IsBaseFormatType(const at::Tensor &tensor) { return IsBaseFormatType(GetFormat(tensor)); }
    static bool IsOpInputBaseFormat(const at::Tensor &tensor) {
        return !torch_npu::utils::is_npu(tensor) || IsBaseFormatType(tensor);
    }
};

struct NpuUtils {
    static at::Tensor format_contiguous(const at::Tensor &tensor) { return tensor.contiguous(); }
};

struct OpPreparation {
    static at::Tensor apply_tensor_without_format(c10::IntArrayRef sizes, const c10::TensorOptions &options) {
        return empty_with_format(sizes, options, ACL_FORMAT_ND);
    }
    static at::Tensor apply_tensor_without_format(const at::Tensor &tensor, c10::IntArrayRef sizes) {
        return apply_tensor_without_format(sizes, tensor.options());
    }
    static at::Tensor apply_tensor_without_format(const at::Tensor &tensor) {
        return apply_tensor_without_format(tensor, tensor.sizes());
    }
};
}  // namespace at_npu::native
#pragma GCC visibility pop
