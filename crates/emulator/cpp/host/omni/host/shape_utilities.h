// `util/shape_util.h`: unknown ranks and dimensions.
#pragma once

#include "export.h"
#include "standard.h"

namespace Ops::Base {
template <class Rank, class Axis> bool CheckAxisBounds(Rank rank, Axis axis) {
    return axis == 0 || (int64_t(axis) >= -int64_t(rank) && int64_t(axis) < int64_t(rank));
}

inline void SetUnknownRank(gert::Shape &shape) { shape = {ge::UNKNOWN_DIM_NUM}; }
inline bool IsUnknownRank(const gert::Shape &shape) { return shape == gert::Shape{ge::UNKNOWN_DIM_NUM}; }

inline void SetUnknownShape(int64_t rank, gert::Shape &shape) {
    for (shape.SetScalar(); rank > 0; rank--) shape.AppendDim(ge::UNKNOWN_DIM);
}

inline bool IsUnknownShape(const gert::Shape &shape) {
    for (size_t axis = 0; axis < shape.GetDimNum(); axis++) {
        if (shape[axis] == ge::UNKNOWN_DIM) return true;
    }
    return false;
}
}  // namespace Ops::Base
