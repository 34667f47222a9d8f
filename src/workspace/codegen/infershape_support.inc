#include <cstdint>
#include <cstring>
#include <initializer_list>

#include "register/op_impl_registry.h"

namespace {
using Dims = gert::Shape;
}  // namespace

// ARITHMETIC

namespace {
// In a graph, a size of -1 is an unknown dimension, and the shape {-2} is an unknown rank.
constexpr int64_t UNKNOWN_RANK = -2;

// Reads input shapes and writes output shapes, and records whether an input does not match its pattern.
class ShapeAccessor {
public:
    explicit ShapeAccessor(gert::InferShapeContext *context) : context_(context) {}

    Dims GetGroup(size_t inputIndex, size_t skipFront, size_t skipBack)
    {
        const gert::Shape *shape = context_->GetDynamicInputShape(inputIndex, 0);
        Dims dims;
        if (shape != nullptr && shape->GetDimNum() == 1 && shape->GetDim(0) == UNKNOWN_RANK) {
            unknownRank_ = true;
        } else if (shape == nullptr || shape->GetDimNum() < skipFront + skipBack) {
            failed_ = true;
        } else {
            for (size_t axis = skipFront; axis + skipBack < shape->GetDimNum(); ++axis) {
                dims.AppendDim(shape->GetDim(axis));
            }
        }
        return dims;
    }

    int64_t GetSize(size_t inputIndex, size_t axis)
    {
        const Dims trailingDims = GetGroup(inputIndex, axis, 0);
        failed_ = failed_ || trailingDims.IsScalar();
        return trailingDims.IsScalar() ? UNKNOWN_SIZE : trailingDims[0];
    }

    void SetOutput(size_t outputIndex, std::initializer_list<Dims> terms)
    {
        gert::Shape *shape = context_->GetOutputShape(outputIndex);
        if (shape == nullptr) {
            return;
        }
        shape->SetDimNum(0);
        if (unknownRank_) {
            shape->AppendDim(UNKNOWN_RANK);
            return;
        }
        for (const Dims &term : terms) {
            for (size_t axis = 0; axis < term.GetDimNum(); ++axis) {
                shape->AppendDim(term[axis]);
            }
        }
    }

    bool IsKnown() const { return !failed_ && !unknownRank_; }

    ge::graphStatus GetStatus() const { return failed_ && !unknownRank_ ? ge::GRAPH_FAILED : ge::GRAPH_SUCCESS; }

private:
    gert::InferShapeContext *context_;
    bool unknownRank_ = false;
    bool failed_ = false;
};
}  // namespace
