// Moves rows between global memory, where they are of type T, and a core's buffer, where they are floats.
#ifndef OMNI_FLOAT_ROWS_H
#define OMNI_FLOAT_ROWS_H

#include "kernel_tools.h"

namespace omni {
template <typename T>
class FloatRows {
public:
    // Elements from one row to the next on the chip, where each row starts a block of 32 bytes.
    __aicore__ static inline uint32_t GetRowStride(uint32_t columnCount)
    {
        constexpr uint32_t BLOCK_LENGTH = 32 / sizeof(T);
        return (columnCount + BLOCK_LENGTH - 1) / BLOCK_LENGTH * BLOCK_LENGTH;
    }

    // Takes the maximum element counts of a load and of a store. Both are double-buffered.
    __aicore__ inline void Init(AscendC::TPipe &pipe, uint32_t maxLoadCount, uint32_t maxStoreCount)
    {
        pipe.InitBuffer(inQueue_, 2, maxLoadCount * sizeof(T));
        pipe.InitBuffer(outQueue_, 2, maxStoreCount * sizeof(T));
    }

    // `gap` is the number of elements between two rows in global memory.
    __aicore__ inline void LoadRows(const AscendC::LocalTensor<float> &destination,
                                    const AscendC::GlobalTensor<T> &source, uint32_t rowCount, uint32_t columnCount,
                                    uint32_t gap = 0)
    {
        AscendC::LocalTensor<T> input = inQueue_.AllocTensor<T>();
        AscendC::DataCopyPad(input, source, MakeCopyParams(rowCount, columnCount, gap),
                             AscendC::DataCopyPadExtParams<T>{false, 0, 0, 0});
        inQueue_.EnQue(input);
        input = inQueue_.DeQue<T>();
        ConvertElements(destination, input, AscendC::RoundMode::CAST_NONE,
                        (rowCount - 1) * GetRowStride(columnCount) + columnCount);
        inQueue_.FreeTensor(input);
    }

    __aicore__ inline void StoreRows(const AscendC::GlobalTensor<T> &destination,
                                     const AscendC::LocalTensor<float> &source, uint32_t rowCount, uint32_t columnCount)
    {
        AscendC::LocalTensor<T> output = outQueue_.AllocTensor<T>();
        ConvertElements(output, source, AscendC::RoundMode::CAST_RINT,
                        (rowCount - 1) * GetRowStride(columnCount) + columnCount);
        outQueue_.EnQue(output);
        output = outQueue_.DeQue<T>();
        AscendC::DataCopyPad(destination, output, MakeCopyParams(rowCount, columnCount, 0));
        outQueue_.FreeTensor(output);
    }

private:
    __aicore__ static inline AscendC::DataCopyExtParams MakeCopyParams(uint32_t rowCount, uint32_t columnCount,
                                                                       uint32_t gap)
    {
        constexpr uint32_t ELEMENT_BYTES = sizeof(T);
        return {static_cast<uint16_t>(rowCount), columnCount * ELEMENT_BYTES, gap * ELEMENT_BYTES, 0, 0};
    }

    AscendC::TQue<AscendC::QuePosition::VECIN, 1> inQueue_;
    AscendC::TQue<AscendC::QuePosition::VECOUT, 1> outQueue_;
};
} // namespace omni

#endif
