// The declarations that nearly every CANN header includes.
#pragma once

#include "library.h"
#include "secure.h"
#include "system.h"

// Tiling code uses this namespace after including only the headers that it shares with the kernel.
namespace AscendC {}

namespace ge {
class AscendString {
public:
    AscendString(const char *text = "") : text_(text ? text : "") {}
    AscendString(const char *text, size_t length) : text_(text ? text : "", text ? length : 0) {}
    size_t Find(const AscendString &part) const { return text_.find(part.text_); }
    size_t Hash() const { return std::hash<std::string>()(text_); }
    const char *GetString() const { return text_.c_str(); }
    size_t GetLength() const { return text_.size(); }
    bool operator==(const AscendString &other) const { return text_ == other.text_; }
    bool operator!=(const AscendString &other) const { return text_ != other.text_; }
    bool operator<(const AscendString &other) const { return text_ < other.text_; }
    bool operator>(const AscendString &other) const { return other < *this; }
    bool operator<=(const AscendString &other) const { return !(other < *this); }
    bool operator>=(const AscendString &other) const { return !(*this < other); }

private:
    std::string text_;
};

// The dimensions of a special shape, as a list that converts to a `std::vector` only where it is used.
template <int64_t kDim> struct SpecialDims {
    template <class Allocator> operator std::vector<int64_t, Allocator>() const { return {kDim}; }
    template <class Dims> friend bool operator==(const Dims &dims, SpecialDims) { return dims == Dims{kDim}; }
    template <class Dims> friend bool operator!=(const Dims &dims, SpecialDims) { return dims != Dims{kDim}; }
};
constexpr SpecialDims<UNKNOWN_DIM> UNKNOWN_SHAPE;
constexpr SpecialDims<UNKNOWN_DIM_NUM> UNKNOWN_RANK;

struct TypeUtils {
    static DataType SerialStringToDataType(const std::string &name) {
        for (int32_t code = 0; code < DT_MAX; code++) {
            if (name == omni::GetDataTypeName(DataType(code))) return DataType(code);
        }
        return DT_UNDEFINED;
    }
    static Format SerialStringToFormat(const std::string &name) {
        for (int32_t code = 0; code < FORMAT_END; code++) {
            if (name == GetFormatName(Format(code))) return Format(code);
        }
        return FORMAT_RESERVED;
    }
    static Format DataFormatToFormat(const std::string &name) { return SerialStringToFormat(name); }
    static DataType AscendStringToDataType(const AscendString &name) {
        return SerialStringToDataType(name.GetString());
    }
    static Format AscendStringToFormat(const AscendString &name) { return SerialStringToFormat(name.GetString()); }
    static std::string DataTypeToSerialString(DataType type) { return omni::GetDataTypeName(type); }
    static std::string FormatToSerialString(Format format) { return GetFormatName(format); }
    static AscendString DataTypeToAscendString(DataType type) { return omni::GetDataTypeName(type); }
    static AscendString FormatToAscendString(Format format) { return GetFormatName(format); }
    static bool GetDataTypeLength(DataType type, uint32_t &length) {
        const int size = GetSizeByDataType(type);
        if (size > 0) length = static_cast<uint32_t>(size);
        return size > 0;
    }
};
}  // namespace ge

template <> struct std::hash<ge::AscendString> {
    size_t operator()(const ge::AscendString &text) const { return text.Hash(); }
};
