// What the hyper-connection kernels have in common. Each core takes a contiguous range of tokens, and goes through a
// token's streams in tiles of columns. Small matrices of coefficients have one block for each row.
#ifndef OMNI_HYPER_CONNECTION_KERNEL_H
#define OMNI_HYPER_CONNECTION_KERNEL_H

#include "hyper_connection_tiling_data.h"
#include "row_math.h"
#include "vector_tiles.h"

namespace omni {
constexpr uint32_t STREAM_TILE_WIDTH = 1024;
constexpr uint32_t STREAM_TILE_LENGTH = MAX_STREAMS * STREAM_TILE_WIDTH;

// The current token and tile, with the copies and sums on them. A tile's rows are `STREAM_TILE_WIDTH` apart.
template <typename T>
class StreamTiles {
public:
    const HyperConnectionTilingData &tiling;
    const uint32_t streamCount;
    VectorTiles copies;
    // A tile that `AddDotProducts` overwrites.
    AscendC::LocalTensor<float> scratch;

    __aicore__ inline StreamTiles(AscendC::TPipe &pipe, const HyperConnectionTilingData &tilingData)
        : tiling(tilingData),
          streamCount(tilingData.streamCount),
          nextToken_(tiling.tokenCount * AscendC::GetBlockIdx() / AscendC::GetBlockNum()),
          endToken_(tiling.tokenCount * (AscendC::GetBlockIdx() + 1) / AscendC::GetBlockNum())
    {
        copies.Init(pipe, STREAM_TILE_LENGTH * sizeof(T), STREAM_TILE_LENGTH * sizeof(T));
        scratch = AllocateScratch(pipe, STREAM_TILE_LENGTH);
        partialSums_ = AllocateScratch(pipe, MAX_STREAMS * ROW_REPEATS);
    }

    // Each returns false after the last one. `AdvanceTile` then starts again from the first.
    __aicore__ inline bool AdvanceToken()
    {
        token_ = nextToken_++;
        return token_ < endToken_;
    }

    __aicore__ inline bool AdvanceTile()
    {
        firstColumn_ += columnCount_;
        columnCount_ = GetMin(tiling.width - firstColumn_, STREAM_TILE_WIDTH);
        firstColumn_ = columnCount_ == 0 ? 0 : firstColumn_;
        return columnCount_ > 0;
    }

    __aicore__ inline uint32_t GetColumnCount() const { return columnCount_; }

    // `rowCount` is the number of rows that the tensor has for each token, here and below.
    __aicore__ inline void LoadTile(const AscendC::LocalTensor<float> &tile, GM_ADDR tensor, uint32_t rowCount)
    {
        copies.LoadFloats(tile, GetTileView(tensor, rowCount), STREAM_TILE_WIDTH);
    }

    __aicore__ inline void StoreTile(GM_ADDR tensor, const AscendC::LocalTensor<float> &tile, uint32_t rowCount)
    {
        copies.StoreFloats(GetTileView(tensor, rowCount), tile, STREAM_TILE_WIDTH);
    }

    __aicore__ inline void LoadCoefficients(const AscendC::LocalTensor<float> &blocks, GM_ADDR tensor,
                                            uint32_t rowCount)
    {
        copies.LoadFloats(blocks, MatrixView<float>(tensor, streamCount, rowCount, token_ * rowCount), MAX_STREAMS);
    }

    __aicore__ inline void StoreCoefficients(GM_ADDR tensor, const AscendC::LocalTensor<float> &blocks,
                                             uint32_t rowCount)
    {
        copies.StoreFloats(MatrixView<float>(tensor, streamCount, rowCount, token_ * rowCount), blocks, MAX_STREAMS);
    }

    // row = the sum over the streams i of coefficients[first + i * step] * streams[i]
    __aicore__ inline void CombineStreams(const AscendC::LocalTensor<float> &row,
                                          const AscendC::LocalTensor<float> &streams,
                                          const AscendC::LocalTensor<float> &coefficients, uint32_t first = 0,
                                          uint32_t step = 1) const
    {
        AscendC::Muls(row, streams, coefficients.GetValue(first), columnCount_);
        for (uint32_t i = 1; i < streamCount; ++i) {
            AscendC::Axpy(row, streams[i * STREAM_TILE_WIDTH], coefficients.GetValue(first + i * step), columnCount_);
        }
    }

    // sums[i] += streams[i] . right[i * rightStride], for each stream i
    __aicore__ inline void AddDotProducts(const AscendC::LocalTensor<float> &sums,
                                          const AscendC::LocalTensor<float> &streams,
                                          const AscendC::LocalTensor<float> &right, uint32_t rightStride = 0)
    {
        const uint32_t repeatCount = DivideUp(columnCount_, FLOATS_PER_REPEAT);
        for (uint32_t i = 0; i < streamCount; ++i) {
            AscendC::Mul(scratch[i * STREAM_TILE_WIDTH], streams[i * STREAM_TILE_WIDTH], right[i * rightStride],
                         columnCount_);
        }
        FillColumns(scratch, 0.0f, columnCount_, repeatCount * FLOATS_PER_REPEAT, streamCount, STREAM_TILE_WIDTH);
        for (uint32_t i = 0; i < streamCount; ++i) {
            AscendC::WholeReduceSum(partialSums_[i * ROW_REPEATS], scratch[i * STREAM_TILE_WIDTH], FLOATS_PER_REPEAT,
                                    repeatCount, 1, 1, FLOATS_PER_REPEAT / FLOATS_PER_BLOCK);
        }
        AscendC::WholeReduceSum(scratch, partialSums_, repeatCount, streamCount, 1, 1, ROW_REPEATS / FLOATS_PER_BLOCK);
        AscendC::Add(sums, sums, scratch, streamCount);
    }

    // The sum of the first `count` of `values`, which must be at most 64.
    __aicore__ inline float ComputeSum(const AscendC::LocalTensor<float> &values, uint32_t count)
    {
        AscendC::WholeReduceSum(partialSums_, values, count, 1, 1, 1, 1);
        return partialSums_.GetValue(0);
    }

private:
    static constexpr uint32_t ROW_REPEATS = STREAM_TILE_WIDTH / FLOATS_PER_REPEAT;

    __aicore__ inline MatrixView<T> GetTileView(GM_ADDR tensor, uint32_t rowCount) const
    {
        return MatrixView<T>(tensor, tiling.width, rowCount, token_ * rowCount)
            .SliceColumns(firstColumn_, columnCount_);
    }

    uint64_t token_ = 0, nextToken_;
    const uint64_t endToken_;
    uint32_t firstColumn_ = 0, columnCount_ = 0;
    AscendC::LocalTensor<float> partialSums_;
};

// The pre step's coefficients for one token. The first two rows of its logits are those of the two gates.
template <typename T>
class StreamGates {
public:
    static constexpr uint32_t GATE_LENGTH = 2 * MAX_STREAMS;

    const uint32_t rowCount, length;
    // The sum of the squares of each stream, which the caller computes.
    AscendC::LocalTensor<float> squares;
    // scale, for each logit; projection * rstd; the logits; the sigmoids of the gates' logits.
    AscendC::LocalTensor<float> scales, normalized, logits, sigmoids;
    float rstd = 0;

    __aicore__ inline StreamGates(AscendC::TPipe &pipe, StreamTiles<T> &tiles, GM_ADDR scale, GM_ADDR bias)
        : rowCount(tiles.streamCount + 2), length(rowCount * MAX_STREAMS), tiles_(tiles)
    {
        squares = AllocateScratch(pipe, MAX_STREAMS);
        scales = AllocateScratch(pipe, MAX_LOGITS);
        normalized = AllocateScratch(pipe, MAX_LOGITS);
        logits = AllocateScratch(pipe, MAX_LOGITS);
        sigmoids = AllocateScratch(pipe, GATE_LENGTH);
        bias_ = AllocateScratch(pipe, MAX_LOGITS);
        tiles.copies.LoadFloats(bias_, MatrixView<float>(bias, tiles.streamCount, rowCount), MAX_STREAMS);
        for (uint32_t row = 0; row < rowCount; ++row) {
            AscendC::Duplicate(scales[row * MAX_STREAMS], MakeGlobalTensor<float>(scale).GetValue(GetMin(row, 2U)),
                               MAX_STREAMS);
        }
    }

    __aicore__ inline void ComputeLogits(GM_ADDR projection)
    {
        const HyperConnectionTilingData &tiling = tiles_.tiling;
        const float meanSquare = tiles_.ComputeSum(squares, tiling.streamCount) * tiling.inverseLength;
        AscendC::Duplicate(squares, meanSquare + tiling.epsilon, 1);
        AscendC::Sqrt(squares, squares, 1);
        rstd = 1.0f / squares.GetValue(0);
        tiles_.LoadCoefficients(normalized, projection, rowCount);
        AscendC::Muls(normalized, normalized, rstd, length);
        AscendC::Mul(logits, normalized, scales, length);
        AscendC::Add(logits, logits, bias_, length);
        AscendC::Duplicate(sigmoids, 1.0f, GATE_LENGTH);
        MultiplyBySigmoid(sigmoids, sigmoids, logits, tiles_.scratch, GATE_LENGTH);
    }

private:
    StreamTiles<T> &tiles_;
    AscendC::LocalTensor<float> bias_;
};
} // namespace omni

#endif
