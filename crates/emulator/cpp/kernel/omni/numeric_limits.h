// `NumericLimits`: the extreme and special values of an element type.
#pragma once

#include "vector.h"

namespace AscendC {

#define OMNI_LIMIT(Name, floatBits, integerValue)                                       \
    static constexpr T Name() {                                                         \
        if constexpr (std::is_integral_v<T>) return integerValue;                       \
        else return __builtin_bit_cast(T, static_cast<Bits>(floatBits));                \
    }                                                                                   \
    static void Name(const LocalTensor<T>& dst, uint32_t count, OMNI_SITE) { Duplicate(dst, Name(), count, site); }

template <class T>
class NumericLimits {
    using Bits = std::conditional_t<sizeof(T) == 2, uint16_t, uint32_t>;
    static constexpr uint64_t SIGN_BIT = uint64_t{1} << (8 * sizeof(T) - 1);
    static constexpr uint64_t MIN_NORMAL = 1 << (std::is_same_v<T, half> ? 10 : sizeof(T) == 2 ? 7 : 23);
    static constexpr uint64_t INFINITE = SIGN_BIT - MIN_NORMAL;

public:
    OMNI_LIMIT(Max, INFINITE - 1, static_cast<T>(~Lowest()))
    OMNI_LIMIT(Lowest, SIGN_BIT | (INFINITE - 1), static_cast<T>(std::is_signed_v<T> ? SIGN_BIT : 0))
    OMNI_LIMIT(Min, MIN_NORMAL, Lowest())
    OMNI_LIMIT(Infinity, INFINITE, 0)
    OMNI_LIMIT(NegativeInfinity, SIGN_BIT | INFINITE, 0)
    OMNI_LIMIT(QuietNaN, INFINITE | MIN_NORMAL / 2, 0)
    OMNI_LIMIT(SignalingNaN, INFINITE | MIN_NORMAL / 4, 0)
    OMNI_LIMIT(DeNormMin, 1, 0)
};

#undef OMNI_LIMIT

}  // namespace AscendC
