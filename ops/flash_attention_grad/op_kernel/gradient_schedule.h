// The steps of the backward pass. Key tasks give the gradients of keys and values, and query tasks those of queries.
#ifndef FLASH_ATTENTION_GRADIENT_SCHEDULE_H
#define FLASH_ATTENTION_GRADIENT_SCHEDULE_H

#include "attention_schedule.h"

namespace omni {
struct GradientStep : AttentionStep {
    bool isKeyTask = false;
    // In a key task, the keys after the step's that are padding.
    uint32_t paddingKeyCount = 0;
    // The slot that holds the task's sums. Successive tasks alternate.
    uint32_t sumSlot = 0;
};

// The steps of one cube core, when each task has fixed keys and goes through the query rows that see them.
class KeySchedule {
public:
    __aicore__ inline explicit KeySchedule(const AttentionLayout &layout)
        : layout_(layout), tiling_(layout.tiling), nextTask_(GetCubeIndex())
    {}

    __aicore__ inline bool GetNextStep(GradientStep &step)
    {
        step_.isFirst = step_.isLast;
        if (step_.isFirst && !StartTask()) {
            return false;
        }
        step_.rowCount = 0;
        if (sequence_ < endSequence_) {
            step_.sequence = sequence_;
            step_.causalOffset = layout_.GetCausalOffset(sequence_);
            step_.firstRow = row_;
            step_.rowCount = GetMin(GetEndRow() - row_, tiling_.taskRowCount);
            row_ += step_.rowCount;
            SkipFinishedSequences();
        }
        step_.isLast = sequence_ == endSequence_;
        step = step_;
        return true;
    }

private:
    __aicore__ inline uint32_t GetEndRow() const { return layout_.GetQueryLength(sequence_) * layout_.groupSize; }

    __aicore__ inline void SkipFinishedSequences()
    {
        while (sequence_ < endSequence_ && row_ >= GetEndRow()) {
            ++sequence_;
            row_ = 0;
        }
    }

    // Sinks come first, because their tasks cover every sequence and so take longest.
    __aicore__ inline bool StartTask()
    {
        const uint64_t tile = nextTask_ / tiling_.kvHeadCount;
        const uint64_t sinkTileCount = DivideUp(tiling_.sinkCount, tiling_.stepKeyCount);
        const uint64_t keyTileCount = DivideUp(tiling_.keyCapacity, tiling_.stepKeyCount);
        if (tile >= sinkTileCount + tiling_.sequenceCount * keyTileCount) {
            return false;
        }
        step_.isKeyTask = true;
        step_.kvHead = nextTask_ % tiling_.kvHeadCount;
        step_.isSink = tile < sinkTileCount;
        step_.sequence = step_.isSink ? 0 : (tile - sinkTileCount) / keyTileCount;
        step_.firstKey = (step_.isSink ? tile : (tile - sinkTileCount) % keyTileCount) * tiling_.stepKeyCount;
        nextTask_ += AscendC::GetBlockNum();

        const uint32_t capacity = step_.isSink ? tiling_.sinkCount : tiling_.keyCapacity;
        const uint32_t length = step_.isSink ? capacity : layout_.GetKeyLength(step_.sequence);
        step_.keyCount = GetMin(length - GetMin(length, step_.firstKey), tiling_.stepKeyCount);
        step_.paddingKeyCount = GetMin(capacity - step_.firstKey, tiling_.stepKeyCount) - step_.keyCount;
        sequence_ = step_.sequence;
        endSequence_ = step_.isSink ? tiling_.sequenceCount : sequence_ + (step_.keyCount > 0 ? 1 : 0);
        row_ = 0;
        if (tiling_.isCausal && !step_.isSink && step_.keyCount > 0) {
            const int64_t firstToken = step_.firstKey + 1 - layout_.GetCausalOffset(sequence_);
            row_ = firstToken > 0 ? firstToken * layout_.groupSize : 0;
        }
        SkipFinishedSequences();
        return true;
    }

    const AttentionLayout &layout_;
    const AttentionTilingData &tiling_;
    uint64_t nextTask_;
    uint32_t sequence_ = 0, endSequence_ = 0, row_ = 0;
    GradientStep step_;
};

class GradientSchedule {
public:
    using Step = GradientStep;

    __aicore__ inline explicit GradientSchedule(const AttentionLayout &layout) : keys_(layout), queries_(layout) {}

    __aicore__ inline bool GetNextStep(GradientStep &step)
    {
        step = GradientStep();
        const bool hasStep = keys_.GetNextStep(step) || queries_.GetNextStep(step);
        step.sumSlot = sumSlot_;
        sumSlot_ ^= step.isLast ? 1 : 0;
        return hasStep;
    }

private:
    KeySchedule keys_;
    QuerySchedule queries_;
    uint32_t sumSlot_ = 0;
};
} // namespace omni

#endif
