// Matrix products on a cube core, one tile of sums at a time.
//
// The caller keeps the left operand in L1, so that it can serve several tiles. The right operand is streamed from
// global memory. Every buffer belongs to a queue, so copies, loads, products and stores of successive tiles overlap.
#ifndef OMNI_CUBE_MATMUL_H
#define OMNI_CUBE_MATMUL_H

#include "matrix_view.h"

namespace omni {
// A fractal has 16 rows of one block each.
constexpr uint32_t FRACTAL_ROWS = 16;
constexpr uint32_t CUBE_TILE_ROWS = 128;
constexpr uint32_t CUBE_TILE_COLUMNS = 128;

// A matrix in L1, in the Nz layout.
template <typename T>
struct L1Tile {
    static constexpr uint32_t BLOCK_LENGTH = BLOCK_BYTES / sizeof(T);
    static constexpr uint32_t FRACTAL_LENGTH = FRACTAL_ROWS * BLOCK_LENGTH;
    // The side of the smallest square that the hardware transposes.
    static constexpr uint32_t SQUARE_SIZE = BLOCK_LENGTH > FRACTAL_ROWS ? BLOCK_LENGTH : FRACTAL_ROWS;

    AscendC::LocalTensor<T> data;
    uint32_t rowCount = 0, columnCount = 0;

    // The number of fractals in one column of fractals.
    __aicore__ inline uint32_t GetHeight() const { return RoundUp(rowCount, SQUARE_SIZE) / FRACTAL_ROWS; }

    // `row` and `column` count fractals.
    __aicore__ inline AscendC::LocalTensor<T> GetFractal(uint32_t row, uint32_t column) const
    {
        return data[(column * GetHeight() + row) * FRACTAL_LENGTH];
    }
};

template <typename T>
class L1Queue {
public:
    __aicore__ inline void Init(AscendC::TPipe &pipe, uint8_t bufferCount, uint32_t maxRowCount,
                                uint32_t maxColumnCount)
    {
        constexpr uint32_t SQUARE_SIZE = L1Tile<T>::SQUARE_SIZE;
        pipe.InitBuffer(queue_, bufferCount,
                        RoundUp(maxRowCount, SQUARE_SIZE) * RoundUp(maxColumnCount, SQUARE_SIZE) * sizeof(T));
    }

    __aicore__ inline L1Tile<T> LoadTile(const MatrixView<T> &source)
    {
        constexpr uint64_t MAX_SOURCE_STRIDE = 65535;
        const bool isStrideEncodable = source.GetRunStride() <= MAX_SOURCE_STRIDE;
        L1Tile<T> tile;
        tile.data = queue_.template AllocTensor<T>();
        tile.rowCount = source.rowCount;
        tile.columnCount = source.columnCount;
        for (uint32_t row = 0; row < source.rowCount;) {
            const RowRun run = source.GetRun(row);
            const uint32_t rowCount = isStrideEncodable ? run.rowCount : 1;
            const uint32_t stride = isStrideEncodable ? source.GetRunStride() : source.columnCount;
            AscendC::DataCopy(tile.data[row * L1Tile<T>::BLOCK_LENGTH], source.GetRunStart(run),
                              AscendC::Nd2NzParams(1, rowCount, source.columnCount, 0, stride,
                                                   tile.GetHeight() * FRACTAL_ROWS, 1, 0));
            row += rowCount;
        }
        queue_.EnQue(tile.data);
        tile.data = queue_.template DeQue<T>();
        return tile;
    }

    __aicore__ inline void FreeTile(L1Tile<T> &tile) { queue_.FreeTensor(tile.data); }

private:
    AscendC::TQue<AscendC::TPosition::A1, 1> queue_;
};

// Which dimension of an operand, as it is stored, is summed over.
enum class DepthAxis { COLUMNS, ROWS };

enum class StoreMode { OVERWRITE, RELU, ACCUMULATE };

template <typename T>
struct SumTypeOf {
    using Type = float;
};

template <>
struct SumTypeOf<int8_t> {
    using Type = int32_t;
};

// The sums have up to `CUBE_TILE_ROWS` rows and `TILE_COLUMNS` columns.
template <typename T, uint32_t TILE_COLUMNS = CUBE_TILE_COLUMNS>
class CubeMatmul {
public:
    using Sum = typename SumTypeOf<T>::Type;

    __aicore__ inline void Init(AscendC::TPipe &pipe)
    {
        constexpr uint32_t SUM_BYTES = CUBE_TILE_ROWS * TILE_COLUMNS * sizeof(Sum);
        rightTiles_.Init(pipe, 3, L1_DEPTH, TILE_COLUMNS);
        pipe.InitBuffer(leftQueue_, 2, L0_OPERAND_BYTES);
        pipe.InitBuffer(rightQueue_, 2, L0_OPERAND_BYTES);
        pipe.InitBuffer(sumQueue_, 2 * SUM_BYTES <= L0C_BYTES ? 2 : 1, SUM_BYTES);
    }

    // Adds the product of `left` and `right` to the sums. `leftAxis` may be `ROWS` only for 16-bit types.
    __aicore__ inline void AddProduct(const L1Tile<T> &left, DepthAxis leftAxis, const MatrixView<T> &right,
                                      DepthAxis rightAxis)
    {
        const bool isRightByRows = rightAxis == DepthAxis::ROWS;
        const uint32_t depth = isRightByRows ? right.rowCount : right.columnCount;
        rowCount_ = leftAxis == DepthAxis::ROWS ? left.columnCount : left.rowCount;
        columnCount_ = isRightByRows ? right.columnCount : right.rowCount;
        for (uint32_t tileStart = 0; tileStart < depth; tileStart += L1_DEPTH) {
            L1Tile<T> rightTile = rightTiles_.LoadTile(isRightByRows ? right.SliceRows(tileStart, L1_DEPTH)
                                                                     : right.SliceColumns(tileStart, L1_DEPTH));
            for (uint32_t start = 0; start < L1_DEPTH && tileStart + start < depth; start += L0_DEPTH) {
                const uint32_t stepDepth = GetMin(depth - tileStart - start, L0_DEPTH);
                LoadLeft(left, leftAxis, tileStart + start, stepDepth);
                LoadRight(rightTile, rightAxis, start, stepDepth);
                MultiplyOperands(stepDepth);
            }
            rightTiles_.FreeTile(rightTile);
        }
    }

    // Writes the sums to the start of `destination`, whose rows must be one run, and clears them.
    template <typename Output>
    __aicore__ inline void StoreSums(const MatrixView<Output> &destination, StoreMode mode = StoreMode::OVERWRITE)
    {
        AscendC::FixpipeParamsV220 params(columnCount_, rowCount_, RoundUp(rowCount_, FRACTAL_ROWS),
                                          destination.GetRunStride(), mode == StoreMode::RELU);
        if constexpr (AscendC::IsSameType<Output, half>::value) {
            params.quantPre = QuantMode_t::F322F16;
        } else if constexpr (AscendC::IsSameType<Output, bfloat16_t>::value) {
            params.quantPre = QuantMode_t::F322BF16;
        }
        sumQueue_.EnQue(sums_);
        sums_ = sumQueue_.template DeQue<Sum>();
        if (mode == StoreMode::ACCUMULATE) {
            AscendC::PipeBarrier<PIPE_FIX>();
            AscendC::SetAtomicAdd<Output>();
        }
        AscendC::Fixpipe(destination.GetRunStart(destination.GetRun(0)), sums_, params);
        if (mode == StoreMode::ACCUMULATE) {
            AscendC::SetAtomicNone();
        }
        sumQueue_.FreeTensor(sums_);
        hasSums_ = false;
    }

    // Writes the whole product, for a `right` of any width whose rows are its depth.
    __aicore__ inline void StoreProduct(const MatrixView<Sum> &destination, const L1Tile<T> &left, DepthAxis leftAxis,
                                        const MatrixView<T> &right, StoreMode mode = StoreMode::OVERWRITE)
    {
        for (uint32_t column = 0; column < right.columnCount; column += TILE_COLUMNS) {
            AddProduct(left, leftAxis, right.SliceColumns(column, TILE_COLUMNS), DepthAxis::ROWS);
            StoreSums(destination.SliceColumns(column, TILE_COLUMNS), mode);
        }
    }

private:
    static constexpr uint32_t BLOCK_LENGTH = L1Tile<T>::BLOCK_LENGTH;
    static constexpr uint32_t FRACTAL_LENGTH = L1Tile<T>::FRACTAL_LENGTH;
    static constexpr uint32_t SQUARE_SIZE = L1Tile<T>::SQUARE_SIZE;
    static constexpr uint32_t L0_OPERAND_BYTES = 32 * 1024;
    static constexpr uint32_t L0C_BYTES = (__CCE_AICORE__ == 310 ? 256 : 128) * 1024;
    static constexpr uint32_t L0_DEPTH = L0_OPERAND_BYTES / TILE_COLUMNS / sizeof(T);
    static constexpr uint32_t L1_DEPTH = 256 / sizeof(T);

    // Loads the depths from `start` of `tile` in the Nz layout, with columns of `height` fractals. L0B has that layout,
    // and on ascend950 so has L0A.
    __aicore__ static inline void LoadNz(const AscendC::LocalTensor<T> &destination, const L1Tile<T> &tile,
                                         DepthAxis axis, uint32_t start, uint32_t depth, uint32_t height)
    {
        const uint32_t depthBlockCount = DivideUp(depth, BLOCK_LENGTH), sourceHeight = tile.GetHeight();
        constexpr uint32_t SQUARE_FRACTALS = SQUARE_SIZE / FRACTAL_ROWS;
#if __CCE_AICORE__ == 310
        if (axis == DepthAxis::COLUMNS) {
            AscendC::LoadData(destination, tile.data,
                              AscendC::LoadData2DParamsV2(0, start / BLOCK_LENGTH, height, depthBlockCount,
                                                          sourceHeight, height, false, 0));
        } else {
            AscendC::LoadData(destination, tile.data,
                              AscendC::LoadData2DParamsV2(start / FRACTAL_ROWS, 0, depthBlockCount * SQUARE_FRACTALS,
                                                          height / SQUARE_FRACTALS, sourceHeight, height, true, 0));
        }
#else
        if (axis == DepthAxis::COLUMNS) {
            // The tile has the same height, so its fractals are already in order.
            AscendC::LoadData(destination, tile.GetFractal(0, start / BLOCK_LENGTH),
                              AscendC::LoadData2DParams(0, depthBlockCount * height, 1, 0, 0, false, 0));
            return;
        }
        for (uint32_t block = 0; block < depthBlockCount; ++block) {
            const AscendC::LocalTensor<T> column = destination[block * height * FRACTAL_LENGTH];
            const AscendC::LocalTensor<T> row = tile.GetFractal(start / FRACTAL_ROWS + block * SQUARE_FRACTALS, 0);
            if constexpr (SQUARE_FRACTALS == 1) {
                AscendC::LoadData(column, row, AscendC::LoadData2DParams(0, height, sourceHeight, 0, 0, true, 0));
            } else {
                AscendC::LoadDataWithTranspose(
                    column, row,
                    AscendC::LoadData2dTransposeParams(0, height / SQUARE_FRACTALS, sourceHeight / SQUARE_FRACTALS,
                                                       SQUARE_FRACTALS - 1, 0));
            }
        }
#endif
    }

    __aicore__ inline void LoadLeft(const L1Tile<T> &tile, DepthAxis axis, uint32_t start, uint32_t depth)
    {
        const AscendC::LocalTensor<T> operand = leftQueue_.template AllocTensor<T>();
        const uint32_t height = DivideUp(rowCount_, FRACTAL_ROWS);
#if __CCE_AICORE__ == 310
        LoadNz(operand, tile, axis, start, depth, height);
#else
        // L0A has the Zz layout.
        const uint32_t depthBlockCount = DivideUp(depth, BLOCK_LENGTH);
        const bool isTransposed = axis == DepthAxis::ROWS;
        const AscendC::LoadData2DParams params(0, depthBlockCount, isTransposed ? 1 : tile.GetHeight(), 0, 0,
                                               isTransposed, 0);
        for (uint32_t row = 0; row < height; ++row) {
            AscendC::LoadData(
                operand[row * depthBlockCount * FRACTAL_LENGTH],
                isTransposed ? tile.GetFractal(start / FRACTAL_ROWS, row) : tile.GetFractal(row, start / BLOCK_LENGTH),
                params);
        }
#endif
        leftQueue_.EnQue(operand);
    }

    __aicore__ inline void LoadRight(const L1Tile<T> &tile, DepthAxis axis, uint32_t start, uint32_t depth)
    {
        const AscendC::LocalTensor<T> operand = rightQueue_.template AllocTensor<T>();
        LoadNz(operand, tile, axis, start, depth, RoundUp(columnCount_, SQUARE_SIZE) / FRACTAL_ROWS);
        rightQueue_.EnQue(operand);
    }

    __aicore__ inline void MultiplyOperands(uint32_t depth)
    {
        // The hardware orders two products on the same sums only if they have at least this many fractals.
        constexpr uint32_t MIN_ORDERED_FRACTALS = 10;
        // Padding rows and columns give sums that are never stored. Whole fractals also avoid the mode for `m` = 1.
        const uint32_t m = RoundUp(rowCount_, FRACTAL_ROWS), n = RoundUp(columnCount_, SQUARE_SIZE);
        if (!hasSums_) {
            sums_ = sumQueue_.template AllocTensor<Sum>();
        } else if (m * n < MIN_ORDERED_FRACTALS * FRACTAL_ROWS * FRACTAL_ROWS) {
            AscendC::PipeBarrier<PIPE_M>();
        }
        AscendC::LocalTensor<T> left = leftQueue_.template DeQue<T>(), right = rightQueue_.template DeQue<T>();
        AscendC::Mmad(sums_, left, right, AscendC::MmadParams(m, n, depth, 0, false, !hasSums_));
        leftQueue_.FreeTensor(left);
        rightQueue_.FreeTensor(right);
        hasSums_ = true;
    }

    L1Queue<T> rightTiles_;
    AscendC::TQue<AscendC::TPosition::A2, 1> leftQueue_;
    AscendC::TQue<AscendC::TPosition::B2, 1> rightQueue_;
    AscendC::TQue<AscendC::TPosition::CO1, 1> sumQueue_;
    AscendC::LocalTensor<Sum> sums_;
    uint32_t rowCount_ = 0, columnCount_ = 0;
    bool hasSums_ = false;
};
} // namespace omni

#endif
