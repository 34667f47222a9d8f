// `infershape_{elewise,broadcast,reduce}_util.h`: the shape inference that operators share.
#pragma once

#include "log.h"
#include "shape_utilities.h"

namespace Ops::Base {
inline ge::graphStatus InferShape4Elewise(gert::InferShapeContext *context) {
    OP_CHECK_NULL_WITH_CONTEXT(context, context->GetInputShape(0));
    OP_CHECK_NULL_WITH_CONTEXT(context, context->GetOutputShape(0));
    *context->GetOutputShape(0) = *context->GetInputShape(0);
    return ge::GRAPH_SUCCESS;
}

// NumPy's broadcasting. An unknown dimension takes the other's size, unless that is 1.
inline bool BroadcastShape(const gert::Shape *a, const gert::Shape *b, gert::Shape *output) {
    if (IsUnknownRank(*a) || IsUnknownRank(*b)) return SetUnknownRank(*output), true;
    const gert::Shape &shorter = a->GetDimNum() < b->GetDimNum() ? *a : *b;
    gert::Shape result = &shorter == b ? *a : *b;
    for (size_t axis = 0; axis < shorter.GetDimNum(); axis++) {
        int64_t &dim = result[result.GetDimNum() - shorter.GetDimNum() + axis];
        const int64_t other_dim = shorter[axis];
        if (other_dim == 1 || other_dim == dim || (other_dim == ge::UNKNOWN_DIM && dim != 1)) continue;
        OP_CHECK_IF(dim != 1 && dim != ge::UNKNOWN_DIM,
                    OP_LOGE("", "%s and %s cannot be broadcast", ToString(*a).c_str(), ToString(*b).c_str()),
                    return false);
        dim = other_dim;
    }
    return *output = result, true;
}

inline bool BroadcastShape(const std::vector<const gert::Shape *> &shapes, gert::Shape *output) {
    gert::Shape result;
    for (const gert::Shape *shape : shapes) {
        if (shape == nullptr || !BroadcastShape(&result, shape, &result)) return false;
    }
    return *output = result, !shapes.empty();
}

inline ge::graphStatus InferShape4Broadcast(gert::InferShapeContext *context, size_t input_count) {
    OP_CHECK_NULL_WITH_CONTEXT(context, context->GetOutputShape(0));
    gert::Shape result;
    for (size_t index = 0; index < input_count; index++) {
        OP_CHECK_NULL_WITH_CONTEXT(context, context->GetInputShape(index));
        if (!BroadcastShape(&result, context->GetInputShape(index), &result)) return ge::GRAPH_FAILED;
    }
    *context->GetOutputShape(0) = result;
    return input_count ? ge::GRAPH_SUCCESS : ge::GRAPH_FAILED;
}

inline ge::graphStatus InferShape4Broadcast(gert::InferShapeContext *context) {
    return InferShape4Broadcast(context, 2);
}

template <class T> ge::graphStatus OmniReduceShape(const gert::Shape &input, const T *axes, int32_t axis_count,
                                                   bool keeps_dims, gert::Shape &output) {
    if (IsUnknownRank(input)) return SetUnknownRank(output), ge::GRAPH_SUCCESS;
    const int64_t rank = std::max<int64_t>(input.GetDimNum(), 1);
    bool is_reduced[gert::Shape::kMaxDimNum] = {};
    for (int32_t index = 0; index < axis_count; index++) {
        const int64_t axis = axes[index];
        OP_CHECK_IF(!CheckAxisBounds(rank, axis), OP_LOGE("", "axis %" PRId64 " exceeds rank %" PRId64, axis, rank),
                    return ge::GRAPH_FAILED);
        is_reduced[(axis + rank) % rank] = true;
    }
    gert::Shape result;
    for (size_t axis = 0; axis < input.GetDimNum(); axis++) {
        if (keeps_dims || !is_reduced[axis]) result.AppendDim(is_reduced[axis] ? 1 : input[axis]);
    }
    return output = result, ge::GRAPH_SUCCESS;
}

template <class T> ge::graphStatus ReduceDimsWithKeepDims(const gert::Shape *input, const T *axes, int32_t axis_count,
                                                          gert::Shape *output) {
    return OmniReduceShape(*input, axes, axis_count, true, *output);
}

template <class T> ge::graphStatus ReduceDimsWithoutKeepDims(const gert::Shape *input, const T *axes,
                                                             int32_t axis_count, gert::Shape *output) {
    return OmniReduceShape(*input, axes, axis_count, false, *output);
}

template <class T> ge::graphStatus ReduceDims(const gert::Shape *input, const gert::Tensor *axes, int32_t axis_count,
                                              bool keeps_dims, gert::Shape *output) {
    return OmniReduceShape(*input, axes->GetData<T>(), axis_count, keeps_dims, *output);
}

// Input 1 holds the axes, and attribute 0 is `keep_dims`.
inline ge::graphStatus InferShape4Reduce(gert::InferShapeContext *context) {
    const gert::Shape *input = context->GetInputShape(0);
    const gert::Tensor *axes = context->GetInputTensor(1);
    const bool *keeps_dims = context->GetAttrs()->GetBool(0);
    gert::Shape *output = context->GetOutputShape(0);
    OP_CHECK_IF(!input || !axes || !keeps_dims || !output,
                OP_LOGE("", "expected two inputs, one attribute and one output"), return ge::GRAPH_FAILED);
    const auto axis_count = static_cast<int32_t>(axes->GetShapeSize());
    if (axis_count == 0) return *output = *input, ge::GRAPH_SUCCESS;
    if (axes->GetDataType() == ge::DT_INT32) return ReduceDims<int32_t>(input, axes, axis_count, *keeps_dims, output);
    if (axes->GetDataType() == ge::DT_INT64) return ReduceDims<int64_t>(input, axes, axis_count, *keeps_dims, output);
    OP_LOGE("", "the axes are %s; expected int32 or int64", omni::GetDataTypeName(axes->GetDataType()));
    return ge::GRAPH_FAILED;
}
}  // namespace Ops::Base
