// The definitions of `types.h`, `utilities.h` and `platform.h`.

#include "opdev.h"

namespace omni {
#define OMNI_INTEGER_TYPES(X)                                                                                   \
    X(INT8, int8_t) X(INT16, int16_t) X(INT32, int32_t) X(INT64, int64_t) X(UINT8, uint8_t) X(UINT16, uint16_t) \
    X(UINT32, uint32_t) X(UINT64, uint64_t)

long double ReadElement(op::DataType type, const void *address) {
    switch (type) {
#define OMNI_CASE(code, Type) case ge::DT_##code: return *static_cast<const Type *>(address);
        OMNI_INTEGER_TYPES(OMNI_CASE) OMNI_CASE(FLOAT, float) OMNI_CASE(DOUBLE, double)
#undef OMNI_CASE
        case ge::DT_BOOL: return *static_cast<const uint8_t *>(address) != 0;
        case ge::DT_FLOAT16: return DecodeFloat16<10>(*static_cast<const uint16_t *>(address));
        case ge::DT_BF16: return DecodeFloat16<7>(*static_cast<const uint16_t *>(address));
        default: return RejectCall(std::string("a conversion from ") + GetDataTypeName(type)), 0;
    }
}

// Truncates toward zero. The bits of a value that a narrower type cannot hold wrap around.
static uint64_t ToIntegerBits(long double value) {
    if (std::isnan(value)) return 0;
    if (value < 0) return static_cast<uint64_t>(static_cast<int64_t>(std::max<long double>(value, INT64_MIN)));
    return static_cast<uint64_t>(std::min<long double>(value, UINT64_MAX));
}

void WriteElement(op::DataType type, long double value, void *address) {
    const auto store = [address](auto element) { memcpy(address, &element, sizeof element); };
    switch (type) {
#define OMNI_CASE(code, Type) case ge::DT_##code: return store(static_cast<Type>(ToIntegerBits(value)));
        OMNI_INTEGER_TYPES(OMNI_CASE)
#undef OMNI_CASE
        case ge::DT_BOOL: return store(value != 0);
        case ge::DT_FLOAT: return store(static_cast<float>(value));
        case ge::DT_DOUBLE: return store(static_cast<double>(value));
        case ge::DT_FLOAT16: return store(EncodeFloat16<10>(static_cast<double>(value)));
        case ge::DT_BF16: return store(EncodeFloat16<7>(static_cast<double>(value)));
        default: return RejectCall(std::string("a conversion to ") + GetDataTypeName(type));
    }
}
}  // namespace omni

ge::AscendString aclTensor::ToString() const {
    return (Ops::Base::ToString(GetDataType()) + Ops::Base::ToString(GetViewShape())).c_str();
}

namespace op {
bool IsComplexType(DataType type) { return CheckType(type, {ge::DT_COMPLEX32, ge::DT_COMPLEX64, ge::DT_COMPLEX128}); }

bool IsFloatingType(DataType type) {
    return CheckType(type, {ge::DT_FLOAT, ge::DT_FLOAT16, ge::DT_BF16, ge::DT_DOUBLE}) ||
           (type >= ge::DT_HIFLOAT8 && type < ge::DT_MAX);
}

bool IsIntegralType(DataType type, bool includes_bool) {
#define OMNI_ITEM(code, Type) ge::DT_##code,
    return CheckType(type, {OMNI_INTEGER_TYPES(OMNI_ITEM)}) || (includes_bool && type == ge::DT_BOOL);
#undef OMNI_ITEM
}

bool CanCast(DataType source_type, DataType target_type) {
    return !(IsComplexType(source_type) && !IsComplexType(target_type)) &&
           !(IsFloatingType(source_type) && IsIntegralType(target_type)) &&
           !(source_type != ge::DT_BOOL && target_type == ge::DT_BOOL);
}

DataType PromoteType(DataType left, DataType right) {
    static const DataType kOrder[] = {ge::DT_BOOL,      ge::DT_UINT8,     ge::DT_INT8,      ge::DT_INT16, ge::DT_INT32,
                                      ge::DT_INT64,     ge::DT_FLOAT16,   ge::DT_BF16,      ge::DT_FLOAT, ge::DT_DOUBLE,
                                      ge::DT_COMPLEX32, ge::DT_COMPLEX64, ge::DT_COMPLEX128};
    if (left == right) return left;
    const auto find_position = [](DataType type) { return std::find(std::begin(kOrder), std::end(kOrder), type); };
    const auto [lower, higher] = std::minmax({find_position(left), find_position(right)});
    if (higher == std::end(kOrder)) return ge::DT_UNDEFINED;
    if (*lower == ge::DT_UINT8 && *higher == ge::DT_INT8) return ge::DT_INT16;
    if (*lower == ge::DT_FLOAT16 && *higher == ge::DT_BF16) return ge::DT_FLOAT;
    if (*lower == ge::DT_DOUBLE) return ge::DT_COMPLEX128;
    return *higher == ge::DT_COMPLEX32 && CheckType(*lower, {ge::DT_BF16, ge::DT_FLOAT}) ? ge::DT_COMPLEX64 : *higher;
}

void ToShape(const int64_t *dims, uint64_t rank, Shape &shape) {
    shape.SetScalar();
    for (uint64_t axis = 0; axis < rank; axis++) shape.AppendDim(dims[axis]);
}

ShapeVector ToShapeVector(const Shape &shape) { return ShapeVector(&shape[0], &shape[0] + shape.GetDimNum()); }

void ToContiguousStrides(const Shape &shape, Strides &strides) {
    strides.assign(shape.GetDimNum(), 1);
    for (size_t axis = strides.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
}

bool BroadcastInferShape(const Shape &left, const Shape &right, Shape &result) {
    const bool is_left_longer = left.GetDimNum() >= right.GetDimNum();
    const Shape &shorter = is_left_longer ? right : left;
    Shape broadcast_shape = is_left_longer ? left : right;
    for (size_t axis = 0; axis < shorter.GetDimNum(); axis++) {
        int64_t &dim = broadcast_shape[broadcast_shape.GetDimNum() - shorter.GetDimNum() + axis];
        if (dim == 1) dim = shorter[axis];
        if (dim != shorter[axis] && shorter[axis] != 1) return false;
    }
    return result = broadcast_shape, true;
}

bool CheckBroadcastShape(const Shape &left, const Shape &right) {
    Shape result;
    return BroadcastInferShape(left, right, result);
}

bool IsContiguous(const aclTensor *tensor) {
    if (tensor == nullptr || tensor->IsEmpty() || IsPrivateFormat(tensor->GetStorageFormat())) return true;
    Strides expected_strides;
    ToContiguousStrides(tensor->GetViewShape(), expected_strides);
    for (size_t axis = 0; axis < expected_strides.size(); axis++) {
        if (tensor->GetViewShape()[axis] != 1 && tensor->strides.at(axis) != expected_strides[axis]) return false;
    }
    return true;
}

bool Validate(const aclTensor *tensor) {
    if (tensor == nullptr || tensor->strides.size() != tensor->dims.rank) return false;
    int64_t first_index = tensor->offset, last_index = tensor->offset;
    for (size_t axis = 0; axis < tensor->dims.rank; axis++) {
        (tensor->strides[axis] < 0 ? first_index : last_index) +=
            tensor->strides[axis] * (tensor->dims.values[axis] - 1);
    }
    return tensor->IsEmpty() || (first_index >= 0 && last_index < tensor->GetStorageShape().GetShapeSize());
}

ge::AscendString ToString(DataType type) { return omni::GetDataTypeName(type); }
ge::AscendString ToString(const Shape &shape) { return Ops::Base::ToString(shape).c_str(); }

ge::AscendString ToString(const Strides &strides) {
    Shape numbers;
    return ToShape(strides, numbers), ToString(numbers);
}

ge::AscendString ToString(const std::vector<DataType> &types) {
    std::string text;
    for (DataType type : types) text.append(text.empty() ? "" : ", ").append(omni::GetDataTypeName(type));
    return ("[" + text + "]").c_str();
}

ge::AscendString ToString(const std::initializer_list<DataType> &types) {
    return ToString(std::vector<DataType>(types));
}

static const std::pair<SocVersion, const char *> kSocNames[] = {
    {SocVersion::ASCEND910, "Ascend910"},       {SocVersion::ASCEND910B, "Ascend910B"},
    {SocVersion::ASCEND910_93, "Ascend910_93"}, {SocVersion::ASCEND950, "Ascend950"},
    {SocVersion::ASCEND310P, "Ascend310P"},     {SocVersion::ASCEND310B, "Ascend310B"}};

ge::AscendString ToString(SocVersion version) {
    for (const auto &[known_version, name] : kSocNames) {
        if (known_version == version) return name;
    }
    return "UnknownSocVersion";
}

SocVersion PlatformInfo::GetSocVersion() const {
    for (const auto &[version, name] : kSocNames) {
        if (strcasecmp(name, omni::kPlatform.family) == 0) return version;
    }
    return SocVersion::RESERVED_VERSION;
}

const std::string &PlatformInfo::GetSocLongVersion() const {
    static const std::string name = omni::kPlatform.name;
    return name;
}

fe::PlatFormInfos *PlatformInfo::GetPlatformInfos() const {
    static fe::PlatFormInfos platform{omni::kPlatform};
    return &platform;
}

int32_t PlatformInfo::GetDeviceId() const {
    int32_t id = -1;
    return aclrtGetDevice(&id), id;
}

const PlatformInfo &GetCurrentPlatformInfo() {
    static const PlatformInfo platform;
    return platform;
}
}  // namespace op
