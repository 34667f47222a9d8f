// Checks inputs against the manifest's shapes, and infers those of the outputs. Sizes may be symbolic.
#pragma once

#include <c10/core/SymInt.h>
#include <c10/core/SymIntArrayRef.h>

#include <map>
#include <set>

#include "table.h"

namespace omni {
using Sizes = std::vector<c10::SymInt>;

class ShapeSolver {
public:
    // `inputs` has no shape for an absent tensor.
    ShapeSolver(const OperatorSpec &op, const ShapeRule &rule, const std::vector<std::optional<Sizes>> &inputs,
                const std::map<std::string, int64_t> &attributes)
        : op_(op), rule_(rule) {
        for (const auto &[name, value] : attributes) resolved_dims_[name] = {{value}, name};
        for (bool has_progress = true; has_progress;) {
            has_progress = false;
            for (const DimBinding &binding : rule.bindings) {
                if (resolved_dims_.count(binding.name) || !inputs[binding.tensor]) continue;
                if (std::optional<Sizes> value = ReadBinding(binding, *inputs[binding.tensor])) {
                    resolved_dims_[binding.name] = {*value, op.tensors[binding.tensor].name};
                    has_progress = true;
                    break;
                }
            }
        }
    }

    // Throws unless `sizes` match the pattern of `tensor`. Unresolved dimensions are not checked.
    void CheckShape(size_t tensor, c10::SymIntArrayRef sizes) const {
        const std::optional<ShapePattern> &pattern = rule_.patterns[tensor];
        if (!pattern) return;
        const std::optional<Sizes> expected = ExpandTerms(pattern->terms);
        const std::optional<size_t> rank = GetRank(pattern->terms);
        bool is_match = !rank || *rank == sizes.size();
        for (size_t axis = 0; is_match && expected && axis < sizes.size(); ++axis) {
            is_match = sizes[axis].sym_eq((*expected)[axis]).expect_true(__FILE__, __LINE__);
        }
        if (!is_match) ThrowShapeMismatch(tensor, sizes);
    }

    // A precondition on an unresolved or symbolic size is not checked here; the aclnn function checks it again.
    void CheckPreconditions() const {
        for (const Precondition &precondition : op_.preconditions) {
            bool is_met = false;
            for (const SizeComparison &comparison : precondition.alternatives) is_met = is_met || MayHold(comparison);
            TORCH_CHECK_VALUE(is_met, op_.name, ": the call does not meet the precondition `", precondition.text, "`");
        }
    }

    Sizes InferShape(size_t tensor) const {
        const std::optional<Sizes> sizes = ExpandTerms(rule_.patterns[tensor]->terms);
        TORCH_CHECK_VALUE(sizes, op_.name, ": the inputs do not determine the shape of `", op_.tensors[tensor].name,
                          "`");
        return *sizes;
    }

private:
    struct ResolvedDim {
        Sizes sizes;
        std::string source;
    };

    bool MayHold(const SizeComparison &comparison) const {
        const auto left_size = EvaluateExpr(comparison.left), right_size = EvaluateExpr(comparison.right);
        if (!left_size || !right_size) return true;
        const auto left = left_size->maybe_as_int(), right = right_size->maybe_as_int();
        if (!left || !right) return true;
        if (comparison.operation == "!=") return *left != *right;
        return comparison.operation.find(*left < *right ? '<' : *left > *right ? '>' : '=') != std::string::npos;
    }

    std::optional<Sizes> ReadBinding(const DimBinding &binding, const Sizes &sizes) const {
        const std::optional<size_t> leading_rank = GetRank(binding.leading_terms),
                                    trailing_rank = GetRank(binding.trailing_terms);
        if (!leading_rank || !trailing_rank) return std::nullopt;
        if (*leading_rank + *trailing_rank + binding.value.has_value() > sizes.size())
            ThrowShapeMismatch(binding.tensor, sizes);
        if (!binding.value) return Sizes(sizes.begin() + *leading_rank, sizes.end() - *trailing_rank);
        const std::optional<c10::SymInt> value = EvaluateExpr(*binding.value, &sizes[*leading_rank]);
        return value ? std::optional<Sizes>({*value}) : std::nullopt;
    }

    std::optional<c10::SymInt> EvaluateExpr(const SizeExpr &expr, const c10::SymInt *size = nullptr) const {
        if (expr.operation == 'n') return c10::SymInt(expr.number);
        if (expr.operation == 'v') {
            if (expr.name == "_size") return *size;
            const auto resolved_dim = resolved_dims_.find(expr.name);
            if (resolved_dim == resolved_dims_.end()) return std::nullopt;
            const Sizes &sizes = resolved_dim->second.sizes;
            // The name of a group stands for the product of its sizes.
            c10::SymInt product = sizes.empty() ? c10::SymInt(1) : sizes[0];
            for (size_t axis = 1; axis < sizes.size(); ++axis) product = product * sizes[axis];
            return product;
        }
        const auto left = EvaluateExpr(expr.operands[0], size), right = EvaluateExpr(expr.operands[1], size);
        if (!left || !right) return std::nullopt;
        switch (expr.operation) {
            case '+': return *left + *right;
            case '-': return *left - *right;
            case '*': return *left * *right;
            case '%': return right->maybe_as_int() == 0 ? std::nullopt : std::optional<c10::SymInt>(*left % *right);
            default: return right->maybe_as_int() == 0 ? std::nullopt : std::optional<c10::SymInt>(*left / *right);
        }
    }

    std::optional<size_t> GetRank(const ShapeTerms &terms) const {
        size_t rank = 0;
        for (const ShapeTerm &term : terms) {
            if (term.kind != ShapeTerm::kDim && !resolved_dims_.count(term.group)) return std::nullopt;
            rank += term.kind == ShapeTerm::kDim ? 1 : resolved_dims_.at(term.group).sizes.size();
        }
        return rank;
    }

    std::optional<Sizes> ExpandTerms(const ShapeTerms &terms) const {
        if (!GetRank(terms)) return std::nullopt;
        Sizes sizes;
        for (const ShapeTerm &term : terms) {
            if (term.kind == ShapeTerm::kDim) {
                const std::optional<c10::SymInt> size = EvaluateExpr(term.size);
                if (!size) return std::nullopt;
                sizes.push_back(*size);
                continue;
            }
            for (const c10::SymInt &size : resolved_dims_.at(term.group).sizes) {
                sizes.push_back(term.kind == ShapeTerm::kOnes ? c10::SymInt(1) : size);
            }
        }
        return sizes;
    }

    static void CollectNames(const SizeExpr &expr, std::set<std::string> &names) {
        names.insert(expr.name);
        for (const SizeExpr &operand : expr.operands) CollectNames(operand, names);
    }

    // The message also names the arguments that determined the sizes, since they may be the invalid ones.
    [[noreturn]] void ThrowShapeMismatch(size_t tensor, c10::SymIntArrayRef sizes) const {
        const ShapePattern &pattern = *rule_.patterns[tensor];
        const std::string &name = op_.tensors[tensor].name;
        std::set<std::string> names;
        for (const ShapeTerm &term : pattern.terms) {
            names.insert(term.group);
            CollectNames(term.size, names);
        }
        std::string reasons;
        for (const auto &[dim, resolved_dim] : resolved_dims_) {
            if (!names.count(dim) || resolved_dim.source == name) continue;
            reasons += c10::str(reasons.empty() ? ", where " : " and ", dim, " is ",
                                c10::SymIntArrayRef(resolved_dim.sizes), " by `", resolved_dim.source, "`");
        }
        C10_THROW_ERROR(ValueError, c10::str(op_.name, ": `", name, "` has the shape ", sizes, " and must be `",
                                             pattern.text, "`", reasons));
    }

    const OperatorSpec &op_;
    const ShapeRule &rule_;
    std::map<std::string, ResolvedDim> resolved_dims_;
};
}  // namespace omni
