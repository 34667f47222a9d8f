// A task is two tokens, one for each vector core. The stages of a step are:
//
//   1. cube:    relu(query . key), for every head and 512 keys
//   2. vector:  sums the heads with their weights, sorts the step's scores, and merges them with the best so far
//
// The sorts and merges are stable, so equal scores stay in the order of their positions.
#include "attention_scores.h"
#include "mixed_pipeline.h"
#include "vector_tiles.h"

using namespace AscendC;
using namespace omni;

namespace {
template <typename T>
class CubeStages {
public:
    __aicore__ inline CubeStages(TPipe &pipe, const AttentionLayout &layout, const AttentionInputs &inputs,
                                 GM_ADDR workspace)
        : layout_(layout), workspace_(workspace), scores_(pipe, layout, inputs)
    {
        matmul_.Init(pipe);
    }

    __aicore__ inline void StartStep(const AttentionStep &step, uint32_t slot)
    {
        scores_.StoreTaskScores(matmul_, layout_.GetSlot(workspace_, slot), step, StoreMode::RELU);
    }

    __aicore__ inline void FinishStep(const AttentionStep &, uint32_t) {}

private:
    const AttentionLayout &layout_;
    GM_ADDR workspace_;
    ScoreMatmul<T> scores_;
    CubeMatmul<T> matmul_;
};

// The highest scores of a stream, as sorted records of a score and an index.
class TopScores {
public:
    __aicore__ inline TopScores(TPipe &pipe, uint32_t topK) : topK_(topK)
    {
        positions_ = AllocateScratch<int32_t>(pipe, FORWARD_STEP_KEYS);
        for (uint32_t i = 0; i < 2; ++i) {
            sorted_[i] = AllocateScratch(pipe, FORWARD_STEP_KEYS * RECORD_LENGTH);
            best_[i] = AllocateScratch(pipe, (MAX_TOP_K + FORWARD_STEP_KEYS) * RECORD_LENGTH);
        }
    }

    __aicore__ inline void Clear() { count_ = 0; }

    // Adds the first `count` of 512 scores, and overwrites the others.
    __aicore__ inline void AddScores(const LocalTensor<float> &scores, uint32_t firstPosition, uint32_t count)
    {
        static_assert(FORWARD_STEP_KEYS == 16 * SORT_LENGTH, "two rounds of four-way merges must sort a step");
        FillColumns(scores, NEGATIVE_INFINITY, count, FORWARD_STEP_KEYS);
        CreateVecIndex(positions_, static_cast<int32_t>(firstPosition), FORWARD_STEP_KEYS);
        Sort32(sorted_[0], scores, positions_.ReinterpretCast<uint32_t>(), FORWARD_STEP_KEYS / SORT_LENGTH);
        MergeFourLists(sorted_[1], sorted_[0], SORT_LENGTH);
        MergeFourLists(count_ == 0 ? best_[current_] : sorted_[0], sorted_[1], 4 * SORT_LENGTH);
        if (count_ > 0) {
            const uint16_t lengths[4] = {static_cast<uint16_t>(count_), static_cast<uint16_t>(count), 0, 0};
            const MrgSortSrcList<float> lists(best_[current_], sorted_[0], sorted_[0], sorted_[0]);
            current_ ^= 1;
            MrgSort(best_[current_], lists, MrgSort4Info(lengths, false, 0b0011, 1));
        }
        count_ = GetMin(count_ + count, topK_);
    }

    // Writes `topK` entries. Those beyond the stream's length are minus infinity and -1.
    __aicore__ inline void ExtractResults(const LocalTensor<float> &scores, const LocalTensor<int32_t> &indices) const
    {
        if (count_ > 0) {
            Extract(scores, indices.ReinterpretCast<uint32_t>(), best_[current_], DivideUp(count_, SORT_LENGTH));
        }
        FillColumns(scores, NEGATIVE_INFINITY, count_, topK_);
        FillColumns(indices, -1, count_, topK_);
    }

private:
    // In floats.
    static constexpr uint32_t RECORD_LENGTH = 2;
    static constexpr uint16_t SORT_LENGTH = 32;

    // Merges each four neighboring lists of `length` records.
    __aicore__ static inline void MergeFourLists(const LocalTensor<float> &destination,
                                                 const LocalTensor<float> &source, uint16_t length)
    {
        const uint16_t lengths[4] = {length, length, length, length};
        const uint32_t stride = length * RECORD_LENGTH;
        MrgSort(destination, MrgSortSrcList<float>(source, source[stride], source[2 * stride], source[3 * stride]),
                MrgSort4Info(lengths, false, 0b1111, FORWARD_STEP_KEYS / (4 * length)));
    }

    const uint32_t topK_;
    uint32_t count_ = 0, current_ = 0;
    LocalTensor<int32_t> positions_;
    LocalTensor<float> sorted_[2], best_[2];
};

struct IndexerTensors {
    GM_ADDR weights;
    GM_ADDR indices;
    GM_ADDR scores;
    GM_ADDR workspace;
};

template <typename T>
class VectorStages {
public:
    __aicore__ inline VectorStages(TPipe &pipe, const AttentionLayout &layout, const IndexerTensors &tensors)
        : layout_(layout), headCount_(layout.tiling.headCount), tensors_(tensors), top_(pipe, layout.tiling.topK)
    {
        tiles_.Init(pipe, TILE_HEADS * FORWARD_STEP_KEYS * sizeof(float), MAX_TOP_K * sizeof(float));
        weights_ = AllocateScratch(pipe, MAX_HEADS);
        scores_ = AllocateScratch(pipe, FORWARD_STEP_KEYS);
    }

    __aicore__ inline void StartStep(const AttentionStep &step, uint32_t slot)
    {
        const uint32_t firstRow = GetSubBlockIdx() * headCount_;
        if (firstRow >= step.rowCount) {
            return;
        }
        const uint64_t token = layout_.GetFirstToken(step) + GetSubBlockIdx();
        if (step.isFirst) {
            top_.Clear();
            tiles_.LoadFloats(weights_, MatrixView<T>(tensors_.weights, headCount_, 1, token), MAX_HEADS);
        }
        const uint32_t keyCount = layout_.CountVisibleKeys(step, firstRow);
        if (keyCount > 0) {
            const MatrixView<float> products = GetScoreMatrix<float>(layout_.GetSlot(tensors_.workspace, slot), step);
            SumHeads(products.SliceRows(firstRow, headCount_).SliceColumns(0, keyCount));
            top_.AddScores(scores_, step.firstKey, keyCount);
        }
        if (step.isLast) {
            const uint32_t topK = layout_.tiling.topK;
            const LocalTensor<float> scores = tiles_.AllocateTile<float>();
            const LocalTensor<int32_t> indices = tiles_.AllocateTile<int32_t>();
            top_.ExtractResults(scores, indices);
            tiles_.StoreTile(MatrixView<float>(tensors_.scores, topK, 1, token), scores, MAX_TOP_K);
            tiles_.StoreTile(MatrixView<int32_t>(tensors_.indices, topK, 1, token), indices, MAX_TOP_K);
        }
    }

    __aicore__ inline void FinishStep(const AttentionStep &, uint32_t) {}

private:
    static constexpr uint32_t MAX_HEADS = CUBE_TILE_ROWS / 2;
    static constexpr uint32_t TILE_HEADS = 16;

    __aicore__ inline void SumHeads(const MatrixView<float> &products)
    {
        Duplicate(scores_, 0.0f, products.columnCount);
        for (uint32_t head = 0; head < headCount_; head += TILE_HEADS) {
            const MatrixView<float> heads = products.SliceRows(head, TILE_HEADS);
            LocalTensor<float> tile = tiles_.LoadTile(heads, products.width);
            for (uint32_t row = 0; row < heads.rowCount; ++row) {
                Axpy(scores_, tile[row * products.width], weights_.GetValue(head + row), products.columnCount);
            }
            tiles_.FreeTile(tile);
        }
    }

    const AttentionLayout &layout_;
    const uint32_t headCount_;
    const IndexerTensors &tensors_;
    TopScores top_;
    VectorTiles tiles_;
    LocalTensor<float> weights_, scores_;
};

template <typename T>
__aicore__ inline void RunIndexer(const AttentionLayout &layout, const AttentionInputs &inputs,
                                  const IndexerTensors &tensors)
{
    TPipe pipe;
    QuerySchedule schedule(layout);
    if ASCEND_IS_AIC {
        CubeStages<T> stages(pipe, layout, inputs, tensors.workspace);
        RunPipeline(schedule, stages);
    } else {
        VectorStages<T> stages(pipe, layout, tensors);
        RunPipeline(schedule, stages);
    }
}
} // namespace

extern "C" __global__ __aicore__ void lightning_indexer_top_k(GM_ADDR query, GM_ADDR key, GM_ADDR weights,
                                                              GM_ADDR queryLengths, GM_ADDR keyLengths,
                                                              GM_ADDR blockTable, GM_ADDR indices, GM_ADDR scores,
                                                              GM_ADDR workspace, GM_ADDR tiling)
{
    KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_MIX_AIC_1_2);
    REGISTER_TILING_DEFAULT(AttentionTilingData);
    GET_TILING_DATA(tilingData, tiling);
    const AttentionLayout layout(tilingData, {queryLengths, keyLengths, blockTable, nullptr, nullptr});
    const AttentionInputs inputs{query, nullptr, {key, nullptr, nullptr}, {}};
    RunIndexer<DTYPE_QUERY>(layout, inputs, {weights, indices, scores, GetUserWorkspace(workspace)});
}
