// A task is some channels of one sequence. It keeps a window on the chip: the last taps - 1 tokens, then a tile of new
// ones. The window starts from the cached state, and its end becomes the new state.
#include "cached_causal_conv1d_tiling_data.h"
#include "row_math.h"
#include "vector_tiles.h"

using namespace AscendC;
using namespace omni;

namespace {
struct ConvTensors {
    GM_ADDR x;
    GM_ADDR weight;
    GM_ADDR state;
    GM_ADDR bias;
    GM_ADDR stateIndices;
    GM_ADDR lengths;
    GM_ADDR resets;
    GM_ADDR y;
};

template <typename T>
class Convolution {
public:
    __aicore__ inline Convolution(TPipe &pipe, const CachedCausalConv1dTilingData &tiling, const ConvTensors &tensors)
        : tiling_(tiling), tensors_(tensors), stride_(tiling.tileWidth), historyCount_(tiling.tapCount - 1)
    {
        tiles_.Init(pipe, TILE_LENGTH * sizeof(T), TILE_LENGTH * sizeof(T));
        window_ = AllocateScratch(pipe, historyCount_ * stride_ + TILE_LENGTH);
        weights_ = AllocateScratch(pipe, tiling.tapCount * stride_);
        bias_ = AllocateScratch(pipe, stride_);
        sums_ = AllocateScratch(pipe, TILE_LENGTH);
        scratch_ = AllocateScratch(pipe, TILE_LENGTH);
    }

    // Each core has a contiguous range of tasks, ordered by channels first, so it seldom reloads the weights.
    __aicore__ inline void Process()
    {
        const uint64_t taskCount =
            static_cast<uint64_t>(DivideUp(tiling_.channelCount, stride_)) * tiling_.sequenceCount;
        const uint64_t firstTask = taskCount * GetBlockIdx() / GetBlockNum();
        for (uint64_t task = firstTask; task < taskCount * (GetBlockIdx() + 1) / GetBlockNum(); ++task) {
            const uint32_t sequence = task % tiling_.sequenceCount;
            firstChannel_ = task / tiling_.sequenceCount * stride_;
            if (task == firstTask || sequence == 0) {
                tiles_.LoadFloats(weights_, GetChannels(tensors_.weight, 0, tiling_.tapCount), stride_);
                if (tiling_.hasBias) {
                    tiles_.LoadFloats(bias_, GetChannels(tensors_.bias, 0, 1), stride_);
                }
            }
            ProcessSequence(sequence);
        }
    }

private:
    static constexpr uint32_t TILE_LENGTH = MAX_CONV_TAPS * MAX_CONV_TILE_WIDTH;

    __aicore__ inline MatrixView<T> GetChannels(GM_ADDR tensor, uint64_t firstRow, uint32_t rowCount) const
    {
        return MatrixView<T>(tensor, tiling_.channelCount, rowCount, firstRow).SliceColumns(firstChannel_, stride_);
    }

    __aicore__ inline void ProcessSequence(uint32_t sequence)
    {
        const uint32_t capacity = tiling_.tokenCapacity, tileTokenCount = TILE_LENGTH / stride_;
        const uint64_t firstRow = static_cast<uint64_t>(sequence) * capacity;
        const MatrixView<T> x = GetChannels(tensors_.x, firstRow, capacity),
                            y = GetChannels(tensors_.y, firstRow, capacity);
        const IndexTable slots{tensors_.stateIndices, 0, tiling_.slotCount}, lengths{tensors_.lengths, 0, capacity + 1};
        uint32_t length = 0;
        if (!tiling_.hasStateIndices || slots.GetUncheckedEntry(sequence) >= 0) {
            length = tiling_.hasLengths ? lengths.GetEntry(sequence) : capacity;
            const uint64_t slot = tiling_.hasStateIndices ? slots.GetEntry(sequence) : sequence;
            const MatrixView<T> state = GetChannels(tensors_.state, slot * historyCount_, historyCount_);
            if (tiling_.hasResets && MakeGlobalTensor<uint8_t>(tensors_.resets).GetValue(sequence) != 0) {
                Duplicate(window_, 0.0f, historyCount_ * stride_);
            } else {
                tiles_.LoadFloats(window_, state, stride_);
            }
            for (uint32_t token = 0; token < length; token += tileTokenCount) {
                const uint32_t tokenCount = GetMin(length - token, tileTokenCount);
                ProcessTile(x.SliceRows(token, tokenCount), y.SliceRows(token, tokenCount));
            }
            tiles_.StoreFloats(state, window_, stride_);
        }
        for (uint32_t token = length; token < capacity; token += tileTokenCount) {
            Duplicate(sums_, 0.0f, TILE_LENGTH);
            tiles_.StoreFloats(y.SliceRows(token, tileTokenCount), sums_, stride_);
        }
    }

    __aicore__ inline void ProcessTile(const MatrixView<T> &x, const MatrixView<T> &y)
    {
        const FloatMatrix sums{sums_, x.rowCount, x.columnCount, stride_};
        tiles_.LoadFloats(window_[historyCount_ * stride_], x, stride_);
        for (uint32_t tap = 0; tap < tiling_.tapCount; ++tap) {
            const FloatMatrix tokens{window_[tap * stride_], x.rowCount, x.columnCount, stride_};
            if (tap == 0) {
                ApplyColumnValues<Operation::MULTIPLY>(sums_, tokens, weights_);
            } else {
                ApplyColumnValues<Operation::MULTIPLY_ADD>(sums_, tokens, weights_[tap * stride_]);
            }
        }
        if (tiling_.hasBias) {
            ApplyColumnValues<Operation::ADD>(sums_, sums, bias_);
        }
        if (tiling_.appliesSilu) {
            MultiplyBySigmoid(sums_, sums_, sums_, scratch_, sums.GetExtent());
        }
        tiles_.StoreFloats(y, sums_, stride_);
        // In two copies, because the end of the window may overlap its start.
        const uint32_t historyLength = (historyCount_ - 1) * stride_ + x.columnCount;
        Muls(scratch_, window_[x.rowCount * stride_], 1.0f, historyLength);
        Muls(window_, scratch_, 1.0f, historyLength);
    }

    const CachedCausalConv1dTilingData &tiling_;
    const ConvTensors tensors_;
    const uint32_t stride_, historyCount_;
    uint32_t firstChannel_ = 0;
    VectorTiles tiles_;
    LocalTensor<float> window_, weights_, bias_, sums_, scratch_;
};
} // namespace

extern "C" __global__ __aicore__ void cached_causal_conv1d(GM_ADDR x, GM_ADDR weight, GM_ADDR state, GM_ADDR bias,
                                                           GM_ADDR stateIndices, GM_ADDR lengths, GM_ADDR resets,
                                                           GM_ADDR y, GM_ADDR stateOut, GM_ADDR workspace,
                                                           GM_ADDR tiling)
{
    (void)state; // the same memory as the output
    (void)workspace;
    KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_AIV_ONLY);
    REGISTER_TILING_DEFAULT(CachedCausalConv1dTilingData);
    GET_TILING_DATA(tilingData, tiling);
    TPipe pipe;
    Convolution<DTYPE_X>(pipe, tilingData, {x, weight, stateOut, bias, stateIndices, lengths, resets, y}).Process();
}
