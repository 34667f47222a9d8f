// `util/fp16.h` and `util/bfloat16.h`: the 16-bit floating-point types of host code.
#pragma once

#include <cmath>

#include "export.h"
#include "standard.h"

namespace omni {
// The value of `bits` in a 16-bit IEEE format with `kFractionBits`.
template <int kFractionBits> double DecodeFloat16(uint16_t bits) {
    constexpr int kBias = (1 << (14 - kFractionBits)) - 1, kOne = 1 << kFractionBits;
    const int exponent = (bits & 0x7fff) >> kFractionBits, fraction = bits & (kOne - 1);
    double magnitude = std::ldexp(fraction + (exponent ? kOne : 0), std::max(exponent, 1) - kBias - kFractionBits);
    if (exponent == 2 * kBias + 1) magnitude = fraction ? NAN : INFINITY;
    return bits >> 15 ? -magnitude : magnitude;
}

// Rounds `value` to that format, with ties to even.
template <int kFractionBits> uint16_t EncodeFloat16(double value) {
    constexpr int kBias = (1 << (14 - kFractionBits)) - 1, kOne = 1 << kFractionBits;
    constexpr int kInfinity = (2 * kBias + 1) * kOne;
    if (std::isnan(value)) return kInfinity | kOne / 2;
    const int exponent = std::clamp(std::ilogb(value), 1 - kBias, kBias);
    // A significand that rounds up to 2 carries into the exponent field.
    const double significand = std::nearbyint(std::ldexp(std::abs(value), kFractionBits - exponent));
    const double magnitude = std::min<double>((exponent + kBias - 1) * kOne + significand, kInfinity);
    return static_cast<uint16_t>(std::signbit(value) << 15 | static_cast<int>(magnitude));
}

template <class T> using IfArithmetic = std::enable_if_t<std::is_arithmetic_v<T>, int>;
}  // namespace omni

#define OMNI_ARITHMETIC(Type, symbol)                                                       \
    Type operator symbol(Type other) const { return Type(float(*this) symbol float(other)); } \
    Type &operator symbol##=(Type other) { return *this = *this symbol other; }
#define OMNI_COMPARISON(Type, symbol) \
    bool operator symbol(Type other) const { return float(*this) symbol float(other); }
#define OMNI_OPERATORS(Type)                                                                             \
    OMNI_ARITHMETIC(Type, +) OMNI_ARITHMETIC(Type, -) OMNI_ARITHMETIC(Type, *) OMNI_ARITHMETIC(Type, /)  \
    OMNI_COMPARISON(Type, ==) OMNI_COMPARISON(Type, !=) OMNI_COMPARISON(Type, <) OMNI_COMPARISON(Type, >) \
    OMNI_COMPARISON(Type, <=) OMNI_COMPARISON(Type, >=)

namespace Ops::Base {
// Conversions saturate in both directions, and round to the nearest value.
struct tagFp16 {
    uint16_t val = 0;

    tagFp16() = default;
    // Construction takes a `uint16_t` as bits, whereas assignment takes it as a number.
    tagFp16(const uint16_t &bits) : val(bits) {}
    template <class T, omni::IfArithmetic<T> = 0> tagFp16(const T &number) { *this = number; }
    template <class T, omni::IfArithmetic<T> = 0> tagFp16 &operator=(const T &number) {
        return val = omni::EncodeFloat16<10>(std::clamp<double>(number, -65504, 65504)), *this;
    }

    template <class T, omni::IfArithmetic<T> = 0> operator T() const {
        const double number = omni::DecodeFloat16<10>(val);
        if constexpr (std::is_floating_point_v<T>) {
            return static_cast<T>(number);
        } else {
            using Limits = std::numeric_limits<T>;
            if (!(number < static_cast<double>(Limits::max()))) return Limits::max();
            return static_cast<T>(std::max<double>(std::nearbyint(number), Limits::min()));
        }
    }
    float toFloat() const { return *this; }
    double toDouble() const { return *this; }
    int8_t toInt8() const { return *this; }
    uint8_t toUInt8() const { return *this; }
    int16_t toInt16() const { return *this; }
    uint16_t toUInt16() const { return *this; }
    int32_t toInt32() const { return *this; }
    uint32_t toUInt32() const { return *this; }
    int IsInf() const { return val == 0x7c00 ? 1 : val == 0xfc00 ? -1 : 0; }

    OMNI_OPERATORS(tagFp16)
};
using fp16_t = tagFp16;

struct bfloat16 {
    struct from_bits_t {};
    uint16_t value = 0;

    bfloat16() = default;
    constexpr bfloat16(uint16_t bits, from_bits_t) : value(bits) {}
    template <class T, omni::IfArithmetic<T> = 0>
    bfloat16(const T &number) : value(omni::EncodeFloat16<7>(static_cast<float>(number))) {}
    template <class T, omni::IfArithmetic<T> = 0> operator T() const {
        return static_cast<T>(omni::DecodeFloat16<7>(value));
    }

    static constexpr from_bits_t from_bits() { return {}; }
    static bfloat16 round_to_bfloat16(float number) { return number; }
    static constexpr bfloat16 epsilon() { return {0x3c00, {}}; }
    static constexpr bfloat16 highest() { return {0x7f7f, {}}; }
    static constexpr bfloat16 lowest() { return {0xff7f, {}}; }
    static constexpr bfloat16 min_positive_normal() { return {0x0080, {}}; }

    bfloat16 operator-() const { return {static_cast<uint16_t>(value ^ 0x8000), {}}; }
    OMNI_OPERATORS(bfloat16)
};
}  // namespace Ops::Base

#undef OMNI_ARITHMETIC
#undef OMNI_COMPARISON
#undef OMNI_OPERATORS
