// The work split of FlashAttention: which query rows each cube core computes.
//
// A row is one head of one query token. Rows are numbered by sequence, then key head, then token (padding included),
// then query head within the key head's group. A split into n parts is n + 1 row numbers of type int32. They start at
// 0, never decrease, and end at the row count. Part p is the rows from split[p] up to split[p + 1], and runs on cube
// core p % core count. Every valid split gives the same result up to rounding; only the load balance differs.
//
// This header is plain C++, for the host and the AI CPU.
#ifndef OMNI_WORK_SPLIT_H
#define OMNI_WORK_SPLIT_H

#include <stdint.h>

namespace omni {
struct WorkSplitProblem {
    int64_t sequenceCount;
    // The size of the token dimension of `query`.
    int64_t queryCapacity;
    int64_t headCount;
    int64_t kvHeadCount;
    int64_t sinkCount;
    bool isCausal;
    // One entry for each sequence.
    const int32_t *queryLengths;
    const int32_t *keyLengths;
};

namespace work_split {
// Parts end at multiples of this many rows of a key head, which is the height of the kernel's tiles.
constexpr int64_t TILE_ROW_COUNT = 128;
// The cost of loading and storing a tile's rows, in keys.
constexpr int64_t TILE_OVERHEAD = 64;

// The cost of the tile that starts at `firstRow` of one key head: the number of keys that its last row sees.
inline int64_t GetTileCost(const WorkSplitProblem &problem, int64_t sequence, int64_t firstRow)
{
    const int64_t groupSize = problem.headCount / problem.kvHeadCount;
    const int64_t queryLength = problem.queryLengths[sequence];
    if (firstRow >= queryLength * groupSize) {
        return 1;
    }
    const int64_t laterTokenCount = queryLength - 1 - (firstRow + TILE_ROW_COUNT - 1) / groupSize;
    const int64_t keyCount =
        problem.keyLengths[sequence] - (problem.isCausal && laterTokenCount > 0 ? laterTokenCount : 0);
    return TILE_OVERHEAD + problem.sinkCount + (keyCount > 0 ? keyCount : 0);
}

// Calls visit(first row, cost) for each tile, in the order of the rows.
template <typename Visitor>
void VisitTiles(const WorkSplitProblem &problem, Visitor visit)
{
    const int64_t headRowCount = problem.queryCapacity * (problem.headCount / problem.kvHeadCount);
    for (int64_t head = 0; head < problem.sequenceCount * problem.kvHeadCount; ++head) {
        for (int64_t row = 0; row < headRowCount; row += TILE_ROW_COUNT) {
            visit(head * headRowCount + row, GetTileCost(problem, head / problem.kvHeadCount, row));
        }
    }
}
} // namespace work_split

// Returns null if `ComputeWorkSplit` accepts the arguments, or else an error message.
inline const char *ValidateWorkSplitProblem(const WorkSplitProblem &problem, int64_t partCount)
{
    if (problem.kvHeadCount < 1 || problem.headCount < 1 || problem.headCount % problem.kvHeadCount != 0) {
        return "the number of query heads must be a positive multiple of the number of key heads";
    }
    if (partCount < 1 || problem.sinkCount < 0 || problem.sinkCount > INT32_MAX || problem.queryCapacity < 0) {
        return "the part count must be positive, and the sink count and the query capacity from 0 to 2^31 - 1";
    }
    if (problem.sequenceCount > 0 && problem.queryCapacity > INT32_MAX / problem.headCount / problem.sequenceCount) {
        return "sequences x query capacity x query heads must be less than 2^31";
    }
    for (int64_t sequence = 0; sequence < problem.sequenceCount; ++sequence) {
        const int32_t queryLength = problem.queryLengths[sequence];
        if (queryLength < 0 || queryLength > problem.queryCapacity || problem.keyLengths[sequence] < 0) {
            return "a length must not be negative, and a query length must not exceed the query capacity";
        }
    }
    return nullptr;
}

// Writes `partCount` + 1 entries to `split`. A tile belongs to the part that contains the midpoint of its cost.
inline void ComputeWorkSplit(const WorkSplitProblem &problem, int64_t partCount, int32_t *split)
{
    int64_t totalCost = 0, precedingCost = 0, part = 0;
    work_split::VisitTiles(problem, [&](int64_t, int64_t cost) { totalCost += cost; });
    work_split::VisitTiles(problem, [&](int64_t firstRow, int64_t cost) {
        const double midpoint = (precedingCost + 0.5 * cost) / totalCost;
        while (part < partCount && part <= midpoint * partCount) {
            split[part++] = static_cast<int32_t>(firstRow);
        }
        precedingCost += cost;
    });
    while (part <= partCount) {
        split[part++] = static_cast<int32_t>(problem.sequenceCount * problem.queryCapacity * problem.headCount);
    }
}
} // namespace omni

#endif
