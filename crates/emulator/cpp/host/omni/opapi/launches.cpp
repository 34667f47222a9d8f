// Launches the package's own kernels for hand-written code.

#include "launch_list.h"

namespace omni {
namespace {
using LaunchValues = std::vector<LaunchValue>;

// Copies of a step's arguments, which hand-written code may change or destroy after it has added the step.
struct StepArguments {
    std::vector<Argument> arguments;
    std::vector<BoundTensor *> tensors;

    void AddValue(const LaunchValue &value, aclOpExecutor *executor) {
        arguments.push_back(CopyValue(value, executor));
    }

    void UpdateAddresses() const {
        for (BoundTensor *tensor : tensors) tensor->view.data = tensor->get_address();
    }

private:
    // As on CANN, a kernel reads a strided tensor as if it were contiguous.
    const aclTensor *CopyTensor(const aclTensor *tensor, aclOpExecutor *executor) {
        if (tensor == nullptr) return nullptr;
        tensors.push_back(LaunchList::GetOrCreate(executor).BindTensor(tensor));
        aclTensor &view = tensors.back()->view;
        if (!view.has_explicit_strides) view.SetViewShape(view.GetViewShape());
        return &view;
    }

    Argument CopyValue(const LaunchValue &value, aclOpExecutor *executor) {
        if (value.scalar)
            return CopyTensor(executor->ConvertToTensor(value.scalar, value.scalar->GetDataType()), executor);
        if (value.pointer == nullptr) return value;
        LaunchList &list = LaunchList::GetOrCreate(executor);
        const auto copy_object = [&list](auto *object) { return list.TakeOwnership(new auto(*object)); };
        switch (value.kind) {
            case Argument::kTensor: return CopyTensor(static_cast<const aclTensor *>(value.pointer), executor);
            case Argument::kTensors: {
                aclTensorList *copy = copy_object(static_cast<const aclTensorList *>(value.pointer));
                for (const aclTensor *&tensor : copy->values) tensor = CopyTensor(tensor, executor);
                return copy;
            }
            case Argument::kInts: return copy_object(static_cast<const aclIntArray *>(value.pointer));
            case Argument::kFloats: return copy_object(static_cast<const aclFloatArray *>(value.pointer));
            case Argument::kBools: return copy_object(static_cast<const aclBoolArray *>(value.pointer));
            default: return list.TakeOwnership(new std::string(static_cast<const char *>(value.pointer)))->c_str();
        }
    }
};

LaunchValues GetValues(LaunchGroups groups, LaunchGroup::Role role) {
    for (const LaunchGroup &group : groups) {
        if (group.role == role) return group.values;
    }
    return {};
}

// Null, after `RejectCall`, if the launch is not emulated.
const KernelEntry *FindKernel(const std::string &op_type, bool is_aicpu, LaunchGroups groups) {
    for (const LaunchGroup &group : groups) {
        if (group.role == LaunchGroup::kWorkspaces) return RejectCall("`OP_WORKSPACE` of " + op_type), nullptr;
        if (group.role == LaunchGroup::kOutputShapes) return RejectCall("`OP_OUTSHAPE` of " + op_type), nullptr;
    }
    const std::string description = (is_aicpu ? "the AI CPU operator `" : "the operator `") + op_type + "`, ";
    for (const KernelEntry *entry = kKernelEntries; entry->op_type; entry++) {
        if (entry->op_type != op_type || (entry->signature == nullptr) != is_aicpu) continue;
        return entry->error ? (RejectCall(description + "which " + entry->error + ","), nullptr) : entry;
    }
    return RejectCall(description + "which is not in the package,"), nullptr;
}

// The values in the order of the generated function's parameters. Those that the caller omitted are absent.
LaunchValues OrderValues(const KernelEntry &entry, LaunchGroups groups) {
    const LaunchValues inputs = GetValues(groups, LaunchGroup::kInputs),
                       outputs = GetValues(groups, LaunchGroup::kOutputs);
    const LaunchValues attributes = GetValues(groups, LaunchGroup::kAttributes);
    const auto get_value = [](const LaunchValues &values, size_t index) {
        return index < values.size() ? values[index] : LaunchValue(nullptr);
    };
    const auto get_storage = [](const LaunchValue &value) -> const void * {
        const bool is_tensor = value.kind == Argument::kTensor && value.pointer;
        return is_tensor ? static_cast<const aclTensor *>(value.pointer)->GetStorage() : nullptr;
    };
    LaunchValues values;
    size_t attribute_count = 0;
    for (const KernelParameter *parameter = entry.parameters; parameter->kind; parameter++) {
        const char kind = parameter->kind;
        values.push_back(get_value(kind == 'i' ? inputs : kind == 'a' ? attributes : outputs, parameter->index));
        attribute_count += kind == 'a';
        const void *output_storage = get_storage(get_value(outputs, parameter->in_place_output));
        if (output_storage && output_storage != get_storage(values.back())) {
            RejectCall(std::string("an in-place output of ") + entry.op_type + " that differs from its input");
        }
    }
    if (attributes.size() > attribute_count) {
        RejectCall(std::string("an attribute that the definition of ") + entry.op_type + " lacks");
    }
    return values;
}

// Sets the shape of each of `outputs` from the JSON of `InferredOutput`s, one for each tensor or absent output.
void ApplyInferredShapes(const std::string &json, const LaunchValues &outputs) {
    std::vector<const aclTensor *> tensors;
    for (const LaunchValue &output : outputs) {
        const auto *list =
            static_cast<const aclTensorList *>(output.kind == Argument::kTensors ? output.pointer : nullptr);
        if (list) tensors.insert(tensors.end(), list->values.begin(), list->values.end());
        else tensors.push_back(static_cast<const aclTensor *>(output.pointer));
    }
    const std::string key = "\"shape\":";
    size_t position = 0;
    for (const aclTensor *tensor : tensors) {
        position = json.find(key, position);
        if (position == std::string::npos) return RejectCall("`INFER_SHAPE` without an inference function");
        const char *next = json.c_str() + (position += key.size());
        if (tensor == nullptr) continue;
        if (*next != '[') return RejectCall("`INFER_SHAPE` without an inference function");
        op::Shape shape;
        while (*next != ']' && next[1] != ']') shape.AppendDim(strtoll(next + 1, const_cast<char **>(&next), 10));
        const_cast<aclTensor *>(tensor)->SetViewShape(shape);
        tensor->SetOriginalShape(shape);
        tensor->SetStorageShape(shape);
    }
}
}  // namespace

aclnnStatus AddKernelLaunch(const char *op_type, aclOpExecutor *executor, LaunchGroups groups) {
    const KernelEntry *entry = FindKernel(op_type, false, groups);
    if (entry == nullptr) return ACLNN_ERR_INNER_FIND_KERNEL_ERROR;
    StepArguments step;
    for (const LaunchValue &value : OrderValues(*entry, groups)) step.AddValue(value, executor);
    uint64_t workspace_size = 0;
    aclOpExecutor *kernel = nullptr;
    const int status = omniEmulatorPrepare(op_type, entry->signature, step.arguments.data(), step.arguments.size(),
                                           &workspace_size, &kernel);
    // Hand-written code replaces the status, and often ignores it.
    if (status != OK) return AbortCall(status), status;
    LaunchList &list = LaunchList::GetOrCreate(executor);
    list.TakeOwnership(kernel)->repeatable = true;
    executor->workspace_size = std::max(executor->workspace_size, workspace_size);
    list.AddStep([step, kernel](void *workspace, uint64_t size, aclrtStream stream) {
        step.UpdateAddresses();
        for (ExecutorState::Tensor &tensor : kernel->tensors) tensor.data = tensor.handle->data;
        return omniEmulatorLaunch(kernel->op_type.c_str(), workspace, size, kernel, stream);
    });
    return OK;
}

aclnnStatus InferOutputShapes(const char *op_type, LaunchGroups groups) {
    const KernelEntry *entry = FindKernel(op_type, false, groups);
    if (entry == nullptr) return ACLNN_ERR_INNER_INFERSHAPE_ERROR;
    aclOpExecutor call;
    StepArguments step;
    for (const LaunchValue &value : OrderValues(*entry, groups)) step.AddValue(value, &call);
    ExecutorState slots;
    call.op_type = op_type;
    call.call = std::string("{\"signature\":") + entry->signature + "," +
                SerializeArguments(step.arguments.data(), step.arguments.size(), slots) + "}";
    const char *json = omniEmulatorInferOutputs(&call);
    if (json == nullptr) return AbortCall(ACLNN_ERR_INNER_INFERSHAPE_ERROR), ACLNN_ERR_INNER_INFERSHAPE_ERROR;
    return ApplyInferredShapes(json, GetValues(groups, LaunchGroup::kOutputs)), OK;
}

aclnnStatus AddAicpuLaunch(const char *op_type, const op::internal::AicpuTaskSpace &space, aclOpExecutor *executor,
                           const std::vector<std::string> &attribute_names, LaunchGroups groups) {
    if (FindKernel(op_type, true, groups) == nullptr) return ACLNN_ERR_INNER_FIND_KERNEL_ERROR;
    if (space.computes_shapes) return RejectCall("an output whose shape the kernel decides"), ACLNN_ERR_INNER;
    const LaunchValues inputs = GetValues(groups, LaunchGroup::kInputs),
                       outputs = GetValues(groups, LaunchGroup::kOutputs);
    const LaunchValues attributes = GetValues(groups, LaunchGroup::kAttributes);
    CHECK_COND(attributes.size() == attribute_names.size(), ACLNN_ERR_INNER, "%s has %zu attributes and %zu names",
               op_type, attributes.size(), attribute_names.size());
    StepArguments step;
    for (const LaunchValues *tensors : {&inputs, &outputs}) {
        for (LaunchValue value : *tensors) {
            const auto *array = static_cast<const aclIntArray *>(value.pointer);
            step.AddValue(value.kind == Argument::kInts ? executor->ConvertToTensor(array, ge::DT_INT64) : value,
                          executor);
        }
    }
    std::string names;
    for (size_t index = 0; index < attributes.size(); index++) {
        step.AddValue(attributes[index], executor);
        names.append(index ? "," : "").append(QuoteJson(attribute_names[index].c_str()));
    }
    const std::string header = "{\"aicpu\":{\"op_type\":" + QuoteJson(op_type) + ",\"input_count\":" +
                               std::to_string(inputs.size()) + ",\"attribute_names\":[" + names + "],";
    const std::string description = std::string("The AI CPU kernel of ") + op_type;
    LaunchList::GetOrCreate(executor).AddStep([step, header, description](void *, uint64_t, aclrtStream stream) {
        step.UpdateAddresses();
        ExecutorState slots;
        const std::string arguments = SerializeArguments(step.arguments.data(), step.arguments.size(), slots);
        return SubmitKernel(header + arguments + "}}", description, stream);
    });
    return OK;
}
}  // namespace omni
