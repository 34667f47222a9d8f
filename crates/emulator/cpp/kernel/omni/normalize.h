// The library's normalizations and their gradients.
#pragma once

#include "library.h"

namespace _omni {

// Rows of `columnCount` elements, `stride` apart. `scratchFloatCount` is the scratch size from the tiling.
inline void IssueNormalization(Opcode opcode, Site site, const Operand& dst, const Operand& src,
                               const NormalizationOperands& operands, Integer rowCount, Integer columnCount,
                               Integer stride, Integer scratchFloatCount = 0, Integer channelCount = 0,
                               Integer groupCount = 0) {
    Issue({opcode, site, {}, {dst, src}, NormalizationParameters{{rowCount, columnCount, stride}, operands,
        scratchFloatCount, channelCount, groupCount}});
}

}  // namespace _omni

namespace AscendC {

enum class ReducePattern : uint32_t { AR, RA };

struct LayerNormConfig {
    bool isNoBeta = false, isNoGamma = false, isOnlyOutput = false, isOutputRstd = true;
};
inline constexpr LayerNormConfig LNCFG_NORM{};

struct NormalizeConfig {
    ReducePattern reducePattern = ReducePattern::AR;
    int32_t aLength = -1;
    bool isNoBeta = false, isNoGamma = false, isOnlyOutput = false;
};
constexpr NormalizeConfig GetNormalizeConfig(bool noBeta, bool noGamma) { return {{}, -1, noBeta, noGamma}; }
inline constexpr NormalizeConfig NLCFG_NORM{}, NLCFG_NOBETA{{}, -1, true}, NLCFG_NOGAMMA{{}, -1, false, true};
inline constexpr NormalizeConfig NLCFG_NOOPT{{}, -1, true, true};

struct LayerNormPara {
    uint32_t aLength, rLength, rLengthWithPadding;
};
using NormalizePara = LayerNormPara;

struct LayerNormGradShapeInfo {
    DataFormat dataFormat = DataFormat::ND;
};

#define OMNI_TENSOR(Type) const LocalTensor<Type>&
#define OMNI_ROWS tiling.bLength * tiling.sLength, tiling.originalHLength, tiling.hLength
#define OMNI_SCRATCH_FLOATS(parts) tiling.firstTmpStartPos + (parts) * tiling.oneTmpSize
#define OMNI_WITH_VARIANCE                                                                                       \
    (OMNI_TENSOR(T) dst, OMNI_TENSOR(T) mean, OMNI_TENSOR(T) variance, OMNI_TENSOR(T) src, OMNI_TENSOR(T) gamma, \
     OMNI_TENSOR(T) beta)
#define OMNI_NORMALIZE(opcode, ...)                                                                              \
    _omni::IssueNormalization(opcode, site, dst, src, {gamma, beta, _omni::MakeScalar(epsilon), mean, variance}, \
                              __VA_ARGS__)
#define OMNI_WEIGHTS                                                                                          \
    _omni::MakeOptionalOperand(!Config.isNoGamma, gamma), _omni::MakeOptionalOperand(!Config.isNoBeta, beta), \
    _omni::MakeScalar(epsilon)

OMNI_WITH_SCRATCH((class T, bool = false), RmsNorm, (OMNI_TENSORS, OMNI_TENSOR(T) gamma),
                  (T epsilon, const RmsNormTiling& tiling), _omni::IssueNormalization(_omni::Opcode::RmsNorm, site, dst,
                      src, {gamma, {}, _omni::MakeScalar(epsilon)}, OMNI_ROWS,
                      tiling.mainBsLengthAlign + tiling.mainBshLength * (4 / sizeof(T))))
OMNI_WITH_SOURCE_REUSE(ReusesSource, (class T, bool ReusesSource = false), LayerNorm, OMNI_WITH_VARIANCE,
                       (T epsilon, const LayerNormTiling& tiling), OMNI_NORMALIZE(_omni::Opcode::LayerNorm, OMNI_ROWS,
                           OMNI_SCRATCH_FLOATS(tiling.numberOfTmpBuf)))
OMNI_WITH_SOURCE_REUSE(ReusesSource, (class T, bool ReusesSource = false), GroupNorm, OMNI_WITH_VARIANCE,
                       (T epsilon, const GroupNormTiling& tiling), OMNI_NORMALIZE(_omni::Opcode::GroupNorm,
                           tiling.n * tiling.c, tiling.hw, tiling.hwAlignSize,
                           OMNI_SCRATCH_FLOATS(tiling.numberOfTmpBuf), tiling.c, tiling.g))
OMNI_WITH_SCRATCH((class T, bool = false, bool = false), BatchNorm, OMNI_WITH_VARIANCE,
                  (T epsilon, const BatchNormTiling& tiling), OMNI_NORMALIZE(_omni::Opcode::BatchNorm,
                      tiling.originalBLength, tiling.meanVarSize, tiling.meanVarSize, OMNI_SCRATCH_FLOATS(3)))
OMNI_WITH_SOURCE_REUSE(ReusesSource, (class T, bool ReusesSource = false, bool = false), DeepNorm,
                       (OMNI_TENSOR(T) dst, OMNI_TENSOR(T) mean, OMNI_TENSOR(T) variance, OMNI_TENSOR(T) src,
                        OMNI_TENSOR(T) residual, OMNI_TENSOR(T) beta, OMNI_TENSOR(T) gamma),
                       (T alpha, T epsilon, const DeepNormTiling& tiling),
                       _omni::IssueNormalization(_omni::Opcode::DeepNorm, site, dst, src,
                                                 {gamma, beta, _omni::MakeScalar(epsilon), mean, variance, {}, {}, {},
                                                  residual, _omni::MakeScalar(alpha)}, OMNI_ROWS,
                                                 OMNI_SCRATCH_FLOATS(tiling.numberOfTmpBuf)))

OMNI_WITH_SCRATCH((class U, class T, bool = false, const LayerNormConfig& Config = LNCFG_NORM), LayerNorm,
                  (OMNI_TENSOR(T) dst, OMNI_TENSOR(float) mean, OMNI_TENSOR(float) varianceOrRstd, OMNI_TENSOR(T) src,
                   OMNI_TENSOR(U) gamma, OMNI_TENSOR(U) beta, float epsilon), (const LayerNormPara& shape,
                       const LayerNormSeparateTiling&), _omni::IssueNormalization(_omni::Opcode::LayerNormRstd, site,
                           dst, src, {OMNI_WEIGHTS, mean, _omni::MakeOptionalOperand(!Config.isOutputRstd,
                               varianceOrRstd), _omni::MakeOptionalOperand(Config.isOutputRstd, varianceOrRstd)},
                           shape.aLength, shape.rLength, shape.rLengthWithPadding))
OMNI_WITH_SCRATCH((class U, class T, bool = false, const NormalizeConfig& Config = NLCFG_NORM), Normalize,
                  (OMNI_TENSOR(T) dst, OMNI_TENSOR(float) rstd, OMNI_TENSOR(float) mean, OMNI_TENSOR(float) variance,
                   OMNI_TENSOR(T) src, OMNI_TENSOR(U) gamma, OMNI_TENSOR(U) beta),
                  (float epsilon, const NormalizePara& shape), _omni::IssueNormalization(_omni::Opcode::Normalize, site,
                      dst, src, {OMNI_WEIGHTS, {}, {}, rstd, mean, variance}, shape.aLength, shape.rLength,
                      shape.rLengthWithPadding))

OMNI_WITH_SCRATCH((class T, bool = false), LayerNormGrad, (OMNI_TENSOR(T) dst, OMNI_TENSOR(T) normalized,
                                                           OMNI_TENSOR(T) gradient, OMNI_TENSOR(T) src,
                                                           OMNI_TENSOR(T) variance, OMNI_TENSOR(T) mean,
                                                           OMNI_TENSOR(T) gamma),
                  (T epsilon, const LayerNormGradTiling& tiling, const LayerNormGradShapeInfo& = {}),
                  const _omni::NormalizationOperands operands{gamma, {}, _omni::MakeScalar(epsilon), {}, {}, {}, mean,
                                                              variance};
                  _omni::Issue({_omni::Opcode::LayerNormGrad, site, {}, {dst, src, gradient, normalized},
                                _omni::NormalizationParameters{{OMNI_ROWS}, operands}}))
OMNI_WITH_SCRATCH((class T, bool = false), LayerNormGradBeta, (OMNI_TENSOR(T) gammaGradient,
    OMNI_TENSOR(T) betaGradient, OMNI_TENSOR(T) normalized, OMNI_TENSOR(T) gradient),
                  (const LayerNormGradBetaTiling& tiling), _omni::Issue({_omni::Opcode::LayerNormGradBeta, site, {},
                      {gammaGradient, gradient, normalized, betaGradient},
                      _omni::NormalizationParameters{{OMNI_ROWS}}}))

struct WelfordUpdateConfig {
    bool isInplace = false;

    constexpr WelfordUpdateConfig(bool inPlace) : isInplace(inPlace) {}
};
inline constexpr WelfordUpdateConfig WFUPDATE_DEFAULT_CFG{false};

struct WelfordUpdateParam {
    uint32_t rnLength, abLength, abComputeLength;
    float nRec;
};

struct WelfordFinalizeConfig {
    bool isCorrection = false;

    constexpr WelfordFinalizeConfig(bool appliesCorrection) : isCorrection(appliesCorrection) {}
};
inline constexpr WelfordFinalizeConfig WFFINALIZE_DEFAULT_CFG{false};

struct WelfordFinalizePara {
    uint32_t rnLength, abLength, headCount, headCountLength, tailCount, tailCountLength;
    float abRec, rRec, rRecWithCorrection;
};

#define OMNI_MOMENTS(U) OMNI_TENSOR(U) mean, OMNI_TENSOR(U) squares, OMNI_TENSOR(U) oldMean, OMNI_TENSOR(U) oldSquares
OMNI_WITH_SOURCE_REUSE(ReusesSource, (class T, class U, bool ReusesSource = false,
                                      const WelfordUpdateConfig& Config = WFUPDATE_DEFAULT_CFG), WelfordUpdate,
                       (OMNI_MOMENTS(U), OMNI_TENSOR(T) src), (const WelfordUpdateParam& params),
                       _omni::Issue({_omni::Opcode::WelfordUpdate, site, {}, {mean, src, squares, oldMean, oldSquares},
                                     _omni::WelfordUpdateParameters{{params.rnLength, params.abComputeLength,
                                         params.abLength}, params.nRec, Config.isInplace}}))

#define OMNI_FINALIZE(counts, ...)                                                                                     \
    OMNI_WITH_SCRATCH((bool = false, const WelfordFinalizeConfig& Config = WFFINALIZE_DEFAULT_CFG), WelfordFinalize,   \
                      (__VA_ARGS__), (const WelfordFinalizePara& params),                                              \
                      _omni::Issue({_omni::Opcode::WelfordFinalize, site, {}, {mean, oldMean, squares, oldSquares,     \
                          counts}, _omni::WelfordFinalizeParameters{                                                   \
                                        {1, params.abLength, params.abLength}, params.rnLength, params.headCount,      \
                                        params.headCountLength, params.tailCount, params.tailCountLength,              \
                                        params.abRec,                                                                  \
                                        params.rRec, Config.isCorrection ? params.rRecWithCorrection : params.rRec}}))
OMNI_FINALIZE({}, OMNI_MOMENTS(float)) OMNI_FINALIZE(counts, OMNI_MOMENTS(float), OMNI_TENSOR(int32_t) counts)

}  // namespace AscendC

#undef OMNI_TENSOR
#undef OMNI_ROWS
#undef OMNI_SCRATCH_FLOATS
#undef OMNI_WITH_VARIANCE
#undef OMNI_NORMALIZE
#undef OMNI_WEIGHTS
#undef OMNI_MOMENTS
#undef OMNI_FINALIZE
