// Allocates device tensors, and copies their storage to and from the host in each memory format.
#pragma once

#include <ATen/EmptyTensor.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/empty.h>

#include "device.h"

namespace omni_npu {
using at_npu::native::FormatHelper;
using torch_npu::NPUBridge;
using torch_npu::NPUStorageDesc;
using Sizes = std::vector<int64_t>;

// A tiled format, as operations on the dense tensor: pad it, split its axes, then permute them.
struct TiledLayout {
    Sizes dense_sizes, padded_sizes, split_sizes, axis_order, storage_sizes;

    TiledLayout(aclFormat format, c10::IntArrayRef sizes, size_t element_bytes) : dense_sizes(sizes.vec()) {
        const int64_t block_length = element_bytes == 1 ? 32 : 16, rank = static_cast<int64_t>(sizes.size());
        std::map<int64_t, int64_t> block_lengths;
        if (format == ACL_FORMAT_FRACTAL_NZ && rank >= 2) {
            block_lengths = {{rank - 2, 16}, {rank - 1, block_length}};
            for (int64_t axis = 0; axis < rank - 2; ++axis) axis_order.push_back(axis);
            axis_order.insert(axis_order.end(), {rank, rank - 2, rank - 1, rank + 1});
        } else if (format == ACL_FORMAT_NC1HWC0 && rank == 4) {
            block_lengths = {{1, block_length}};
            axis_order = {0, 1, 3, 4, 2};
        } else if (format == ACL_FORMAT_NDC1HWC0 && rank == 5) {
            block_lengths = {{1, block_length}};
            axis_order = {0, 3, 1, 4, 5, 2};
        } else {
            TORCH_CHECK_NOT_IMPLEMENTED(false, "The format ", int{format}, " is not emulated for the shape ", sizes);
        }
        for (int64_t axis = 0; axis < rank; ++axis) {
            const int64_t length = block_lengths.count(axis) ? block_lengths[axis] : 1;
            split_sizes.push_back((sizes[axis] + length - 1) / length);
            padded_sizes.push_back(split_sizes.back() * length);
            if (block_lengths.count(axis)) split_sizes.push_back(length);
        }
        for (int64_t axis : axis_order) storage_sizes.push_back(split_sizes[axis]);
    }

    at::Tensor Pack(const at::Tensor &dense) const {
        Sizes padding;
        for (size_t axis = dense_sizes.size(); axis-- > 0;) {
            padding.insert(padding.end(), {0, padded_sizes[axis] - dense_sizes[axis]});
        }
        return at::constant_pad_nd(dense, padding).reshape(split_sizes).permute(axis_order).contiguous();
    }

    at::Tensor Unpack(const at::Tensor &tiled) const {
        Sizes inverse_order(axis_order.size());
        for (size_t index = 0; index < axis_order.size(); ++index) inverse_order[axis_order[index]] = index;
        at::Tensor dense = tiled.permute(inverse_order).reshape(padded_sizes);
        for (size_t axis = 0; axis < dense_sizes.size(); ++axis) dense = dense.narrow(axis, 0, dense_sizes[axis]);
        return dense.clone(at::MemoryFormat::Contiguous);
    }
};

// The format that torch_npu gives a dense tensor.
aclFormat GetBaseFormat(size_t rank) {
    return rank == 4 ? ACL_FORMAT_NCHW : rank == 5 ? ACL_FORMAT_NCDHW : ACL_FORMAT_ND;
}

// `layout` is a meta tensor with the sizes, strides and dtype of the result.
at::Tensor AllocateTensor(const at::TensorBase &layout, c10::optional<at::Device> device, aclFormat format) {
    const c10::OptionalDeviceGuard guard(device);
    NPUStorageDesc description;
    description.base_sizes_ = description.storage_sizes_ = layout.sizes();
    description.base_strides_ = layout.strides();
    description.origin_format_ = GetBaseFormat(layout.dim());
    description.npu_format_ = format;
    description.data_type_ = layout.dtype();
    int64_t size_bytes = layout.storage().nbytes();
    if (!FormatHelper::IsBaseFormatType(format)) {
        description.storage_sizes_ = TiledLayout(format, layout.sizes(), layout.itemsize()).storage_sizes;
        size_bytes = c10::multiply_integers(description.storage_sizes_) * layout.itemsize();
    }
    at::Tensor tensor = at::detail::make_tensor<c10::TensorImpl>(
        c10::Storage(CreateStorage({}, size_bytes, {}, allocator, true)),
        c10::DispatchKeySet(c10::DispatchKey::PrivateUse1), layout.dtype());
    tensor.unsafeGetTensorImpl()->set_sizes_and_strides(layout.sizes(), layout.strides());
    NPUBridge::GetNpuStorageImplDesc(tensor) = description;
    return tensor;
}

// A host copy of the part of a device tensor's storage that holds its elements.
class HostCopy {
public:
    // Unless `needs_values`, the caller must overwrite every element of `view`.
    HostCopy(const at::Tensor &tensor, bool needs_values) : guard_(tensor.device()) {
        Synchronize();
        const NPUStorageDesc &description = NPUBridge::GetNpuStorageImplDesc(tensor);
        const at::TensorOptions options(tensor.dtype());
        if (FormatHelper::IsBaseFormatType(description.npu_format_)) {
            const size_t element_count = at::detail::computeStorageNbytes(tensor.sizes(), tensor.strides(), 1);
            address_ = const_cast<void *>(tensor.const_data_ptr());
            buffer_ = at::empty({static_cast<int64_t>(element_count)}, options);
            if (needs_values || !tensor.is_non_overlapping_and_dense()) Download(buffer_);
            view = buffer_.as_strided(tensor.sizes(), tensor.strides());
            return;
        }
        TORCH_CHECK_NOT_IMPLEMENTED(description.data_type_ == tensor.dtype(), "A ", tensor.dtype(), " view of a ",
                                    description.data_type_, " tensor in a tiled format cannot be copied");
        layout_.emplace(description.npu_format_, description.base_sizes_, tensor.itemsize());
        address_ = const_cast<void *>(tensor.storage().data());
        buffer_ = layout_->Unpack(Download(at::empty(layout_->storage_sizes, options)));
        view = buffer_.as_strided(tensor.sizes(), tensor.strides(), tensor.storage_offset());
    }

    void Upload() const {
        const at::Tensor stored = layout_ ? layout_->Pack(buffer_) : buffer_;
        NPU_CHECK_ERROR(aclrtMemcpy(address_, stored.nbytes(), stored.const_data_ptr(), stored.nbytes(),
                                    ACL_MEMCPY_HOST_TO_DEVICE));
    }

    at::Tensor view;

private:
    at::Tensor Download(const at::Tensor &stored) const {
        NPU_CHECK_ERROR(
            aclrtMemcpy(stored.data_ptr(), stored.nbytes(), address_, stored.nbytes(), ACL_MEMCPY_DEVICE_TO_HOST));
        return stored;
    }

    c10::DeviceGuard guard_;
    void *address_ = nullptr;
    at::Tensor buffer_;
    std::optional<TiledLayout> layout_;
};
}  // namespace omni_npu

namespace at_npu::native {
int64_t get_npu_format(const at::Tensor &tensor) {
    return torch_npu::NPUBridge::GetNpuStorageImplDesc(tensor).npu_format_;
}

std::vector<int64_t> get_npu_storage_sizes(const at::Tensor &tensor) {
    return c10::IntArrayRef(torch_npu::NPUBridge::GetNpuStorageImplDesc(tensor).storage_sizes_).vec();
}

at::Tensor empty_with_format(c10::IntArrayRef sizes, const c10::TensorOptions &options, int64_t format, bool) {
    const at::TensorBase layout = at::detail::empty_meta(sizes, c10::typeMetaToScalarType(options.dtype()));
    return omni_npu::AllocateTensor(layout, options.device(), static_cast<aclFormat>(format));
}

at::Tensor npu_format_cast(const at::Tensor &tensor, int64_t format) {
    if (get_npu_format(tensor) == format) return tensor;
    return empty_with_format(tensor.sizes(), tensor.options(), format).copy_(tensor);
}
}  // namespace at_npu::native
