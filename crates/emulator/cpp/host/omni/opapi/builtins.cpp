// The built-in operators that only move or convert elements. They are weak, so that a package's own definition wins.

#include "builtins.h"

#include "launch_list.h"

#define OMNI_BUILTIN __attribute__((weak)) const aclTensor *
#define OMNI_REQUIRE(condition, ...) CHECK_COND(condition, nullptr, __VA_ARGS__)
#define OMNI_REQUIRE_ARGUMENTS(condition) OMNI_REQUIRE(condition, "an argument of `l0op::%s` is null", __func__)

namespace omni {
namespace {
// A host copy of the device memory that a view covers.
struct HostSpan {
    int64_t element_bytes, first_index = 0, last_index = 0;
    char *device_address;
    std::vector<char> bytes;

    explicit HostSpan(const BoundTensor &tensor) : element_bytes(op::TypeSize(tensor.view.GetDataType())) {
        const aclTensor &view = tensor.view;
        for (size_t axis = 0; axis < view.dims.rank; axis++) {
            (view.strides[axis] < 0 ? first_index : last_index) += view.strides[axis] * (view.dims.values[axis] - 1);
        }
        device_address = static_cast<char *>(tensor.get_address()) + (view.offset + first_index) * element_bytes;
        bytes.resize((last_index - first_index + 1) * element_bytes);
    }
    int Download() {
        return aclrtMemcpy(bytes.data(), bytes.size(), device_address, bytes.size(), ACL_MEMCPY_DEVICE_TO_HOST);
    }
    int Upload() {
        return aclrtMemcpy(device_address, bytes.size(), bytes.data(), bytes.size(), ACL_MEMCPY_HOST_TO_DEVICE);
    }
    char *GetFirstElement() { return bytes.data() - first_index * element_bytes; }
};

void CopyAxis(const aclTensor &source, const char *from, const aclTensor &destination, char *to, size_t axis) {
    const op::DataType source_type = source.GetDataType(), destination_type = destination.GetDataType();
    const int64_t source_bytes = op::TypeSize(source_type), destination_bytes = op::TypeSize(destination_type);
    const bool has_axis = axis < source.dims.rank, is_innermost = axis + 1 >= source.dims.rank;
    const int64_t source_step = has_axis ? source.strides[axis] * source_bytes : 0;
    const int64_t destination_step = has_axis ? destination.strides[axis] * destination_bytes : 0;
    for (int64_t count = has_axis ? source.dims.values[axis] : 1; count > 0; count--) {
        if (!is_innermost) CopyAxis(source, from, destination, to, axis + 1);
        else if (source_type == destination_type) memcpy(to, from, source_bytes);
        else WriteElement(destination_type, ReadElement(source_type, from), to);
        from += source_step, to += destination_step;
    }
}

int CopyDenseBytes(const BoundTensor &source, const BoundTensor &destination) {
    const op::DataType type = source.view.GetDataType();
    const bool is_blocked = op::IsPrivateFormat(source.view.GetStorageFormat());
    const size_t size =
        ge::GetSizeInBytes(is_blocked ? source.view.GetStorageShape().GetShapeSize() : source.view.Size(), type);
    const auto get_start = [type](const BoundTensor &tensor) {
        return static_cast<char *>(tensor.get_address()) + ge::GetSizeInBytes(tensor.view.offset, type);
    };
    return aclrtMemcpy(get_start(destination), size, get_start(source), size, ACL_MEMCPY_DEVICE_TO_DEVICE);
}

// Adds a step that copies the elements of `source` to `destination`, which has the same shape, and returns that.
const aclTensor *AddCopy(const aclTensor *source, const aclTensor *destination, aclOpExecutor *executor) {
    if (source->IsEmpty()) return destination;
    const bool is_converted = source->type != destination->type;
    const bool is_dense = !is_converted && op::IsContiguous(source) && op::IsContiguous(destination);
    if (!is_dense && op::IsPrivateFormat(source->GetStorageFormat())) RejectCall("a conversion of a blocked format");
    if (!is_dense && op::TypeSize(source->GetDataType()) > 16) RejectCall("a view of elements below one byte");
    if (is_converted) {
        // This rejects the dtypes that cannot be converted before the launch.
        ScalarState sample;
        WriteElement(destination->GetDataType(), ReadElement(source->GetDataType(), sample.bytes), sample.bytes);
    }
    LaunchList &list = LaunchList::GetOrCreate(executor);
    list.AddStep(
        [is_dense, from = list.BindTensor(source), to = list.BindTensor(destination)](void *, uint64_t, aclrtStream) {
            if (is_dense) return CopyDenseBytes(*from, *to);
            HostSpan source_span(*from), destination_span(*to);
            if (const int status = source_span.Download()) return status;
            if (const int status = destination_span.Download()) return status;
            CopyAxis(from->view, source_span.GetFirstElement(), to->view, destination_span.GetFirstElement(), 0);
            return destination_span.Upload();
        });
    return destination;
}

const aclTensor *AddContiguousCopy(const aclTensor *source, op::DataType type, aclOpExecutor *executor) {
    const bool is_blocked = op::IsPrivateFormat(source->GetStorageFormat());
    const op::Shape &shape = source->GetViewShape();
    return AddCopy(source, executor->AllocTensor(is_blocked ? source->GetStorageShape() : shape, shape, type,
                                                 source->GetStorageFormat(), source->GetOriginalFormat()), executor);
}

op::Shape ToShape(const aclIntArray *dims) {
    op::Shape shape;
    return op::ToShape(dims->GetData(), dims->Size(), shape), shape;
}

// As on CANN, the operators other than `Contiguous` and `ViewCopy` read a strided tensor as if it were contiguous.
aclTensor *CreateDenseView(const aclTensor *x, aclOpExecutor *executor) {
    aclTensor *view = executor->CreateView(x, x->GetViewShape(), x->offset);
    if (x->has_explicit_strides) view->strides = x->strides;
    if (op::IsPrivateFormat(x->GetStorageFormat())) view->SetStorageShape(x->GetStorageShape());
    return view;
}

const aclTensor *AddBroadcast(const aclTensor *x, const op::Shape &shape, aclOpExecutor *executor) {
    op::Shape broadcast_shape;
    OMNI_REQUIRE(op::BroadcastInferShape(x->GetViewShape(), shape, broadcast_shape) && broadcast_shape == shape,
                 "%s cannot be broadcast to %s", x->ToString().GetString(), op::ToString(shape).GetString());
    aclTensor *view = CreateDenseView(x, executor);
    op::Strides strides(shape.GetDimNum(), 0);
    for (size_t axis = 0; axis < x->dims.rank; axis++) {
        if (x->dims.values[axis] != 1) strides[strides.size() - x->dims.rank + axis] = view->strides[axis];
    }
    view->SetViewShape(shape);
    view->SetViewStrides(strides);
    return AddContiguousCopy(view, x->GetDataType(), executor);
}

const aclTensor *AddFill(const aclTensor *like, int64_t value, aclOpExecutor *executor) {
    aclTensor *element = executor->AllocHostTensor({}, like->GetDataType(), like->GetViewFormat());
    element->SetData(0, value, like->GetDataType());
    return AddBroadcast(element, like->GetViewShape(), executor);
}

// Removes the `axes` of size 1, or inserts them. A negative axis counts from the end of the longer shape.
const aclTensor *ChangeRank(const aclTensor *x, const std::vector<int64_t> &axes, bool inserts,
                            aclOpExecutor *executor) {
    const int64_t rank = x->dims.rank + (inserts ? axes.size() : 0);
    std::set<int64_t> selected_axes;
    for (int64_t axis : axes) {
        OMNI_REQUIRE(axis >= -rank && axis < rank, "the axis %" PRId64 " is outside the rank %" PRId64, axis, rank);
        selected_axes.insert(axis < 0 ? axis + rank : axis);
    }
    op::Shape shape;
    for (int64_t axis = 0, source_axis = 0; axis < rank; axis++) {
        const bool is_selected = selected_axes.count(axis) || (!inserts && axes.empty());
        const int64_t dim = inserts && is_selected ? 1 : x->GetViewShape().GetDim(source_axis++);
        if (inserts || !is_selected || dim != 1) shape.AppendDim(dim);
    }
    return l0op::Reshape(x, shape, executor);
}
}  // namespace
}  // namespace omni

namespace l0op {
OMNI_BUILTIN Contiguous(const aclTensor *x, aclOpExecutor *executor) {
    if (x == nullptr) return nullptr;
    if (op::IsPrivateFormat(x->GetStorageFormat())) return x;
    if (op::IsContiguous(x)) return executor->CreateView(x, x->GetViewShape(), x->offset);
    return omni::AddContiguousCopy(x, x->GetDataType(), executor);
}

OMNI_BUILTIN ViewCopy(const aclTensor *x, const aclTensor *y, aclOpExecutor *executor) {
    OMNI_REQUIRE_ARGUMENTS(x && y);
    OMNI_REQUIRE(x->type == y->type && x->Size() == y->Size(), "`l0op::ViewCopy` cannot copy %s to %s",
                 x->ToString().GetString(), y->ToString().GetString());
    if (x->GetViewShape() != y->GetViewShape()) x = Reshape(Contiguous(x, executor), y->GetViewShape(), executor);
    const bool is_same_view = x->GetStorage() == y->GetStorage() && x->offset == y->offset && x->strides == y->strides;
    return is_same_view ? y : omni::AddCopy(x, y, executor);
}

OMNI_BUILTIN Cast(const aclTensor *x, op::DataType type, aclOpExecutor *executor) {
    OMNI_REQUIRE_ARGUMENTS(x);
    return x->GetDataType() == type ? x : omni::AddContiguousCopy(omni::CreateDenseView(x, executor), type, executor);
}

OMNI_BUILTIN Reshape(const aclTensor *x, const op::Shape &shape, aclOpExecutor *executor) {
    OMNI_REQUIRE_ARGUMENTS(x);
    op::Shape resolved_shape = shape;
    for (size_t axis = 0; axis < shape.GetDimNum(); axis++) {
        if (shape[axis] == -1) resolved_shape[axis] = shape.GetShapeSize() < 0 ? x->Size() / -shape.GetShapeSize() : 0;
    }
    OMNI_REQUIRE(resolved_shape.GetShapeSize() == x->Size(), "`l0op::Reshape` cannot reshape %s to %s",
                 x->ToString().GetString(), op::ToString(shape).GetString());
    return executor->CreateView(x, resolved_shape, x->offset);
}

OMNI_BUILTIN Reshape(const aclTensor *x, const aclIntArray *shape, aclOpExecutor *executor) {
    OMNI_REQUIRE_ARGUMENTS(shape);
    return Reshape(x, omni::ToShape(shape), executor);
}

OMNI_BUILTIN Transpose(const aclTensor *x, const aclIntArray *axes, aclOpExecutor *executor) {
    OMNI_REQUIRE_ARGUMENTS(x && axes);
    const int64_t rank = x->dims.rank;
    aclTensor *view = omni::CreateDenseView(x, executor);
    const omni::Int64Vector strides = view->strides;
    std::set<int64_t> used_axes;
    for (int64_t index = 0; index < rank && index < static_cast<int64_t>(axes->Size()); index++) {
        const int64_t axis = (*axes)[index] + ((*axes)[index] < 0 ? rank : 0);
        if (axis < 0 || axis >= rank) break;
        used_axes.insert(axis);
        view->dims.values[index] = x->dims.values[axis];
        view->strides[index] = strides[axis];
    }
    OMNI_REQUIRE(used_axes.size() == x->dims.rank && axes->Size() == x->dims.rank,
                 "`l0op::Transpose`: %s is no permutation of the axes of %s",
                 op::ToString(omni::ToShape(axes)).GetString(), x->ToString().GetString());
    return omni::AddContiguousCopy(view, x->GetDataType(), executor);
}

OMNI_BUILTIN Slice(const aclTensor *x, const aclIntArray *offsets, const aclIntArray *sizes, aclOpExecutor *executor) {
    OMNI_REQUIRE_ARGUMENTS(x && offsets && sizes);
    OMNI_REQUIRE(offsets->Size() == x->dims.rank && sizes->Size() == x->dims.rank,
                 "`l0op::Slice` needs an offset and a size for each axis of %s", x->ToString().GetString());
    aclTensor *view = omni::CreateDenseView(x, executor);
    for (size_t axis = 0; axis < x->dims.rank; axis++) {
        const int64_t offset = (*offsets)[axis], dim = x->dims.values[axis];
        const int64_t size = (*sizes)[axis] == -1 ? dim - offset : (*sizes)[axis];
        OMNI_REQUIRE(offset >= 0 && size >= 0 && size <= dim - offset, "`l0op::Slice` exceeds axis %zu of %s", axis,
                     x->ToString().GetString());
        view->dims.values[axis] = size;
        view->offset += offset * view->strides[axis];
    }
    return omni::AddContiguousCopy(view, x->GetDataType(), executor);
}

OMNI_BUILTIN ReFormat(const aclTensor *x, const op::Format &format, aclOpExecutor *executor) {
    OMNI_REQUIRE_ARGUMENTS(x);
    aclTensor *result = executor ? executor->CreateView(x, x->GetViewShape(), x->offset) : const_cast<aclTensor *>(x);
    result->SetViewFormat(format);
    result->SetOriginalFormat(format);
    result->SetStorageFormat(format);
    return result;
}

#define OMNI_RANK_CHANGE(Name, inserts)                                                         \
    OMNI_BUILTIN Name(const aclTensor *x, const aclIntArray *axes, aclOpExecutor *executor) {   \
        OMNI_REQUIRE_ARGUMENTS(x && axes);                                                      \
        return omni::ChangeRank(x, axes->values, inserts, executor);                            \
    }                                                                                           \
    OMNI_BUILTIN Name(const aclTensor *x, int64_t axis, aclOpExecutor *executor) {              \
        return Name(x, executor->AllocIntArray(&axis, 1), executor);                            \
    }
OMNI_RANK_CHANGE(SqueezeNd, false) OMNI_RANK_CHANGE(UnsqueezeNd, true)
#undef OMNI_RANK_CHANGE

OMNI_BUILTIN BroadcastTo(const aclTensor *x, const aclIntArray *shape, aclOpExecutor *executor) {
    OMNI_REQUIRE_ARGUMENTS(x && shape);
    return omni::AddBroadcast(x, omni::ToShape(shape), executor);
}

OMNI_BUILTIN Fill(const aclTensor *, const aclTensor *value, const aclIntArray *shape, aclOpExecutor *executor) {
    OMNI_REQUIRE_ARGUMENTS(value);
    return BroadcastTo(Reshape(value, op::Shape(), executor), shape, executor);
}

OMNI_BUILTIN ZerosLike(const aclTensor *x, aclOpExecutor *executor) {
    OMNI_REQUIRE_ARGUMENTS(x);
    return omni::AddFill(x, 0, executor);
}

OMNI_BUILTIN OnesLike(const aclTensor *x, aclOpExecutor *executor) {
    OMNI_REQUIRE_ARGUMENTS(x);
    return omni::AddFill(x, 1, executor);
}

OMNI_BUILTIN TensorMove(const aclTensor *x, const aclTensor *y, aclOpExecutor *executor) {
    return ViewCopy(x, y, executor);
}
}  // namespace l0op

const aclTensor *op::CopyToNpu(const aclTensor *tensor, aclOpExecutor *executor) {
    return tensor ? omni::AddContiguousCopy(tensor, tensor->GetDataType(), executor) : nullptr;
}

aclnnStatus op::CopyNpuToNpu(const aclTensor *source, const aclTensor *destination, aclOpExecutor *executor) {
    return l0op::ViewCopy(source, destination, executor) ? ACLNN_SUCCESS : ACLNN_ERR_INNER;
}
