// Matrices that come with a second tensor: MX scales on the ascend950, and sparse indices before it.
#pragma once

#include "cube_compute.h"

#if __CCE_AICORE__ == 310
namespace _omni {

// An 8-bit float in L0A or L0B to which `Mmad` applies its scales.
template <int Code>
struct ScaledByte : Byte<Code> {};
template <int Code>
inline constexpr uint32_t ELEMENT<ScaledByte<Code>> = Code;
template <int Code>
inline constexpr bool HAS_SCALES<ScaledByte<Code>> = true;

}  // namespace _omni

namespace AscendC {

using mx_fp8_e4m3_t = _omni::ScaledByte<DT_FLOAT8_E4M3FN>;
using mx_fp8_e5m2_t = _omni::ScaledByte<DT_FLOAT8_E5M2>;

struct LoadData2DMxParams {
    uint32_t xStartPosition = 0, yStartPosition = 0, xStep = 0, yStep = 0, srcStride = 0, dstStride = 0;

    constexpr LoadData2DMxParams() {}
    constexpr LoadData2DMxParams(uint32_t row, uint32_t column, uint32_t rows, uint32_t columns, uint32_t sourceStride,
                                 uint32_t destinationStride)
        : xStartPosition(row), yStartPosition(column), xStep(rows), yStep(columns), srcStride(sourceStride),
          dstStride(destinationStride) {}

    // `dst` is the matrix that the scales belong to.
    void Issue(const _omni::Operand& dst, const _omni::Operand& src, _omni::Site site) const {
        _omni::Issue({_omni::Opcode::LoadScales, site, {}, {dst, src}, _omni::TileLoadParameters{xStartPosition,
            yStartPosition, xStep, yStep, srcStride, dstStride}});
    }
};

template <class T, class U = T>
inline void LoadData(const LocalTensor<U>& dst, const LocalTensor<T>& src, const LocalTensor<fp8_e8m0_t>& scales,
                     const LoadData2DParamsV2& params, const LoadData2DMxParams& scaleParams, OMNI_SITE) {
    _omni::LoadFractals(dst, src, params, site);
    scaleParams.Issue(dst, scales, site);
}

template <class T, class U, class S>
inline void MmadMx(const LocalTensor<T>& dst, const LocalTensor<U>& left, const LocalTensor<S>& right,
                   const MmadParams& params, OMNI_SITE) {
    _omni::IssueMmad<T>(dst, left, right, {}, params, site, _omni::Opcode::MmadMx);
}
template <class T, class U, class S, class V>
inline void MmadMx(const LocalTensor<T>& dst, const LocalTensor<U>& left, const LocalTensor<S>& right,
                   const LocalTensor<V>& bias, const MmadParams& params, OMNI_SITE) {
    _omni::IssueMmad<T>(dst, left, right, bias, params, site, _omni::Opcode::MmadMx);
}

}  // namespace AscendC
#else
namespace AscendC {

template <class T = int8_t, class U = uint8_t>
inline void LoadDataWithSparse(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<U>& indices,
                               const LoadData2DParams& params, OMNI_SITE) {
    _omni::Issue({_omni::Opcode::LoadDataWithSparse, site, {}, {dst, src, indices},
        _omni::FractalLoadParameters{params.startIndex, params.repeatTimes}});
}

template <class T = int32_t, class U = int8_t>
inline void MmadWithSparse(const LocalTensor<T>& dst, const LocalTensor<U>& left, const LocalTensor<U>& right,
                           const MmadParams& params, OMNI_SITE) {
    static_assert(std::is_same_v<U, int8_t>, "`MmadWithSparse` takes only `int8_t`");
    _omni::IssueMmad<T>(dst, left, right, {}, params, site, _omni::Opcode::MmadWithSparse);
}

}  // namespace AscendC
#endif
