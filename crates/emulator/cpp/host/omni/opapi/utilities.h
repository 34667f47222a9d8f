// The functions on dtypes, shapes and views of hand-written aclnn code.
#pragma once

#include "types.h"

namespace op {
template <class Types = std::initializer_list<DataType>> bool CheckType(DataType type, const Types &types) {
    return std::find(std::begin(types), std::end(types), type) != std::end(types);
}

inline DataType ToOpDataType(aclDataType type) { return type == ACL_DT_UNDEFINED ? ge::DT_UNDEFINED : DataType(type); }
inline aclDataType ToAclDataType(DataType type) {
    return type == ge::DT_UNDEFINED ? ACL_DT_UNDEFINED : aclDataType(type);
}
inline DataType ToDataType(const std::string &name) { return ge::TypeUtils::SerialStringToDataType(name); }
inline Format ToOpFormat(aclFormat format) { return format == ACL_FORMAT_UNDEFINED ? ge::FORMAT_MAX : Format(format); }
inline aclFormat ToAclFormat(Format format) { return aclFormat(format); }
inline size_t TypeSize(DataType type) { return static_cast<size_t>(ge::GetSizeByDataType(type)); }
inline int64_t CalcShapeBytes(int64_t count, DataType type, bool = false) { return ge::GetSizeInBytes(count, type); }

bool IsComplexType(DataType type);
bool IsFloatingType(DataType type);
bool IsIntegralType(DataType type, bool includes_bool = false);
inline bool IsRealNumberType(DataType type) { return IsFloatingType(type) || IsIntegralType(type); }
inline bool IsNumberType(DataType type) { return IsRealNumberType(type) || IsComplexType(type); }
// These two follow PyTorch's rules.
bool CanCast(DataType source_type, DataType target_type);
DataType PromoteType(DataType left, DataType right);

void ToShape(const int64_t *dims, uint64_t rank, Shape &shape);
inline void ToShape(const ShapeVector &dims, Shape &shape) { ToShape(dims.data(), dims.size(), shape); }
ShapeVector ToShapeVector(const Shape &shape);
bool BroadcastInferShape(const Shape &left, const Shape &right, Shape &result);
bool CheckBroadcastShape(const Shape &left, const Shape &right);
bool IsContiguous(const aclTensor *tensor);
// Whether the view lies within its storage.
bool Validate(const aclTensor *tensor);

ge::AscendString ToString(DataType type);
ge::AscendString ToString(const Shape &shape);
ge::AscendString ToString(const Strides &strides);
ge::AscendString ToString(const std::vector<DataType> &types);
ge::AscendString ToString(const std::initializer_list<DataType> &types);
template <size_t kCount> ge::AscendString ToString(const std::array<DataType, kCount> &types) {
    return ToString(std::vector<DataType>(types.begin(), types.end()));
}
}  // namespace op

inline ge::AscendString ToString(aclDataType type) { return op::ToString(op::ToOpDataType(type)); }
template <class Object> auto ToString(const Object *object) -> decltype(object->ToString()) {
    return object ? object->ToString() : "null";
}
