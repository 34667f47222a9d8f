// Checks the tensors that the attention operators have in common, and fills their tiling data.
#ifndef OMNI_ATTENTION_TILING_H
#define OMNI_ATTENTION_TILING_H

#include "attention_tiling_data.h"
#include "tiling_checks.h"

namespace omni {
class AttentionTiler : public CallChecker {
public:
    static constexpr int64_t MAX_TASK_ROWS = 128;

    AttentionTilingData tiling{};

    explicit AttentionTiler(gert::TilingContext *context) : CallChecker(context) {}

    // Reads only the first two dimensions of `key`.
    void ReadQueryAndKey(const TensorArgument &query, const TensorArgument &key, int64_t kvHeadCount)
    {
        tiling.sequenceCount = ReadDim(query, 0, "the number of sequences", 0);
        tiling.queryCapacity = ReadDim(query, 1, "the number of tokens of query", 0);
        tiling.headCount = ReadDim(query, 2, "the number of heads of query", 1, MAX_HEADS);
        tiling.width = ReadDim(query, 3, "the head size of query", 1, MAX_WIDTH);
        RequireQueryShape(query, tiling.width);
        RequireRange("sequences x tokens x heads of query", GetRowCount(), 0);
        tiling.pageCount = ReadDim(key, 0, "the first dimension of key", 0);
        tiling.pageLength = ReadDim(key, 1, "the second dimension of key", 0);
        Require(kvHeadCount >= 1 && tiling.headCount % kvHeadCount == 0,
                "the number of heads of query must be a multiple of that of key");
        tiling.kvHeadCount = kvHeadCount;
    }

    // The three inputs from `firstIndex`: query_lengths, key_lengths and block_table.
    void ReadSequenceTables(size_t firstIndex)
    {
        const TensorArgument queryLengths = GetInput(firstIndex, "query_lengths");
        const TensorArgument keyLengths = GetInput(firstIndex + 1, "key_lengths");
        const TensorArgument blockTable = GetInput(firstIndex + 2, "block_table");
        RequireShape(queryLengths, {tiling.sequenceCount});
        RequireShape(keyLengths, {tiling.sequenceCount});
        tiling.hasQueryLengths = queryLengths.IsPresent();
        tiling.hasKeyLengths = keyLengths.IsPresent();
        int64_t keyCapacity = tiling.pageLength;
        if (blockTable.IsPresent()) {
            tiling.blockTableWidth = ReadDim(blockTable, 1, "the number of pages in a row of block_table", 1);
            RequireShape(blockTable, {tiling.sequenceCount, tiling.blockTableWidth});
            keyCapacity *= tiling.blockTableWidth;
        } else {
            RequireRange("without block_table, the first dimension of key", tiling.pageCount, tiling.sequenceCount,
                         tiling.sequenceCount);
        }
        RequireRange("the most keys of a sequence", keyCapacity, 0);
        tiling.keyCapacity = keyCapacity;
    }

    // From `firstIndex`: query, key and value.
    // From `tableIndex`: those of `ReadSequenceTables`, query_rope and key_rope.
    void ReadAttentionInputs(size_t firstIndex, size_t tableIndex)
    {
        const TensorArgument key = GetInput(firstIndex + 1, "key"), value = GetInput(firstIndex + 2, "value");
        ReadQueryAndKey(GetInput(firstIndex, "query"), key, key.GetDim(2));
        tiling.valueWidth = ReadDim(value, 3, "the head size of value", 1, MAX_WIDTH);
        RequireKeyShape(key, tiling.width);
        RequireKeyShape(value, tiling.valueWidth);
        ReadSequenceTables(tableIndex);

        const TensorArgument queryRope = GetInput(tableIndex + 3, "query_rope");
        const TensorArgument keyRope = GetInput(tableIndex + 4, "key_rope");
        Require(queryRope.IsPresent() == keyRope.IsPresent(), "query_rope and key_rope must be passed together");
        tiling.ropeWidth = ReadDim(queryRope, 3, "the head size of query_rope", queryRope.IsPresent(), MAX_ROPE_WIDTH);
        RequireQueryShape(queryRope, tiling.ropeWidth);
        RequireKeyShape(keyRope, tiling.ropeWidth);
    }

    // The three inputs from `firstIndex`: sink_key, sink_value and sink_key_rope.
    void ReadSinks(size_t firstIndex)
    {
        const TensorArgument key = GetInput(firstIndex, "sink_key"), value = GetInput(firstIndex + 1, "sink_value");
        const TensorArgument rope = GetInput(firstIndex + 2, "sink_key_rope");
        Require(key.IsPresent() == value.IsPresent(), "sink_key and sink_value must be passed together");
        Require(rope.IsPresent() == (key.IsPresent() && tiling.ropeWidth > 0),
                "sink_key_rope must be passed if, and only if, sink_key and key_rope are");
        tiling.sinkCount = ReadDim(key, 0, "the number of sinks", 0);
        RequireShape(key, {tiling.sinkCount, tiling.kvHeadCount, tiling.width});
        RequireShape(value, {tiling.sinkCount, tiling.kvHeadCount, tiling.valueWidth});
        RequireShape(rope, {tiling.sinkCount, tiling.kvHeadCount, tiling.ropeWidth});
    }

    void RequireResultShapes(const TensorArgument &attention, const TensorArgument &lse)
    {
        RequireQueryShape(attention, tiling.valueWidth);
        RequireShape(lse, {tiling.sequenceCount, tiling.queryCapacity, tiling.headCount});
    }

    void RequireQueryShape(const TensorArgument &tensor, int64_t width)
    {
        RequireShape(tensor, {tiling.sequenceCount, tiling.queryCapacity, tiling.headCount, width});
    }

    int64_t GetRowCount() const
    {
        // The limit prevents an overflow, and is still out of range.
        const int64_t tokenCount = static_cast<int64_t>(tiling.sequenceCount) * tiling.queryCapacity;
        return std::min<int64_t>(tokenCount, UINT32_MAX) * tiling.headCount;
    }

    // Sets the size of a step, which is smaller for small tensors. Returns the number of tasks of `QuerySchedule`.
    int64_t SetStepSize(int64_t maxRowCount, int64_t maxKeyCount)
    {
        const bool isSparse = tiling.indexCount > 0;
        const int64_t segmentRowCount =
            std::max<int64_t>(1, isSparse ? 1 : tiling.queryCapacity) * (tiling.headCount / tiling.kvHeadCount);
        const int64_t keyCount = std::max({1U, isSparse ? tiling.indexCount : tiling.keyCapacity, tiling.sinkCount});
        tiling.taskRowCount = std::min(maxRowCount, segmentRowCount);
        tiling.stepKeyCount = std::min(maxKeyCount, RoundUp(keyCount, 64));
        return GetRowCount() / segmentRowCount * DivideUp(segmentRowCount, tiling.taskRowCount);
    }

    // The workspace has the slots, and then `sharedBytes`.
    ge::graphStatus Finish(int64_t taskCount, int64_t slotBytes, int64_t sharedBytes = 0)
    {
        constexpr int64_t SLOT_ALIGNMENT = 512;
        tiling.slotBytes = RoundUp(slotBytes, SLOT_ALIGNMENT);
        const int64_t blockCount = GetBlockCount(context_, CoreKind::CUBE, taskCount);
        return SaveTiling(context_, tiling, blockCount, 2 * blockCount * tiling.slotBytes + sharedBytes);
    }

    // For the kernel of attention_kernel.h, whose outputs are attention and lse.
    ge::graphStatus FinishForwardPass()
    {
        RequireResultShapes(GetOutput(0, "attention"), GetOutput(1, "lse"));
        if (HasFailed()) {
            return ge::GRAPH_FAILED;
        }
        const bool isFullHeight = MAX_TASK_ROWS / 2 * tiling.valueWidth <= ATTENTION_ACCUMULATOR_LENGTH;
        const int64_t taskCount = SetStepSize(isFullHeight ? MAX_TASK_ROWS : MAX_TASK_ROWS / 2, FORWARD_STEP_KEYS);
        const int64_t rowBytes =
            tiling.stepKeyCount * (sizeof(float) + sizeof(uint16_t)) + tiling.valueWidth * sizeof(float);
        return Finish(tiling.partCount > 0 ? tiling.partCount : taskCount, tiling.taskRowCount * rowBytes);
    }

private:
    static constexpr int64_t MAX_HEADS = 4096;
    static constexpr int64_t MAX_WIDTH = 512;
    static constexpr int64_t MAX_ROPE_WIDTH = 128;

    void RequireKeyShape(const TensorArgument &tensor, int64_t width)
    {
        RequireShape(tensor, {tiling.pageCount, tiling.pageLength, tiling.kvHeadCount, width});
    }
};
} // namespace omni

#endif
