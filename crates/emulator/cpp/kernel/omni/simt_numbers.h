// SIMT's short vectors, conversions in each rounding mode, and arithmetic on 16-bit floats.
#pragma once

#include "system.h"

// Defines `name` as another name of `function`.
#define OMNI_ALIAS(name, function)    \
    template <class... Arguments>     \
    inline auto name(Arguments... arguments) -> decltype(::function(arguments...)) { return ::function(arguments...); }

namespace _omni {

template <class To, class From>
inline To BitCast(From value) {
    To result;
    __builtin_memcpy(static_cast<void*>(&result), &value, sizeof(To));
    return result;
}

template <class T>
struct alignas(2 * sizeof(T)) Vector2 {
    T x, y;
};
template <class T>
struct Vector3 {
    T x, y, z;
};
template <class T, size_t Alignment = (sizeof(T) < 4 ? 4 * sizeof(T) : 16)>
struct alignas(Alignment) Vector4 {
    T x, y, z, w;
};
template <int M>
using FloatPair = Vector2<Float16<M>>;

#define OMNI_OPERATOR(symbol)                                                                   \
    template <int M>                                                                            \
    inline FloatPair<M> operator symbol(FloatPair<M> left, FloatPair<M> right) {                \
        return {left.x symbol right.x, left.y symbol right.y};                                  \
    }                                                                                           \
    template <int M>                                                                            \
    inline FloatPair<M>& operator symbol##=(FloatPair<M>& left, FloatPair<M> right) {           \
        return left = left symbol right;                                                        \
    }
OMNI_OPERATOR(+) OMNI_OPERATOR(-) OMNI_OPERATOR(*) OMNI_OPERATOR(/)
#undef OMNI_OPERATOR

// Both prefer a number to NaN.
template <class T>
inline T SelectMaximum(T left, T right) { return left < right || left != left ? right : left; }
template <class T>
inline T SelectMinimum(T left, T right) { return right < left || left != left ? right : left; }
template <class T>
inline Vector2<T> SelectMaximum(Vector2<T> left, Vector2<T> right) {
    return {SelectMaximum(left.x, right.x), SelectMaximum(left.y, right.y)};
}
template <class T>
inline Vector2<T> SelectMinimum(Vector2<T> left, Vector2<T> right) {
    return {SelectMinimum(left.x, right.x), SelectMinimum(left.y, right.y)};
}

using AscendC::RoundMode;

// `long double` holds every 64-bit integer exactly.
inline long double RoundToInteger(long double value, RoundMode mode) {
    long double truncated = __builtin_truncl(value);
    switch (mode) {
        case RoundMode::CAST_FLOOR: return __builtin_floorl(value);
        case RoundMode::CAST_CEIL: return __builtin_ceill(value);
        case RoundMode::CAST_ROUND: return __builtin_roundl(value);
        case RoundMode::CAST_TRUNC: return truncated;
        case RoundMode::CAST_ODD:
            if (truncated == value || __builtin_fmodl(truncated, 2) != 0) return truncated;
            return truncated + __builtin_copysignl(1, value);
        default: return __builtin_rintl(value);
    }
}

// Rounds to a float format with `mantissaBits` stored bits and the exponent bias `bias`.
inline double RoundToFormat(long double value, int mantissaBits, int bias, RoundMode mode, bool saturates) {
    if (value != value) return saturates ? 0 : value;
    long double largest = __builtin_ldexpl(2 - __builtin_ldexpl(1, -mantissaBits), bias);
    if (__builtin_isinf(value) || value == 0) return saturates && value ? __builtin_copysignl(largest, value) : value;
    int shift = mantissaBits - max(__builtin_ilogbl(value), 1 - bias);
    long double rounded = __builtin_ldexpl(RoundToInteger(__builtin_ldexpl(value, shift), mode), -shift);
    if (__builtin_fabsl(rounded) <= largest) return rounded;
    bool staysFinite = saturates || mode == RoundMode::CAST_TRUNC || mode == RoundMode::CAST_ODD ||
                       mode == (value > 0 ? RoundMode::CAST_FLOOR : RoundMode::CAST_CEIL);
    return __builtin_copysignl(staysFinite ? largest : __builtin_infl(), value);
}

// A conversion to an integer always saturates, and one to the same type rounds to a whole number.
template <class To, class From>
inline To ConvertNumber(From source, RoundMode mode, bool saturates = false) {
    static_assert(std::is_arithmetic_v<To> || sizeof(To) == 2, "this SIMT conversion is not emulated");
    static_assert(std::is_arithmetic_v<From> || sizeof(From) == 2, "this SIMT conversion is not emulated");
    long double value = static_cast<std::conditional_t<std::is_arithmetic_v<From>, From, float>>(source);
    if constexpr (std::is_integral_v<To>) {
        constexpr To HIGHEST = static_cast<std::make_unsigned_t<To>>(~0ULL) >> std::is_signed_v<To>;
        constexpr To LOWEST = static_cast<To>(~HIGHEST);
        value = RoundToInteger(value, mode);
        return value != value ? 0 : value > HIGHEST ? HIGHEST : value < LOWEST ? LOWEST : static_cast<To>(value);
    } else if constexpr (std::is_same_v<To, From>) {
        return static_cast<float>(RoundToInteger(value, mode));
    } else if constexpr (std::is_same_v<To, half>) {
        return RoundToFormat(value, 10, 15, mode, saturates);
    } else {
        return RoundToFormat(value, sizeof(To) == 2 ? 7 : 23, 127, mode, saturates);
    }
}

}  // namespace _omni

// g++ would ignore this attribute. The build rewrites the `typedef` that commonly has it.
#define ext_vector_type(length) _Pragma("GCC error \"this use of `ext_vector_type` is not emulated\"")

#define OMNI_VECTORS(name, T)                                                    \
    using name##2 = _omni::Vector2<T>;                                           \
    using name##3 = _omni::Vector3<T>;                                           \
    using name##4 = _omni::Vector4<T>;                                           \
    inline name##2 make_##name##2(T x, T y) { return {x, y}; }                   \
    inline name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }           \
    inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
OMNI_VECTORS(char, signed char) OMNI_VECTORS(uchar, unsigned char) OMNI_VECTORS(short, short)
OMNI_VECTORS(ushort, unsigned short) OMNI_VECTORS(int, int) OMNI_VECTORS(uint, unsigned) OMNI_VECTORS(long, long)
OMNI_VECTORS(ulong, unsigned long) OMNI_VECTORS(longlong, long long) OMNI_VECTORS(ulonglong, unsigned long long)
OMNI_VECTORS(float, float)
#undef OMNI_VECTORS
#define OMNI_VECTOR(name, T, alignment)         \
    using name = _omni::Vector4<T, alignment>;  \
    inline name make_##name(T x, T y, T z, T w) { return {x, y, z, w}; }
OMNI_VECTOR(long4_16a, long, 16) OMNI_VECTOR(ulong4_16a, unsigned long, 16)
OMNI_VECTOR(long4_32a, long, 32) OMNI_VECTOR(ulong4_32a, unsigned long, 32)
#undef OMNI_VECTOR
using half2 = _omni::Vector2<half>;
using bfloat16x2_t = _omni::Vector2<bfloat16_t>;

// Calls `DEFINE(suffix, mode, ...)` for each rounding mode.
#define OMNI_EACH_MODE(DEFINE, ...)                                                                       \
    DEFINE(rn, CAST_RINT, __VA_ARGS__) DEFINE(rz, CAST_TRUNC, __VA_ARGS__) DEFINE(rd, CAST_FLOOR, __VA_ARGS__) \
    DEFINE(ru, CAST_CEIL, __VA_ARGS__) DEFINE(rna, CAST_ROUND, __VA_ARGS__) DEFINE(ro, CAST_ODD, __VA_ARGS__)
#define OMNI_CONVERSION(suffix, mode, name, From, To)                                                            \
    inline To name##_##suffix(From value) { return _omni::ConvertNumber<To>(value, _omni::RoundMode::mode); }    \
    inline To name##_##suffix##_sat(From value) { return _omni::ConvertNumber<To>(value, _omni::RoundMode::mode, true); }
#define OMNI_PAIR_CONVERSION(suffix, mode, name, T)                                                   \
    inline _omni::Vector2<T> __float22##name##2_##suffix(float2 value) {                              \
        return {__float2##name##_##suffix(value.x), __float2##name##_##suffix(value.y)};              \
    }                                                                                                 \
    inline _omni::Vector2<T> __float22##name##2_##suffix##_sat(float2 value) {                        \
        return {__float2##name##_##suffix##_sat(value.x), __float2##name##_##suffix##_sat(value.y)};  \
    }
#define OMNI_BOTH_WAYS(leftName, Left, rightName, Right)                          \
    OMNI_EACH_MODE(OMNI_CONVERSION, __##leftName##2##rightName, Left, Right)      \
    OMNI_EACH_MODE(OMNI_CONVERSION, __##rightName##2##leftName, Right, Left)
#define OMNI_FLOAT_CONVERSIONS(name, T)                                                               \
    OMNI_EACH_MODE(OMNI_CONVERSION, __##name##2##name, T, T)                                          \
    OMNI_BOTH_WAYS(name, T, int, int) OMNI_BOTH_WAYS(name, T, uint, unsigned)                         \
    OMNI_BOTH_WAYS(name, T, ll, long long) OMNI_BOTH_WAYS(name, T, ull, unsigned long long)
#define OMNI_NARROW_CONVERSIONS(name, T)                                                              \
    OMNI_FLOAT_CONVERSIONS(name, T)                                                                   \
    OMNI_BOTH_WAYS(name, T, short, short) OMNI_BOTH_WAYS(name, T, ushort, unsigned short)             \
    OMNI_CONVERSION(rz, CAST_TRUNC, __##name##2char, T, signed char)                                  \
    OMNI_CONVERSION(rz, CAST_TRUNC, __##name##2uchar, T, unsigned char)                               \
    OMNI_EACH_MODE(OMNI_CONVERSION, __float2##name, float, T)                                         \
    OMNI_EACH_MODE(OMNI_PAIR_CONVERSION, name, T)                                                     \
    inline T __float2##name(float value) { return value; }                                            \
    inline float __##name##2float(T value) { return value; }                                          \
    inline float2 __##name##22float2(_omni::Vector2<T> pair) { return {pair.x, pair.y}; }             \
    inline _omni::Vector2<T> make_##name##2(T x, T y) { return {x, y}; }                              \
    inline _omni::Vector2<T> __halves2##name##2(T x, T y) { return {x, y}; }                          \
    inline _omni::Vector2<T> __floats2##name##2_rn(float x, float y) { return {x, y}; }               \
    inline _omni::Vector2<T> __float2##name##2_rn(float value) { return {value, value}; }             \
    inline _omni::Vector2<T> __##name##2##name##2(T value) { return {value, value}; }                 \
    inline T __low2##name(_omni::Vector2<T> pair) { return pair.x; }                                  \
    inline T __high2##name(_omni::Vector2<T> pair) { return pair.y; }                                 \
    inline float __low2float(_omni::Vector2<T> pair) { return pair.x; }                               \
    inline float __high2float(_omni::Vector2<T> pair) { return pair.y; }                              \
    inline _omni::Vector2<T> __low2##name##2(_omni::Vector2<T> pair) { return {pair.x, pair.x}; }     \
    inline _omni::Vector2<T> __high2##name##2(_omni::Vector2<T> pair) { return {pair.y, pair.y}; }    \
    inline _omni::Vector2<T> __lowhigh2highlow(_omni::Vector2<T> pair) { return {pair.y, pair.x}; }   \
    inline _omni::Vector2<T> __lows2##name##2(_omni::Vector2<T> a, _omni::Vector2<T> b) { return {a.x, b.x}; }  \
    inline _omni::Vector2<T> __highs2##name##2(_omni::Vector2<T> a, _omni::Vector2<T> b) { return {a.y, b.y}; } \
    inline short __##name##_as_short(T value) { return value.val; }                                   \
    inline unsigned short __##name##_as_ushort(T value) { return value.val; }                         \
    inline T __short_as_##name(short bits) { return _omni::BitCast<T>(bits); }                        \
    inline T __ushort_as_##name(unsigned short bits) { return _omni::BitCast<T>(bits); }
OMNI_FLOAT_CONVERSIONS(float, float)
OMNI_NARROW_CONVERSIONS(half, half)
OMNI_NARROW_CONVERSIONS(bfloat16, bfloat16_t)
OMNI_BOTH_WAYS(half, half, bfloat16, bfloat16_t)
#undef OMNI_NARROW_CONVERSIONS
#undef OMNI_FLOAT_CONVERSIONS
#undef OMNI_BOTH_WAYS
#undef OMNI_PAIR_CONVERSION
#undef OMNI_CONVERSION
#undef OMNI_EACH_MODE

inline float __int_as_float(int bits) { return _omni::BitCast<float>(bits); }
inline float __uint_as_float(unsigned bits) { return _omni::BitCast<float>(bits); }
inline int __float_as_int(float value) { return _omni::BitCast<int>(value); }
inline unsigned __float_as_uint(float value) { return _omni::BitCast<unsigned>(value); }

// Each defines a function of 16-bit floats, and the same function of pairs. `result` is computed in `double`.
#define OMNI_UNARY(name, pairName, result)                                                       \
    template <int M>                                                                             \
    inline _omni::Float16<M> name(_omni::Float16<M> value) {                                     \
        double a = value;                                                                        \
        return result;                                                                           \
    }                                                                                            \
    template <int M>                                                                             \
    inline _omni::FloatPair<M> pairName(_omni::FloatPair<M> a) { return {name(a.x), name(a.y)}; }
#define OMNI_BINARY(name, pairName, result)                                                      \
    template <int M>                                                                             \
    inline _omni::Float16<M> name(_omni::Float16<M> left, _omni::Float16<M> right) {             \
        double a = left, b = right;                                                              \
        return result;                                                                           \
    }                                                                                            \
    template <int M>                                                                             \
    inline _omni::FloatPair<M> pairName(_omni::FloatPair<M> a, _omni::FloatPair<M> b) {          \
        return {name(a.x, b.x), name(a.y, b.y)};                                                 \
    }
#define OMNI_MULTIPLY_ADD(name, pairName, result)                                                          \
    template <int M>                                                                                       \
    inline _omni::Float16<M> name(_omni::Float16<M> left, _omni::Float16<M> right, _omni::Float16<M> c) {  \
        double sum = double(left) * double(right) + double(c);                                             \
        return result;                                                                                     \
    }                                                                                                      \
    template <int M>                                                                                       \
    inline _omni::FloatPair<M> pairName(_omni::FloatPair<M> a, _omni::FloatPair<M> b, _omni::FloatPair<M> c) { \
        return {name(a.x, b.x, c.x), name(a.y, b.y, c.y)};                                                 \
    }
#define OMNI_COMPARISON(name, result)                                                            \
    template <int M>                                                                             \
    inline bool __h##name(_omni::Float16<M> a, _omni::Float16<M> b) { return result; }           \
    template <int M>                                                                             \
    inline bool __hb##name##x2(_omni::FloatPair<M> a, _omni::FloatPair<M> b) {                   \
        return __h##name(a.x, b.x) && __h##name(a.y, b.y);                                       \
    }                                                                                            \
    template <int M>                                                                             \
    inline _omni::FloatPair<M> __h##name##x2(_omni::FloatPair<M> a, _omni::FloatPair<M> b) {     \
        return {__h##name(a.x, b.x), __h##name(a.y, b.y)};                                       \
    }                                                                                            \
    template <int M>                                                                             \
    inline unsigned __h##name##x2_mask(_omni::FloatPair<M> a, _omni::FloatPair<M> b) {           \
        return __h##name(a.x, b.x) * 0xffffU | __h##name(a.y, b.y) * 0xffff0000U;                \
    }
#define OMNI_LIBRARY(name) OMNI_UNARY(h##name, h2##name, __builtin_##name(a))
OMNI_LIBRARY(cos) OMNI_LIBRARY(sin) OMNI_LIBRARY(tanh) OMNI_LIBRARY(exp) OMNI_LIBRARY(exp2) OMNI_LIBRARY(exp10)
OMNI_LIBRARY(log) OMNI_LIBRARY(log2) OMNI_LIBRARY(log10) OMNI_LIBRARY(sqrt) OMNI_LIBRARY(floor) OMNI_LIBRARY(rint)
OMNI_LIBRARY(ceil) OMNI_LIBRARY(trunc)
OMNI_UNARY(hrsqrt, h2rsqrt, 1 / __builtin_sqrt(a)) OMNI_UNARY(hrcp, h2rcp, 1 / a)
OMNI_UNARY(__habs, __habsx2, __builtin_fabs(a)) OMNI_UNARY(__hneg, __hnegx2, -a)
OMNI_BINARY(__hadd, __haddx2, a + b) OMNI_BINARY(__hsub, __hsubx2, a - b)
OMNI_BINARY(__hmul, __hmulx2, a * b) OMNI_BINARY(__hdiv, __hdivx2, a / b)
OMNI_BINARY(__hmax, __hmaxx2, __builtin_fmax(a, b)) OMNI_BINARY(__hmin, __hminx2, __builtin_fmin(a, b))
OMNI_BINARY(__hmax_nan, __hmaxx2_nan, a > b || a != a ? a : b)
OMNI_BINARY(__hmin_nan, __hminx2_nan, a < b || a != a ? a : b)
OMNI_MULTIPLY_ADD(__hfma, __hfmax2, sum) OMNI_MULTIPLY_ADD(__hfma_relu, __hfmax2_relu, sum < 0 ? 0 : sum)
OMNI_COMPARISON(eq, a == b) OMNI_COMPARISON(ne, a < b || a > b) OMNI_COMPARISON(le, a <= b)
OMNI_COMPARISON(ge, a >= b) OMNI_COMPARISON(lt, a < b) OMNI_COMPARISON(gt, a > b)
OMNI_COMPARISON(equ, !(a < b || a > b)) OMNI_COMPARISON(neu, a != b) OMNI_COMPARISON(leu, !(a > b))
OMNI_COMPARISON(geu, !(a < b)) OMNI_COMPARISON(ltu, !(a >= b)) OMNI_COMPARISON(gtu, !(a <= b))
#undef OMNI_LIBRARY
#undef OMNI_COMPARISON
#undef OMNI_MULTIPLY_ADD
#undef OMNI_BINARY
#undef OMNI_UNARY

template <int M>
inline bool __hisnan(_omni::Float16<M> value) { return value != value; }
template <int M>
inline bool __hisinf(_omni::Float16<M> value) { return __builtin_isinf(static_cast<float>(value)); }
template <int M>
inline _omni::FloatPair<M> __isnanx2(_omni::FloatPair<M> pair) { return {__hisnan(pair.x), __hisnan(pair.y)}; }
// `a * b + c`, as complex numbers.
template <int M>
inline _omni::FloatPair<M> __hcmadd(_omni::FloatPair<M> a, _omni::FloatPair<M> b, _omni::FloatPair<M> c) {
    return {__hfma(-a.y, b.y, __hfma(a.x, b.x, c.x)), __hfma(a.y, b.x, __hfma(a.x, b.y, c.y))};
}

#define ASCRT_INF_FP16 __ushort_as_half(0x7c00)
#define ASCRT_MAX_NORMAL_FP16 __ushort_as_half(0x7bff)
#define ASCRT_MIN_DENORM_FP16 __ushort_as_half(1)
#define ASCRT_NAN_FP16 __ushort_as_half(0x7fff)
#define ASCRT_NEG_ZERO_FP16 __ushort_as_half(0x8000)
#define ASCRT_ONE_FP16 half(1)
#define ASCRT_ZERO_FP16 half(0)
#define ASCRT_INF_BF16 __ushort_as_bfloat16(0x7f80)
#define ASCRT_MAX_NORMAL_BF16 __ushort_as_bfloat16(0x7f7f)
#define ASCRT_MIN_DENORM_BF16 __ushort_as_bfloat16(1)
#define ASCRT_NAN_BF16 __ushort_as_bfloat16(0x7fff)
#define ASCRT_NEG_ZERO_BF16 __ushort_as_bfloat16(0x8000)
#define ASCRT_ONE_BF16 bfloat16_t(1)
#define ASCRT_ZERO_BF16 bfloat16_t(0)
