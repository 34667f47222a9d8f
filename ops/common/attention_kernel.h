// The forward pass of flash attention, dense or sparse. The stages of a step are:
//
//   1. cube:    scores = query . key
//   2. vector:  weights = exp(scale * scores - the row's maximum so far)
//   3. cube:    products = weights . value
//   4. vector:  output = output * exp(the previous maximum - the new one) + products
//
// The last step of a task divides the output by the sum of its weights.
#ifndef OMNI_ATTENTION_KERNEL_H
#define OMNI_ATTENTION_KERNEL_H

#include "attention_scores.h"
#include "mixed_pipeline.h"
#include "vector_tiles.h"

namespace omni {
// The regions of a workspace slot.
template <typename T>
struct ForwardSlot {
    GM_ADDR scores;
    GM_ADDR weights;
    GM_ADDR products;

    __aicore__ inline ForwardSlot(const AttentionLayout &layout, GM_ADDR workspace, uint32_t slot)
    {
        const uint32_t scoreCount = layout.tiling.taskRowCount * layout.tiling.stepKeyCount;
        scores = layout.GetSlot(workspace, slot);
        weights = scores + scoreCount * sizeof(float);
        products = weights + scoreCount * sizeof(T);
    }
};

template <typename T>
class ForwardCubeStages {
public:
    __aicore__ inline ForwardCubeStages(AscendC::TPipe &pipe, const AttentionLayout &layout,
                                        const AttentionInputs &inputs, GM_ADDR workspace)
        : layout_(layout), inputs_(inputs), workspace_(workspace), scores_(pipe, layout, inputs)
    {
        matmul_.Init(pipe);
        weightTiles_.Init(pipe, 1, layout.tiling.taskRowCount, layout.tiling.stepKeyCount);
    }

    __aicore__ inline void StartStep(const AttentionStep &step, uint32_t slot)
    {
        scores_.StoreTaskScores(matmul_, ForwardSlot<T>(layout_, workspace_, slot).scores, step);
    }

    __aicore__ inline void FinishStep(const AttentionStep &step, uint32_t slot)
    {
        if (step.IsEmpty()) {
            return;
        }
        const ForwardSlot<T> regions(layout_, workspace_, slot);
        const uint32_t valueWidth = layout_.tiling.valueWidth;
        L1Tile<T> weights = weightTiles_.LoadTile(GetScoreMatrix<T>(regions.weights, step));
        matmul_.StoreProduct(MatrixView<float>(regions.products, valueWidth, step.rowCount), weights,
                             DepthAxis::COLUMNS, layout_.GetKeyRows<T>(inputs_.GetKeys(step).value, valueWidth, step));
        weightTiles_.FreeTile(weights);
    }

private:
    const AttentionLayout &layout_;
    const AttentionInputs &inputs_;
    GM_ADDR workspace_;
    ScoreMatmul<T> scores_;
    CubeMatmul<T> matmul_;
    L1Queue<T> weightTiles_;
};

template <typename T>
class ForwardVectorStages {
public:
    __aicore__ inline ForwardVectorStages(AscendC::TPipe &pipe, const AttentionLayout &layout, GM_ADDR attention,
                                          GM_ADDR lse, GM_ADDR workspace)
        : layout_(layout),
          valueWidth_(layout.tiling.valueWidth),
          valueStride_(GetTileStride(valueWidth_)),
          attention_(attention),
          lse_(lse),
          workspace_(workspace)
    {
        tiles_.Init(pipe, TILE_LENGTH * sizeof(float), TILE_LENGTH * sizeof(T));
        math_.Init(pipe, MAX_ROWS);
        output_ = AllocateScratch(pipe, ATTENTION_ACCUMULATOR_LENGTH);
        for (uint32_t slot = 0; slot < 2; ++slot) {
            statistics_[slot].maxima = AllocateScratch(pipe, MAX_ROWS);
            statistics_[slot].sums = AllocateScratch(pipe, MAX_ROWS);
            statistics_[slot].corrections = AllocateScratch(pipe, MAX_ROWS);
        }
    }

    __aicore__ inline void StartStep(const AttentionStep &step, uint32_t slot)
    {
        const VectorShare share(step.rowCount);
        if (share.count == 0) {
            return;
        }
        const RowStatistics &current = statistics_[slot], &previous = statistics_[slot ^ 1];
        if (step.IsEmpty()) {
            AscendC::Duplicate(current.maxima, LOWEST_SCORE, share.count);
            AscendC::Duplicate(current.sums, 0.0f, share.count);
            return;
        }
        const ForwardSlot<T> regions(layout_, workspace_, slot);
        const MatrixView<float> source =
            GetScoreMatrix<float>(regions.scores, step).SliceRows(share.first, share.count);
        const MatrixView<T> weights = GetScoreMatrix<T>(regions.weights, step).SliceRows(share.first, share.count);
        const uint32_t stride = source.width, tileRowCount = GetTileRowCount(stride);
        for (uint32_t row = 0; row < share.count; row += tileRowCount) {
            FloatMatrix scores{tiles_.LoadTile(source.SliceRows(row, tileRowCount), stride),
                               GetMin(share.count - row, tileRowCount), step.keyCount, stride};
            ScaleAndMaskScores(scores, layout_, step, share.first + row);
            const AscendC::LocalTensor<float> maxima = current.maxima[row];
            math_.ReduceRows<Operation::MAXIMUM>(maxima, scores);
            if (step.isFirst) {
                AscendC::Maxs(maxima, maxima, LOWEST_SCORE, scores.rowCount);
            } else {
                AscendC::Max(maxima, maxima, previous.maxima[row], scores.rowCount);
            }
            math_.ApplyRowValues<Operation::SUBTRACT>(scores, maxima);
            AscendC::Exp(scores.data, scores.data, scores.GetExtent());
            math_.ReduceRows<Operation::ADD>(current.sums[row], scores);
            tiles_.StoreFloats(weights.SliceRows(row, tileRowCount), scores.data, stride);
            tiles_.FreeTile(scores.data);
        }
        if (!step.isFirst) {
            AscendC::Sub(current.corrections, previous.maxima, current.maxima, share.count);
            AscendC::Exp(current.corrections, current.corrections, share.count);
            AscendC::MulAddDst(current.sums, previous.sums, current.corrections, share.count);
        }
    }

    __aicore__ inline void FinishStep(const AttentionStep &step, uint32_t slot)
    {
        const VectorShare share(step.rowCount);
        if (share.count == 0) {
            return;
        }
        const FloatMatrix output{output_, share.count, valueWidth_, valueStride_};
        if (step.isFirst) {
            AscendC::Duplicate(output_, 0.0f, output.GetExtent());
        } else {
            math_.ApplyRowValues<Operation::MULTIPLY>(output, statistics_[slot].corrections);
        }
        const MatrixView<float> products(ForwardSlot<T>(layout_, workspace_, slot).products, valueWidth_, share.count,
                                         share.first);
        const uint32_t tileRowCount = GetTileRowCount(valueStride_);
        for (uint32_t row = 0; row < share.count && !step.IsEmpty(); row += tileRowCount) {
            const FloatMatrix rows = output.SliceRows(row, GetMin(share.count - row, tileRowCount));
            AscendC::LocalTensor<float> tile = tiles_.LoadTile(products.SliceRows(row, tileRowCount), valueStride_);
            AscendC::Add(rows.data, rows.data, tile, rows.GetExtent());
            tiles_.FreeTile(tile);
        }
        if (step.isLast) {
            StoreOutputs(output, statistics_[slot], step, share);
        }
    }

private:
    static constexpr uint32_t MAX_ROWS = CUBE_TILE_ROWS / 2;
    static constexpr uint32_t TILE_LENGTH = 8192;

    // One float for each row, as it is after a step.
    struct RowStatistics {
        AscendC::LocalTensor<float> maxima, sums, corrections;
    };

    // A multiple of 8, so that the statistics of each tile start a block.
    __aicore__ static inline uint32_t GetTileRowCount(uint32_t stride)
    {
        return TILE_LENGTH / stride / FLOATS_PER_BLOCK * FLOATS_PER_BLOCK;
    }

    __aicore__ inline void StoreOutputs(const FloatMatrix &output, const RowStatistics &statistics,
                                        const AttentionStep &step, const VectorShare &share)
    {
        // A sum is 0 for a row that sees no key, and at least 1 otherwise.
        constexpr float MIN_DIVISOR = 0.5f;
        const AscendC::LocalTensor<float> &scratch = statistics.corrections;
        AscendC::Maxs(scratch, statistics.sums, MIN_DIVISOR, share.count);
        math_.ApplyRowValues<Operation::DIVIDE>(output, scratch);
        const MatrixView<T> attention =
            layout_.GetQueryRows<T>(attention_, valueWidth_, step).SliceRows(share.first, share.count);
        const uint32_t tileRowCount = GetTileRowCount(valueStride_);
        for (uint32_t row = 0; row < share.count; row += tileRowCount) {
            tiles_.StoreFloats(attention.SliceRows(row, tileRowCount), output_[row * valueStride_], valueStride_);
        }

        AscendC::Ln(scratch, statistics.sums, share.count);
        AscendC::Add(scratch, scratch, statistics.maxima, share.count);
        const AscendC::LocalTensor<float> blocks = tiles_.AllocateTile<float>();
        BroadcastToBlocks(blocks, scratch, share.count);
        tiles_.StoreTile(layout_.GetQueryRows<float>(lse_, 1, step).SliceRows(share.first, share.count), blocks,
                         FLOATS_PER_BLOCK);
    }

    const AttentionLayout &layout_;
    const uint32_t valueWidth_, valueStride_;
    GM_ADDR attention_;
    GM_ADDR lse_;
    GM_ADDR workspace_;
    VectorTiles tiles_;
    RowMath math_;
    AscendC::LocalTensor<float> output_;
    // By slot.
    RowStatistics statistics_[2];
};

template <typename T>
__aicore__ inline void RunAttention(const AttentionLayout &layout, const AttentionInputs &inputs, GM_ADDR attention,
                                    GM_ADDR lse, GM_ADDR workspace)
{
    AscendC::TPipe pipe;
    QuerySchedule schedule(layout);
    if ASCEND_IS_AIC {
        ForwardCubeStages<T> stages(pipe, layout, inputs, workspace);
        RunPipeline(schedule, stages);
    } else {
        ForwardVectorStages<T> stages(pipe, layout, attention, lse, workspace);
        RunPipeline(schedule, stages);
    }
}
} // namespace omni

#endif
