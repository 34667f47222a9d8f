// `util/math_util.h`: integer division, splitting and hashing.
#pragma once

#include <cmath>

#include "export.h"
#include "standard.h"

namespace Ops::Base {
template <class T> using IfInteger = std::enable_if_t<std::is_integral_v<T>, T>;

// Dividing by 0 leaves a value as it is; aligning to 0 gives 0.
template <class T> IfInteger<T> FloorDiv(T value, T divisor) { return divisor ? value / divisor : value; }
template <class T> IfInteger<T> FloorAlign(T value, T alignment) { return FloorDiv(value, alignment) * alignment; }

template <class T> IfInteger<T> CeilDiv(T value, T divisor) {
    const bool rounds_up = divisor != 0 && value % divisor != 0 && (value > 0) == (divisor > 0);
    return FloorDiv(value, divisor) + rounds_up;
}

template <class T> IfInteger<T> CeilAlign(T value, T alignment) {
    T aligned_value;
    return __builtin_mul_overflow(CeilDiv(value, alignment), alignment, &aligned_value) ? std::numeric_limits<T>::max()
                                                                                        : aligned_value;
}

template <class T> bool IsFloatEqual(T a, T b) {
    return a == b || std::abs(a - b) <= std::numeric_limits<T>::epsilon();
}

// The largest power of two that is at most `value`; 1 for 0.
inline uint64_t LastPow2(uint64_t value) { return uint64_t{1} << (63 - __builtin_clzll(value | 1)); }

// MurmurHash3 with 32 bits, except that CANN takes the last `size % 4` bytes from the start of `data`.
inline uint32_t MurmurHash(const void *data, uint32_t size, uint32_t seed = 271828) {
    const auto rotate_left = [](uint32_t value, int bits) { return value << bits | value >> (32 - bits); };
    const auto mix_bytes = [&](uint32_t offset, uint32_t count) {
        uint32_t word = 0;
        memcpy(&word, static_cast<const char *>(data) + offset, count);
        return rotate_left(word * 0xcc9e2d51, 15) * 0x1b873593;
    };
    uint32_t hash = seed;
    for (uint32_t offset = 0; size - offset >= 4; offset += 4) {
        hash = rotate_left(hash ^ mix_bytes(offset, 4), 13) * 5 + 0xe6546b64;
    }
    hash ^= mix_bytes(0, size % 4) ^ size;
    hash = (hash ^ hash >> 16) * 0x85ebca6b;
    hash = (hash ^ hash >> 13) * 0xc2b2ae35;
    return hash ^ hash >> 16;
}

// `splitCount` parts of `splitFactor` elements, of which the last has `splitTailFactor`.
struct SplitResult {
    int32_t splitCount = 0;
    int64_t splitFactor = 0, splitTailFactor = 0;
};

inline bool OmniSplit(int64_t length, int64_t part_length, SplitResult &result) {
    const int64_t part_count = CeilDiv(length, part_length);
    if (length <= 0 || part_length <= 0 || part_count > INT32_MAX) return false;
    result = {static_cast<int32_t>(part_count), part_length, length - (part_count - 1) * part_length};
    return true;
}

inline bool SplitIntoEqualByParts(int64_t length, int32_t part_count, SplitResult &result) {
    return part_count > 0 && OmniSplit(length, CeilDiv<int64_t>(length, part_count), result);
}

// A single part has a `splitFactor` of 0.
inline bool SplitIntoEqualByFactor(int64_t length, int32_t part_length, SplitResult &result) {
    if (!OmniSplit(length, part_length, result)) return false;
    if (result.splitCount == 1) result.splitFactor = 0;
    return true;
}
}  // namespace Ops::Base
