// One call of an operator: its arguments checked against the manifest, and its outputs.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>
#include <ATen/ops/empty.h>

#include <algorithm>
#include <numeric>

#include "shapes.h"

namespace omni {
// Maps AscendCL dtype codes to PyTorch dtypes.
inline const std::map<int, at::ScalarType> kDtypes = {
    {0, at::kFloat},   {1, at::kHalf},          {2, at::kChar},      {3, at::kInt},          {4, at::kByte},
    {6, at::kShort},   {7, at::kUInt16},        {8, at::kUInt32},    {9, at::kLong},         {10, at::kUInt64},
    {11, at::kDouble}, {12, at::kBool},         {16, at::kComplexFloat},                     {27, at::kBFloat16},
    {33, at::kComplexHalf},                     {35, at::kFloat8_e5m2},                      {36, at::kFloat8_e4m3fn},
};

// Returns a tensor's format code unless it is a plain dense format. The implementation is device-specific.
using PrivateFormatGetter = std::optional<int> (*)(const at::Tensor &);

inline bool IsPlainFormat(int format) {
    constexpr int kPlainFormats[] = {0, 1, 2, 16, 27, 30, 35, 47};
    return std::count(std::begin(kPlainFormats), std::end(kPlainFormats), format) > 0;
}

class OperatorCall {
public:
    OperatorCall(const OperatorSpec &op, c10::ArrayRef<c10::IValue> arguments, PrivateFormatGetter get_private_format)
        : op(op), arguments(arguments), tensors(op.tensors.size()), get_private_format_(get_private_format) {
        std::vector<std::optional<Sizes>> inputs(op.input_count);
        std::vector<size_t> columns(op.tensors.at(0).dtypes.size());
        std::iota(columns.begin(), columns.end(), 0);
        for (size_t index = 0; index < op.input_count; ++index) {
            const TensorSpec &tensor_spec = op.tensors[index];
            const c10::IValue &value = arguments[*tensor_spec.argument];
            if (value.isNone()) continue;
            TORCH_CHECK_NOT_IMPLEMENTED(tensor_spec.unsupported_reason.empty(), op.name, ": ",
                                        tensor_spec.unsupported_reason);
            if (value.isTensor()) {
                tensors[index] = {value.toTensor()};
            } else if (op.arguments[*tensor_spec.argument].kind == ArgumentKind::kTensorList) {
                tensors[index] = value.toTensorVector();
            } else {
                inputs[index] = Sizes{static_cast<int64_t>(value.toListRef().size())};
            }
            for (const at::Tensor &tensor : tensors[index]) {
                CheckDevice(tensor_spec.name, tensor);
                FilterColumns(columns, tensor_spec, tensor);
            }
            // The tensors of a list may differ in size, so only the first is matched.
            if (!tensors[index].empty()) inputs[index] = tensors[index][0].sym_sizes().vec();
        }
        TORCH_CHECK_VALUE(device, op.name, ": no argument is a tensor");
        columns_ = columns;
        shape_solver_.emplace(op, SelectShapeRule(), inputs, GetIntAttributes());
        for (size_t index = 0; index < op.input_count; ++index) {
            if (inputs[index]) shape_solver_->CheckShape(index, *inputs[index]);
        }
        shape_solver_->CheckPreconditions();
    }

    // Allocates and returns the outputs. An optional output that is not requested has no elements.
    std::vector<at::Tensor> AllocateOutputs() {
        std::vector<at::Tensor> results;
        for (size_t index = op.input_count; index < op.tensors.size(); ++index) {
            const TensorSpec &tensor_spec = op.tensors[index];
            const bool is_requested = !tensor_spec.argument || arguments[*tensor_spec.argument].toBool();
            TORCH_CHECK_NOT_IMPLEMENTED(!is_requested || tensor_spec.unsupported_reason.empty(), op.name, ": ",
                                        tensor_spec.unsupported_reason);
            const auto dtype = kDtypes.find(tensor_spec.dtypes[GetColumn()]);
            TORCH_CHECK_TYPE(dtype != kDtypes.end(), op.name, ": PyTorch lacks the dtype of `", tensor_spec.name, "`");
            for (size_t other_column : columns_) {
                TORCH_CHECK_TYPE(!is_requested || tensor_spec.dtypes[other_column] == dtype->first, op.name,
                                 ": the inputs do not determine the dtype of `", tensor_spec.name, "`; call `.out`");
            }
            const at::TensorOptions options = at::TensorOptions(*device).dtype(dtype->second);
            results.push_back(at::empty_symint(is_requested ? shape_solver_->InferShape(index) : Sizes{0}, options));
            if (is_requested) tensors[index] = {results.back()};
        }
        return results;
    }

    // Validates and uses the caller's `outputs` instead of allocating new ones.
    void UseOutputs(c10::ArrayRef<c10::IValue> outputs) {
        for (size_t index = op.input_count; index < op.tensors.size(); ++index) {
            const TensorSpec &tensor_spec = op.tensors[index];
            const c10::IValue &output = outputs[index - op.input_count];
            if (output.isNone()) continue;
            TORCH_CHECK_NOT_IMPLEMENTED(tensor_spec.unsupported_reason.empty(), op.name, ": ",
                                        tensor_spec.unsupported_reason);
            CheckDevice(tensor_spec.name, output.toTensor());
            FilterColumns(columns_, tensor_spec, output.toTensor());
            shape_solver_->CheckShape(index, output.toTensor().sym_sizes());
            tensors[index] = {output.toTensor()};
        }
    }

    void CheckDevice(const std::string &name, const at::Tensor &tensor) {
        if (!device) device = tensor.device();
        TORCH_CHECK_VALUE(tensor.device() == *device, op.name, ": `", name, "` is on ", tensor.device(),
                          " and the preceding arguments are on ", *device);
    }

    // The index of the selected combination of dtypes and formats.
    size_t GetColumn() const { return columns_[0]; }

    const OperatorSpec &op;
    const c10::ArrayRef<c10::IValue> arguments;
    // Indexed like `op.tensors`: empty for an absent tensor or one on the host, and several for a list.
    std::vector<std::vector<at::Tensor>> tensors;
    std::optional<at::Device> device;

private:
    // Removes from `columns` the combinations that do not match the dtype and format of `tensor`.
    void FilterColumns(std::vector<size_t> &columns, const TensorSpec &tensor_spec, const at::Tensor &tensor) const {
        std::vector<size_t> matching_columns;
        std::set<std::string> allowed_values;
        bool has_dtype = false;
        for (size_t column : columns) {
            const auto dtype = kDtypes.find(tensor_spec.dtypes[column]);
            if (dtype == kDtypes.end()) continue;
            allowed_values.insert(FormatDtype(dtype->second));
            if (dtype->second != tensor.scalar_type()) continue;
            has_dtype = true;
            const int format = tensor_spec.formats[column];
            const auto matches_format = [&](std::optional<int> actual_format) {
                return actual_format ? *actual_format == format : IsPlainFormat(format);
            };
            if (get_private_format_ == nullptr || matches_format(get_private_format_(tensor)))
                matching_columns.push_back(column);
        }
        TORCH_CHECK_TYPE(has_dtype, op.name, ": `", tensor_spec.name, "` is ", FormatDtype(tensor.scalar_type()),
                         " and must be ", c10::Join(" or ", allowed_values),
                         columns.size() < tensor_spec.dtypes.size() ? ", to match the preceding arguments" : "");
        TORCH_CHECK_TYPE(!matching_columns.empty(), op.name, ": `", tensor_spec.name,
                         "` is in a memory format that the operator does not support; see torch_npu.npu_format_cast");
        columns = matching_columns;
    }

    static std::string FormatDtype(at::ScalarType dtype) { return c10::str("torch.", c10::getDtypeNames(dtype).first); }

    const ShapeRule &SelectShapeRule() const {
        const auto format_argument = [&](size_t argument) -> std::string {
            const c10::IValue &value = arguments[argument];
            if (value.isBool()) return value.toBool() ? "true" : "false";
            return value.isInt() ? std::to_string(value.toInt()) : value.toStringRef();
        };
        const auto is_satisfied = [&](const auto &condition) {
            return format_argument(condition.first) == condition.second;
        };
        std::set<std::string> allowed_values;
        for (const ShapeRule &rule : op.shape_rules) {
            if (std::all_of(rule.attribute_values.begin(), rule.attribute_values.end(), is_satisfied)) return rule;
            std::vector<std::string> conditions;
            for (const auto &[argument, value] : rule.attribute_values) {
                conditions.push_back("`" + op.arguments[argument].name + "` = " + value);
            }
            allowed_values.insert(c10::Join(" with ", conditions));
        }
        C10_THROW_ERROR(ValueError, c10::str(op.name, ": it supports only ", c10::Join(", or ", allowed_values)));
    }

    std::map<std::string, int64_t> GetIntAttributes() const {
        std::map<std::string, int64_t> values;
        for (size_t index = 0; index < op.shared_argument_count; ++index) {
            if (op.arguments[index].kind == ArgumentKind::kInt)
                values[op.arguments[index].name] = arguments[index].toInt();
        }
        return values;
    }

    const PrivateFormatGetter get_private_format_;
    std::vector<size_t> columns_;
    std::optional<ShapeSolver> shape_solver_;
};
}  // namespace omni
