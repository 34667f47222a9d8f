// The operators of one wheel, as data. The table is generated from the manifests and compiles without PyTorch's
// headers, so the slow compile of the code that reads it depends on no operator.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace omni {
// A size: a number, a name, or a binary operation on two expressions.
struct SizeExpr {
    char operation;  // `n`umber, `v`ariable, or one of + - * / %
    int64_t number;
    std::string name;
    std::vector<SizeExpr> operands;
};

struct ShapeTerm {
    enum Kind { kDim, kGroup, kOnes } kind;
    std::string group;
    SizeExpr size;
};

using ShapeTerms = std::vector<ShapeTerm>;

// A rule that derives the value of `name` from the shape of input `tensor`.
struct DimBinding {
    std::string name;
    size_t tensor;
    ShapeTerms leading_terms, trailing_terms;
    // An expression of `_size`, the dimension after `leading_terms`. If absent, `name` is the group of dimensions
    // between `leading_terms` and `trailing_terms`.
    std::optional<SizeExpr> value;
};

struct ShapePattern {
    std::string text;
    ShapeTerms terms;
};

// `operation` is one of == != < <= > >=
struct SizeComparison {
    SizeExpr left;
    std::string operation;
    SizeExpr right;
};

// A call must meet at least one of `alternatives`.
struct Precondition {
    std::string text;
    std::vector<SizeComparison> alternatives;
};

// The shapes that apply when each (argument index, value) pair of `attribute_values` matches.
struct ShapeRule {
    std::vector<std::pair<size_t, std::string>> attribute_values;
    std::vector<DimBinding> bindings;
    // Indexed by tensor.
    std::vector<std::optional<ShapePattern>> patterns;
};

enum class ArgumentKind { kTensor, kTensorList, kInt, kFloat, kBool, kString, kInts, kFloats, kBools, kScalar };

struct ArgumentSpec {
    std::string name;
    ArgumentKind kind;
};

// An input, or an output that is not one of the inputs.
struct TensorSpec {
    std::string name;
    // The argument index of an input, or of the flag that requests an optional output.
    std::optional<size_t> argument;
    bool is_written;
    // AscendCL codes, one for each combination.
    std::vector<int> dtypes, formats;
    // Why this CANN release does not support the tensor; empty if it does.
    std::string unsupported_reason;
};

// One value that aclnn takes: an argument, or else a result's tensor.
struct AclnnArgument {
    ArgumentKind kind;
    bool is_argument;
    size_t index;
};

union AclnnValue {
    void *pointer;
    int64_t integer;
    double number;
};

struct OperatorSpec {
    std::string name;
    // The default schema, then those of `.out`, `_get_max_workspace` and `_infer_output`.
    std::vector<std::string> schemas;
    bool has_gradient;
    std::vector<ArgumentSpec> arguments;
    // The number of leading arguments that `.out` accepts; the others request optional outputs.
    size_t shared_argument_count;
    // The first `input_count` are inputs.
    std::vector<TensorSpec> tensors;
    size_t input_count;
    std::vector<ShapeRule> shape_rules;
    std::vector<Precondition> preconditions;
    // The aclnn function; empty for a Triton or PyPTO operator.
    std::string function;
    std::vector<AclnnArgument> aclnn_arguments;
    // Calls `<function>GetWorkspaceSize` through a cast to its exact function type.
    int (*prepare)(void *function, const AclnnValue *values, uint64_t *workspace_size, void **executor);
};

struct OperatorTable {
    std::string name_space;
    std::vector<OperatorSpec> operators;
};

const OperatorTable &GetTable();
}  // namespace omni
