// Divides attention into tasks and steps, and finds the rows of each step in the tensors.
//
// The query heads that share a key head form one matrix, whose rows are ordered by token and then by head. A task is up
// to 128 of those rows, and a step is a task's rows with a range of keys.
#ifndef OMNI_ATTENTION_SCHEDULE_H
#define OMNI_ATTENTION_SCHEDULE_H

#include "attention_tiling_data.h"
#include "matrix_view.h"

namespace omni {
struct AttentionStep {
    uint32_t sequence = 0, kvHead = 0;
    uint32_t firstRow = 0, rowCount = 0;
    // Positions among the sinks, among the sequence's keys, or in a token's list of indices.
    uint32_t firstKey = 0, keyCount = 0;
    // With a causal mask, token t sees the keys before position t + `causalOffset`.
    int64_t causalOffset = 0;
    bool isSink = false;
    // Within its task.
    bool isFirst = false, isLast = true;

    // An empty step is the only one of its task, whose outputs are then constant.
    __aicore__ inline bool IsEmpty() const { return rowCount == 0 || keyCount == 0; }
};

// The part of `count` rows that belongs to this vector core, of the two beside a cube core.
struct VectorShare {
    uint32_t first, count;

    __aicore__ inline explicit VectorShare(uint32_t totalCount)
    {
        const uint32_t firstHalfCount = DivideUp(totalCount, 2);
        first = AscendC::GetSubBlockIdx() == 0 ? 0 : firstHalfCount;
        count = AscendC::GetSubBlockIdx() == 0 ? firstHalfCount : totalCount - firstHalfCount;
    }
};

// The index of the cube core, also on its vector cores.
__aicore__ inline uint32_t GetCubeIndex()
{
    if ASCEND_IS_AIV {
        return AscendC::GetBlockIdx() / AscendC::GetTaskRation();
    }
    return AscendC::GetBlockIdx();
}

// The int32 inputs. Only those that the tiling data names are read.
struct AttentionTables {
    GM_ADDR queryLengths;
    GM_ADDR keyLengths;
    GM_ADDR blockTable;
    GM_ADDR indices;
    GM_ADDR workSplit;
};

// The keys and values of the sequences or of the sinks, or their gradients.
struct KeyTensors {
    GM_ADDR key;
    GM_ADDR rope;
    GM_ADDR value;
};

class AttentionLayout {
public:
    const AttentionTilingData &tiling;
    const AttentionTables tables;
    const uint32_t groupSize;

    __aicore__ inline AttentionLayout(const AttentionTilingData &tilingData, const AttentionTables &inputTables)
        : tiling(tilingData), tables(inputTables), groupSize(tilingData.headCount / tilingData.kvHeadCount)
    {}

    __aicore__ inline uint32_t GetQueryLength(uint32_t sequence) const
    {
        const IndexTable lengths{tables.queryLengths, 0, tiling.queryCapacity + 1};
        return tiling.hasQueryLengths ? lengths.GetEntry(sequence) : tiling.queryCapacity;
    }

    __aicore__ inline uint32_t GetKeyLength(uint32_t sequence) const
    {
        const IndexTable lengths{tables.keyLengths, 0, tiling.keyCapacity + 1};
        return tiling.hasKeyLengths ? lengths.GetEntry(sequence) : tiling.keyCapacity;
    }

    // The queries are the last tokens of their sequence.
    __aicore__ inline int64_t GetCausalOffset(uint32_t sequence) const
    {
        return static_cast<int64_t>(GetKeyLength(sequence)) - GetQueryLength(sequence) + 1;
    }

    // The index of the token of the step's first row, among those of all sequences.
    __aicore__ inline uint64_t GetFirstToken(const AttentionStep &step) const
    {
        return static_cast<uint64_t>(step.sequence) * tiling.queryCapacity + step.firstRow / groupSize;
    }

    __aicore__ inline IndexTable GetKeyIndices(const AttentionStep &step) const
    {
        return {tables.indices, GetFirstToken(step) * tiling.indexCount, GetKeyLength(step.sequence)};
    }

    // How many of the step's keys its row `row` sees. They are the first ones.
    __aicore__ inline uint32_t CountVisibleKeys(const AttentionStep &step, uint32_t row) const
    {
        if (!tiling.isCausal || step.isSink) {
            return step.keyCount;
        }
        const int64_t count = step.causalOffset + (step.firstRow + row) / groupSize - step.firstKey;
        return count < 0 ? 0 : GetMin<int64_t>(count, step.keyCount);
    }

    // The step's rows of a tensor of the shape [sequences, query tokens, query heads, `width`].
    template <typename T>
    __aicore__ inline MatrixView<T> GetQueryRows(GM_ADDR tensor, uint32_t width, const AttentionStep &step) const
    {
        const uint64_t firstToken = static_cast<uint64_t>(step.sequence) * tiling.queryCapacity;
        MatrixView<T> view(tensor, width, step.rowCount, firstToken * tiling.headCount + step.kvHead * groupSize);
        view.firstRow = step.firstRow;
        if (groupSize == 1) {
            view.rows.step = tiling.headCount;
        } else if (tiling.kvHeadCount > 1) {
            view.rows.pageLength = groupSize;
            view.rows.pageStep = tiling.headCount;
        }
        return view;
    }

    // The step's rows of a tensor of the shape [pages, page length, key heads, `width`].
    // For sinks, the shape is [sinks, key heads, `width`].
    template <typename T>
    __aicore__ inline MatrixView<T> GetKeyRows(GM_ADDR tensor, uint32_t width, const AttentionStep &step) const
    {
        MatrixView<T> view(tensor, width, step.keyCount, step.kvHead);
        view.firstRow = step.firstKey;
        view.rows.step = tiling.kvHeadCount;
        if (step.isSink) {
            return view;
        }
        const uint64_t sequence = step.sequence;
        const uint64_t pageStep = static_cast<uint64_t>(tiling.pageLength) * tiling.kvHeadCount;
        if (tiling.blockTableWidth > 0) {
            view.rows.pageLength = tiling.pageLength;
            view.rows.pageStep = pageStep;
            view.rows.pageTable = IndexTable{tables.blockTable, sequence * tiling.blockTableWidth, tiling.pageCount};
        } else {
            view.rows.base += sequence * pageStep;
        }
        if (tiling.indexCount > 0) {
            view.rows.rowTable = GetKeyIndices(step);
        }
        return view;
    }

    __aicore__ inline GM_ADDR GetSlot(GM_ADDR workspace, uint32_t slot) const
    {
        return workspace + (2 * GetCubeIndex() + slot) * tiling.slotBytes;
    }
};

// The steps of one cube core, when each task has fixed query rows and goes through their keys.
// The core takes every n-th part of the rows. Without a work split, each part is one task.
class QuerySchedule {
public:
    using Step = AttentionStep;

    __aicore__ inline explicit QuerySchedule(const AttentionLayout &layout)
        : layout_(layout),
          tiling_(layout.tiling),
          headRowCount_(tiling_.queryCapacity * layout.groupSize),
          // Each token has its own list of indices, so its rows cannot share a task with another token's.
          segmentRowCount_(tiling_.indexCount > 0 ? layout.groupSize : headRowCount_),
          segmentTaskCount_(DivideUp(segmentRowCount_, tiling_.taskRowCount)),
          rowCount_(tiling_.sequenceCount * tiling_.kvHeadCount * headRowCount_),
          partCount_(tiling_.partCount > 0 || rowCount_ == 0 ? tiling_.partCount
                                                             : rowCount_ / segmentRowCount_ * segmentTaskCount_),
          nextPart_(GetCubeIndex())
    {}

    // Returns false after the last step.
    __aicore__ inline bool GetNextStep(AttentionStep &step)
    {
        step_.isFirst = step_.isLast;
        if (step_.isFirst && !StartTask()) {
            return false;
        }
        step_.isSink = position_ < sinkCount_;
        step_.firstKey = step_.isSink ? position_ : position_ - sinkCount_;
        step_.keyCount = GetMin((step_.isSink ? sinkCount_ : keyCount_) - step_.firstKey, tiling_.stepKeyCount);
        position_ += step_.keyCount;
        step_.isLast = position_ == sinkCount_ + keyCount_;
        step = step_;
        return true;
    }

private:
    __aicore__ inline uint32_t GetPartStart(uint32_t part) const
    {
        if (tiling_.partCount == 0) {
            return part / segmentTaskCount_ * segmentRowCount_ + part % segmentTaskCount_ * tiling_.taskRowCount;
        }
        const uint32_t row = IndexTable{layout_.tables.workSplit, 0, rowCount_ + 1}.GetEntry(part);
        RequireValidInput((part > 0 || row == 0) && (part < partCount_ || row == rowCount_));
        return row;
    }

    __aicore__ inline bool StartTask()
    {
        for (; row_ == partEndRow_; nextPart_ += AscendC::GetBlockNum()) {
            if (nextPart_ >= partCount_) {
                return false;
            }
            row_ = GetPartStart(nextPart_);
            partEndRow_ = GetPartStart(nextPart_ + 1);
            RequireValidInput(row_ <= partEndRow_);
        }
        step_.sequence = row_ / headRowCount_ / tiling_.kvHeadCount;
        step_.kvHead = row_ / headRowCount_ % tiling_.kvHeadCount;
        step_.firstRow = row_ % headRowCount_;
        step_.causalOffset = layout_.GetCausalOffset(step_.sequence);
        // Padding gets tasks of its own, so that it is never read.
        const uint32_t validRowCount = layout_.GetQueryLength(step_.sequence) * layout_.groupSize;
        const bool isPadding = step_.firstRow >= validRowCount;
        step_.rowCount =
            GetMin(GetMin(partEndRow_ - row_, segmentRowCount_ - row_ % segmentRowCount_),
                   isPadding ? tiling_.taskRowCount : GetMin(tiling_.taskRowCount, validRowCount - step_.firstRow));
        row_ += step_.rowCount;
        position_ = 0;
        sinkCount_ = isPadding ? 0 : tiling_.sinkCount;
        keyCount_ = isPadding ? 0 : CountTaskKeys();
        return true;
    }

    __aicore__ inline uint32_t CountTaskKeys() const
    {
        if (tiling_.indexCount == 0) {
            AttentionStep allKeys = step_;
            allKeys.isSink = false;
            allKeys.firstKey = 0;
            allKeys.keyCount = layout_.GetKeyLength(step_.sequence);
            return layout_.CountVisibleKeys(allKeys, step_.rowCount - 1);
        }
        // A list ends at its first negative entry. If the bisection passes one, loading that key fails the launch.
        const IndexTable indices = layout_.GetKeyIndices(step_);
        uint32_t low = 0, high = tiling_.indexCount;
        while (low < high) {
            const uint32_t middle = (low + high) / 2;
            if (indices.GetUncheckedEntry(middle) < 0) {
                high = middle;
            } else {
                low = middle + 1;
            }
        }
        return low;
    }

    const AttentionLayout &layout_;
    const AttentionTilingData &tiling_;
    const uint32_t headRowCount_, segmentRowCount_, segmentTaskCount_, rowCount_, partCount_;
    uint32_t nextPart_, row_ = 0, partEndRow_ = 0;
    // The task's sinks and keys, and how many of them earlier steps took.
    uint32_t sinkCount_ = 0, keyCount_ = 0, position_ = 0;
    AttentionStep step_;
};
} // namespace omni

#endif
