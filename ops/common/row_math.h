// Reductions and broadcasts on float matrices in a vector core's buffer. One instruction covers 64 columns of all rows.
#ifndef OMNI_ROW_MATH_H
#define OMNI_ROW_MATH_H

#include "kernel_tools.h"

namespace omni {
enum class Operation { ADD, SUBTRACT, MULTIPLY, DIVIDE, MAXIMUM, MULTIPLY_ADD };

// At most 255 rows. `stride` is a multiple of 8, and at most 2040.
struct FloatMatrix {
    AscendC::LocalTensor<float> data;
    uint32_t rowCount, columnCount, stride;

    __aicore__ inline uint8_t GetRowBlockCount() const { return stride / FLOATS_PER_BLOCK; }

    // The number of elements from the first to the last, for instructions that may also process the padding.
    __aicore__ inline uint32_t GetExtent() const { return (rowCount - 1) * stride + columnCount; }

    __aicore__ inline uint64_t GetMask(uint32_t firstColumn) const
    {
        return GetMin(columnCount - firstColumn, FLOATS_PER_REPEAT);
    }

    __aicore__ inline FloatMatrix SliceRows(uint32_t first, uint32_t count) const
    {
        return {data[first * stride], count, columnCount, stride};
    }
};

template <Operation OPERATION>
__aicore__ inline void ApplyOperation(const AscendC::LocalTensor<float> &destination,
                                      const AscendC::LocalTensor<float> &left, const AscendC::LocalTensor<float> &right,
                                      uint64_t mask, uint8_t repeatCount, const AscendC::BinaryRepeatParams &strides)
{
    if constexpr (OPERATION == Operation::ADD) {
        AscendC::Add(destination, left, right, mask, repeatCount, strides);
    } else if constexpr (OPERATION == Operation::SUBTRACT) {
        AscendC::Sub(destination, left, right, mask, repeatCount, strides);
    } else if constexpr (OPERATION == Operation::MULTIPLY) {
        AscendC::Mul(destination, left, right, mask, repeatCount, strides);
    } else if constexpr (OPERATION == Operation::DIVIDE) {
        AscendC::Div(destination, left, right, mask, repeatCount, strides);
    } else if constexpr (OPERATION == Operation::MAXIMUM) {
        AscendC::Max(destination, left, right, mask, repeatCount, strides);
    } else {
        AscendC::MulAddDst(destination, left, right, mask, repeatCount, strides);
    }
}

// Fills one block of `blocks` with each of `values`. The count is rounded up to 8.
__aicore__ inline void BroadcastToBlocks(const AscendC::LocalTensor<float> &blocks,
                                         const AscendC::LocalTensor<float> &values, uint32_t count)
{
    AscendC::Brcb(blocks, values, DivideUp(count, FLOATS_PER_BLOCK), AscendC::BrcbRepeatParams(1, FLOATS_PER_BLOCK));
}

// matrix[i, j] = matrix[i, j] OPERATION (the value that fills block i of `blocks`)
template <Operation OPERATION>
__aicore__ inline void ApplyRowBlocks(const FloatMatrix &matrix, const AscendC::LocalTensor<float> &blocks)
{
    const AscendC::BinaryRepeatParams strides(1, 1, 0, matrix.GetRowBlockCount(), matrix.GetRowBlockCount(), 1);
    for (uint32_t column = 0; column < matrix.columnCount; column += FLOATS_PER_REPEAT) {
        const AscendC::LocalTensor<float> columns = matrix.data[column];
        ApplyOperation<OPERATION>(columns, columns, blocks, matrix.GetMask(column), matrix.rowCount, strides);
    }
}

// destination[i, j] = matrix[i, j] OPERATION values[j]. `destination` has the stride of `matrix`.
template <Operation OPERATION>
__aicore__ inline void ApplyColumnValues(const AscendC::LocalTensor<float> &destination, const FloatMatrix &matrix,
                                         const AscendC::LocalTensor<float> &values)
{
    const AscendC::BinaryRepeatParams strides(1, 1, 1, matrix.GetRowBlockCount(), matrix.GetRowBlockCount(), 0);
    for (uint32_t column = 0; column < matrix.columnCount; column += FLOATS_PER_REPEAT) {
        ApplyOperation<OPERATION>(destination[column], matrix.data[column], values[column], matrix.GetMask(column),
                                  matrix.rowCount, strides);
    }
}

// sums[j] += the sum of matrix[:, j]
__aicore__ inline void AddColumnSums(const AscendC::LocalTensor<float> &sums, const FloatMatrix &matrix)
{
    const AscendC::BinaryRepeatParams strides(1, 1, 1, 0, matrix.GetRowBlockCount(), 0);
    for (uint32_t column = 0; column < matrix.columnCount; column += FLOATS_PER_REPEAT) {
        AscendC::Add(sums[column], matrix.data[column], sums[column], matrix.GetMask(column), matrix.rowCount, strides);
    }
}

// Sets the elements from `first` up to `end` of each of `rowCount` rows. The rows must have room for whole repeats.
template <typename T>
__aicore__ inline void FillColumns(const AscendC::LocalTensor<T> &rows, T value, uint32_t first, uint32_t end,
                                   uint32_t rowCount = 1, uint32_t stride = FLOATS_PER_REPEAT)
{
    static_assert(sizeof(T) == sizeof(float), "FillColumns takes 32-bit types");
    for (uint32_t column = first; column < end;) {
        const uint32_t start = column / FLOATS_PER_REPEAT * FLOATS_PER_REPEAT;
        const uint32_t laneCount = GetMin(end - start, FLOATS_PER_REPEAT);
        uint64_t mask[2] = {(~0ULL << (column - start)) & (~0ULL >> (FLOATS_PER_REPEAT - laneCount)), 0};
        AscendC::Duplicate(rows[start], value, mask, rowCount, 1, stride / FLOATS_PER_BLOCK);
        column = start + laneCount;
    }
}

// destination = factors / (1 + exp(-values))
__aicore__ inline void MultiplyBySigmoid(const AscendC::LocalTensor<float> &destination,
                                         const AscendC::LocalTensor<float> &factors,
                                         const AscendC::LocalTensor<float> &values,
                                         const AscendC::LocalTensor<float> &scratch, uint32_t count)
{
    AscendC::Muls(scratch, values, -1.0f, count);
    AscendC::Exp(scratch, scratch, count);
    AscendC::Adds(scratch, scratch, 1.0f, count);
    AscendC::Div(destination, factors, scratch, count);
}

// The operations on rows that need scratch space.
class RowMath {
public:
    __aicore__ inline void Init(AscendC::TPipe &pipe, uint32_t maxRowCount, uint32_t maxColumnCount = UINT32_MAX)
    {
        const uint32_t rowLength = maxColumnCount > FLOATS_PER_REPEAT ? FLOATS_PER_REPEAT : FLOATS_PER_BLOCK;
        scratch_ = AllocateScratch(pipe, RoundUp(maxRowCount, FLOATS_PER_BLOCK) * rowLength);
    }

    // results[i] = the sum or the maximum of matrix[i, :]
    template <Operation OPERATION>
    __aicore__ inline void ReduceRows(const AscendC::LocalTensor<float> &results, FloatMatrix matrix)
    {
        if (matrix.columnCount > FLOATS_PER_REPEAT) {
            const uint8_t rowBlockCount = matrix.GetRowBlockCount();
            AscendC::Muls(scratch_, matrix.data, 1.0f, matrix.GetMask(0), matrix.rowCount,
                          AscendC::UnaryRepeatParams(1, 1, REPEAT_BLOCKS, rowBlockCount));
            const AscendC::BinaryRepeatParams strides(1, 1, 1, REPEAT_BLOCKS, REPEAT_BLOCKS, rowBlockCount);
            for (uint32_t column = FLOATS_PER_REPEAT; column < matrix.columnCount; column += FLOATS_PER_REPEAT) {
                ApplyOperation<OPERATION>(scratch_, scratch_, matrix.data[column], matrix.GetMask(column),
                                          matrix.rowCount, strides);
            }
            matrix = {scratch_, matrix.rowCount, FLOATS_PER_REPEAT, FLOATS_PER_REPEAT};
        }
        if constexpr (OPERATION == Operation::ADD) {
            AscendC::WholeReduceSum(results, matrix.data, matrix.columnCount, matrix.rowCount, 1, 1,
                                    matrix.GetRowBlockCount());
        } else {
            AscendC::WholeReduceMax(results, matrix.data, matrix.columnCount, matrix.rowCount, 1, 1,
                                    matrix.GetRowBlockCount(), AscendC::ReduceOrder::ORDER_ONLY_VALUE);
        }
    }

    // matrix[i, j] = matrix[i, j] OPERATION values[i]
    template <Operation OPERATION>
    __aicore__ inline void ApplyRowValues(const FloatMatrix &matrix, const AscendC::LocalTensor<float> &values)
    {
        BroadcastToBlocks(scratch_, values, matrix.rowCount);
        ApplyRowBlocks<OPERATION>(matrix, scratch_);
    }

private:
    static constexpr uint8_t REPEAT_BLOCKS = FLOATS_PER_REPEAT / FLOATS_PER_BLOCK;

    AscendC::LocalTensor<float> scratch_;
};
} // namespace omni

#endif
