// Sorting, in descending order, on records of 8 bytes: a score and an index.
#pragma once

#include "library.h"

namespace AscendC {

constexpr int32_t MRG_SORT_ELEMENT_LEN = 4;

struct MrgSort4Info {
    uint16_t elementLengths[4] = {};
    bool ifExhaustedSuspension = false;
    uint16_t validBit = 0;
    uint32_t repeatTimes = 1;

    MrgSort4Info() {}
    MrgSort4Info(const uint16_t lengths[4], bool stopsWhenExhausted, uint16_t validBits, uint32_t repeats)
        : elementLengths{lengths[0], lengths[1], lengths[2], lengths[3]}, ifExhaustedSuspension(stopsWhenExhausted),
          validBit(validBits), repeatTimes(repeats) {}
};

template <class T>
struct MrgSortSrcList {
    LocalTensor<T> src1, src2, src3, src4;

    MrgSortSrcList() {}
    MrgSortSrcList(const LocalTensor<T>& a, const LocalTensor<T>& b, const LocalTensor<T>& c, const LocalTensor<T>& d)
        : src1(a), src2(b), src3(c), src4(d) {}
};

template <class T>
inline void Sort32(const LocalTensor<T>& dst, const LocalTensor<T>& scores, const LocalTensor<uint32_t>& indices,
                   int32_t repeats, OMNI_SITE) {
    _omni::Issue({_omni::Opcode::Sort32, site, {}, {dst, scores, indices}, _omni::SortParameters{repeats, false}});
}

template <class T, bool IsFullSort>
inline void Sort(const LocalTensor<T>& dst, const LocalTensor<T>& scores, const LocalTensor<uint32_t>& indices,
                 const LocalTensor<T>& scratch, int32_t repeats, OMNI_SITE) {
    _omni::Issue({_omni::Opcode::Sort, site, {}, {dst, scores, indices, scratch}, _omni::SortParameters{repeats,
        IsFullSort}});
}

template <class T>
inline void MrgSort(const LocalTensor<T>& dst, const MrgSortSrcList<T>& lists, const MrgSort4Info& params, OMNI_SITE) {
    _omni::Issue({_omni::Opcode::MrgSort, site, {}, {dst, lists.src1, lists.src2, lists.src3, lists.src4},
                  _omni::MergeSortParameters{params.elementLengths, params.ifExhaustedSuspension, params.validBit,
                                             params.repeatTimes}});
}

inline void GetMrgSortResult(uint16_t& a, uint16_t& b, uint16_t& c, uint16_t& d, OMNI_SITE) {
    uint64_t counts = _omni::IssueControl(_omni::Opcode::GetMrgSortResult, site);
    a = counts, b = counts >> 16, c = counts >> 32, d = counts >> 48;
}

template <class T, bool StopsWhenExhausted = false>
inline void MrgSort(const LocalTensor<T>& dst, const MrgSortSrcList<T>& lists, const uint16_t lengths[4],
                    uint32_t consumedCounts[4], uint16_t validBits, int32_t repeats, OMNI_SITE) {
    MrgSort(dst, lists, MrgSort4Info(lengths, StopsWhenExhausted, validBits, repeats), site);
    if (!StopsWhenExhausted) return;
    uint64_t counts = _omni::IssueControl(_omni::Opcode::GetMrgSortResult, site);
    for (int list = 0; list < 4; list++) consumedCounts[list] = counts >> 16 * list & 0xffff;
}

// Scores need no preparing on the chips whose sort is emulated.
template <class T>
inline void Concat(LocalTensor<T>& concatenated, const LocalTensor<T>& scores, const LocalTensor<T>&, int32_t) {
    concatenated = scores;
}

template <class T>
inline void Extract(const LocalTensor<T>& scores, const LocalTensor<uint32_t>& indices, const LocalTensor<T>& records,
                    int32_t repeats, OMNI_SITE) {
    _omni::Issue({_omni::Opcode::Extract, site, {}, {scores, indices, records}, _omni::RepeatParameters{repeats}});
}

template <class T>
constexpr uint32_t GetSortLen(uint32_t count) { return count * (8 / sizeof(T)); }
template <class T>
constexpr uint32_t GetSortOffset(uint32_t index) { return GetSortLen<T>(index); }

enum class TopKMode { TOPK_NORMAL, TOPK_NSMALL };

struct TopKInfo {
    int32_t outter = 1;
    int32_t inner;
    int32_t n;
};

OMNI_WITH_SCRATCH((class T, bool HasIndices = false, bool HasFinished = false, bool = false,
                   TopKMode Mode = TopKMode::TOPK_NORMAL), TopK, (const LocalTensor<T>& dst,
                       const LocalTensor<int32_t>& dstIndices, const LocalTensor<T>& src,
                       const LocalTensor<int32_t>& srcIndices, const LocalTensor<bool>& finished),
                  (int32_t k, const TopkTiling&, const TopKInfo& shape, bool selectsLargest = true),
                  _omni::Issue({_omni::Opcode::TopK, site, {}, {dst, dstIndices, src, srcIndices, finished},
                                _omni::TopKParameters{{shape.outter, shape.n, shape.inner}, k, selectsLargest,
                                                      HasIndices, HasFinished, Mode == TopKMode::TOPK_NSMALL}}))

}  // namespace AscendC
