// The emulator as a PyTorch device: its context, allocator, guard and hooks.
#pragma once

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/Context.h>
#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <c10/core/CPUAllocator.h>
#include <omni_torch_npu.h>

#include <deque>
#include <mutex>

namespace omni_npu {
// -1 until this thread has a context.
thread_local c10::DeviceIndex thread_device = -1;
// The device of a thread that has selected none.
std::atomic<c10::DeviceIndex> default_device = 0;

void CheckStatus(const std::string &operation, int status) {
    if (status == 0) return;
    const char *message = aclGetRecentErrMsg();
    TORCH_CHECK(false, operation, " failed with error ", status, ": ", message ? message : "");
}

void SetDevice(c10::DeviceIndex index) {
    if (index == thread_device || index < 0) return;
    CheckStatus("aclrtSetDevice", aclrtSetDevice(index));
    thread_device = index;
}

c10::DeviceIndex GetCurrentDevice() {
    if (thread_device < 0) SetDevice(default_device);
    return thread_device;
}

void Synchronize(const std::string &operation = "The last kernel") {
    GetCurrentDevice();
    CheckStatus(operation, aclrtSynchronizeDevice());
}

void RunHandler(const std::string &name, const std::function<int()> &handler) {
    TORCH_CHECK_NOT_IMPLEMENTED(handler, "OpCommand `", name, "` has no custom handler; aclop is not emulated");
    CheckStatus(name, handler());
    Synchronize(name);
}

class DeviceAllocator final : public c10::Allocator {
public:
    c10::DataPtr allocate(size_t size_bytes) override {
        const c10::Device device(kDeviceType, GetCurrentDevice());
        if (size_bytes == 0) return {nullptr, device};
        FreeRetiredBlocks();
        void *address = nullptr;
        CheckStatus("aclrtMalloc", aclrtMalloc(&address, size_bytes, ACL_MEM_MALLOC_HUGE_FIRST));
        // An element that nothing writes reads as NaN. The pages of a larger block stay uncommitted.
        if (size_bytes <= kMaxPoisonedBytes) {
            CheckStatus("aclrtMemset", aclrtMemset(address, size_bytes, 0xFF, size_bytes));
        }
        return {address, new Block{address, size_bytes, this}, &RetireBlock, device};
    }

    void copy_data(void *destination, const void *source, size_t size_bytes) const override {
        CheckStatus("aclrtMemcpy",
                    aclrtMemcpy(destination, size_bytes, source, size_bytes, ACL_MEMCPY_DEVICE_TO_DEVICE));
    }

private:
    struct Block {
        void *address;
        size_t size_bytes;
        DeviceAllocator *allocator;
    };

    static constexpr size_t kMaxPoisonedBytes = size_t{256} << 20, kMaxRetiredBytes = size_t{256} << 20;
    static constexpr size_t kMaxRetiredCount = 64;

    // Bindings destroy a workspace tensor before its launch, because torch_npu's caching allocator keeps the memory
    // valid. So a block is freed only after later ones.
    static void RetireBlock(void *context) {
        std::unique_ptr<Block> block(static_cast<Block *>(context));
        const std::lock_guard lock(block->allocator->mutex_);
        block->allocator->retired_bytes_ += block->size_bytes;
        block->allocator->retired_blocks_.push_back(*block);
    }

    void FreeRetiredBlocks() {
        const std::lock_guard lock(mutex_);
        while (retired_blocks_.size() > (retired_bytes_ > kMaxRetiredBytes ? 1 : kMaxRetiredCount)) {
            aclrtFree(retired_blocks_.front().address);
            retired_bytes_ -= retired_blocks_.front().size_bytes;
            retired_blocks_.pop_front();
        }
    }

    std::mutex mutex_;
    std::deque<Block> retired_blocks_;
    size_t retired_bytes_ = 0;
};

// Never destroyed, because tensors may outlive this library's static objects.
DeviceAllocator *const allocator = new DeviceAllocator();

struct GuardImplementation final : c10::impl::DeviceGuardImplInterface {
    c10::DeviceType type() const override { return kDeviceType; }
    c10::Device getDevice() const override { return {kDeviceType, GetCurrentDevice()}; }
    void setDevice(c10::Device device) const override { SetDevice(device.index()); }
    void uncheckedSetDevice(c10::Device device) const noexcept override { SetDevice(device.index()); }
    c10::Device exchangeDevice(c10::Device device) const override {
        if (thread_device < 0) SetDevice(device.index());
        const c10::Device previous_device = getDevice();
        setDevice(device);
        return previous_device;
    }
    c10::DeviceIndex deviceCount() const noexcept override {
        uint32_t device_count = 0;
        aclrtGetDeviceCount(&device_count);
        return static_cast<c10::DeviceIndex>(device_count);
    }
    c10::Stream getStream(c10::Device device) const noexcept override { return c10::Stream(c10::Stream::DEFAULT, device); }
    c10::Stream getDefaultStream(c10::Device device) const override { return getStream(device); }
    c10::Stream exchangeStream(c10::Stream stream) const noexcept override { return getStream(stream.device()); }
    void record(void **, const c10::Stream &, c10::DeviceIndex, c10::EventFlag) const override {}
    void block(void *, const c10::Stream &) const override {}
    bool queryEvent(void *) const override { return true; }
    bool queryStream(const c10::Stream &) const override { return true; }
    void synchronizeStream(const c10::Stream &) const override { Synchronize(); }
};

// Without `override`, since each version of PyTorch has a different subset of these hooks.
struct Hooks final : at::PrivateUse1HooksInterface {
    bool isBuilt() const { return true; }
    bool isAvailable() const { return true; }
    bool hasPrimaryContext(c10::DeviceIndex) const { return true; }
    c10::Allocator *getPinnedMemoryAllocator() const { return c10::GetCPUAllocator(); }
    const at::Generator &getDefaultGenerator(c10::DeviceIndex) const { return at::detail::getDefaultCPUGenerator(); }
    at::Generator getNewGenerator(c10::DeviceIndex) const { return at::detail::createCPUGenerator(); }
};

c10::intrusive_ptr<c10::StorageImpl> CreateStorage(c10::StorageImpl::use_byte_size_t tag, c10::SymInt size_bytes,
                                                   c10::DataPtr data, c10::Allocator *storage_allocator,
                                                   bool is_resizable) {
    if (!data) data = storage_allocator->allocate(size_bytes.expect_int());
    return c10::make_intrusive<torch_npu::NPUStorageImpl>(tag, size_bytes, std::move(data), storage_allocator,
                                                          is_resizable);
}

void RegisterDevice() {
    c10::SetAllocator(kDeviceType, allocator);
    c10::SetStorageImplCreate(kDeviceType, &CreateStorage);
    c10::impl::DeviceGuardImplRegistrar(kDeviceType, new GuardImplementation());
    at::RegisterPrivateUse1HooksInterface(new Hooks());
}
}  // namespace omni_npu

// A binding asks for the stream before it calls the tiling function, which reads the deterministic mode.
c10_npu::NPUStream c10_npu::getCurrentNPUStream(c10::DeviceIndex device_index) {
    const c10::DeviceIndex current_index = omni_npu::GetCurrentDevice();
    NPU_CHECK_ERROR(aclrtCtxSetSysParamOpt(ACL_OPT_DETERMINISTIC, at::globalContext().deterministicAlgorithms()));
    const c10::Device device(omni_npu::kDeviceType, device_index < 0 ? current_index : device_index);
    return NPUStream(c10::Stream(c10::Stream::DEFAULT, device));
}
