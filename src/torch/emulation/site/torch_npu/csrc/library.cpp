// `libtorch_npu.so` for the emulator. Tensors are in device memory, and PyTorch's own operators run on host copies.

#include <ATen/native/CPUFallback.h>
#include <ATen/ops/_reshape_alias_native.h>
#include <ATen/ops/as_strided_native.h>
#include <ATen/ops/convolution.h>
#include <ATen/ops/unfold_native.h>
#include <ATen/ops/view_as_complex_native.h>
#include <ATen/ops/view_as_real_native.h>
#include <ATen/ops/view_native.h>
#include <torch/library.h>

#include "storage.h"

namespace omni_npu {
namespace {
using c10::optional;

at::Tensor CreateEmpty(c10::IntArrayRef sizes, optional<at::ScalarType> dtype, optional<at::Layout>,
                       optional<at::Device> device, optional<bool>, optional<at::MemoryFormat> memory_format) {
    const at::TensorBase layout = at::detail::empty_meta(sizes, c10::dtype_or_default(dtype), memory_format);
    return AllocateTensor(layout, device, GetBaseFormat(sizes.size()));
}

at::Tensor CreateEmptyStrided(c10::IntArrayRef sizes, c10::IntArrayRef strides, optional<at::ScalarType> dtype,
                              optional<at::Layout>, optional<at::Device> device, optional<bool>) {
    const at::TensorBase layout = at::detail::empty_strided_meta(sizes, strides, c10::dtype_or_default(dtype));
    return AllocateTensor(layout, device, GetBaseFormat(sizes.size()));
}

at::Tensor CopyFrom(const at::Tensor &source, const at::Tensor &destination, bool /*non_blocking*/) {
    if (destination.numel() == 0) return destination;
    const auto view_with_flags = [](const HostCopy &copy, const at::Tensor &tensor) {
        copy.view._set_conj(tensor.is_conj());
        copy.view._set_neg(tensor.is_neg());
        return copy.view;
    };
    const at::Tensor values = source.is_privateuseone() ? view_with_flags(HostCopy(source, true), source) : source;
    if (!destination.is_privateuseone()) return destination.copy_(values);
    const HostCopy copy(destination, false);
    view_with_flags(copy, destination).copy_(values);
    copy.Upload();
    return destination;
}

// Keeps the storage's contents, and replaces its memory if the tensor has outgrown it.
void GrowStorage(const at::Tensor &tensor) {
    const size_t size_bytes =
        at::detail::computeStorageNbytes(tensor.sizes(), tensor.strides(), tensor.itemsize(), tensor.storage_offset());
    const c10::Storage &storage = tensor.storage();
    if (size_bytes <= storage.nbytes()) return;
    c10::DataPtr data = allocator->allocate(size_bytes);
    if (storage.nbytes() > 0) allocator->copy_data(data.get(), storage.data(), storage.nbytes());
    storage.set_data_ptr_noswap(std::move(data));
    storage.set_nbytes(size_bytes);
}

const at::Tensor &Resize(const at::Tensor &tensor, c10::IntArrayRef sizes, optional<at::MemoryFormat> memory_format) {
    if (tensor.sizes() != sizes) {
        TORCH_CHECK_NOT_IMPLEMENTED(FormatHelper::IsBaseFormatType(tensor), "A tiled tensor cannot be resized");
        tensor.unsafeGetTensorImpl()->set_sizes_contiguous(sizes);
        GrowStorage(tensor);
        NPUStorageDesc &description = NPUBridge::GetNpuStorageImplDesc(tensor);
        description.base_sizes_ = description.storage_sizes_ = sizes;
        description.origin_format_ = description.npu_format_ = GetBaseFormat(sizes.size());
    }
    if (memory_format) tensor.unsafeGetTensorImpl()->empty_tensor_restride(*memory_format);
    return tensor;
}

at::Tensor CopyFromAndResize(const at::Tensor &source, const at::Tensor &destination) {
    return CopyFrom(source, destination.resize_(source.sizes()), false);
}

at::Tensor &SetStorage(at::Tensor &tensor, at::Storage storage, int64_t offset, c10::IntArrayRef sizes,
                       c10::IntArrayRef strides) {
    c10::TensorImpl *implementation = tensor.unsafeGetTensorImpl();
    implementation->set_storage_keep_dtype(std::move(storage));
    implementation->set_storage_offset(offset);
    strides.empty() ? implementation->set_sizes_contiguous(sizes) : implementation->set_sizes_and_strides(sizes, strides);
    GrowStorage(tensor);
    return tensor;
}

at::Tensor &SetWholeStorage(at::Tensor &tensor, at::Storage storage) {
    return SetStorage(tensor, storage, 0, {static_cast<int64_t>(storage.nbytes() / tensor.itemsize())}, {});
}

at::Tensor &SetTensor(at::Tensor &tensor, const at::Tensor &source) {
    return SetStorage(tensor, source.storage(), source.storage_offset(), source.sizes().vec(), source.strides().vec());
}

at::Tensor Convolve(const at::Tensor &input, const at::Tensor &weight, const optional<at::Tensor> &bias,
                    c10::IntArrayRef stride, c10::IntArrayRef padding, c10::IntArrayRef dilation, bool is_transposed,
                    c10::IntArrayRef output_padding, int64_t group_count) {
    const optional<at::Tensor> host_bias = bias && bias->defined() ? bias->cpu() : optional<at::Tensor>();
    return at::convolution(input.cpu(), weight.cpu(), host_bias, stride, padding, dilation, is_transposed,
                           output_padding, group_count)
        .to(input.device());
}

void RecordStream(at::Tensor &, c10::Stream) {}

// A custom operator with only a CPU kernel has no implementation on an NPU, so it gets none here.
void RunOnHost(const c10::OperatorHandle &handle, torch::jit::Stack *stack) {
    const std::string &name = handle.operator_name().name;
    TORCH_CHECK_NOT_IMPLEMENTED(name.rfind("aten::", 0) == 0, name, " has no kernel for the NPU (PrivateUse1)");
    at::native::cpu_fallback(handle, stack, /*error_on_views=*/true);
}
}  // namespace

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
    library.impl("empty.memory_format", &CreateEmpty);
    library.impl("empty_strided", &CreateEmptyStrided);
    library.impl("_copy_from", &CopyFrom);
    library.impl("_copy_from_and_resize", &CopyFromAndResize);
    library.impl("resize_", &Resize);
    library.impl("set_.source_Storage", &SetWholeStorage);
    library.impl("set_.source_Storage_storage_offset", &SetStorage);
    library.impl("set_.source_Tensor", &SetTensor);
    library.impl("convolution_overrideable", &Convolve);
    library.impl("record_stream", &RecordStream);
    library.impl("as_strided", &at::native::as_strided_tensorimpl);
    library.impl("view", &at::native::view);
    library.impl("_reshape_alias", &at::native::_reshape_alias);
    library.impl("unfold", &at::native::unfold);
    library.impl("view_as_real", &at::native::view_as_real);
    library.impl("view_as_complex", &at::native::view_as_complex);
}

TORCH_LIBRARY_IMPL(_, PrivateUse1, library) { library.fallback(torch::CppFunction::makeFromBoxedFunction<&RunOnHost>()); }

// The functions that the Python package calls.
TORCH_LIBRARY(omni_npu, library) {
    RegisterDevice();
    library.def("get_device", [] { return int64_t{GetCurrentDevice()}; });
    library.def("get_device_count", [] { return int64_t{GuardImplementation().deviceCount()}; });
    library.def("set_device", [](int64_t index) {
        TORCH_CHECK_VALUE(index == static_cast<c10::DeviceIndex>(index), "There is no device ", index);
        SetDevice(static_cast<c10::DeviceIndex>(index));
        default_device = thread_device;
    });
    library.def("prepare_launch", [] { c10_npu::getCurrentNPUStream(); });
    library.def("synchronize", [] { Synchronize(); });
    library.def("get_format", &at_npu::native::get_npu_format);
    library.def("get_storage_sizes", &at_npu::native::get_npu_storage_sizes);
    library.def("cast_format", &at_npu::native::npu_format_cast);
}
}  // namespace omni_npu
