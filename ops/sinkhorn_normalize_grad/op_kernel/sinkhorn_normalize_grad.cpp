// Repeats the forward pass and keeps only its divisors, then goes back through the iterations.
// One step y = x / (sum(x) + epsilon) has the gradient grad_x = (grad_y - sum(grad_y * y)) / (sum(x) + epsilon), and
// multiplying y by the divisor restores x.
#include "row_math.h"
#include "sinkhorn_normalize_grad_tiling_data.h"
#include "vector_tiles.h"

using namespace AscendC;
using namespace omni;

namespace {
template <typename T>
class SinkhornGradient {
public:
    __aicore__ inline SinkhornGradient(TPipe &pipe, const SinkhornNormalizeGradTilingData &tiling)
        : tiling_(tiling), stride_(GetTileStride(tiling.columnCount))
    {
        const uint32_t tileLength = SINKHORN_TILE_SIZE * stride_;
        tiles_.Init(pipe, tileLength * sizeof(T), tileLength * sizeof(T));
        math_.Init(pipe, SINKHORN_TILE_SIZE, tiling.columnCount);
        y_ = {AllocateScratch(pipe, tileLength), 0, tiling.columnCount, stride_};
        gradient_ = {AllocateScratch(pipe, tileLength), 0, tiling.columnCount, stride_};
        products_ = {AllocateScratch(pipe, tileLength), 0, tiling.columnCount, stride_};
        totals_ = AllocateScratch(pipe, SINKHORN_TILE_SIZE);
        history_ = AllocateScratch(pipe, SINKHORN_HISTORY_LENGTH);
    }

    __aicore__ inline void Process(GM_ADDR gradY, GM_ADDR x, GM_ADDR gradX)
    {
        const uint64_t step = tiling_.tileMatrixCount;
        const uint64_t endMatrix = tiling_.matrixCount * (GetBlockIdx() + 1) / GetBlockNum();
        for (uint64_t matrix = tiling_.matrixCount * GetBlockIdx() / GetBlockNum(); matrix < endMatrix;
             matrix += step) {
            matrixCount_ = GetMin(endMatrix - matrix, step);
            const uint32_t rowCount = matrixCount_ * tiling_.rowCount;
            const uint64_t firstRow = matrix * tiling_.rowCount;
            const MatrixView<T> input(x, tiling_.columnCount, rowCount, firstRow);
            y_.rowCount = gradient_.rowCount = products_.rowCount = rowCount;
            LoadShiftedRows(y_, input);
            Exp(y_.data, y_.data, y_.GetExtent());
            for (uint32_t iteration = 0; iteration < tiling_.iterationCount; ++iteration) {
                RunIteration(iteration);
            }
            tiles_.LoadFloats(gradient_.data, MatrixView<T>(gradY, tiling_.columnCount, rowCount, firstRow), stride_);
            for (uint32_t iteration = tiling_.iterationCount; iteration > 0; --iteration) {
                ReverseIteration(iteration - 1);
            }
            ReverseExponential(input);
            tiles_.StoreFloats(MatrixView<T>(gradX, tiling_.columnCount, rowCount, firstRow), gradient_.data, stride_);
        }
    }

private:
    // An iteration's history has the divisors of each matrix's columns, and then those of all rows.
    __aicore__ inline LocalTensor<float> GetColumnDivisors(uint32_t iteration, uint32_t matrix) const
    {
        const uint32_t iterationLength = matrixCount_ * stride_ + RoundUp(y_.rowCount, FLOATS_PER_BLOCK);
        return history_[iteration * iterationLength + matrix * stride_];
    }

    __aicore__ inline LocalTensor<float> GetRowDivisors(uint32_t iteration) const
    {
        return GetColumnDivisors(iteration, matrixCount_);
    }

    __aicore__ inline FloatMatrix GetMatrix(const FloatMatrix &tile, uint32_t matrix) const
    {
        return tile.SliceRows(matrix * tiling_.rowCount, tiling_.rowCount);
    }

    // Loads `input` minus the maximum of each row.
    __aicore__ inline void LoadShiftedRows(const FloatMatrix &destination, const MatrixView<T> &input)
    {
        tiles_.LoadFloats(destination.data, input, stride_);
        math_.ReduceRows<Operation::MAXIMUM>(totals_, destination);
        math_.ApplyRowValues<Operation::SUBTRACT>(destination, totals_);
    }

    __aicore__ inline void RunIteration(uint32_t iteration)
    {
        const LocalTensor<float> rowDivisors = GetRowDivisors(iteration);
        math_.ReduceRows<Operation::ADD>(rowDivisors, y_);
        Adds(rowDivisors, rowDivisors, tiling_.epsilon, y_.rowCount);
        math_.ApplyRowValues<Operation::DIVIDE>(y_, rowDivisors);
        Duplicate(GetColumnDivisors(iteration, 0), tiling_.epsilon, matrixCount_ * stride_);
        for (uint32_t matrix = 0; matrix < matrixCount_; ++matrix) {
            const FloatMatrix y = GetMatrix(y_, matrix);
            const LocalTensor<float> divisors = GetColumnDivisors(iteration, matrix);
            AddColumnSums(divisors, y);
            ApplyColumnValues<Operation::DIVIDE>(y.data, y, divisors);
        }
    }

    __aicore__ inline void ReverseIteration(uint32_t iteration)
    {
        Mul(products_.data, gradient_.data, y_.data, y_.GetExtent());
        for (uint32_t matrix = 0; matrix < matrixCount_; ++matrix) {
            const FloatMatrix y = GetMatrix(y_, matrix), gradient = GetMatrix(gradient_, matrix);
            const LocalTensor<float> divisors = GetColumnDivisors(iteration, matrix);
            Duplicate(totals_, 0.0f, tiling_.columnCount);
            AddColumnSums(totals_, GetMatrix(products_, matrix));
            ApplyColumnValues<Operation::SUBTRACT>(gradient.data, gradient, totals_);
            ApplyColumnValues<Operation::DIVIDE>(gradient.data, gradient, divisors);
            ApplyColumnValues<Operation::MULTIPLY>(y.data, y, divisors);
        }
        Mul(products_.data, gradient_.data, y_.data, y_.GetExtent());
        math_.ReduceRows<Operation::ADD>(totals_, products_);
        math_.ApplyRowValues<Operation::SUBTRACT>(gradient_, totals_);
        math_.ApplyRowValues<Operation::DIVIDE>(gradient_, GetRowDivisors(iteration));
        math_.ApplyRowValues<Operation::MULTIPLY>(y_, GetRowDivisors(iteration));
    }

    // A row's maximum also gets minus the sum of the row's gradient. Equal maxima share that equally.
    __aicore__ inline void ReverseExponential(const MatrixView<T> &input)
    {
        constexpr float LARGE_FACTOR = 1.0e38f;
        const uint32_t count = y_.GetExtent();
        Mul(gradient_.data, gradient_.data, y_.data, count);
        // 1 at a maximum, and 0 elsewhere.
        const FloatMatrix &shares = products_;
        LoadShiftedRows(shares, input);
        Muls(shares.data, shares.data, LARGE_FACTOR, count);
        Adds(shares.data, shares.data, 1.0f, count);
        Maxs(shares.data, shares.data, 0.0f, count);
        math_.ReduceRows<Operation::ADD>(totals_, shares);
        math_.ApplyRowValues<Operation::DIVIDE>(shares, totals_);
        math_.ReduceRows<Operation::ADD>(totals_, gradient_);
        math_.ApplyRowValues<Operation::MULTIPLY>(shares, totals_);
        Sub(gradient_.data, gradient_.data, shares.data, count);
    }

    const SinkhornNormalizeGradTilingData &tiling_;
    const uint32_t stride_;
    // In the current tile.
    uint32_t matrixCount_ = 0;
    VectorTiles tiles_;
    RowMath math_;
    FloatMatrix y_, gradient_, products_;
    LocalTensor<float> totals_, history_;
};
} // namespace

extern "C" __global__ __aicore__ void sinkhorn_normalize_grad(GM_ADDR gradY, GM_ADDR x, GM_ADDR gradX,
                                                              GM_ADDR workspace, GM_ADDR tiling)
{
    (void)workspace;
    KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_AIV_ONLY);
    REGISTER_TILING_DEFAULT(SinkhornNormalizeGradTilingData);
    GET_TILING_DATA(tilingData, tiling);
    TPipe pipe;
    SinkhornGradient<DTYPE_X>(pipe, tilingData).Process(gradY, x, gradX);
}
