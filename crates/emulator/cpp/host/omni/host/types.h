// The graph engine's status codes, element types and formats.
#pragma once

#include <cstddef>
#include <cstdint>

using UINT32 = uint32_t;

#define VAR_UNUSED __attribute__((unused))
#define GE_FUNC_VISIBILITY
#define GE_FUNC_HOST_VISIBILITY
#define GE_FUNC_DEV_VISIBILITY
#define FMK_FUNC_HOST_VISIBILITY
#define FMK_FUNC_DEV_VISIBILITY

namespace ge {
using char_t = char;
using float32_t = float;
using float64_t = double;
using graphStatus = uint32_t;
using Status = uint32_t;

constexpr graphStatus GRAPH_SUCCESS = 0;
constexpr graphStatus GRAPH_FAILED = 0xFFFFFFFF;
constexpr graphStatus GRAPH_NOT_CHANGED = 1343242304;
constexpr graphStatus GRAPH_PARAM_INVALID = 50331649;
constexpr graphStatus GRAPH_NODE_WITHOUT_CONST_INPUT = 50331648;
constexpr graphStatus GRAPH_NODE_NEED_REPASS = 50331647;
constexpr graphStatus GRAPH_INVALID_IR_DEF = 50331646;
constexpr graphStatus GRAPH_PARAM_OUT_OF_RANGE = 50331644;
constexpr graphStatus GRAPH_MEM_OPERATE_FAILED = 50331539;
constexpr graphStatus GRAPH_NULL_PTR = 50331538;
constexpr graphStatus GRAPH_MEMCPY_FAILED = 50331537;
constexpr graphStatus GRAPH_MEMSET_FAILED = 50331536;
constexpr graphStatus GRAPH_MATH_CAL_FAILED = 50331429;
constexpr graphStatus GRAPH_ADD_OVERFLOW = 50331428;
constexpr graphStatus GRAPH_MUL_OVERFLOW = 50331427;
constexpr Status SUCCESS = 0;
constexpr Status FAILED = 0xFFFFFFFF;
constexpr int64_t UNKNOWN_DIM = -1;
constexpr int64_t UNKNOWN_DIM_NUM = -2;
constexpr int64_t SHAPE_RANGE_LOWER_LIMIT = 0;
constexpr int32_t kDataTypeSizeBitOffset = 1000;
constexpr uint32_t kBitNumOfOneByte = 8;

// Name, number and bits.
#define OMNI_DATA_TYPES(X)                                                                                          \
    X(FLOAT, 0, 32) X(FLOAT16, 1, 16) X(INT8, 2, 8) X(INT32, 3, 32) X(UINT8, 4, 8) X(INT16, 6, 16) X(UINT16, 7, 16) \
    X(UINT32, 8, 32) X(INT64, 9, 64) X(UINT64, 10, 64) X(DOUBLE, 11, 64) X(BOOL, 12, 8) X(STRING, 13, 0)            \
    X(DUAL_SUB_INT8, 14, 8) X(DUAL_SUB_UINT8, 15, 8) X(COMPLEX64, 16, 64) X(COMPLEX128, 17, 128) X(QINT8, 18, 8)    \
    X(QINT16, 19, 16) X(QINT32, 20, 32) X(QUINT8, 21, 8) X(QUINT16, 22, 16) X(RESOURCE, 23, 64)                     \
    X(STRING_REF, 24, 0) X(DUAL, 25, 40) X(VARIANT, 26, 64) X(BF16, 27, 16) X(UNDEFINED, 28, 0) X(INT4, 29, 4)      \
    X(UINT1, 30, 1) X(INT2, 31, 2) X(UINT2, 32, 2) X(COMPLEX32, 33, 32) X(HIFLOAT8, 34, 8) X(FLOAT8_E5M2, 35, 8)    \
    X(FLOAT8_E4M3FN, 36, 8) X(FLOAT8_E8M0, 37, 8) X(FLOAT6_E3M2, 38, 6) X(FLOAT6_E2M3, 39, 6) X(FLOAT4_E2M1, 40, 4) \
    X(FLOAT4_E1M2, 41, 4) X(HIFLOAT4, 42, 4) X(HIFLOAT4_SCALE, 43, 32)

#define OMNI_FORMATS(X)                                                                                             \
    X(NCHW, 0) X(NHWC, 1) X(ND, 2) X(NC1HWC0, 3) X(FRACTAL_Z, 4) X(NC1C0HWPAD, 5) X(NHWC1C0, 6) X(FSR_NCHW, 7)      \
    X(FRACTAL_DECONV, 8) X(C1HWNC0, 9) X(FRACTAL_DECONV_TRANSPOSE, 10) X(FRACTAL_DECONV_SP_STRIDE_TRANS, 11)        \
    X(NC1HWC0_C04, 12) X(FRACTAL_Z_C04, 13) X(CHWN, 14) X(FRACTAL_DECONV_SP_STRIDE8_TRANS, 15) X(HWCN, 16)          \
    X(NC1KHKWHWC0, 17) X(BN_WEIGHT, 18) X(FILTER_HWCK, 19) X(HASHTABLE_LOOKUP_LOOKUPS, 20)                          \
    X(HASHTABLE_LOOKUP_KEYS, 21) X(HASHTABLE_LOOKUP_VALUE, 22) X(HASHTABLE_LOOKUP_OUTPUT, 23)                       \
    X(HASHTABLE_LOOKUP_HITS, 24) X(C1HWNCoC0, 25) X(MD, 26) X(NDHWC, 27) X(FRACTAL_ZZ, 28) X(FRACTAL_NZ, 29)        \
    X(NCDHW, 30) X(DHWCN, 31) X(NDC1HWC0, 32) X(FRACTAL_Z_3D, 33) X(CN, 34) X(NC, 35) X(DHWNC, 36)                  \
    X(FRACTAL_Z_3D_TRANSPOSE, 37) X(FRACTAL_ZN_LSTM, 38) X(FRACTAL_Z_G, 39) X(RESERVED, 40) X(ALL, 41) X(NULL, 42)  \
    X(ND_RNN_BIAS, 43) X(FRACTAL_ZN_RNN, 44) X(NYUV, 45) X(NYUV_A, 46) X(NCL, 47) X(FRACTAL_Z_WINO, 48)             \
    X(C1HWC0, 49) X(FRACTAL_NZ_C0_16, 50) X(FRACTAL_NZ_C0_32, 51) X(FRACTAL_NZ_C0_2, 52) X(FRACTAL_NZ_C0_4, 53)     \
    X(FRACTAL_NZ_C0_8, 54)

#define OMNI_ENUMERATOR(name, number, bits) DT_##name = number,
enum DataType : int32_t { OMNI_DATA_TYPES(OMNI_ENUMERATOR) DT_MAX };
#undef OMNI_ENUMERATOR

#define OMNI_ENUMERATOR(name, number) FORMAT_##name = number,
enum Format : int32_t { OMNI_FORMATS(OMNI_ENUMERATOR) FORMAT_END, FORMAT_MAX = 0xff };
#undef OMNI_ENUMERATOR

// Bytes; 1000 plus the bits for a type that is narrower than a byte; -1 for one without a size.
int GetSizeByDataType(DataType type);
int64_t GetSizeInBytes(int64_t count, DataType type);
const char *GetFormatName(Format format);

// A format has 8 bits of primary format, 16 of subformat and 4 of C0 code.
inline int32_t GetPrimaryFormat(int32_t format) { return format & 0xff; }
inline int32_t GetSubFormat(int32_t format) { return (format >> 8) & 0xffff; }
inline bool HasSubFormat(int32_t format) { return GetSubFormat(format) > 0; }
inline int32_t GetC0Format(int32_t format) { return (format >> 24) & 0xf; }
inline bool HasC0Format(int32_t format) { return GetC0Format(format) > 0; }
inline int64_t GetC0Value(int32_t format) { return HasC0Format(format) ? 1 << (GetC0Format(format) - 1) : -1; }
inline int32_t GetFormatFromSub(int32_t primary, int32_t sub) { return (primary & 0xff) | (sub & 0xffff) << 8; }
inline int32_t GetFormatFromC0(int32_t format, int32_t c0) { return (format & 0xffffff) | (c0 & 0xf) << 24; }
inline int32_t GetFormatFromSubAndC0(int32_t primary, int32_t sub, int32_t c0) {
    return GetFormatFromC0(GetFormatFromSub(primary, sub), c0);
}

// Each returns whether the result overflows.
template <class Left, class Right, class Result> bool AddOverflow(Left a, Right b, Result &result) {
    return __builtin_add_overflow(a, b, &result);
}
template <class Left, class Right, class Result> bool MulOverflow(Left a, Right b, Result &result) {
    return __builtin_mul_overflow(a, b, &result);
}

template <class Target> struct IntegerChecker {
    template <class T> static bool Compat(T value) {
        Target converted;
        return !AddOverflow(value, 0, converted);
    }
};
}  // namespace ge

namespace omni {
const char *GetDataTypeName(ge::DataType type);
}
