// Shapes, strides and coordinates as tuples, which may be nested, and the layouts that are made of them.
#pragma once

#include "tuple.h"

namespace _omni {

// The offset of a number, which counts through a nested shape with its first axis fastest.
template <class Shape, class Stride>
constexpr int64_t ComputeOffset(int64_t& index, const Shape& shape, const Stride& stride) {
    int64_t coordinate = index % int64_t(shape);
    index /= int64_t(shape);
    return coordinate * int64_t(stride);
}

template <size_t Axis = 0, class... Sizes, class Stride>
constexpr int64_t ComputeOffset(int64_t& index, const AscendC::Std::tuple<Sizes...>& shape, const Stride& stride) {
    using AscendC::Std::get;
    if constexpr (Axis == sizeof...(Sizes)) {
        return 0;
    } else {
        int64_t offset = ComputeOffset(index, get<Axis>(shape), get<Axis>(stride));
        return offset + ComputeOffset<Axis + 1>(index, shape, stride);
    }
}

template <size_t Axis = 0, class Coordinate, class Shape, class Stride>
constexpr int64_t ComputeCoordinateOffset(const Coordinate& coordinate, const Shape& shape, const Stride& stride) {
    using AscendC::Std::get;
    if constexpr (std::is_convertible_v<Coordinate, int64_t> && std::is_convertible_v<Stride, int64_t>) {
        return int64_t(coordinate) * int64_t(stride);
    } else if constexpr (std::is_convertible_v<Coordinate, int64_t>) {
        int64_t index = coordinate;
        return ComputeOffset(index, shape, stride);
    } else if constexpr (Axis == AscendC::Std::tuple_size_v<Coordinate>) {
        return 0;
    } else {
        return ComputeCoordinateOffset(get<Axis>(coordinate), get<Axis>(shape), get<Axis>(stride)) +
               ComputeCoordinateOffset<Axis + 1>(coordinate, shape, stride);
    }
}

}  // namespace _omni

namespace AscendC {

#define OMNI_TUPLE(Name)                  \
    template <class... Elements>          \
    using Name = Std::tuple<Elements...>; \
    template <class... Elements>          \
    constexpr Name<Elements...> Make##Name(const Elements&... values) { return {values...}; }
OMNI_TUPLE(Shape) OMNI_TUPLE(Stride) OMNI_TUPLE(Coord)
#undef OMNI_TUPLE

template <class ShapeType, class StrideType>
struct Layout {
    ShapeType shape;
    StrideType stride;

    constexpr const ShapeType& GetShape() const { return shape; }
    constexpr const StrideType& GetStride() const { return stride; }
    template <class Coordinate>
    constexpr int64_t operator()(const Coordinate& coordinate) const {
        return _omni::ComputeCoordinateOffset(coordinate, shape, stride);
    }
};

template <class ShapeType, class StrideType>
constexpr Layout<ShapeType, StrideType> MakeLayout(const ShapeType& shape, const StrideType& stride) {
    return {shape, stride};
}

}  // namespace AscendC
