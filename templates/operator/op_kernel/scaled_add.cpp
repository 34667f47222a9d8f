// y = x + alpha * bias, in Ascend C.
//
// A core computes only in its own small buffer, so it works tile by tile: copy in, compute, copy out. Three pipes do
// these steps at the same time, and queues pass each buffer from one pipe to the next.
#include "kernel_operator.h"

using namespace AscendC;

namespace {
// With two buffers in a queue, one tile is copied while another is computed.
constexpr int32_t DOUBLE_BUFFER = 2;

template <typename T>
class ScaledAddKernel {
public:
    __aicore__ inline ScaledAddKernel(TPipe &pipe, const ScaledAddTilingData &tiling, GM_ADDR x, GM_ADDR bias,
                                      GM_ADDR y)
        : tiling_(tiling)
    {
        x_.SetGlobalBuffer(reinterpret_cast<__gm__ T *>(x));
        bias_.SetGlobalBuffer(reinterpret_cast<__gm__ T *>(bias));
        y_.SetGlobalBuffer(reinterpret_cast<__gm__ T *>(y));
        pipe.InitBuffer(xQueue_, DOUBLE_BUFFER, tiling.tileLength * sizeof(T));
        pipe.InitBuffer(biasQueue_, DOUBLE_BUFFER, tiling.tileLength * sizeof(T));
        pipe.InitBuffer(yQueue_, DOUBLE_BUFFER, tiling.tileLength * sizeof(T));
        pipe.InitBuffer(xFloats_, tiling.tileLength * sizeof(float));
        pipe.InitBuffer(biasFloats_, tiling.tileLength * sizeof(float));
    }

    // Every core runs this. Tiles are assigned round-robin; a tile is a row, or a part of a long one.
    __aicore__ inline void Process()
    {
        const uint64_t tilesPerRow = (tiling_.columnCount + tiling_.tileLength - 1) / tiling_.tileLength;
        for (uint64_t tile = GetBlockIdx(); tile < tiling_.rowCount * tilesPerRow; tile += GetBlockNum()) {
            const uint64_t column = tile % tilesPerRow * tiling_.tileLength;
            const uint64_t offset = tile / tilesPerRow * tiling_.columnCount + column;
            const uint64_t remainingCount = tiling_.columnCount - column;
            const uint32_t count = remainingCount < tiling_.tileLength ? remainingCount : tiling_.tileLength;
            CopyIn(offset, column, count);
            Compute(count);
            CopyOut(offset, count);
        }
    }

private:
    // DataCopyPad moves any number of bytes; DataCopy only whole blocks of 32.
    __aicore__ static inline DataCopyExtParams MakeCopyParams(uint32_t count)
    {
        return {1, static_cast<uint32_t>(count * sizeof(T)), 0, 0, 0};
    }

    __aicore__ inline void CopyIn(uint64_t offset, uint64_t column, uint32_t count)
    {
        const DataCopyPadExtParams<T> noPadding{false, 0, 0, 0};
        LocalTensor<T> x = xQueue_.AllocTensor<T>();
        LocalTensor<T> bias = biasQueue_.AllocTensor<T>();
        DataCopyPad(x, x_[offset], MakeCopyParams(count), noPadding);
        DataCopyPad(bias, bias_[column], MakeCopyParams(count), noPadding);
        xQueue_.EnQue(x);
        biasQueue_.EnQue(bias);
    }

    __aicore__ inline void Compute(uint32_t count)
    {
        LocalTensor<T> x = xQueue_.DeQue<T>();
        LocalTensor<T> bias = biasQueue_.DeQue<T>();
        LocalTensor<T> y = yQueue_.AllocTensor<T>();
        if constexpr (IsSameType<T, float>::value) {
            ComputeOutput(y, x, bias, count);
        } else {
            // The vector unit has no bfloat16 arithmetic, and float keeps float16 from rounding twice.
            LocalTensor<float> xFloats = xFloats_.Get<float>();
            LocalTensor<float> biasFloats = biasFloats_.Get<float>();
            Cast(xFloats, x, RoundMode::CAST_NONE, count);
            Cast(biasFloats, bias, RoundMode::CAST_NONE, count);
            PipeBarrier<PIPE_V>();
            ComputeOutput(xFloats, xFloats, biasFloats, count);
            Cast(y, xFloats, RoundMode::CAST_RINT, count);
            PipeBarrier<PIPE_V>();
        }
        yQueue_.EnQue(y);
        xQueue_.FreeTensor(x);
        biasQueue_.FreeTensor(bias);
    }

    // The operator itself. A barrier makes the next vector instruction wait for the result of the last.
    __aicore__ inline void ComputeOutput(const LocalTensor<float> &y, const LocalTensor<float> &x,
                                            const LocalTensor<float> &bias, uint32_t count)
    {
        Muls(bias, bias, tiling_.alpha, count);
        PipeBarrier<PIPE_V>();
        Add(y, x, bias, count);
        PipeBarrier<PIPE_V>();
    }

    __aicore__ inline void CopyOut(uint64_t offset, uint32_t count)
    {
        LocalTensor<T> y = yQueue_.DeQue<T>();
        DataCopyPad(y_[offset], y, MakeCopyParams(count));
        yQueue_.FreeTensor(y);
    }

    const ScaledAddTilingData &tiling_;
    GlobalTensor<T> x_, bias_, y_;
    TQue<QuePosition::VECIN, 1> xQueue_, biasQueue_;
    TQue<QuePosition::VECOUT, 1> yQueue_;
    TBuf<TPosition::VECCALC> xFloats_, biasFloats_;
};
} // namespace

// The arguments are the manifest's inputs, then its outputs, then these two. DTYPE_X is the C++ type of `x`.
extern "C" __global__ __aicore__ void scaled_add(GM_ADDR x, GM_ADDR bias, GM_ADDR y, GM_ADDR workspace, GM_ADDR tiling)
{
    (void)workspace;
    GET_TILING_DATA(tilingData, tiling);
    TPipe pipe;
    ScaledAddKernel<DTYPE_X> kernel(pipe, tilingData, x, bias, y);
    kernel.Process();
}
