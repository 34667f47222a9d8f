// The objects that an executor creates, and the calls of hand-written functions.

#include <cxxabi.h>

#include "launch_list.h"

namespace omni {
namespace {
constexpr int kNotEmulatedStatus = 207000;
constexpr int kPoisonByte = 0xff;

// It derives from no standard exception, so that hand-written code does not catch it by type.
struct CallError {
    int status;
    std::string message;
};

thread_local int call_depth = 0;

void EndCall(const CallError &error) {
    if (call_depth > 0) throw error;
    Fail(error.status, error.message);
}

int64_t GetStorageBytes(const aclTensor &tensor) {
    const int64_t count = std::max(tensor.GetStorageShape().GetShapeSize(), tensor.Size());
    return std::max<int64_t>(ge::GetSizeInBytes(count, tensor.GetDataType()), 1);
}
}  // namespace

void AbortCall(int status) {
    if (call_depth > 0) throw CallError{status, ""};
}

void RejectCall(const std::string &feature) { EndCall({kNotEmulatedStatus, feature + " is not emulated"}); }

// Each function that no source of the package defines calls this.
void RejectSymbol(const char *symbol) {
    const std::unique_ptr<char, void (*)(void *)> demangled(abi::__cxa_demangle(symbol, nullptr, nullptr, nullptr),
                                                            free);
    const std::string name = demangled ? demangled.get() : symbol;
    RejectCall("`" + name.substr(0, name.find('(')) + "`, which no source of the package defines,");
}

int CallHandWritten(int (*call)(const void *), const void *closure) {
    SetCurrentPlatform(op::GetCurrentPlatformInfo().GetPlatformInfos());
    if (call_depth > 0) return call(closure);
    CallError result;
    call_depth++;
    try {
        result.status = call(closure);
    } catch (const CallError &error) {
        result = error;
    } catch (const std::exception &exception) {
        result = {ACLNN_ERR_INNER, std::string("The aclnn function threw an exception: ") + exception.what()};
    }
    call_depth--;
    std::string message = result.message.empty() ? TakeLoggedErrors() : (TakeLoggedErrors(), result.message);
    if (!message.empty() && message.back() == '\n') message.pop_back();
    return result.status == OK || message.empty() ? result.status : Fail(result.status, message);
}

LaunchList &LaunchList::GetOrCreate(aclOpExecutor *executor) {
    if (executor->extension == nullptr) executor->extension = new LaunchList(executor);
    return static_cast<LaunchList &>(*executor->extension);
}

int LaunchList::Run(void *workspace, uint64_t workspace_size, aclrtStream stream) {
    for (const Step &step : steps_) {
        if (const int status = step(workspace, workspace_size, stream)) return status;
    }
    return OK;
}

void *LaunchList::AllocateDeviceMemory(int64_t size_bytes) {
    void *address = nullptr;
    if (const int status = aclrtMalloc(&address, size_bytes, ACL_MEM_MALLOC_HUGE_FIRST)) {
        return EndCall({status, "Cannot allocate " + std::to_string(size_bytes) + " bytes for a tensor"}), nullptr;
    }
    objects_.emplace_back(address, aclrtFree);
    aclrtMemset(address, size_bytes, kPoisonByte, size_bytes);
    return address;
}

BoundTensor *LaunchList::BindTensor(const aclTensor *tensor) {
    aclTensor *root = &tensor->OmniGetRoot();
    BoundTensor *bound = TakeOwnership(new BoundTensor{*tensor, nullptr});
    if (root->is_on_host) {
        const int64_t size_bytes = GetStorageBytes(*root);
        void *address = AllocateDeviceMemory(size_bytes);
        aclrtMemcpy(address, size_bytes, root->data, size_bytes, ACL_MEMCPY_HOST_TO_DEVICE);
        bound->get_address = [address] { return address; };
    } else if (root->is_intermediate) {
        if (root->data == nullptr) root->data = AllocateDeviceMemory(GetStorageBytes(*root));
        bound->get_address = [root] { return root->data; };
    } else {
        executor_->tensors.push_back({root, root->data});
        bound->get_address = [this, slot = executor_->tensors.size() - 1] { return executor_->tensors[slot].data; };
    }
    bound->view.data = bound->get_address();
    return bound;
}

template <class T> static T *GiveTo(aclOpExecutor *executor, T *object) {
    return object ? LaunchList::GetOrCreate(executor).TakeOwnership(object) : nullptr;
}
}  // namespace omni

aclTensor *aclOpExecutor::AllocTensor(const op::Shape &storage_shape, const op::Shape &original_shape,
                                      op::DataType type, op::Format storage_format, op::Format original_format) {
    aclTensor *tensor = omni::GiveTo(this, new aclTensor());
    tensor->is_intermediate = true;
    tensor->SetDataType(type);
    tensor->SetViewShape(original_shape);
    tensor->SetOriginalShape(original_shape);
    tensor->SetStorageShape(storage_shape);
    tensor->SetViewFormat(original_format);
    tensor->SetOriginalFormat(original_format);
    tensor->SetStorageFormat(storage_format);
    return tensor;
}

aclTensor *aclOpExecutor::AllocHostTensor(const op::Shape &shape, op::DataType type, op::Format format) {
    aclTensor *tensor = AllocTensor(shape, type, format);
    tensor->is_on_host = true;
    tensor->data = omni::GiveTo(this, new std::vector<char>(omni::GetStorageBytes(*tensor)))->data();
    return tensor;
}

aclTensor *aclOpExecutor::CreateView(const aclTensor *tensor, const op::Shape &shape, int64_t offset) {
    if (tensor == nullptr) return nullptr;
    aclTensor *view = omni::GiveTo(this, new aclTensor(*tensor));
    view->root = &tensor->OmniGetRoot();
    view->offset = offset;
    view->has_explicit_strides = false;
    view->SetViewShape(shape);
    view->SetOriginalShape(shape);
    view->SetStorageShape(shape);
    return view;
}

aclTensor *aclOpExecutor::CreateView(const aclTensor *tensor, const op::Shape &shape, const op::Shape &storage_shape,
                                     const op::Strides &strides, int64_t offset) {
    aclTensor *view = CreateView(tensor, shape, offset);
    if (view == nullptr) return nullptr;
    view->has_explicit_strides = true;
    view->SetViewStrides(strides);
    view->SetStorageShape(storage_shape);
    return view;
}

#define OMNI_ALLOCATOR(Kind, Values)                                       \
    acl##Kind *aclOpExecutor::Alloc##Kind(Values values, uint64_t count) { \
        return omni::GiveTo(this, aclCreate##Kind(values, count));         \
    }
OMNI_ALLOCATOR(IntArray, const int64_t *)
OMNI_ALLOCATOR(FloatArray, const float *) OMNI_ALLOCATOR(BoolArray, const bool *)
    OMNI_ALLOCATOR(TensorList, const aclTensor *const *) OMNI_ALLOCATOR(ScalarList, const aclScalar *const *)
#undef OMNI_ALLOCATOR

        aclScalar *aclOpExecutor::AllocScalar(const void *value, op::DataType type) {
    return omni::GiveTo(this, aclCreateScalar(const_cast<void *>(value), aclDataType(type)));
}

const aclTensor *aclOpExecutor::ConvertToTensor(const aclScalar *scalar, op::DataType type) {
    if (scalar == nullptr) return nullptr;
    const long double value = scalar->OmniGetValue();
    return AllocHostTensor(&value, 1, type);
}

UniqueExecutor::UniqueExecutor(const char *function_name) : executor_(new aclOpExecutor()) {
    executor_->op_type = function_name;
    const std::string renamed_prefix = "omniHandWritten_";
    if (executor_->op_type.rfind(renamed_prefix, 0) == 0) executor_->op_type.erase(0, renamed_prefix.size());
}

aclnnStatus CommonOpExecutorRun(void *workspace, uint64_t workspace_size, aclOpExecutor *executor, aclrtStream stream) {
    return omniEmulatorLaunch("", workspace, workspace_size, executor, stream);
}
