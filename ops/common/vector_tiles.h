// Moves matrices of any type between global memory and a vector core's buffer, double-buffered in both directions.
#ifndef OMNI_VECTOR_TILES_H
#define OMNI_VECTOR_TILES_H

#include "matrix_view.h"

namespace omni {
// `stride` is the number of elements from one row to the next on the chip. It must be a whole number of blocks.
class VectorTiles {
public:
    __aicore__ inline void Init(AscendC::TPipe &pipe, uint32_t maxLoadBytes, uint32_t maxStoreBytes)
    {
        pipe.InitBuffer(inQueue_, 2, maxLoadBytes);
        pipe.InitBuffer(outQueue_, 2, maxStoreBytes);
    }

    // The caller may change the tile, and must pass it to `FreeTile`.
    template <typename T>
    __aicore__ inline AscendC::LocalTensor<T> LoadTile(const MatrixView<T> &source, uint32_t stride)
    {
        const AscendC::LocalTensor<T> tile = inQueue_.AllocTensor<T>();
        for (uint32_t row = 0; row < source.rowCount;) {
            const RowRun run = source.GetRun(row);
            const AscendC::DataCopyExtParams params(run.rowCount, source.columnCount * sizeof(T), GetGlobalGap(source),
                                                    GetLocalGap(source, stride), 0);
            AscendC::DataCopyPad(tile[row * stride], source.GetRunStart(run), params,
                                 AscendC::DataCopyPadExtParams<T>{false, 0, 0, 0});
            row += run.rowCount;
        }
        inQueue_.EnQue(tile);
        return inQueue_.DeQue<T>();
    }

    template <typename T>
    __aicore__ inline void FreeTile(AscendC::LocalTensor<T> &tile)
    {
        inQueue_.FreeTensor(tile);
    }

    // The caller fills the tile, and must pass it to `StoreTile`.
    template <typename T>
    __aicore__ inline AscendC::LocalTensor<T> AllocateTile()
    {
        return outQueue_.AllocTensor<T>();
    }

    template <typename T>
    __aicore__ inline void StoreTile(const MatrixView<T> &destination, AscendC::LocalTensor<T> tile, uint32_t stride)
    {
        outQueue_.EnQue(tile);
        tile = outQueue_.DeQue<T>();
        for (uint32_t row = 0; row < destination.rowCount;) {
            const RowRun run = destination.GetRun(row);
            const AscendC::DataCopyExtParams params(run.rowCount, destination.columnCount * sizeof(T),
                                                    GetLocalGap(destination, stride), GetGlobalGap(destination), 0);
            AscendC::DataCopyPad(destination.GetRunStart(run), tile[row * stride], params);
            row += run.rowCount;
        }
        outQueue_.FreeTensor(tile);
    }

    template <typename T>
    __aicore__ inline void LoadFloats(const AscendC::LocalTensor<float> &destination, const MatrixView<T> &source,
                                      uint32_t stride)
    {
        AscendC::LocalTensor<T> tile = LoadTile(source, stride);
        ConvertElements(destination, tile, AscendC::RoundMode::CAST_NONE, GetExtent(source, stride));
        FreeTile(tile);
    }

    template <typename T>
    __aicore__ inline void StoreFloats(const MatrixView<T> &destination, const AscendC::LocalTensor<float> &source,
                                       uint32_t stride)
    {
        const AscendC::LocalTensor<T> tile = AllocateTile<T>();
        ConvertElements(tile, source, AscendC::RoundMode::CAST_RINT, GetExtent(destination, stride));
        StoreTile(destination, tile, stride);
    }

private:
    template <typename T>
    __aicore__ static inline uint32_t GetExtent(const MatrixView<T> &matrix, uint32_t stride)
    {
        return (matrix.rowCount - 1) * stride + matrix.columnCount;
    }

    // In bytes.
    template <typename T>
    __aicore__ static inline uint32_t GetGlobalGap(const MatrixView<T> &matrix)
    {
        return (matrix.GetRunStride() - matrix.columnCount) * sizeof(T);
    }

    // In whole blocks.
    template <typename T>
    __aicore__ static inline uint32_t GetLocalGap(const MatrixView<T> &matrix, uint32_t stride)
    {
        return (stride - matrix.columnCount) * sizeof(T) / BLOCK_BYTES;
    }

    AscendC::TQue<AscendC::QuePosition::VECIN, 1> inQueue_;
    AscendC::TQue<AscendC::QuePosition::VECOUT, 1> outQueue_;
};

// The row stride at which rows of `columnCount` elements start a block both as floats and as 16-bit values.
__aicore__ inline uint32_t GetTileStride(uint32_t columnCount)
{
    return RoundUp(columnCount, 2 * FLOATS_PER_BLOCK);
}
} // namespace omni

#endif
