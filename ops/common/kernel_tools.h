// Helpers shared by the operators' kernels.
#ifndef OMNI_KERNEL_TOOLS_H
#define OMNI_KERNEL_TOOLS_H

#include "kernel_operator.h"

namespace omni {
constexpr uint32_t BLOCK_BYTES = 32;
constexpr uint32_t FLOATS_PER_BLOCK = 8;
constexpr uint32_t FLOATS_PER_REPEAT = 64;
constexpr float NEGATIVE_INFINITY = -__builtin_inff();

template <typename Number>
__aicore__ inline Number GetMin(Number a, Number b)
{
    return a < b ? a : b;
}

__aicore__ inline uint32_t DivideUp(uint32_t value, uint32_t divisor)
{
    return (value + divisor - 1) / divisor;
}

__aicore__ inline uint32_t RoundUp(uint32_t value, uint32_t multiple)
{
    return DivideUp(value, multiple) * multiple;
}

// Fails the launch unless `condition` holds. It checks values in device memory, which the tiling function cannot read.
__aicore__ inline void RequireValidInput(bool condition)
{
    if (!condition) {
        AscendC::Trap();
    }
}

template <typename T>
__aicore__ inline AscendC::GlobalTensor<T> MakeGlobalTensor(GM_ADDR address)
{
    AscendC::GlobalTensor<T> tensor;
    tensor.SetGlobalBuffer(reinterpret_cast<__gm__ T *>(address));
    return tensor;
}

// `Cast`, or a copy if both types are float.
template <typename DestinationType, typename SourceType>
__aicore__ inline void ConvertElements(const AscendC::LocalTensor<DestinationType> &destination,
                                       const AscendC::LocalTensor<SourceType> &source, AscendC::RoundMode mode,
                                       uint32_t count)
{
    if constexpr (AscendC::IsSameType<DestinationType, SourceType>::value) {
        AscendC::Muls(destination, source, 1.0f, count);
    } else {
        AscendC::Cast(destination, source, mode, count);
    }
}

// A buffer that lives as long as the pipe.
template <typename T = float>
class ScratchBuffer {
public:
    __aicore__ inline AscendC::LocalTensor<T> Init(AscendC::TPipe &pipe, uint32_t elementCount)
    {
        pipe.InitBuffer(buffer_, elementCount * sizeof(T));
        return buffer_.template Get<T>();
    }

private:
    AscendC::TBuf<AscendC::TPosition::VECCALC> buffer_;
};

template <typename T = float>
__aicore__ inline AscendC::LocalTensor<T> AllocateScratch(AscendC::TPipe &pipe, uint32_t elementCount)
{
    return ScratchBuffer<T>().Init(pipe, elementCount);
}
} // namespace omni

#endif
