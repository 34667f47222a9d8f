// The backward pass of flash attention. The stages of a step are:
//
//   1. cube:    scores = query . key, and grad_weights = grad_attention . value
//   2. vector:  weights = exp(scale * scores - lse), and grad_scores = scale * weights * (grad_weights - delta)
//   3. cube:    in a query task, adds grad_scores . key to the task's sums
//               in a key task, adds grad_scores' . query and weights' . grad_attention
//   4. vector:  after a task's last step, rounds its sums
//
// delta is the row sum of grad_attention * attention. Stages 1 and 2 run twice for each tile, once in each kind of
// task. In return each gradient is summed by one core in a fixed order, so the result is deterministic.
#include "attention_scores.h"
#include "gradient_schedule.h"
#include "mixed_pipeline.h"
#include "vector_tiles.h"

using namespace AscendC;
using namespace omni;

namespace {
struct GradientTensors {
    GM_ADDR gradAttention;
    GM_ADDR attention;
    GM_ADDR lse;
    GM_ADDR gradQuery;
    GM_ADDR gradQueryRope;
    KeyTensors gradKeys, gradSinks;
    GM_ADDR workspace;
};

// The regions of a workspace slot.
template <typename T>
struct GradientSlot {
    GM_ADDR scores;
    GM_ADDR gradWeights;
    GM_ADDR weights;
    GM_ADDR gradScores;
    // A query task uses `key` and `rope` for the gradients of its queries.
    KeyTensors sums;

    __aicore__ inline GradientSlot(const AttentionLayout &layout, GM_ADDR workspace, uint32_t slot)
    {
        const AttentionTilingData &tiling = layout.tiling;
        const uint32_t scoreCount = tiling.taskRowCount * tiling.stepKeyCount;
        scores = layout.GetSlot(workspace, slot);
        gradWeights = scores + scoreCount * sizeof(float);
        weights = gradWeights + scoreCount * sizeof(float);
        gradScores = weights + scoreCount * sizeof(T);
        sums.key = gradScores + scoreCount * sizeof(T);
        sums.rope = sums.key + CUBE_TILE_ROWS * tiling.width * sizeof(float);
        sums.value = sums.rope + CUBE_TILE_ROWS * tiling.ropeWidth * sizeof(float);
    }
};

template <typename T>
class CubeStages {
public:
    __aicore__ inline CubeStages(TPipe &pipe, const AttentionLayout &layout, const AttentionInputs &inputs,
                                 const GradientTensors &tensors)
        : layout_(layout), tiling_(layout.tiling), inputs_(inputs), tensors_(tensors), scores_(pipe, layout, inputs)
    {
        matmul_.Init(pipe);
        gradientTiles_.Init(pipe, 1, tiling_.taskRowCount, tiling_.valueWidth);
        scoreTiles_.Init(pipe, 2, tiling_.taskRowCount, tiling_.stepKeyCount);
    }

    __aicore__ inline void StartStep(const GradientStep &step, uint32_t slot)
    {
        if (step.IsEmpty()) {
            return;
        }
        const GradientSlot<T> regions(layout_, tensors_.workspace, slot);
        if (step.isKeyTask || step.isFirst) {
            scores_.LoadQueries(step);
            gradient_ = gradientTiles_.LoadTile(GetGradAttention(step));
        }
        scores_.StoreScores(matmul_, regions.scores, step);
        matmul_.AddProduct(gradient_, DepthAxis::COLUMNS,
                           layout_.GetKeyRows<T>(inputs_.GetKeys(step).value, tiling_.valueWidth, step),
                           DepthAxis::COLUMNS);
        matmul_.StoreSums(GetScoreMatrix<float>(regions.gradWeights, step));
        if (step.isKeyTask || step.isLast) {
            scores_.FreeQueries();
            gradientTiles_.FreeTile(gradient_);
        }
    }

    __aicore__ inline void FinishStep(const GradientStep &step, uint32_t slot)
    {
        if (step.IsEmpty()) {
            return;
        }
        const GradientSlot<T> regions(layout_, tensors_.workspace, slot);
        const KeyTensors sums = GradientSlot<T>(layout_, tensors_.workspace, step.sumSlot).sums;
        L1Tile<T> tile = scoreTiles_.LoadTile(GetScoreMatrix<T>(regions.gradScores, step));
        if (step.isKeyTask) {
            AddToSums(sums.key, tile, layout_.GetQueryRows<T>(inputs_.query, tiling_.width, step), step);
            AddToSums(sums.rope, tile, layout_.GetQueryRows<T>(inputs_.queryRope, tiling_.ropeWidth, step), step);
            scoreTiles_.FreeTile(tile);
            tile = scoreTiles_.LoadTile(GetScoreMatrix<T>(regions.weights, step));
            AddToSums(sums.value, tile, GetGradAttention(step), step);
        } else {
            const KeyTensors &keys = inputs_.GetKeys(step);
            AddToSums(sums.key, tile, layout_.GetKeyRows<T>(keys.key, tiling_.width, step), step);
            AddToSums(sums.rope, tile, layout_.GetKeyRows<T>(keys.rope, tiling_.ropeWidth, step), step);
        }
        scoreTiles_.FreeTile(tile);
    }

private:
    __aicore__ inline MatrixView<T> GetGradAttention(const GradientStep &step) const
    {
        return layout_.GetQueryRows<T>(tensors_.gradAttention, tiling_.valueWidth, step);
    }

    // A key task multiplies by the transpose of `left`.
    __aicore__ inline void AddToSums(GM_ADDR sums, const L1Tile<T> &left, const MatrixView<T> &right,
                                     const GradientStep &step)
    {
        matmul_.StoreProduct(MatrixView<float>(sums, right.width, CUBE_TILE_ROWS), left,
                             step.isKeyTask ? DepthAxis::ROWS : DepthAxis::COLUMNS, right,
                             step.isFirst ? StoreMode::OVERWRITE : StoreMode::ACCUMULATE);
    }

    const AttentionLayout &layout_;
    const AttentionTilingData &tiling_;
    const AttentionInputs &inputs_;
    const GradientTensors &tensors_;
    ScoreMatmul<T> scores_;
    CubeMatmul<T> matmul_;
    L1Queue<T> gradientTiles_, scoreTiles_;
    L1Tile<T> gradient_;
};

template <typename T>
class VectorStages {
public:
    __aicore__ inline VectorStages(TPipe &pipe, const AttentionLayout &layout, const GradientTensors &tensors)
        : layout_(layout),
          tiling_(layout.tiling),
          tensors_(tensors),
          totalRowCount_(tiling_.sequenceCount * tiling_.queryCapacity * tiling_.headCount),
          lseBlocks_(tensors.workspace + 2 * GetBlockNum() * tiling_.slotBytes),
          deltaBlocks_(lseBlocks_ + static_cast<uint64_t>(totalRowCount_) * BLOCK_BYTES)
    {
        tiles_.Init(pipe, TILE_LENGTH * sizeof(float), TILE_LENGTH * sizeof(T));
        math_.Init(pipe, MAX_ROWS);
        floats_ = AllocateScratch(pipe, TILE_LENGTH);
        rowValues_ = AllocateScratch(pipe, MAX_ROWS);
    }

    // Writes each row's lse and delta to the workspace, as whole blocks. All vector cores share this work.
    __aicore__ inline void PrepareRows()
    {
        const uint32_t width = tiling_.valueWidth, stride = GetTileStride(width);
        const uint32_t tileRowCount = GetMin(TILE_LENGTH / 2 / stride, MAX_ROWS);
        const uint32_t rowStep = tileRowCount * GetBlockNum() * GetTaskRation();
        for (uint32_t row = tileRowCount * GetBlockIdx(); row < totalRowCount_; row += rowStep) {
            const uint32_t rowCount = GetMin(totalRowCount_ - row, tileRowCount);
            const FloatMatrix products{floats_, rowCount, width, stride};
            const LocalTensor<float> gradient = floats_[TILE_LENGTH / 2];
            tiles_.LoadFloats(floats_, MatrixView<T>(tensors_.attention, width, rowCount, row), stride);
            tiles_.LoadFloats(gradient, MatrixView<T>(tensors_.gradAttention, width, rowCount, row), stride);
            Mul(floats_, floats_, gradient, products.GetExtent());
            math_.ReduceRows<Operation::ADD>(rowValues_, products);
            StoreRowBlocks(deltaBlocks_, row, rowCount);

            const MatrixView<float> lse(tensors_.lse, totalRowCount_, 1);
            tiles_.LoadFloats(rowValues_, lse.SliceColumns(row, rowCount), MAX_ROWS);
            Maxs(rowValues_, rowValues_, LOWEST_SCORE, rowCount);
            StoreRowBlocks(lseBlocks_, row, rowCount);
        }
        SyncAll();
    }

    __aicore__ inline void StartStep(const GradientStep &step, uint32_t slot)
    {
        const VectorShare share(step.rowCount);
        if (step.IsEmpty() || share.count == 0) {
            return;
        }
        const GradientSlot<T> regions(layout_, tensors_.workspace, slot);
        const uint32_t stride = GetScoreMatrix<float>(regions.scores, step).width;
        const FloatMatrix weights{floats_, share.count, step.keyCount, stride};
        tiles_.LoadFloats(floats_, GetScoreShare<float>(regions.scores, step), stride);
        ScaleAndMaskScores(weights, layout_, step, share.first);
        SubtractRowBlocks(weights, lseBlocks_, step);
        Exp(weights.data, weights.data, weights.GetExtent());
        if (step.isKeyTask) {
            tiles_.StoreFloats(GetScoreShare<T>(regions.weights, step), weights.data, stride);
        }

        FloatMatrix gradient = weights;
        gradient.data = tiles_.LoadTile(GetScoreShare<float>(regions.gradWeights, step), stride);
        SubtractRowBlocks(gradient, deltaBlocks_, step);
        Mul(gradient.data, gradient.data, weights.data, gradient.GetExtent());
        Muls(gradient.data, gradient.data, tiling_.scale, gradient.GetExtent());
        tiles_.StoreFloats(GetScoreShare<T>(regions.gradScores, step), gradient.data, stride);
        tiles_.FreeTile(gradient.data);
    }

    __aicore__ inline void FinishStep(const GradientStep &step, uint32_t)
    {
        if (!step.isLast) {
            return;
        }
        const KeyTensors sums = GradientSlot<T>(layout_, tensors_.workspace, step.sumSlot).sums;
        if (!step.isKeyTask) {
            const uint32_t sumCount = step.IsEmpty() ? 0 : step.rowCount;
            StoreGradient(layout_.GetQueryRows<T>(tensors_.gradQuery, tiling_.width, step), sums.key, sumCount);
            StoreGradient(layout_.GetQueryRows<T>(tensors_.gradQueryRope, tiling_.ropeWidth, step), sums.rope,
                          sumCount);
            return;
        }
        const KeyTensors &outputs = step.isSink ? tensors_.gradSinks : tensors_.gradKeys;
        const uint32_t sumCount = step.IsEmpty() ? 0 : step.keyCount;
        AttentionStep padded = step;
        padded.keyCount += step.paddingKeyCount;
        StoreGradient(layout_.GetKeyRows<T>(outputs.key, tiling_.width, padded), sums.key, sumCount);
        StoreGradient(layout_.GetKeyRows<T>(outputs.rope, tiling_.ropeWidth, padded), sums.rope, sumCount);
        StoreGradient(layout_.GetKeyRows<T>(outputs.value, tiling_.valueWidth, padded), sums.value, sumCount);
    }

private:
    static constexpr uint32_t MAX_ROWS = CUBE_TILE_ROWS / 2;
    static constexpr uint32_t TILE_LENGTH = MAX_ROWS * BACKWARD_STEP_KEYS;

    template <typename Element>
    __aicore__ static inline MatrixView<Element> GetScoreShare(GM_ADDR address, const GradientStep &step)
    {
        const VectorShare share(step.rowCount);
        return GetScoreMatrix<Element>(address, step).SliceRows(share.first, share.count);
    }

    __aicore__ inline void StoreRowBlocks(GM_ADDR destination, uint32_t firstRow, uint32_t rowCount)
    {
        const LocalTensor<float> blocks = tiles_.AllocateTile<float>();
        BroadcastToBlocks(blocks, rowValues_, rowCount);
        tiles_.StoreTile(MatrixView<float>(destination, FLOATS_PER_BLOCK, rowCount, firstRow), blocks,
                         FLOATS_PER_BLOCK);
    }

    __aicore__ inline void SubtractRowBlocks(const FloatMatrix &matrix, GM_ADDR source, const GradientStep &step)
    {
        const VectorShare share(step.rowCount);
        LocalTensor<float> blocks = tiles_.LoadTile(
            layout_.GetQueryRows<float>(source, FLOATS_PER_BLOCK, step).SliceRows(share.first, share.count),
            FLOATS_PER_BLOCK);
        ApplyRowBlocks<Operation::SUBTRACT>(matrix, blocks);
        tiles_.FreeTile(blocks);
    }

    // The first `sumCount` rows of `destination` get `sums`, and the others zeros.
    __aicore__ inline void StoreGradient(const MatrixView<T> &destination, GM_ADDR sums, uint32_t sumCount)
    {
        if (destination.width == 0) {
            return;
        }
        const VectorShare share(destination.rowCount);
        const uint32_t stride = GetTileStride(destination.width), endRow = share.first + share.count;
        for (uint32_t row = share.first; row < endRow;) {
            const uint32_t rowCount =
                GetMin((row < sumCount ? GetMin(sumCount, endRow) : endRow) - row, TILE_LENGTH / stride);
            if (row < sumCount) {
                LocalTensor<float> tile =
                    tiles_.LoadTile(MatrixView<float>(sums, destination.width, rowCount, row), stride);
                tiles_.StoreFloats(destination.SliceRows(row, rowCount), tile, stride);
                tiles_.FreeTile(tile);
            } else {
                Duplicate(floats_, 0.0f, rowCount * stride);
                tiles_.StoreFloats(destination.SliceRows(row, rowCount), floats_, stride);
            }
            row += rowCount;
        }
    }

    const AttentionLayout &layout_;
    const AttentionTilingData &tiling_;
    const GradientTensors &tensors_;
    const uint32_t totalRowCount_;
    GM_ADDR lseBlocks_;
    GM_ADDR deltaBlocks_;
    VectorTiles tiles_;
    RowMath math_;
    LocalTensor<float> floats_, rowValues_;
};

template <typename T>
__aicore__ inline void RunBackwardPass(const AttentionLayout &layout, const AttentionInputs &inputs,
                                       const GradientTensors &tensors)
{
    TPipe pipe;
    GradientSchedule schedule(layout);
    if ASCEND_IS_AIC {
        CubeStages<T> stages(pipe, layout, inputs, tensors);
        RunPipeline(schedule, stages);
    } else {
        VectorStages<T> stages(pipe, layout, tensors);
        stages.PrepareRows();
        RunPipeline(schedule, stages);
    }
}
} // namespace

extern "C" __global__ __aicore__ void flash_attention_grad(
    GM_ADDR gradAttention, GM_ADDR query, GM_ADDR key, GM_ADDR value, GM_ADDR attention, GM_ADDR lse,
    GM_ADDR queryLengths, GM_ADDR keyLengths, GM_ADDR blockTable, GM_ADDR queryRope, GM_ADDR keyRope, GM_ADDR sinkKey,
    GM_ADDR sinkValue, GM_ADDR sinkKeyRope, GM_ADDR gradQuery, GM_ADDR gradKey, GM_ADDR gradValue,
    GM_ADDR gradQueryRope, GM_ADDR gradKeyRope, GM_ADDR gradSinkKey, GM_ADDR gradSinkValue, GM_ADDR gradSinkKeyRope,
    GM_ADDR workspace, GM_ADDR tiling)
{
    KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_MIX_AIC_1_2);
    REGISTER_TILING_DEFAULT(AttentionTilingData);
    GET_TILING_DATA(tilingData, tiling);
    const AttentionLayout layout(tilingData, {queryLengths, keyLengths, blockTable, nullptr, nullptr});
    const AttentionInputs inputs{query, queryRope, {key, keyRope, value}, {sinkKey, sinkKeyRope, sinkValue}};
    const KeyTensors gradKeys{gradKey, gradKeyRope, gradValue}, gradSinks{gradSinkKey, gradSinkKeyRope, gradSinkValue};
    const GradientTensors tensors{gradAttention, attention, lse,       gradQuery,
                                  gradQueryRope, gradKeys,  gradSinks, GetUserWorkspace(workspace)};
    RunBackwardPass<DTYPE_QUERY>(layout, inputs, tensors);
}
