// Quantization and its inverses.
#pragma once

#include "library.h"

namespace _omni {

// Rows of `columnCount` elements, and how many rows and columns share a scale. 0 stands for all of them.
struct ScaleLayout {
    uint32_t rowCount, columnCount, srcStride, dstStride, groupRowCount, groupColumnCount;

    static ScaleLayout FromChannels(uint32_t count, uint32_t channels) {
        return {channels ? count / channels : 0, channels, channels, channels, 0, 1};
    }

    // `policy` is 0 to 3 for a scale to each tensor, channel, token and group.
    static ScaleLayout FromPolicy(int policy, uint32_t rowCount, uint32_t columnCount, uint32_t group,
                                  bool groupsColumns) {
        const uint32_t groupSizes[][2] = {{0, 0}, {0, 1}, {1, 0},
                                          {groupsColumns ? 1 : group, groupsColumns ? group : 1}};
        return {rowCount, columnCount, columnCount, columnCount, groupSizes[policy][0], groupSizes[policy][1]};
    }
};

inline void IssueRescale(Opcode opcode, Site site, const Operand& dst, const Operand& src, const Operand& scale,
                         const Operand& offset, const ScaleLayout& shape,
                         Integer rounding = AscendC::RoundMode::CAST_RINT) {
    Issue({opcode, site, {}, {dst, src, scale, offset}, RescaleParameters{{shape.rowCount, shape.columnCount,
        shape.srcStride}, shape.dstStride, shape.groupRowCount, shape.groupColumnCount, rounding}});
}

inline void IssueQuantize(Site site, const Operand& dst, const Operand& src, float scale, float offset,
                          uint32_t count) {
    if (dst.element != DT_INT8) {
        ScaleLayout tensorLayout = ScaleLayout::FromPolicy(0, 1, count, 0, false);
        return IssueRescale(Opcode::AscendQuantTensor, site, dst, src, MakeScalar(scale), MakeScalar(offset),
                            tensorLayout);
    }
    Issue({Opcode::AscendQuant, site, MakeCountExtent(count), {dst, src, MakeScalar(scale), MakeScalar(offset)}, {}});
}

}  // namespace _omni

namespace AscendC {

struct VdeqInfo {
    float vdeqScale[16] = {};
    int16_t vdeqOffset[16] = {};
    bool vdeqSignMode[16] = {};

    VdeqInfo() {}
    VdeqInfo(const float scales[16], const int16_t offsets[16], const bool signs[16]) {
        for (int i = 0; i < 16; i++) vdeqScale[i] = scales[i], vdeqOffset[i] = offsets[i], vdeqSignMode[i] = signs[i];
    }

    // As the `DEQSCALE` register holds them.
    static uint64_t PackSettings(float scale, int16_t offset, bool isSigned) {
        return _omni::MakeScalar(scale).address | uint64_t(offset & 0x1ff) << 37 | uint64_t(isSigned) << 46;
    }
};

inline void SetDeqScale(float scale, int16_t offset, bool isSigned, OMNI_SITE) {
    _omni::Issue({_omni::Opcode::SetDeqScale, site, {},
                  {_omni::MakeScalar(VdeqInfo::PackSettings(scale, offset, isSigned))}, {}});
}
template <class T>
inline void SetDeqScale(const LocalTensor<T>& table, const VdeqInfo& info, OMNI_SITE) {
    for (int i = 0; i < 16; i++) {
        table.SetValue(i, VdeqInfo::PackSettings(info.vdeqScale[i], info.vdeqOffset[i], info.vdeqSignMode[i]), site);
    }
    _omni::Issue({_omni::Opcode::SetDeqScale, site, {}, {table}, {}});
}

#define OMNI_CAST_DEQ(Name)                                                                                   \
    template <class T, class U, bool HasLaneScales = true, bool UpperHalf = true>                             \
    inline void Name(const LocalTensor<T>& dst, const LocalTensor<U>& src, uint32_t count, OMNI_SITE) {       \
        _omni::Issue({_omni::Opcode::Name, site, _omni::MakeCountExtent(count), {dst, src},                   \
                      _omni::CastDeqParameters{HasLaneScales, UpperHalf}});                                   \
    }                                                                                                         \
    template <class T, class U, bool SetsMask = true, bool HasLaneScales = true, bool UpperHalf = true>       \
    inline void Name(const LocalTensor<T>& dst, const LocalTensor<U>& src, OMNI_REPEATS(UnaryRepeatParams)) { \
        _omni::Issue({_omni::Opcode::Name, site, OMNI_MASKED, {strides.Dst(dst), strides.Src(src)},           \
                      _omni::CastDeqParameters{HasLaneScales, UpperHalf}});                                   \
    }
OMNI_CAST_DEQ(CastDeq) OMNI_CAST_DEQ(CastDequant)
#undef OMNI_CAST_DEQ

// Its counts repeat a call's own, as constants.
struct AscendQuantConfig {
    uint32_t calcCount = 0, offsetCount = 0, scaleCount = 0, workLocalSize = 0;
    bool hasOffset = false;
    int32_t kDim = 1;
    RoundMode roundMode = RoundMode::CAST_RINT;

    constexpr AscendQuantConfig(uint32_t count, uint32_t offsets, uint32_t scales, uint32_t scratch,
                                bool offset = false, int32_t axis = 1, RoundMode mode = RoundMode::CAST_RINT)
        : calcCount(count), offsetCount(offsets), scaleCount(scales), workLocalSize(scratch), hasOffset(offset),
          kDim(axis), roundMode(mode) {}
    constexpr AscendQuantConfig(bool offset, int32_t axis = 1, RoundMode mode = RoundMode::CAST_RINT)
        : AscendQuantConfig(0, 0, 0, 0, offset, axis, mode) {}
};
inline constexpr AscendQuantConfig ASCEND_QUANT_DEFAULT_CFG{0, 0, 0, 0};

#define OMNI_FROM_TO(To, From) const LocalTensor<To>& dst, const LocalTensor<From>& src
#define OMNI_BY_CHANNEL(offset)                                                                  \
    _omni::IssueRescale(_omni::Opcode::AscendQuantChannels, site, dst, src, scales, offset,      \
                        _omni::ScaleLayout::FromChannels(count.GetCountOr(src.GetSize()),        \
                                                         channels.GetCountOr(scales.GetSize())))
#define OMNI_QUANT(parameters, To)                                                                             \
    OMNI_WITH_SCRATCH(parameters, AscendQuant, (OMNI_FROM_TO(To, T)), (float scale, float offset,              \
        _omni::OptionalArgument count = {}), _omni::IssueQuantize(site, dst, src, scale, offset,               \
            count.GetCountOr(src.GetSize())))                                                                  \
    OMNI_WITH_SCRATCH(parameters, AscendQuant, (OMNI_FROM_TO(To, T)), (const LocalTensor<T>& scales, T offset, \
        _omni::OptionalArgument channels = {}, _omni::OptionalArgument count = {}),                            \
                      OMNI_BY_CHANNEL(_omni::MakeScalar(offset)))                                              \
    OMNI_WITH_SCRATCH(parameters, AscendQuant, (OMNI_FROM_TO(To, T)), (const LocalTensor<T>& scales,           \
        const LocalTensor<T>& offsets, _omni::OptionalArgument channels = {}, _omni::OptionalArgument = {},    \
        _omni::OptionalArgument count = {}), OMNI_BY_CHANNEL(offsets))
OMNI_QUANT((class T, bool = false, const auto&...), int8_t)

enum class DeQuantMode : uint8_t { DEQUANT_WITH_SINGLE_ROW, DEQUANT_WITH_MULTI_ROW };

struct DequantParams {
    uint32_t m, n, calCount;
};

struct AntiQuantShapeInfo {
    uint32_t offsetHeight = 0, offsetWidth = 0, scaleHeight = 0, scaleWidth = 0;
};

}  // namespace AscendC

namespace _omni {

// `block` is the number of results in a block, which each row of them fills up.
inline void IssueDequantize(Site site, const Operand& dst, const Operand& src, const Operand& scale,
                            AscendC::DequantParams shape, uint32_t block, AscendC::DeQuantMode mode) {
    auto& [rowCount, stride, columnCount] = shape;
    bool splitsRow = mode == AscendC::DeQuantMode::DEQUANT_WITH_SINGLE_ROW && rowCount == 1 && columnCount != 0;
    if (splitsRow && columnCount % block == 0 && stride % columnCount == 0) rowCount = stride / columnCount,
    stride = columnCount;
    IssueRescale(Opcode::AscendDequant, site, dst, src, scale, {}, {rowCount, columnCount, stride,
        AscendC::AlignUp(stride, block), 0, 1});
}

// The source is `k` rows, or if it is transposed, rows of `k`. Scales are shared along `k`.
inline void IssueAntiQuantize(Site site, const Operand& dst, const Operand& src, uint32_t count, const Operand& scale,
                              const Operand& offset, uint32_t k, bool isTransposed, uint32_t groupCount) {
    uint32_t n = k ? count / k : 0, group = groupCount ? k / groupCount : 0;
    IssueRescale(Opcode::AscendAntiQuant, site, dst, src, scale, offset, ScaleLayout::FromPolicy(3,
        isTransposed ? n : k, isTransposed ? k : n, group, isTransposed));
}

inline uint32_t CountScaleGroups(const Tensor& scales, const AscendC::AntiQuantShapeInfo& shape, bool isTransposed) {
    uint32_t declaredCount = isTransposed ? shape.scaleWidth : shape.scaleHeight;
    if (declaredCount || scales.shapeInfo.shapeDim <= isTransposed) return declaredCount;
    return scales.shapeInfo.shape[isTransposed];
}

}  // namespace _omni

namespace AscendC {

#define OMNI_DEQUANT_TYPES (class T, class Scale, DeQuantMode Mode = DeQuantMode::DEQUANT_WITH_SINGLE_ROW)
#define OMNI_DEQUANT(Factor, factor)                                                               \
    OMNI_WITH_SCRATCH(OMNI_DEQUANT_TYPES, AscendDequant, (OMNI_FROM_TO(T, int32_t), Factor scale), \
                      (DequantParams shape), _omni::IssueDequantize(site, dst, src, factor, shape, \
                          ONE_BLK_SIZE / sizeof(T), Mode))
OMNI_DEQUANT(const LocalTensor<Scale>&, scale) OMNI_DEQUANT(Scale, _omni::MakeScalar(scale))

// The older form, whose rows are as long as `scale`. The last of them may be cut short.
template <class T, class Scale, DeQuantMode Mode = DeQuantMode::DEQUANT_WITH_SINGLE_ROW>
inline void AscendDequant(OMNI_FROM_TO(T, int32_t), const LocalTensor<Scale>& scale, _omni::OptionalArgument first = {},
                          _omni::OptionalArgument second = {}, OMNI_SITE) {
    constexpr uint32_t BLOCK = ONE_BLK_SIZE / sizeof(T);
    uint32_t count = second.GetCountOr(first.GetCountOr(src.GetSize())), n = scale.GetSize(),
    rowCount = n ? count / n : 0;
    _omni::SetScratchBuffer(first.scratch);
    _omni::IssueDequantize(site, dst, src, scale, {rowCount, n, n}, BLOCK, Mode);
    if (count == rowCount * n) return;
    _omni::SetScratchBuffer(first.scratch);
    _omni::IssueDequantize(site, dst[rowCount * AlignUp(n, BLOCK)], src[rowCount * n], scale,
                           {1, n, count - rowCount * n}, BLOCK, DeQuantMode::DEQUANT_WITH_MULTI_ROW);
}

#define OMNI_ANTI_QUANT(factors, scale, offset, groupCount)                                                         \
    OMNI_WITH_SCRATCH((class From, class T, bool Transposed), AscendAntiQuant, (OMNI_FROM_TO(T, From),              \
        OMNI_LIST factors), (uint32_t k, const AntiQuantShapeInfo& shape = {}), _omni::IssueAntiQuantize(site, dst, \
            src, src.GetSize(), scale, offset, k, Transposed, groupCount))
#define OMNI_GROUPS _omni::CountScaleGroups(scales, shape, Transposed)
OMNI_ANTI_QUANT((const LocalTensor<T>& offsets, const LocalTensor<T>& scales), scales, offsets, OMNI_GROUPS)
OMNI_ANTI_QUANT((const LocalTensor<T>& scales), scales, {}, OMNI_GROUPS)
OMNI_ANTI_QUANT((T offset, T scale), _omni::MakeScalar(scale), _omni::MakeScalar(offset), 1)
OMNI_ANTI_QUANT((T scale), _omni::MakeScalar(scale), {}, 1)

#if __CCE_AICORE__ == 310
OMNI_QUANT((class To, class T, bool = false), To)

enum class QuantizePolicy : int32_t { PER_TENSOR, PER_CHANNEL, PER_TOKEN, PER_GROUP };
using DequantizePolicy = QuantizePolicy;
using AntiQuantizePolicy = QuantizePolicy;
using AscendQuantPolicy = QuantizePolicy;
using AscendDeQuantPolicy = QuantizePolicy;
using AscendAntiQuantPolicy = QuantizePolicy;

struct QuantizeConfig {
    QuantizePolicy policy;
    bool hasOffset;
    RoundMode roundMode = RoundMode::CAST_RINT;
    int32_t kDim = 1;
};

struct DequantizeConfig {
    QuantizePolicy policy;
    bool hasOffset = false;
    int32_t kDim = 1;
};
using AntiQuantizeConfig = DequantizeConfig;

struct AscendDeQuantConfig {
    bool hasOffset;
    int32_t kDim = 1;
};

struct AscendAntiQuantConfig {
    bool hasOffset, isTranspose;
    int32_t kDim = 1;
};

struct QuantizeParams {
    uint32_t m, n, groupSize = 0;
};
using DequantizeParams = QuantizeParams;
using AntiQuantizeParams = QuantizeParams;

struct AscendQuantParam {
    uint32_t m, n, calCount, groupSize = 0;
};
using AscendDeQuantParam = AscendQuantParam;
using AscendAntiQuantParam = AscendQuantParam;

#define OMNI_BY_POLICY(opcode, policy, hasOffset, rowCount, groupsColumns, ...)                         \
    _omni::IssueRescale(opcode, site, dst, src, _omni::MakeOperand<Scale>(scale),                       \
                        _omni::MakeOptionalOperand(hasOffset, _omni::MakeOperand<Offset>(offset)),      \
                        _omni::ScaleLayout::FromPolicy(int(policy), rowCount, shape.n, shape.groupSize, \
                                                       groupsColumns), __VA_ARGS__)
#define OMNI_FACTORS const Scale& scale, const Offset& offset
#define OMNI_CONFIGURED(Settings) (const Settings& Config, class T, class From, class Scale, class Offset)
OMNI_WITH_SCRATCH(OMNI_CONFIGURED(QuantizeConfig), Quantize, (OMNI_FROM_TO(T, From)),
                  (OMNI_FACTORS, const QuantizeParams& shape), OMNI_BY_POLICY(_omni::Opcode::Quantize, Config.policy,
                      Config.hasOffset, shape.m, Config.kDim, Config.roundMode))
OMNI_WITH_SCRATCH(OMNI_CONFIGURED(DequantizeConfig), Dequantize, (OMNI_FROM_TO(T, From), OMNI_FACTORS),
                  (const QuantizeParams& shape), OMNI_BY_POLICY(_omni::Opcode::Dequantize, Config.policy, false,
                      shape.m, Config.kDim, 0))
OMNI_WITH_SCRATCH(OMNI_CONFIGURED(DequantizeConfig), AntiQuantize, (OMNI_FROM_TO(T, From), OMNI_FACTORS),
                  (const QuantizeParams& shape), OMNI_BY_POLICY(_omni::Opcode::AntiQuantize, Config.policy,
                      Config.hasOffset, shape.m, Config.kDim, 0))

#define OMNI_WITH_POLICY(Settings) const Settings& Config, const QuantizePolicy& Policy, class Scale, class Offset
#define OMNI_ROWS (shape.n ? shape.calCount / shape.n : 0)
OMNI_WITH_SCRATCH((class T, class From, class, bool, OMNI_WITH_POLICY(AscendQuantConfig)), AscendQuant,
                  (OMNI_FROM_TO(T, From)), (OMNI_FACTORS, const AscendQuantParam& shape),
                  OMNI_BY_POLICY(_omni::Opcode::AscendQuantPolicy, Policy, Config.hasOffset, OMNI_ROWS, Config.kDim,
                                 Config.roundMode))
OMNI_WITH_SCRATCH((class T, class From, class, OMNI_WITH_POLICY(AscendDeQuantConfig)), AscendDequant,
                  (OMNI_FROM_TO(T, From), OMNI_FACTORS), (const AscendQuantParam& shape),
                  OMNI_BY_POLICY(_omni::Opcode::AscendDequantPolicy, Policy, false, OMNI_ROWS, Config.kDim, 0))
OMNI_WITH_SCRATCH((class T, class From, class, OMNI_WITH_POLICY(AscendAntiQuantConfig)), AscendAntiQuant,
                  (OMNI_FROM_TO(T, From), OMNI_FACTORS), (const AscendQuantParam& shape),
                  OMNI_BY_POLICY(_omni::Opcode::AscendAntiQuantPolicy, Policy, Config.hasOffset, OMNI_ROWS,
                                 Config.kDim != Config.isTranspose, 0))
#undef OMNI_BY_POLICY
#undef OMNI_FACTORS
#undef OMNI_CONFIGURED
#undef OMNI_WITH_POLICY
#undef OMNI_ROWS
#endif

}  // namespace AscendC

#undef OMNI_FROM_TO
#undef OMNI_BY_CHANNEL
#undef OMNI_QUANT
#undef OMNI_DEQUANT_TYPES
#undef OMNI_DEQUANT
#undef OMNI_ANTI_QUANT
#undef OMNI_GROUPS
