// The host side of the library's normalizations. Their tiling data holds shapes and the scratch layout.
#pragma once

#include "library_types.h"

namespace omni {
// Scratch space, in floats, for `set_count` sets of `length` values: two statistics per set, and `copy_count`
// working copies of a batch of sets.
struct NormScratch {
    uint32_t set_count, length, copy_count, type_size;

    NormScratch(uint32_t set_count, uint32_t length, uint32_t type_size, bool reuses_source)
        : set_count(set_count),
          length(length),
          copy_count(reuses_source && type_size == 4 ? 2 : 3),
          type_size(type_size) {}

    uint32_t GetStatisticCount() const { return 2 * AlignUpU32(set_count, 8); }
    uint32_t GetSizeBytes(uint32_t batch_set_count) const {
        return 4 * (GetStatisticCount() + copy_count * AlignUpU32(batch_set_count * length, 8));
    }
    // Statistics in `float` are written directly to the output tensors.
    uint32_t GetFirstCopyOffset() const { return type_size == 4 ? 0 : GetStatisticCount(); }

    // The length of one working copy within `buffer_bytes`, rounded down to a multiple of `set_multiple` sets.
    uint32_t GetCopyLength(uint32_t buffer_bytes, uint32_t set_multiple = 1) const {
        const uint32_t available_length =
            (buffer_bytes / 4 - std::min(buffer_bytes / 4, GetFirstCopyOffset())) / copy_count;
        return length == 0 ? 0
                           : std::min(available_length / (set_multiple * length) * set_multiple, set_count) * length;
    }
};

inline uint32_t GetRowCount(const ge::Shape &shape) { return GetDimU32(shape, 0) * GetDimU32(shape, 1); }

inline NormScratch MakeRowScratch(const ge::Shape &shape, uint32_t type_size, bool reuses_source) {
    return {GetRowCount(shape), GetDimU32(shape, 2), type_size, reuses_source};
}

inline NormScratch MakeGroupScratch(const ge::Shape &shape, uint32_t type_size, bool reuses_source,
                                    uint32_t group_count) {
    const uint32_t plane_size = AlignUpU32(GetDimU32(shape, 2) * GetDimU32(shape, 3), 32 / type_size);
    return {GetDimU32(shape, 0) * group_count, GetDimU32(shape, 1) / std::max(group_count, 1u) * plane_size, type_size,
            reuses_source};
}

inline NormScratch MakeColumnScratch(const ge::Shape &shape, const ge::Shape &original, uint32_t type_size) {
    return {GetDimU32(shape, 1) * GetDimU32(shape, 2), GetDimU32(original, 0), type_size, false};
}

// Whether the shape meets CANN's basic block alignment.
inline bool IsBasicBlock(uint32_t row_count, uint32_t column_count) {
    return row_count % 8 == 0 && column_count % 64 == 0;
}

inline bool IsPadded(const ge::Shape &shape, const ge::Shape &original, uint32_t type_size) {
    return shape.GetDimNum() == 3 && original.GetDimNum() == 3 && GetRowCount(shape) == GetRowCount(original) &&
           GetDimU32(original, 2) > 0 && GetDimU32(original, 2) <= GetDimU32(shape, 2) &&
           GetDimU32(shape, 2) * type_size % 32 == 0;
}

// For `LayerNormTiling` and `DeepNormTiling`. If `buffer_bytes` is too small, `tiling` is unchanged, as CANN does.
template <class Tiling>
void FillRowTiling(const ge::Shape &shape, uint32_t original_length, const NormScratch &scratch, uint32_t buffer_bytes,
                   Tiling &tiling) {
    if (scratch.GetCopyLength(buffer_bytes) == 0) return;
    SetTilingWords(tiling, 0,
                   {GetDimU32(shape, 0), GetDimU32(shape, 1), GetDimU32(shape, 2), original_length,
                    scratch.set_count * scratch.length, scratch.set_count, scratch.copy_count});
    SetTilingWords(tiling, 11, {buffer_bytes / 4, scratch.GetCopyLength(buffer_bytes), scratch.GetFirstCopyOffset()});
}
}  // namespace omni

namespace AscendC {
inline bool GetRmsNormMaxMinTmpSize(const ge::Shape &shape, uint32_t type_size, uint32_t &max_bytes,
                                    uint32_t &min_bytes, bool is_basic_block = false) {
    const uint32_t row_count = omni::GetRowCount(shape), column_count = omni::GetDimU32(shape, 2),
                   row_size = column_count * (4 / type_size);
    min_bytes = 4 * (row_size + 8),
    max_bytes = 4 * (row_count * row_size + omni::AlignUpU32(row_count, 32 / type_size));
    return !is_basic_block || (omni::IsBasicBlock(row_count, column_count) && column_count < 2048);
}

template <class Tiling>
bool GetRmsNormTilingInfo(const ge::Shape &shape, const ge::Shape &original, uint32_t buffer_bytes, uint32_t type_size,
                          Tiling &tiling, bool is_basic_block = false) {
    uint32_t max_bytes, min_bytes;
    if (!omni::IsPadded(shape, original, type_size)) return false;
    if (!GetRmsNormMaxMinTmpSize(shape, type_size, max_bytes, min_bytes, is_basic_block) || buffer_bytes < min_bytes)
        return false;
    const uint32_t column_count = omni::GetDimU32(shape, 2);
    uint32_t row_count = std::min(omni::GetRowCount(shape), 255u);
    while (row_count * column_count * (4 / type_size) + omni::AlignUpU32(row_count, 8) > buffer_bytes / 4) row_count--;
    if (is_basic_block && row_count > 8) row_count -= row_count % 8;
    omni::SetTilingWords(
        tiling, 0, {omni::GetDimU32(shape, 0), omni::GetDimU32(shape, 1), column_count, omni::GetDimU32(original, 2)});
    omni::SetTilingWords(tiling, 5, {row_count * column_count, row_count, omni::AlignUpU32(row_count, 8)});
    return true;
}

// The shape is B, S, H and the valid part of H.
inline void GetLayerNormMaxMinTmpSize(const ge::Shape &shape, uint32_t type_size, bool reuses_source,
                                      uint32_t &max_bytes, uint32_t &min_bytes) {
    const omni::NormScratch scratch = omni::MakeRowScratch(shape, type_size, reuses_source);
    min_bytes = scratch.GetSizeBytes(1), max_bytes = scratch.GetSizeBytes(scratch.set_count);
}

template <class Tiling>
void GetLayerNormNDTilingInfo(const ge::Shape &shape, uint32_t buffer_bytes, uint32_t type_size, bool reuses_source,
                              Tiling &tiling) {
    omni::FillRowTiling(shape, omni::GetDimU32(shape, 3), omni::MakeRowScratch(shape, type_size, reuses_source),
                        buffer_bytes, tiling);
}

// The spelling in CANN 8.
template <class Tiling>
void GetLayerNormNDTillingInfo(const ge::Shape &shape, uint32_t buffer_bytes, uint32_t type_size, bool reuses_source,
                               Tiling &tiling) {
    GetLayerNormNDTilingInfo(shape, buffer_bytes, type_size, reuses_source, tiling);
}

inline bool GetDeepNormMaxMinTmpSize(const ge::Shape &shape, uint32_t type_size, bool reuses_source,
                                     bool is_basic_block, uint32_t &max_bytes, uint32_t &min_bytes) {
    GetLayerNormMaxMinTmpSize(shape, type_size, reuses_source, max_bytes, min_bytes);
    return !is_basic_block || omni::IsBasicBlock(omni::GetRowCount(shape), omni::GetDimU32(shape, 2));
}

template <class Tiling>
bool GetDeepNormTilingInfo(const ge::Shape &shape, const ge::Shape &original, uint32_t buffer_bytes, uint32_t type_size,
                           bool reuses_source, bool is_basic_block, Tiling &tiling) {
    uint32_t max_bytes, min_bytes;
    if (!omni::IsPadded(shape, original, type_size) || omni::GetDimU32(shape, 2) > 2040) return false;
    if (!GetDeepNormMaxMinTmpSize(shape, type_size, reuses_source, is_basic_block, max_bytes, min_bytes) ||
        buffer_bytes < min_bytes)
        return false;
    omni::FillRowTiling(shape, omni::GetDimU32(original, 2), omni::MakeRowScratch(shape, type_size, reuses_source),
                        buffer_bytes, tiling);
    return true;
}

// Two copies of a batch of rows, and of gamma and beta if those have 16-bit elements.
inline void GetNormalizeMaxMinTmpSize(const ge::Shape &shape, uint32_t weight_size, uint32_t type_size, bool, bool,
                                      bool, uint32_t &max_bytes, uint32_t &min_bytes) {
    const uint32_t row_count = omni::AlignUpU32(shape.GetDim(0), 8),
                   row_size = 4 * omni::AlignUpU32(shape.GetDim(1), 32 / type_size);
    min_bytes = std::max(4 * row_count, (weight_size == 4 ? 2 : 4) * row_size),
    max_bytes = 2 * (row_count + 1) * row_size;
    if (omni::HasVectorRegisters()) max_bytes = min_bytes = 0;
}

// The overload that outputs the reciprocal of the standard deviation.
inline void GetLayerNormMaxMinTmpSize(const ge::Shape &shape, uint32_t type_size, bool reuses_source,
                                      bool computes_rstd, bool is_output_only, uint32_t &max_bytes,
                                      uint32_t &min_bytes) {
    const uint32_t row_count = omni::GetDimU32(shape, 0), repeat_count = omni::AlignUpU32(shape.GetDim(1), 64) / 64;
    GetNormalizeMaxMinTmpSize(shape, type_size, type_size, reuses_source, computes_rstd, is_output_only, max_bytes,
                              min_bytes);
    max_bytes += 4 * omni::AlignUpU32(row_count, 8), min_bytes += 4 * omni::AlignUpU32(row_count, 8);
    if (omni::HasVectorRegisters())
        max_bytes = min_bytes = 4 * (omni::AlignUpU32(repeat_count, 128) + (computes_rstd ? 1 : 2) * row_count);
}

template <class Tiling>
void GetLayerNormNDTilingInfo(const ge::Shape &shape, uint32_t, uint32_t, bool, bool, Tiling &tiling) {
    omni::SetTilingWords(tiling, 0, {omni::GetDimU32(shape, 0), omni::GetDimU32(shape, 1)});
}

inline void GetGroupNormMaxMinTmpSize(const ge::Shape &shape, uint32_t type_size, bool reuses_source,
                                      uint32_t group_count, uint32_t &max_bytes, uint32_t &min_bytes) {
    const omni::NormScratch scratch = omni::MakeGroupScratch(shape, type_size, reuses_source, group_count);
    min_bytes = scratch.GetSizeBytes(1), max_bytes = scratch.GetSizeBytes(scratch.set_count);
}

template <class Tiling>
void GetGroupNormNDTilingInfo(const ge::Shape &shape, uint32_t buffer_bytes, uint32_t type_size, bool reuses_source,
                              uint32_t group_count, Tiling &tiling) {
    const omni::NormScratch scratch = omni::MakeGroupScratch(shape, type_size, reuses_source, group_count);
    if (scratch.GetCopyLength(buffer_bytes) == 0) return;
    const uint32_t channel_count = omni::GetDimU32(shape, 1),
                   plane_size = omni::GetDimU32(shape, 2) * omni::GetDimU32(shape, 3);
    omni::SetTilingWords(tiling, 0,
                         {omni::GetDimU32(shape, 0), channel_count, plane_size, group_count,
                          channel_count / group_count, omni::AlignUpU32(plane_size, 32 / type_size), scratch.length,
                          scratch.set_count * scratch.length, scratch.set_count, scratch.copy_count});
    omni::SetTilingWords(tiling, 14,
                         {buffer_bytes / 4, scratch.GetCopyLength(buffer_bytes), scratch.GetFirstCopyOffset()});
}

inline bool GetBatchNormMaxMinTmpSize(const ge::Shape &shape, const ge::Shape &original, uint32_t type_size, bool,
                                      uint32_t &max_bytes, uint32_t &min_bytes, bool is_basic_block = false) {
    const omni::NormScratch scratch = omni::MakeColumnScratch(shape, original, type_size);
    min_bytes = scratch.GetSizeBytes(is_basic_block ? 64 : 32 / type_size),
    max_bytes = scratch.GetSizeBytes(scratch.set_count);
    return !is_basic_block || omni::IsBasicBlock(scratch.length, scratch.set_count);
}

template <class Tiling>
bool GetBatchNormNDTilingInfo(const ge::Shape &shape, const ge::Shape &original, uint32_t buffer_bytes,
                              uint32_t type_size, bool reuses_source, Tiling &tiling, bool is_basic_block = false) {
    const omni::NormScratch scratch = omni::MakeColumnScratch(shape, original, type_size);
    uint32_t max_bytes, min_bytes;
    if (shape.GetDimNum() != 3 || scratch.set_count * type_size % 32 != 0) return false;
    if (!GetBatchNormMaxMinTmpSize(shape, original, type_size, reuses_source, max_bytes, min_bytes, is_basic_block) ||
        buffer_bytes < min_bytes)
        return false;
    omni::SetTilingWords(tiling, 0, {scratch.length, scratch.set_count});
    omni::SetTilingWords(tiling, 4,
                         {buffer_bytes / 4, scratch.GetCopyLength(buffer_bytes, is_basic_block ? 64 : 32 / type_size),
                          scratch.GetFirstCopyOffset()});
    return true;
}

inline void GetLayerNormGradMaxMinTmpSize(const ge::Shape &shape, uint32_t type_size, bool reuses_source,
                                          uint32_t &max_bytes, uint32_t &min_bytes) {
    const uint32_t row_count = omni::GetRowCount(shape), column_count = omni::GetDimU32(shape, 2);
    const uint32_t row_size = column_count * type_size * (type_size == 2 ? 9 : reuses_source ? 4 : 6);
    min_bytes = std::min(row_count, column_count) * row_size, max_bytes = std::max(row_count, column_count) * row_size;
    if (omni::HasVectorRegisters())
        max_bytes = min_bytes = reuses_source && type_size == 4 ? 0 : 8 * omni::AlignUpU32(column_count, 8);
}

inline void GetLayerNormGradBetaMaxMinTmpSize(const ge::Shape &shape, uint32_t type_size, bool, uint32_t &max_bytes,
                                              uint32_t &min_bytes) {
    min_bytes = omni::GetDimU32(shape, 2) * (type_size == 2 ? 16 : 8), max_bytes = omni::GetRowCount(shape) * min_bytes;
}

template <class Tiling>
void GetLayerNormGradNDTilingInfo(const ge::Shape &shape, uint32_t buffer_bytes, uint32_t, bool, Tiling &tiling) {
    omni::SetTilingWords(tiling, 0,
                         {buffer_bytes, omni::GetDimU32(shape, 0), omni::GetDimU32(shape, 1), omni::GetDimU32(shape, 2),
                          omni::GetDimU32(shape, 3)});
}

template <class Tiling>
void GetLayerNormGradBetaNDTilingInfo(const ge::Shape &shape, uint32_t buffer_bytes, uint32_t type_size,
                                      bool reuses_source, Tiling &tiling) {
    GetLayerNormGradNDTilingInfo(shape, buffer_bytes / 4, type_size, reuses_source, tiling);
}

inline void GetWelfordUpdateMaxMinTmpSize(const ge::Shape &shape, uint32_t type_size, uint32_t, bool reuses_source,
                                          bool, uint32_t &max_bytes, uint32_t &min_bytes) {
    min_bytes = omni::HasVectorRegisters() ? 0 : 256 * (type_size == 2 ? 3 : reuses_source ? 1 : 2);
    max_bytes = omni::AlignUpU32(omni::GetRowCount(shape), 64) / 64 * min_bytes;
}

inline void GetWelfordFinalizeMaxMinTmpSize(const ge::Shape &shape, uint32_t, bool, uint32_t &max_bytes,
                                            uint32_t &min_bytes) {
    const uint32_t lane_count = omni::GetDimU32(shape, 0);
    min_bytes = 1024, max_bytes = 512 + 8 * std::max(lane_count, 64u);
    if (omni::HasVectorRegisters()) max_bytes = min_bytes = 4 * (lane_count + omni::AlignUpU32(lane_count / 64, 128));
}
}  // namespace AscendC
