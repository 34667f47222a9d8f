// SIMT's mathematics on `float` and on integers, under its C names and in `AscendC::Simt`.
#pragma once

#include "simt_numbers.h"

// The C library's functions. Its header is not included, since it would also declare names such as `y0` and `round`.
extern "C" {
#define OMNI_UNARY(name) float name(float) noexcept;
#define OMNI_BINARY(name) float name(float, float) noexcept;
OMNI_UNARY(acosf) OMNI_UNARY(acoshf) OMNI_UNARY(asinf) OMNI_UNARY(asinhf) OMNI_UNARY(atanf) OMNI_UNARY(atanhf)
OMNI_UNARY(cbrtf) OMNI_UNARY(ceilf) OMNI_UNARY(cosf) OMNI_UNARY(coshf) OMNI_UNARY(erfcf) OMNI_UNARY(erff)
OMNI_UNARY(exp10f) OMNI_UNARY(exp2f) OMNI_UNARY(expf) OMNI_UNARY(expm1f) OMNI_UNARY(fabsf) OMNI_UNARY(floorf)
OMNI_UNARY(j0f) OMNI_UNARY(j1f) OMNI_UNARY(lgammaf) OMNI_UNARY(log10f) OMNI_UNARY(log1pf) OMNI_UNARY(log2f)
OMNI_UNARY(logbf) OMNI_UNARY(logf) OMNI_UNARY(nearbyintf) OMNI_UNARY(rintf) OMNI_UNARY(roundf) OMNI_UNARY(sinf)
OMNI_UNARY(sinhf) OMNI_UNARY(sqrtf) OMNI_UNARY(tanf) OMNI_UNARY(tanhf) OMNI_UNARY(tgammaf) OMNI_UNARY(truncf)
OMNI_UNARY(y0f) OMNI_UNARY(y1f) OMNI_UNARY(__expf) OMNI_UNARY(__logf)
OMNI_BINARY(atan2f) OMNI_BINARY(copysignf) OMNI_BINARY(fdimf) OMNI_BINARY(fmaxf) OMNI_BINARY(fminf) OMNI_BINARY(fmodf)
OMNI_BINARY(hypotf) OMNI_BINARY(nextafterf) OMNI_BINARY(powf) OMNI_BINARY(remainderf)
#undef OMNI_BINARY
#undef OMNI_UNARY
float fmaf(float, float, float) noexcept;
float frexpf(float, int*) noexcept;
float jnf(int, float) noexcept;
float ldexpf(float, int) noexcept;
float modff(float, float*) noexcept;
float nanf(const char*) noexcept;
float remquof(float, float, int*) noexcept;
float scalblnf(float, long) noexcept;
float scalbnf(float, int) noexcept;
float ynf(int, float) noexcept;
int ilogbf(float) noexcept;
long labs(long) noexcept;
long lrintf(float) noexcept;
long lroundf(float) noexcept;
long long llabs(long long) noexcept;
long long llrintf(float) noexcept;
long long llroundf(float) noexcept;
void sincosf(float, float*, float*) noexcept;

// The C library declares these and does not define them.
inline float __expf(float x) noexcept { return expf(x); }
inline float __logf(float x) noexcept { return logf(x); }
}

namespace _omni {

constexpr double PI_DOUBLE = 3.14159265358979323846, SQRT_2_DOUBLE = 1.41421356237309504880;

// Exact at whole and half numbers.
inline double ComputeSinPi(double x) {
    double reduced = __builtin_remainder(x, 2), magnitude = __builtin_fabs(reduced);
    if (magnitude == 0 || magnitude == 1) return __builtin_copysign(0, x);
    return __builtin_copysign(__builtin_sin(PI_DOUBLE * __builtin_fmin(magnitude, 1 - magnitude)), reduced);
}
inline double ComputeCosPi(double x) { return ComputeSinPi(0.5 - __builtin_fabs(__builtin_remainder(x, 2))); }

// Newton's method on the logarithm of `erfc`, which is concave.
inline double InvertErfc(double y) {
    if (y > 1) return -InvertErfc(2 - y);
    if (!(y > 0)) return y == 0 ? __builtin_inf() : __builtin_nan("");
    double x = __builtin_sqrt(__builtin_fabs(__builtin_log(y)));
    for (int step = 0; step < 8; step++) {
        double value = __builtin_erfc(x);
        x += __builtin_log(value / y) * value * __builtin_exp(x * x) * __builtin_sqrt(PI_DOUBLE) / 2;
    }
    return x;
}
inline double InvertErf(double y) {
    return __builtin_fabs(y) < 1e-5 ? y * __builtin_sqrt(PI_DOUBLE) / 2 : InvertErfc(1 - y);
}

inline double ComputeScaledErfc(double x) {
    if (!(x > 25)) return __builtin_exp(x * x) * __builtin_erfc(x);
    double term = 1 / (2 * x * x);
    return (1 - term + 3 * term * term) / (x * __builtin_sqrt(PI_DOUBLE));
}

// The power series of the modified Bessel function of order 0 or 1. A `float` overflows before 100.
inline double ComputeBesselI(int order, double x) {
    if (__builtin_fabs(x) > 100) return order ? x * __builtin_inf() : __builtin_inf();
    double term = order ? x / 2 : 1, sum = term;
    for (int k = 1; __builtin_fabs(term) > 1e-12 * __builtin_fabs(sum); k++) sum += term *= x * x / (4 * k * (k + order));
    return sum;
}

inline double ComputeNorm(int count, const float* values) {
    double norm = 0;
    for (int index = 0; index < count; index++) norm = __builtin_hypot(norm, values[index]);
    return norm;
}

template <class T>
inline T MultiplyHigh(T left, T right) {
    using Wide = std::conditional_t<std::is_signed_v<T>, __int128, unsigned __int128>;
    return static_cast<Wide>(left) * right >> 8 * sizeof(T);
}

template <class Sum, class Left, class Right>
inline Sum AddProducts(Left a, Right b, Sum sum) { return sum + Sum(a.x) * Sum(b.x) + Sum(a.y) * Sum(b.y); }

}  // namespace _omni

// Templates, so that they yield to a function of the C library or of the kernel that has the same name.
#define OMNI_DEFINE(Result, signature, ...) \
    template <class = void>                 \
    inline Result signature { return __VA_ARGS__; }
OMNI_DEFINE(bool, isnan(float x), __builtin_isnan(x))
OMNI_DEFINE(bool, isinf(float x), __builtin_isinf(x))
OMNI_DEFINE(bool, isfinite(float x), __builtin_isfinite(x))
OMNI_DEFINE(int, signbit(float x), __builtin_signbit(x) != 0)
OMNI_DEFINE(float, rsqrtf(float x), 1 / __builtin_sqrt(x))
OMNI_DEFINE(float, rcbrtf(float x), 1 / __builtin_cbrt(x))
OMNI_DEFINE(float, sinpif(float x), _omni::ComputeSinPi(x))
OMNI_DEFINE(float, cospif(float x), _omni::ComputeCosPi(x))
OMNI_DEFINE(float, tanpif(float x), _omni::ComputeSinPi(x) / _omni::ComputeCosPi(x))
OMNI_DEFINE(void, sincospif(float x, float* sine, float* cosine), void((*sine = sinpif(x), *cosine = cospif(x))))
OMNI_DEFINE(float, erfinvf(float x), _omni::InvertErf(x))
OMNI_DEFINE(float, erfcinvf(float x), _omni::InvertErfc(x))
OMNI_DEFINE(float, erfcxf(float x), _omni::ComputeScaledErfc(x))
OMNI_DEFINE(float, normcdff(float x), __builtin_erfc(-x / _omni::SQRT_2_DOUBLE) / 2)
OMNI_DEFINE(float, normcdfinvf(float x), -_omni::SQRT_2_DOUBLE * _omni::InvertErfc(2.0 * x))
OMNI_DEFINE(float, cyl_bessel_i0f(float x), _omni::ComputeBesselI(0, x))
OMNI_DEFINE(float, cyl_bessel_i1f(float x), _omni::ComputeBesselI(1, x))
OMNI_DEFINE(float, rhypotf(float x, float y), 1 / __builtin_hypot(x, y))
OMNI_DEFINE(float, norm3df(float a, float b, float c), __builtin_hypot(__builtin_hypot(a, b), c))
OMNI_DEFINE(float, rnorm3df(float a, float b, float c), 1 / __builtin_hypot(__builtin_hypot(a, b), c))
OMNI_DEFINE(float, norm4df(float a, float b, float c, float d),
            __builtin_hypot(__builtin_hypot(a, b), __builtin_hypot(c, d)))
OMNI_DEFINE(float, rnorm4df(float a, float b, float c, float d),
            1 / __builtin_hypot(__builtin_hypot(a, b), __builtin_hypot(c, d)))
OMNI_DEFINE(float, normf(int count, const float* values), _omni::ComputeNorm(count, values))
OMNI_DEFINE(float, rnormf(int count, const float* values), 1 / _omni::ComputeNorm(count, values))
OMNI_DEFINE(float, fdividef(float x, float y), x / y)
OMNI_DEFINE(float, __fdividef(float x, float y), x / y)
OMNI_DEFINE(float, __saturatef(float x), fminf(fmaxf(x, 0), 1))
OMNI_DEFINE(float, __fmaf_ieee_rn(float x, float y, float z), fmaf(x, y, z))
OMNI_ALIAS(__fma, fmaf) OMNI_ALIAS(__fabsf, fabsf) OMNI_ALIAS(__sqrtf, sqrtf) OMNI_ALIAS(__floorf, floorf)
OMNI_ALIAS(__ceilf, ceilf) OMNI_ALIAS(__rintf, rintf) OMNI_ALIAS(__roundf, roundf)

OMNI_DEFINE(unsigned, umax(unsigned x, unsigned y), max(x, y))
OMNI_DEFINE(unsigned, umin(unsigned x, unsigned y), min(x, y))
OMNI_DEFINE(long long, llmax(long long x, long long y), max(x, y))
OMNI_DEFINE(long long, llmin(long long x, long long y), min(x, y))
OMNI_DEFINE(unsigned long long, ullmax(unsigned long long x, unsigned long long y), max(x, y))
OMNI_DEFINE(unsigned long long, ullmin(unsigned long long x, unsigned long long y), min(x, y))
OMNI_DEFINE(int, __mulhi(int x, int y), _omni::MultiplyHigh(x, y))
OMNI_DEFINE(unsigned, __umulhi(unsigned x, unsigned y), _omni::MultiplyHigh(x, y))
OMNI_DEFINE(long long, __mul64hi(long long x, long long y), _omni::MultiplyHigh(x, y))
OMNI_DEFINE(unsigned long long, __umul64hi(unsigned long long x, unsigned long long y), _omni::MultiplyHigh(x, y))
OMNI_DEFINE(long long, __mul_i32toi64(int x, int y), 1LL * x * y)
OMNI_DEFINE(unsigned long long, __mul_i32toi64(unsigned x, unsigned y), 1ULL * x * y)
OMNI_DEFINE(int, __mul24(int x, int y), (x << 8 >> 8) * (y << 8 >> 8))
OMNI_DEFINE(unsigned, __umul24(unsigned x, unsigned y), (x & 0xffffff) * (y & 0xffffff))
OMNI_DEFINE(unsigned, __sad(int x, int y, unsigned z), z + max(x, y) - min(x, y))
OMNI_DEFINE(unsigned, __usad(unsigned x, unsigned y, unsigned z), z + max(x, y) - min(x, y))
OMNI_DEFINE(int, __hadd(int x, int y), (0LL + x + y) >> 1)
OMNI_DEFINE(int, __rhadd(int x, int y), (1LL + x + y) >> 1)
OMNI_DEFINE(unsigned, __uhadd(unsigned x, unsigned y), (0LL + x + y) >> 1)
OMNI_DEFINE(unsigned, __urhadd(unsigned x, unsigned y), (1LL + x + y) >> 1)
OMNI_DEFINE(unsigned short, __asc_bswap16(unsigned short x), __builtin_bswap16(x))
OMNI_DEFINE(unsigned, __asc_bswap32(unsigned x), __builtin_bswap32(x))
OMNI_DEFINE(unsigned long long, __asc_bswap64(unsigned long long x), __builtin_bswap64(x))
OMNI_DEFINE(unsigned, __funnelshift_lc(unsigned low, unsigned high, unsigned shift),
            (uint64_t(high) << 32 | low) << min(shift, 32U) >> 32)
OMNI_DEFINE(unsigned, __funnelshift_rc(unsigned low, unsigned high, unsigned shift),
            (uint64_t(high) << 32 | low) >> min(shift, 32U))
OMNI_DEFINE(unsigned, __funnelshift_l(unsigned low, unsigned high, unsigned shift),
            __funnelshift_lc(low, high, shift % 32))
OMNI_DEFINE(unsigned, __funnelshift_r(unsigned low, unsigned high, unsigned shift),
            __funnelshift_rc(low, high, shift % 32))
#define OMNI_DOT_PRODUCTS(T, Shorts, Bytes)                                                                  \
    OMNI_DEFINE(T, __dp2a_lo(Shorts a, Bytes b, T c), _omni::AddProducts(a, b, c))                           \
    OMNI_DEFINE(T, __dp2a_hi(Shorts a, Bytes b, T c), _omni::AddProducts(a, Shorts{b.z, b.w}, c))            \
    OMNI_DEFINE(T, __dp4a(Bytes a, Bytes b, T c), __dp2a_hi(Shorts{a.z, a.w}, b, _omni::AddProducts(a, b, c))) \
    OMNI_DEFINE(T, __dp2a_lo(T a, T b, T c), __dp2a_lo(_omni::BitCast<Shorts>(a), _omni::BitCast<Bytes>(b), c)) \
    OMNI_DEFINE(T, __dp2a_hi(T a, T b, T c), __dp2a_hi(_omni::BitCast<Shorts>(a), _omni::BitCast<Bytes>(b), c)) \
    OMNI_DEFINE(T, __dp4a(T a, T b, T c), __dp4a(_omni::BitCast<Bytes>(a), _omni::BitCast<Bytes>(b), c))
OMNI_DOT_PRODUCTS(int, short2, char4) OMNI_DOT_PRODUCTS(unsigned, ushort2, uchar4)
#undef OMNI_DOT_PRODUCTS
#undef OMNI_DEFINE

template <class T>
inline int __popc(T x) { return __builtin_popcountll(static_cast<std::make_unsigned_t<T>>(x)); }
template <class T>
inline int __ffs(T x) { return __builtin_ffsll(x); }
template <class T>
inline int __clz(T x) {
    return AscendC::CountLeadingZero(static_cast<std::make_unsigned_t<T>>(x)) - (64 - 8 * sizeof(T));
}
template <class T>
inline T __brev(T x) {
    uint64_t bits = __builtin_bswap64(x);
    bits = (bits & 0x0f0f0f0f0f0f0f0f) << 4 | (bits >> 4 & 0x0f0f0f0f0f0f0f0f);
    bits = (bits & 0x3333333333333333) << 2 | (bits >> 2 & 0x3333333333333333);
    bits = (bits & 0x5555555555555555) << 1 | (bits >> 1 & 0x5555555555555555);
    return bits >> (64 - 8 * sizeof(T));
}
inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
    auto select = [=](int index) { return ((uint64_t(high) << 32 | low) >> 8 * (selector >> 4 * index & 7) & 0xff); };
    return select(0) | select(1) << 8 | select(2) << 16 | select(3) << 24;
}

// Division by a constant, as a multiplication and a shift.
template <class T>
inline T asc_uintdiv(T dividend, std::common_type_t<T> magic, std::common_type_t<T> shift) {
    return static_cast<T>(dividend + _omni::MultiplyHigh(dividend, magic)) >> shift;
}
template <class T>
inline void asc_get_uintdiv_magic_and_shift(T* magic, T* shift, std::common_type_t<T> divisor) {
    // Kernels also pass the size 0 of an unused dimension, and a device's division does not trap.
    divisor = max(divisor, T{1});
    *shift = 8 * sizeof(T) - __clz(static_cast<T>(divisor - 1));
    *magic = (((static_cast<unsigned __int128>(1) << *shift) - divisor) << 8 * sizeof(T)) / divisor + 1;
}

#define ASCRT_INF_F __builtin_inff()
#define ASCRT_NAN_F __builtin_nanf("0x3fffff")
#define ASCRT_MIN_DENORM_F 0x1p-149f
#define ASCRT_MAX_NORMAL_F 0x1.fffffep127f
#define ASCRT_NORM_HUGE_F ASCRT_MAX_NORMAL_F
#define ASCRT_NEG_ZERO_F (-0.0f)
#define ASCRT_ZERO_F 0.0f
#define ASCRT_ONE_F 1.0f
#define ASCRT_THIRD_F (1.0f / 3)
#define ASCRT_SQRT_TWO_F float(::_omni::SQRT_2_DOUBLE)
#define ASCRT_SQRT_HALF_F (ASCRT_SQRT_TWO_F / 2)
#define ASCRT_SQRT_HALF_HI_F ASCRT_SQRT_HALF_F
#define ASCRT_SQRT_HALF_LO_F float(::_omni::SQRT_2_DOUBLE / 2 - ASCRT_SQRT_HALF_F)
#define ASCRT_PI_F float(::_omni::PI_DOUBLE)
#define ASCRT_PIO2_F (ASCRT_PI_F / 2)
#define ASCRT_PIO4_F (ASCRT_PI_F / 4)
#define ASCRT_PIO8_F (ASCRT_PI_F / 8)
#define ASCRT_3PIO4_F float(::_omni::PI_DOUBLE * 0.75)
#define ASCRT_2_OVER_PI_F float(2 / ::_omni::PI_DOUBLE)
#define ASCRT_SQRT_2_OVER_PI_F float(__builtin_sqrt(2 / ::_omni::PI_DOUBLE))
#define ASCRT_L2E_F float(1 / __builtin_log(2.0))
#define ASCRT_L2T_F float(__builtin_log2(10.0))
#define ASCRT_LG2_F float(__builtin_log10(2.0))
#define ASCRT_LGE_F float(1 / __builtin_log(10.0))
#define ASCRT_LN2_F float(__builtin_log(2.0))
#define ASCRT_LNT_F float(__builtin_log(10.0))
#define ASCRT_LNPI_F float(__builtin_log(::_omni::PI_DOUBLE))
#define ASCRT_TWO_TO_M126_F 0x1p-126f
#define ASCRT_TWO_TO_126_F 0x1p126f
#define ASCRT_TWO_TO_23_F 0x1p23f
#define ASCRT_TWO_TO_24_F 0x1p24f
#define ASCRT_TWO_TO_31_F 0x1p31f
#define ASCRT_TWO_TO_32_F 0x1p32f

// Defines `Name`, whose result has the type of its first argument, by `function`.
#define OMNI_TYPED_ALIAS(Name, function) \
    template <class T, class... Others>  \
    inline T Name(T first, Others... others) { return static_cast<T>(::function(first, others...)); }

namespace AscendC {

template <class T>
inline void GetUintDivMagicAndShift(T& magic, T& shift, T divisor) {
    asc_get_uintdiv_magic_and_shift(&magic, &shift, divisor);
}

}  // namespace AscendC

namespace AscendC::Simt {

enum class SatMode { NO_SAT, SAT };

template <class To, class From, RoundMode Mode, SatMode Saturation = SatMode::NO_SAT>
inline To Cast(From value) { return _omni::ConvertNumber<To>(value, Mode, Saturation == SatMode::SAT); }

OMNI_TYPED_ALIAS(Round, roundf) OMNI_TYPED_ALIAS(Rint, rintf) OMNI_TYPED_ALIAS(Floor, floorf)
OMNI_TYPED_ALIAS(Ceil, ceilf) OMNI_TYPED_ALIAS(Trunc, truncf) OMNI_TYPED_ALIAS(NearbyInt, nearbyintf)
OMNI_TYPED_ALIAS(Fma, fmaf) OMNI_TYPED_ALIAS(Fdim, fdimf) OMNI_TYPED_ALIAS(RemQuo, remquof) OMNI_TYPED_ALIAS(Mod, fmodf)
OMNI_TYPED_ALIAS(Remainder, remainderf) OMNI_TYPED_ALIAS(CopySign, copysignf) OMNI_TYPED_ALIAS(NextAfter, nextafterf)
OMNI_TYPED_ALIAS(ScaLbn, scalblnf) OMNI_TYPED_ALIAS(Ldexp, ldexpf) OMNI_TYPED_ALIAS(Pow, powf)
OMNI_TYPED_ALIAS(Sin, sinf) OMNI_TYPED_ALIAS(Sinh, sinhf) OMNI_TYPED_ALIAS(Sinpi, sinpif) OMNI_TYPED_ALIAS(Asin, asinf)
OMNI_TYPED_ALIAS(Cos, cosf) OMNI_TYPED_ALIAS(Cosh, coshf) OMNI_TYPED_ALIAS(Cospi, cospif) OMNI_TYPED_ALIAS(Acos, acosf)
OMNI_TYPED_ALIAS(Tan, tanf) OMNI_TYPED_ALIAS(Tanh, tanhf) OMNI_TYPED_ALIAS(Tanpi, tanpif) OMNI_TYPED_ALIAS(Atan, atanf)
OMNI_TYPED_ALIAS(Asinh, asinhf) OMNI_TYPED_ALIAS(Acosh, acoshf) OMNI_TYPED_ALIAS(Atanh, atanhf)
OMNI_TYPED_ALIAS(Atan2, atan2f) OMNI_TYPED_ALIAS(Exp, expf) OMNI_TYPED_ALIAS(Exp2, exp2f) OMNI_TYPED_ALIAS(Exp10, exp10f)
OMNI_TYPED_ALIAS(Expm1, expm1f) OMNI_TYPED_ALIAS(Log, logf) OMNI_TYPED_ALIAS(Log2, log2f) OMNI_TYPED_ALIAS(Log10, log10f)
OMNI_TYPED_ALIAS(Log1p, log1pf) OMNI_TYPED_ALIAS(Logb, logbf) OMNI_TYPED_ALIAS(Sqrt, sqrtf)
OMNI_TYPED_ALIAS(Rsqrt, rsqrtf) OMNI_TYPED_ALIAS(Cbrt, cbrtf) OMNI_TYPED_ALIAS(Rcbrt, rcbrtf)
OMNI_TYPED_ALIAS(Hypot, hypotf) OMNI_TYPED_ALIAS(Rhypot, rhypotf) OMNI_TYPED_ALIAS(Norm3d, norm3df)
OMNI_TYPED_ALIAS(Rnorm3d, rnorm3df) OMNI_TYPED_ALIAS(Norm4d, norm4df) OMNI_TYPED_ALIAS(Rnorm4d, rnorm4df)
OMNI_TYPED_ALIAS(Erf, erff) OMNI_TYPED_ALIAS(Erfc, erfcf) OMNI_TYPED_ALIAS(Erfinv, erfinvf)
OMNI_TYPED_ALIAS(Erfcinv, erfcinvf) OMNI_TYPED_ALIAS(Erfcx, erfcxf) OMNI_TYPED_ALIAS(Normcdf, normcdff)
OMNI_TYPED_ALIAS(Tgamma, tgammaf) OMNI_TYPED_ALIAS(Lgamma, lgammaf) OMNI_TYPED_ALIAS(CylBesselI0, cyl_bessel_i0f)
OMNI_TYPED_ALIAS(CylBesselI1, cyl_bessel_i1f) OMNI_TYPED_ALIAS(J0, j0f) OMNI_TYPED_ALIAS(J1, j1f)
OMNI_TYPED_ALIAS(Y0, y0f) OMNI_TYPED_ALIAS(Y1, y1f) OMNI_TYPED_ALIAS(Brev, __brev) OMNI_TYPED_ALIAS(BytePerm, __byte_perm)
OMNI_ALIAS(Jn, jnf) OMNI_ALIAS(Yn, ynf) OMNI_ALIAS(Norm, normf) OMNI_ALIAS(Rnorm, rnormf) OMNI_ALIAS(Ilogb, ilogbf)
OMNI_ALIAS(Clz, __clz) OMNI_ALIAS(Popc, __popc) OMNI_ALIAS(Ffs, __ffs)

template <class T>
inline bool IsFinite(T x) { return __builtin_isfinite(static_cast<float>(x)); }
template <class T>
inline bool IsNan(T x) { return __builtin_isnan(static_cast<float>(x)); }
template <class T>
inline bool IsInf(T x) { return __builtin_isinf(static_cast<float>(x)); }
template <class T>
inline T Abs(T x) { return x < 0 ? -x : x == 0 ? T(0) : x; }
template <class T>
inline T Max(T x, T y) { return _omni::SelectMaximum(x, y); }
template <class T>
inline T Min(T x, T y) { return _omni::SelectMinimum(x, y); }
template <class T>
inline T MulHi(T x, T y) { return _omni::MultiplyHigh(x, y); }
template <class T>
inline T UintDiv(T dividend, T magic, T shift) { return asc_uintdiv(dividend, magic, shift); }
template <class T>
inline T Frexp(T x, int& exponent) { return frexpf(x, &exponent); }
template <class T>
inline void Sincos(T x, T& sine, T& cosine) { sine = sinf(x), cosine = cosf(x); }
template <class T>
inline void Sincospi(T x, T& sine, T& cosine) { sine = sinpif(x), cosine = cospif(x); }

}  // namespace AscendC::Simt
