// Attention on the vector cores. A core processes one query head at a time, with the keys in chunks, keeping a
// running maximum and sum (online softmax), so that a sequence of any length fits on the chip.
#include "float_rows.h"
#include "kernel_operator_list_tensor_intf.h"

using namespace AscendC;
using omni::FLOATS_PER_BLOCK;
using omni::FLOATS_PER_REPEAT;
using omni::GetMin;

namespace {
constexpr uint32_t TILE_LENGTH = 8192;
constexpr uint32_t MAX_WIDTH = 512;
// A chunk's scores fit one repeat.
constexpr uint32_t MAX_CHUNK = FLOATS_PER_REPEAT;
constexpr float LOWEST_SCORE = -3.0e38f;

struct KernelArguments {
    GM_ADDR query;
    GM_ADDR key;
    GM_ADDR value;
    GM_ADDR queryRope;
    GM_ADDR keyRope;
    GM_ADDR attention;
    GM_ADDR lse;
};

// The position and strides of one sequence in a tensor, in units of one head of one token.
struct SequenceLayout {
    uint64_t start;
    uint64_t tokenStride;
    uint64_t headStride;

    __aicore__ inline uint64_t GetOffset(uint64_t token, uint64_t head) const
    {
        return start + token * tokenStride + head * headStride;
    }
};

template <typename T>
class SinkAttention {
public:
    __aicore__ inline SinkAttention(TPipe &pipe, const SinkAttentionTilingData &tiling,
                                    const KernelArguments &arguments)
        : tiling_(tiling), arguments_(arguments)
    {
        const uint32_t maxWidth = tiling.width > tiling.ropeWidth ? tiling.width : tiling.ropeWidth;
        chunkLength_ = GetMin(TILE_LENGTH / Rows::GetRowStride(maxWidth), MAX_CHUNK);
        rows_.Init(pipe, TILE_LENGTH, MAX_WIDTH);
        pipe.InitBuffer(lseQueue_, 2, FLOATS_PER_BLOCK * sizeof(float));
        tile_ = tileBuffer_.Init(pipe, TILE_LENGTH);
        query_ = queryBuffer_.Init(pipe, MAX_WIDTH);
        queryRope_ = queryRopeBuffer_.Init(pipe, MAX_WIDTH);
        total_ = totalBuffer_.Init(pipe, MAX_WIDTH);
        scores_ = scoresBuffer_.Init(pipe, MAX_CHUNK + FLOATS_PER_BLOCK);
        sums_ = sumsBuffer_.Init(pipe, MAX_CHUNK);
        weights_ = weightsBuffer_.Init(pipe, MAX_CHUNK * FLOATS_PER_BLOCK);
    }

    // The query heads of all sequences are assigned to the cores round-robin.
    __aicore__ inline void Process()
    {
        const uint64_t coreCount = GetBlockNum();
        uint64_t taskIndex = GetBlockIdx(), queryStart = 0, keyStart = 0;
        for (uint32_t b = 0; b < tiling_.sequenceCount; ++b) {
            const uint64_t tokenCapacity = tiling_.packed ? tiling_.queryLength[b] : tiling_.queryCapacity;
            SelectSequence(b, queryStart, keyStart);
            for (; taskIndex < tokenCapacity * tiling_.headCount; taskIndex += coreCount) {
                ComputeAttention(b, taskIndex / tiling_.headCount, taskIndex % tiling_.headCount);
            }
            taskIndex -= tokenCapacity * tiling_.headCount;
            queryStart += tokenCapacity;
            keyStart += tiling_.packed ? tiling_.keyLength[b] : tiling_.keyCapacity[b];
        }
    }

private:
    using Rows = omni::FloatRows<T>;

    __aicore__ static inline SequenceLayout MakeLayout(bool headsFirst, uint64_t tokenStart, uint64_t tokenCapacity,
                                                       uint64_t headCount)
    {
        return {tokenStart * headCount, headsFirst ? 1 : headCount, headsFirst ? tokenCapacity : 1};
    }

    __aicore__ static inline GlobalTensor<T> GetListTensor(GM_ADDR list, uint32_t index)
    {
        ListTensorDesc tensors(reinterpret_cast<__gm__ void *>(list));
        return omni::MakeGlobalTensor<T>(tensors.GetDataPtr<uint8_t>(index));
    }

    __aicore__ inline void SelectSequence(uint32_t b, uint64_t queryStart, uint64_t keyStart)
    {
        const bool isPerSequence = tiling_.tensorForEachSequence, headsFirst = tiling_.headsFirst;
        const uint64_t ropeStart = tiling_.packed ? keyStart : static_cast<uint64_t>(b) * tiling_.ropeCapacity;
        keys_ = GetListTensor(arguments_.key, isPerSequence ? b : 0);
        values_ = GetListTensor(arguments_.value, isPerSequence ? b : 0);
        queryLayout_ = MakeLayout(headsFirst, queryStart, tiling_.queryCapacity, tiling_.headCount);
        lseLayout_ = MakeLayout(!tiling_.packed, queryStart, tiling_.queryCapacity, tiling_.headCount);
        keyLayout_ = MakeLayout(headsFirst, isPerSequence ? 0 : keyStart, tiling_.keyCapacity[b], tiling_.kvHeadCount);
        ropeLayout_ = MakeLayout(headsFirst, ropeStart, tiling_.ropeCapacity, tiling_.kvHeadCount);
    }

    __aicore__ inline void ComputeAttention(uint32_t b, int64_t token, uint32_t head)
    {
        const int64_t queryCount = tiling_.queryLength[b], keyCount = tiling_.keyLength[b], window = tiling_.window;
        const int64_t endKey = token >= queryCount ? 0 : tiling_.causal ? keyCount - queryCount + token + 1 : keyCount;
        const int64_t windowStart = window > 0 && endKey > window ? endKey - window : 0;
        const uint64_t offset = queryLayout_.GetOffset(token, head);
        rows_.LoadRows(query_, omni::MakeGlobalTensor<T>(arguments_.query)[offset * tiling_.width], 1, tiling_.width);
        if (tiling_.ropeWidth > 0) {
            rows_.LoadRows(queryRope_, omni::MakeGlobalTensor<T>(arguments_.queryRope)[offset * tiling_.ropeWidth], 1,
                           tiling_.ropeWidth);
        }
        Duplicate(total_, 0.0f, tiling_.width);
        maxScore_ = LOWEST_SCORE;
        sum_ = 0.0f;
        const uint32_t kvHead = head / (tiling_.headCount / tiling_.kvHeadCount);
        AccumulateKeys(kvHead, 0, GetMin<int64_t>(tiling_.sinkTokens, windowStart));
        AccumulateKeys(kvHead, windowStart, endKey);

        Muls(total_, total_, sum_ == 0.0f ? 0.0f : 1.0f / sum_, tiling_.width);
        rows_.StoreRows(omni::MakeGlobalTensor<T>(arguments_.attention)[offset * tiling_.width], total_, 1,
                        tiling_.width);
        if (tiling_.hasLse) {
            StoreLse(lseLayout_.GetOffset(token, head));
        }
    }

    __aicore__ inline void AccumulateKeys(uint32_t kvHead, int64_t firstKey, int64_t endKey)
    {
        for (int64_t key = firstKey; key < endKey; key += chunkLength_) {
            const uint8_t chunkKeyCount = GetMin<int64_t>(endKey - key, chunkLength_);
            Duplicate(scores_, 0.0f, chunkKeyCount);
            LoadTile(keys_, keyLayout_, key, kvHead, chunkKeyCount, tiling_.width);
            AddDotProducts(query_, chunkKeyCount, tiling_.width);
            if (tiling_.ropeWidth > 0) {
                LoadTile(omni::MakeGlobalTensor<T>(arguments_.keyRope), ropeLayout_, key, kvHead, chunkKeyCount,
                         tiling_.ropeWidth);
                AddDotProducts(queryRope_, chunkKeyCount, tiling_.ropeWidth);
            }
            ComputeWeights(chunkKeyCount);
            LoadTile(values_, keyLayout_, key, kvHead, chunkKeyCount, tiling_.width);
            AddWeightedRows(chunkKeyCount, tiling_.width);
        }
    }

    __aicore__ inline void LoadTile(const GlobalTensor<T> &source, const SequenceLayout &layout, uint64_t key,
                                    uint32_t kvHead, uint32_t chunkKeyCount, uint32_t width)
    {
        rows_.LoadRows(tile_, source[layout.GetOffset(key, kvHead) * width], chunkKeyCount, width,
                       (layout.tokenStride - 1) * width);
    }

    __aicore__ inline void AddDotProducts(const LocalTensor<float> &query, uint8_t chunkKeyCount, uint32_t width)
    {
        const uint8_t blockCount = Rows::GetRowStride(width) / FLOATS_PER_BLOCK;
        for (uint32_t offset = 0; offset < width; offset += FLOATS_PER_REPEAT) {
            const uint64_t mask = GetMin(width - offset, FLOATS_PER_REPEAT);
            Mul(tile_[offset], tile_[offset], query[offset], mask, chunkKeyCount,
                BinaryRepeatParams(1, 1, 1, blockCount, blockCount, 0));
            WholeReduceSum(sums_, tile_[offset], static_cast<int32_t>(mask), chunkKeyCount, 1, 1, blockCount);
            Add(scores_, scores_, sums_, chunkKeyCount);
        }
    }

    // Converts the scores to weights, each broadcast to a block, and rescales the earlier chunks to the new maximum.
    __aicore__ inline void ComputeWeights(uint8_t chunkKeyCount)
    {
        Muls(scores_, scores_, tiling_.scale, chunkKeyCount);
        WholeReduceMax(sums_, scores_, chunkKeyCount, 1, 1, 1, 8, ReduceOrder::ORDER_ONLY_VALUE);
        const float chunkMaxScore = sums_.GetValue(0);
        // The scalar unit has no exp, so the previous maximum is appended to the scores for the vector unit.
        scores_.SetValue(chunkKeyCount, maxScore_);
        maxScore_ = chunkMaxScore > maxScore_ ? chunkMaxScore : maxScore_;
        Adds(scores_, scores_, -maxScore_, chunkKeyCount + 1);
        Exp(scores_, scores_, chunkKeyCount + 1);
        WholeReduceSum(sums_, scores_, chunkKeyCount, 1, 1, 1, 8);
        const float rescale = scores_.GetValue(chunkKeyCount);
        sum_ = sum_ * rescale + sums_.GetValue(0);
        Muls(total_, total_, rescale, tiling_.width);
        Brcb(weights_, scores_, (chunkKeyCount + 7) / 8, BrcbRepeatParams(1, 8));
    }

    __aicore__ inline void AddWeightedRows(uint8_t chunkKeyCount, uint32_t width)
    {
        const uint8_t blockCount = Rows::GetRowStride(width) / FLOATS_PER_BLOCK;
        for (uint32_t offset = 0; offset < width; offset += FLOATS_PER_REPEAT) {
            const uint64_t mask = GetMin(width - offset, FLOATS_PER_REPEAT);
            Mul(tile_[offset], tile_[offset], weights_, mask, chunkKeyCount,
                BinaryRepeatParams(1, 1, 0, blockCount, blockCount, 1));
            Add(total_[offset], tile_[offset], total_[offset], mask, chunkKeyCount,
                BinaryRepeatParams(1, 1, 1, 0, blockCount, 0));
        }
    }

    __aicore__ inline void StoreLse(uint64_t offset)
    {
        LocalTensor<float> lse = lseQueue_.AllocTensor<float>();
        Duplicate(lse, sum_, 1);
        Ln(lse, lse, 1);
        Adds(lse, lse, maxScore_, 1);
        lseQueue_.EnQue(lse);
        lse = lseQueue_.DeQue<float>();
        DataCopyPad(omni::MakeGlobalTensor<float>(arguments_.lse)[offset], lse,
                    DataCopyExtParams{1, sizeof(float), 0, 0, 0});
        lseQueue_.FreeTensor(lse);
    }

    const SinkAttentionTilingData &tiling_;
    const KernelArguments arguments_;
    uint32_t chunkLength_;
    GlobalTensor<T> keys_, values_;
    SequenceLayout queryLayout_, lseLayout_, keyLayout_, ropeLayout_;
    // The running maximum score and weight sum of the current query.
    float maxScore_, sum_;
    Rows rows_;
    TQue<QuePosition::VECOUT, 1> lseQueue_;
    omni::ScratchBuffer<> tileBuffer_, queryBuffer_, queryRopeBuffer_, totalBuffer_;
    omni::ScratchBuffer<> scoresBuffer_, sumsBuffer_, weightsBuffer_;
    LocalTensor<float> tile_, query_, queryRope_, total_, scores_, sums_, weights_;
};
} // namespace

extern "C" __global__ __aicore__ void sink_attention(GM_ADDR query, GM_ADDR key, GM_ADDR value, GM_ADDR queryLengths,
                                                     GM_ADDR keyLengths, GM_ADDR queryRope, GM_ADDR keyRope,
                                                     GM_ADDR attention, GM_ADDR lse, GM_ADDR workspace, GM_ADDR tiling)
{
    // The lengths are read on the host, and come in the tiling data.
    (void)queryLengths;
    (void)keyLengths;
    (void)workspace;
    GET_TILING_DATA(tilingData, tiling);
    TPipe pipe;
    SinkAttention<DTYPE_QUERY> op(pipe, tilingData, {query, key, value, queryRope, keyRope, attention, lse});
    op.Process();
}
