// The scores of one step: their products on the cube core, and their scale and mask on a vector core.
#ifndef OMNI_ATTENTION_SCORES_H
#define OMNI_ATTENTION_SCORES_H

#include "attention_schedule.h"
#include "cube_matmul.h"
#include "row_math.h"

namespace omni {
// A row's maximum starts here, so that subtracting it from a masked score gives minus infinity and not NaN.
constexpr float LOWEST_SCORE = -3.0e38f;

struct AttentionInputs {
    GM_ADDR query;
    GM_ADDR queryRope;
    KeyTensors keys, sinks;

    __aicore__ inline const KeyTensors &GetKeys(const AttentionStep &step) const { return step.isSink ? sinks : keys; }
};

// A matrix of the step's rows and keys in the workspace. Its rows are padded to whole repeats.
template <typename T>
__aicore__ inline MatrixView<T> GetScoreMatrix(GM_ADDR address, const AttentionStep &step)
{
    MatrixView<T> matrix(address, RoundUp(step.keyCount, FLOATS_PER_REPEAT), step.rowCount);
    matrix.columnCount = step.keyCount;
    return matrix;
}

// Keeps query rows in L1, and multiplies them by keys.
template <typename T>
class ScoreMatmul {
public:
    __aicore__ inline ScoreMatmul(AscendC::TPipe &pipe, const AttentionLayout &layout, const AttentionInputs &inputs)
        : layout_(layout), tiling_(layout.tiling), inputs_(inputs)
    {
        queries_.Init(pipe, 1, tiling_.taskRowCount, tiling_.width);
        if (tiling_.ropeWidth > 0) {
            ropes_.Init(pipe, 1, tiling_.taskRowCount, tiling_.ropeWidth);
        }
    }

    __aicore__ inline void LoadQueries(const AttentionStep &step)
    {
        query_ = queries_.LoadTile(layout_.GetQueryRows<T>(inputs_.query, tiling_.width, step));
        if (tiling_.ropeWidth > 0) {
            rope_ = ropes_.LoadTile(layout_.GetQueryRows<T>(inputs_.queryRope, tiling_.ropeWidth, step));
        }
    }

    __aicore__ inline void FreeQueries()
    {
        queries_.FreeTile(query_);
        if (tiling_.ropeWidth > 0) {
            ropes_.FreeTile(rope_);
        }
    }

    __aicore__ inline void StoreScores(CubeMatmul<T> &matmul, GM_ADDR destination, const AttentionStep &step,
                                       StoreMode mode = StoreMode::OVERWRITE)
    {
        const MatrixView<T> keys = layout_.GetKeyRows<T>(inputs_.GetKeys(step).key, tiling_.width, step);
        const MatrixView<T> ropes = layout_.GetKeyRows<T>(inputs_.GetKeys(step).rope, tiling_.ropeWidth, step);
        for (uint32_t key = 0; key < step.keyCount; key += CUBE_TILE_COLUMNS) {
            matmul.AddProduct(query_, DepthAxis::COLUMNS, keys.SliceRows(key, CUBE_TILE_COLUMNS), DepthAxis::COLUMNS);
            if (tiling_.ropeWidth > 0) {
                matmul.AddProduct(rope_, DepthAxis::COLUMNS, ropes.SliceRows(key, CUBE_TILE_COLUMNS),
                                  DepthAxis::COLUMNS);
            }
            matmul.StoreSums(GetScoreMatrix<float>(destination, step).SliceColumns(key, CUBE_TILE_COLUMNS), mode);
        }
    }

    // For a step of `QuerySchedule`, whose task keeps its queries in L1.
    __aicore__ inline void StoreTaskScores(CubeMatmul<T> &matmul, GM_ADDR destination, const AttentionStep &step,
                                           StoreMode mode = StoreMode::OVERWRITE)
    {
        if (step.IsEmpty()) {
            return;
        }
        if (step.isFirst) {
            LoadQueries(step);
        }
        StoreScores(matmul, destination, step, mode);
        if (step.isLast) {
            FreeQueries();
        }
    }

private:
    const AttentionLayout &layout_;
    const AttentionTilingData &tiling_;
    const AttentionInputs &inputs_;
    L1Queue<T> queries_, ropes_;
    L1Tile<T> query_, rope_;
};

// Scales the scores of the step's rows from `firstRow`, and sets those of masked keys to minus infinity.
__aicore__ inline void ScaleAndMaskScores(const FloatMatrix &scores, const AttentionLayout &layout,
                                          const AttentionStep &step, uint32_t firstRow)
{
    AscendC::Muls(scores.data, scores.data, layout.tiling.scale, scores.GetExtent());
    for (uint32_t row = 0; row < scores.rowCount;) {
        const uint32_t visibleCount = layout.CountVisibleKeys(step, firstRow + row);
        if (visibleCount == step.keyCount) {
            return;
        }
        const uint32_t tokenRowCount =
            GetMin(scores.rowCount - row, layout.groupSize - (step.firstRow + firstRow + row) % layout.groupSize);
        FillColumns(scores.data[row * scores.stride], NEGATIVE_INFINITY, visibleCount, step.keyCount, tokenRowCount,
                    scores.stride);
        row += tokenRowCount;
    }
}
} // namespace omni

#endif
