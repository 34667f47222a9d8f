// Registers the table's operators with PyTorch.

#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/core/DeviceGuard.h>
#include <torch/csrc/autograd/autograd_not_implemented_fallback.h>
#include <torch/library.h>

#include "launch.h"

namespace omni {
namespace {
// In the order of `Operator::schemas`.
enum SchemaVariant { kDefault, kOut, kWorkspace, kInfer };

class BoxedKernel final : public c10::OperatorKernel {
public:
    BoxedKernel(const OperatorSpec &op, SchemaVariant variant, bool is_meta)
        : op_(op), variant_(variant), is_meta_(is_meta) {}

    void operator()(const c10::OperatorHandle &handle, c10::DispatchKeySet, torch::jit::Stack *stack) const {
        const size_t argument_count = handle.schema().arguments().size();
        const std::vector<at::Tensor> results = Run(torch::jit::last(*stack, argument_count));
        torch::jit::drop(*stack, argument_count);
        stack->insert(stack->end(), results.begin(), results.end());
    }

private:
    std::vector<at::Tensor> Run(c10::ArrayRef<c10::IValue> arguments) const {
        OperatorCall call(op_, arguments, is_meta_ ? nullptr : Device::GetPrivateFormat);
        std::vector<at::Tensor> results;
        at::Tensor workspace;
        if (variant_ != kOut) {
            results = call.AllocateOutputs();
        } else {
            call.UseOutputs(arguments.slice(op_.shared_argument_count));
            if (!arguments.back().isNone()) call.CheckDevice("workspace", workspace = arguments.back().toTensor());
        }
        if (variant_ == kDefault || variant_ == kOut) DeclareWrites(call);
        if (is_meta_ || variant_ == kInfer) return results;
        if (op_.function.empty()) {
            if (variant_ == kWorkspace) return {at::empty({0}, at::TensorOptions(*call.device).dtype(at::kByte))};
            LaunchPythonOperator(call);
            return results;
        }
        AclnnLaunch launch(call);
        if (variant_ == kWorkspace) return {launch.AllocateWorkspace()};
        launch.Run(workspace.defined() ? workspace : launch.AllocateWorkspace());
        return results;
    }

    // Calls the operator that `python_operators.py` defines, with the arguments of `.out`.
    void LaunchPythonOperator(const OperatorCall &call) const {
        const c10::DeviceGuard guard(*call.device);
        torch::jit::Stack stack = call.arguments.slice(0, op_.shared_argument_count).vec();
        for (size_t index = op_.input_count; index < op_.tensors.size(); ++index) {
            stack.push_back(call.tensors[index].empty() ? c10::IValue() : call.tensors[index][0]);
        }
        stack.emplace_back();
        const std::string name = GetTable().name_space + "::_" + op_.name + "_launch";
        c10::Dispatcher::singleton().findSchemaOrThrow(name.c_str(), "").callBoxed(stack);
    }

    // Autograd cannot see a change to a tensor that is not returned. Bump the version so that it detects stale saved
    // tensors, and reject in-place writes when an argument requires a gradient.
    void DeclareWrites(const OperatorCall &call) const {
        const size_t argument_tensor_count = variant_ == kOut ? op_.tensors.size() : op_.input_count;
        bool needs_gradient = false, has_writes = false;
        for (size_t index = 0; index < argument_tensor_count; ++index) {
            for (const at::Tensor &tensor : call.tensors[index]) {
                needs_gradient |= tensor.requires_grad() && c10::GradMode::is_enabled();
                has_writes |= op_.tensors[index].is_written;
                if (op_.tensors[index].is_written) tensor.unsafeGetTensorImpl()->bump_version();
            }
        }
        TORCH_CHECK_NOT_IMPLEMENTED(!(needs_gradient && has_writes), op_.name,
                                    " writes in place, which has no gradient; call it under torch.no_grad()");
    }

    const OperatorSpec &op_;
    const SchemaVariant variant_;
    const bool is_meta_;
};

void RegisterVariant(torch::Library &library, const OperatorSpec &op, SchemaVariant variant) {
    const std::string &schema = op.schemas[variant];
    const std::string name = schema.substr(0, schema.find('('));
    const auto register_kernel = [&](c10::DispatchKey key, torch::CppFunction function) {
        library.impl(name.c_str(), torch::dispatch(key, std::move(function)));
    };
    const auto make_kernel = [&](bool is_meta) {
        return torch::CppFunction::makeFromBoxedFunctor(std::make_unique<BoxedKernel>(op, variant, is_meta));
    };
    library.def(schema.c_str(), {at::Tag::pt2_compliant_tag});
    register_kernel(Device::kDispatchKey, make_kernel(false));
    // The workspace size comes from tiling, so that variant has no Meta kernel.
    if (variant != kWorkspace) register_kernel(c10::DispatchKey::Meta, make_kernel(true));
    // Without this, a backward pass would skip the operator.
    if (variant != kDefault || !op.has_gradient) {
        register_kernel(c10::DispatchKey::Autograd, torch::autograd::autogradNotImplementedFallback());
    }
}
}  // namespace
}  // namespace omni

// Returns null on success, or an error message.
extern "C" __attribute__((visibility("default"))) const char *omni_register(const char *vendor, const char *emulator) {
    static std::string failure;
    try {
        omni::directories = {vendor, emulator};
        const omni::OperatorTable &table = omni::GetTable();
        const auto uses_aclnn = [](const omni::OperatorSpec &op) { return !op.function.empty(); };
        if (std::any_of(table.operators.begin(), table.operators.end(), uses_aclnn)) omni::Device::Open();
        // Never destroyed: the operators stay registered until the process exits.
        auto *library =
            new torch::Library(torch::Library::FRAGMENT, table.name_space, std::nullopt, __FILE__, __LINE__);
        for (const omni::OperatorSpec &op : table.operators) {
            for (omni::SchemaVariant variant : {omni::kDefault, omni::kOut, omni::kWorkspace, omni::kInfer}) {
                omni::RegisterVariant(*library, op, variant);
            }
        }
        return nullptr;
    } catch (const c10::Error &error) {
        failure = error.what_without_backtrace();
    } catch (const std::exception &error) {
        failure = error.what();
    }
    return failure.c_str();
}
