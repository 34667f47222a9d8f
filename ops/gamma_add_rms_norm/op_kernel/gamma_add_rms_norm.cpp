// x = x1 + x2;  rstd = 1 / sqrt(mean(x * x) + epsilon);  y = x * rstd * gamma, or * (gamma + 1).
//
// Arithmetic is in float. The norm is that of x as it is stored, so fusing the sum changes no result.
// Built with --cce-auto-sync=off: the queues order the copies, and every other dependency is explicit.
#include "kernel_operator.h"

using namespace AscendC;

namespace {
constexpr int32_t DOUBLE_BUFFER = 2;
constexpr uint32_t ROW_VALUES_BYTES = 256;
// ReduceSum needs a float for every 64 that it sums.
constexpr uint32_t REDUCE_WORK_BYTES = 1024;

template <HardEvent EVENT>
__aicore__ inline void SyncPipes()
{
    const event_t id = static_cast<event_t>(GetTPipePtr()->FetchEventID(EVENT));
    SetFlag<EVENT>(id);
    WaitFlag<EVENT>(id);
}

// At most tileRows rows, or a part of one row.
struct Tile {
    uint64_t offset;
    uint32_t rowCount;
    uint32_t columnCount;
};

template <typename T>
class GammaAddRmsNorm {
public:
    __aicore__ inline GammaAddRmsNorm(TPipe &pipe, const GammaAddRmsNormTilingData &tiling) : tiling_(tiling)
    {
        const uint32_t elementCount = tiling.tileRows * tiling.tileColumns;
        pipe.InitBuffer(x1Queue_, DOUBLE_BUFFER, elementCount * sizeof(T));
        pipe.InitBuffer(x2Queue_, DOUBLE_BUFFER, elementCount * sizeof(T));
        pipe.InitBuffer(outQueue_, DOUBLE_BUFFER, elementCount * sizeof(T));
        pipe.InitBuffer(rstdQueue_, DOUBLE_BUFFER, ROW_VALUES_BYTES);
        pipe.InitBuffer(xBuffer_, elementCount * sizeof(float));
        pipe.InitBuffer(scratchBuffer_, elementCount * sizeof(float));
        pipe.InitBuffer(gammaBuffer_, tiling.tileColumns * sizeof(float));
        pipe.InitBuffer(sumsBuffer_, ROW_VALUES_BYTES);
        pipe.InitBuffer(totalBuffer_, ROW_VALUES_BYTES);
        pipe.InitBuffer(workBuffer_, REDUCE_WORK_BYTES);
        firstRow_ = tiling.rowCount * GetBlockIdx() / GetBlockNum();
        endRow_ = tiling.rowCount * (GetBlockIdx() + 1) / GetBlockNum();
    }

    __aicore__ inline void BindTensors(GM_ADDR x1, GM_ADDR x2, GM_ADDR gamma, GM_ADDR y, GM_ADDR rstd, GM_ADDR x)
    {
        x1_.SetGlobalBuffer(reinterpret_cast<__gm__ T *>(x1));
        x2_.SetGlobalBuffer(reinterpret_cast<__gm__ T *>(x2));
        gamma_.SetGlobalBuffer(reinterpret_cast<__gm__ T *>(gamma));
        y_.SetGlobalBuffer(reinterpret_cast<__gm__ T *>(y));
        rstd_.SetGlobalBuffer(reinterpret_cast<__gm__ float *>(rstd));
        x_.SetGlobalBuffer(reinterpret_cast<__gm__ T *>(x));
    }

    // One pass over tiles of whole rows, with gamma kept on the chip.
    __aicore__ inline void ProcessWholeRows()
    {
        const uint32_t columnCount = tiling_.columnCount;
        LoadGamma(0, columnCount);
        for (uint64_t row = firstRow_; row < endRow_; row += tiling_.tileRows) {
            const Tile tile{row * columnCount, ClampToMax(endRow_ - row, tiling_.tileRows), columnCount};
            AddInputs(tile, true);
            SumSquares(tile);
            LocalTensor<float> rstd = ComputeRstd(sumsBuffer_.Get<float>(), tile.rowCount);
            NormalizeTile(tile, rstd);
            StoreRstd(rstd, row, tile.rowCount);
        }
    }

    // Two passes over the parts of each row. Only the second stores x, which may share its memory with an input.
    __aicore__ inline void ProcessSplitRows()
    {
        const uint64_t columnCount = tiling_.columnCount;
        const uint32_t step = tiling_.tileColumns;
        LocalTensor<float> total = totalBuffer_.Get<float>();
        for (uint64_t row = firstRow_; row < endRow_; ++row) {
            Duplicate(total, 0.0f, 1);
            for (uint64_t column = 0; column < columnCount; column += step) {
                const Tile tile{row * columnCount + column, 1, ClampToMax(columnCount - column, step)};
                AddInputs(tile, false);
                SumSquares(tile);
                Add(total, total, sumsBuffer_.Get<float>(), 1);
                PipeBarrier<PIPE_V>();
            }
            LocalTensor<float> rstd = ComputeRstd(total, 1);
            for (uint64_t column = 0; column < columnCount; column += step) {
                const Tile tile{row * columnCount + column, 1, ClampToMax(columnCount - column, step)};
                LoadGamma(column, tile.columnCount);
                AddInputs(tile, true);
                NormalizeTile(tile, rstd);
            }
            StoreRstd(rstd, row, 1);
        }
    }

private:
    using InQueue = TQue<QuePosition::VECIN, 1>;

    __aicore__ static inline uint32_t ClampToMax(uint64_t value, uint32_t maxValue)
    {
        return value < maxValue ? static_cast<uint32_t>(value) : maxValue;
    }

    // The elements of a tile on the chip, the padding between its rows included.
    __aicore__ inline uint32_t GetPaddedLength(const Tile &tile) const
    {
        return (tile.rowCount - 1) * tiling_.tileColumns + tile.columnCount;
    }

    __aicore__ static inline DataCopyExtParams MakeCopyParams(const Tile &tile)
    {
        return {static_cast<uint16_t>(tile.rowCount), static_cast<uint32_t>(tile.columnCount * sizeof(T)), 0, 0, 0};
    }

    __aicore__ static inline void CastToFloat(const LocalTensor<float> &destination, const LocalTensor<T> &source,
                                              uint32_t count)
    {
        if constexpr (IsSameType<T, float>::value) {
            Muls(destination, source, 1.0f, count);
        } else {
            Cast(destination, source, RoundMode::CAST_NONE, count);
        }
        PipeBarrier<PIPE_V>();
    }

    __aicore__ static inline void CastFromFloat(const LocalTensor<T> &destination, const LocalTensor<float> &source,
                                                uint32_t count)
    {
        if constexpr (IsSameType<T, float>::value) {
            Muls(destination, source, 1.0f, count);
        } else {
            Cast(destination, source, RoundMode::CAST_RINT, count);
        }
        PipeBarrier<PIPE_V>();
    }

    __aicore__ inline void LoadTile(const LocalTensor<float> &destination, InQueue &queue,
                                    const GlobalTensor<T> &source, const Tile &tile)
    {
        LocalTensor<T> input = queue.AllocTensor<T>();
        DataCopyPad(input, source[tile.offset], MakeCopyParams(tile), DataCopyPadExtParams<T>{false, 0, 0, 0});
        queue.EnQue(input);
        input = queue.DeQue<T>();
        CastToFloat(destination, input, GetPaddedLength(tile));
        queue.FreeTensor(input);
    }

    __aicore__ inline void StoreTile(const GlobalTensor<T> &destination, LocalTensor<T> out, const Tile &tile)
    {
        outQueue_.EnQue(out);
        out = outQueue_.DeQue<T>();
        DataCopyPad(destination[tile.offset], out, MakeCopyParams(tile));
        outQueue_.FreeTensor(out);
    }

    __aicore__ inline void LoadGamma(uint64_t column, uint32_t count)
    {
        LocalTensor<float> gamma = gammaBuffer_.Get<float>();
        LoadTile(gamma, x1Queue_, gamma_, Tile{column, 1, count});
        if (tiling_.addGammaOffset != 0) {
            Adds(gamma, gamma, 1.0f, count);
            PipeBarrier<PIPE_V>();
        }
    }

    // Leaves x, rounded to T, in xBuffer_.
    __aicore__ inline void AddInputs(const Tile &tile, bool storesSum)
    {
        LocalTensor<float> x = xBuffer_.Get<float>();
        LocalTensor<float> addend = scratchBuffer_.Get<float>();
        LoadTile(x, x1Queue_, x1_, tile);
        LoadTile(addend, x2Queue_, x2_, tile);
        Add(x, x, addend, GetPaddedLength(tile));
        PipeBarrier<PIPE_V>();
        LocalTensor<T> out = outQueue_.AllocTensor<T>();
        CastFromFloat(out, x, GetPaddedLength(tile));
        if constexpr (!IsSameType<T, float>::value) {
            CastToFloat(x, out, GetPaddedLength(tile));
        }
        if (storesSum) {
            StoreTile(x_, out, tile);
        } else {
            outQueue_.FreeTensor(out);
        }
    }

    // Leaves each row's sum of squares in sumsBuffer_.
    __aicore__ inline void SumSquares(const Tile &tile)
    {
        LocalTensor<float> x = xBuffer_.Get<float>();
        LocalTensor<float> squares = scratchBuffer_.Get<float>();
        LocalTensor<float> sums = sumsBuffer_.Get<float>();
        Mul(squares, x, x, GetPaddedLength(tile));
        PipeBarrier<PIPE_V>();
        for (uint32_t row = 0; row < tile.rowCount; ++row) {
            ReduceSum(sums[row], squares[row * tiling_.tileColumns], workBuffer_.Get<float>(), tile.columnCount);
            PipeBarrier<PIPE_V>();
        }
    }

    // Divides, because Rsqrt and Reciprocal are not precise enough for float.
    __aicore__ inline LocalTensor<float> ComputeRstd(const LocalTensor<float> &sums, uint32_t rowCount)
    {
        LocalTensor<float> rstd = rstdQueue_.AllocTensor<float>();
        Muls(sums, sums, tiling_.inverseColumns, rowCount);
        PipeBarrier<PIPE_V>();
        Adds(sums, sums, tiling_.epsilon, rowCount);
        PipeBarrier<PIPE_V>();
        Sqrt(sums, sums, rowCount);
        Duplicate(rstd, 1.0f, rowCount);
        PipeBarrier<PIPE_V>();
        Div(rstd, rstd, sums, rowCount);
        PipeBarrier<PIPE_V>();
        SyncPipes<HardEvent::V_S>();
        return rstd;
    }

    __aicore__ inline void NormalizeTile(const Tile &tile, const LocalTensor<float> &rstd)
    {
        LocalTensor<float> x = xBuffer_.Get<float>();
        LocalTensor<float> gamma = gammaBuffer_.Get<float>();
        for (uint32_t row = 0; row < tile.rowCount; ++row) {
            LocalTensor<float> values = x[row * tiling_.tileColumns];
            Muls(values, values, rstd.GetValue(row), tile.columnCount);
        }
        SyncPipes<HardEvent::S_V>();
        PipeBarrier<PIPE_V>();
        for (uint32_t row = 0; row < tile.rowCount; ++row) {
            LocalTensor<float> values = x[row * tiling_.tileColumns];
            Mul(values, values, gamma, tile.columnCount);
        }
        PipeBarrier<PIPE_V>();
        LocalTensor<T> y = outQueue_.AllocTensor<T>();
        CastFromFloat(y, x, GetPaddedLength(tile));
        StoreTile(y_, y, tile);
    }

    __aicore__ inline void StoreRstd(LocalTensor<float> rstd, uint64_t row, uint32_t rowCount)
    {
        rstdQueue_.EnQue(rstd);
        rstd = rstdQueue_.DeQue<float>();
        DataCopyPad(rstd_[row], rstd, DataCopyExtParams{1, static_cast<uint32_t>(rowCount * sizeof(float)), 0, 0, 0});
        rstdQueue_.FreeTensor(rstd);
    }

    const GammaAddRmsNormTilingData &tiling_;
    uint64_t firstRow_;
    uint64_t endRow_;
    GlobalTensor<T> x1_, x2_, gamma_, y_, x_;
    GlobalTensor<float> rstd_;
    InQueue x1Queue_, x2Queue_;
    TQue<QuePosition::VECOUT, 1> outQueue_, rstdQueue_;
    TBuf<TPosition::VECCALC> xBuffer_, scratchBuffer_, gammaBuffer_, sumsBuffer_, totalBuffer_, workBuffer_;
};
} // namespace

extern "C" __global__ __aicore__ void gamma_add_rms_norm(GM_ADDR x1, GM_ADDR x2, GM_ADDR gamma, GM_ADDR y,
                                                         GM_ADDR rstd, GM_ADDR x, GM_ADDR workspace, GM_ADDR tiling)
{
    (void)workspace;
    GET_TILING_DATA(tilingData, tiling);
    TPipe pipe;
    GammaAddRmsNorm<DTYPE_X1> op(pipe, tilingData);
    op.BindTensors(x1, x2, gamma, y, rstd, x);
    if (TILING_KEY_IS(1)) {
        op.ProcessWholeRows();
    } else if (TILING_KEY_IS(2)) {
        op.ProcessSplitRows();
    }
}
