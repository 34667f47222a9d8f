#include "kernel_operator.h"
#include "kernel_operator_list_tensor_intf.h"

using namespace AscendC;

template <class T> __aicore__ GlobalTensor<T> MakeGlobalTensor(GM_ADDR address)
{
    GlobalTensor<T> tensor;
    tensor.SetGlobalBuffer((__gm__ T *)address);
    return tensor;
}

extern "C" __global__ __aicore__ void echo(GM_ADDR items, GM_ADDR bias, GM_ADDR lengths, GM_ADDR state, GM_ADDR report,
                                           GM_ADDR stateRef, GM_ADDR workspace, GM_ADDR tilingBytes)
{
    GET_TILING_DATA(tiling, tilingBytes);
    if (TILING_KEY_IS(2)) {
        *(volatile __gm__ int *)8 = 1;
    } else if (TILING_KEY_IS(3)) {
        for (volatile int spin = 1; spin;) {}
    } else if (TILING_KEY_IS(4)) {
        MakeGlobalTensor<float>(workspace).SetValue(17, 1);
    } else if (TILING_KEY_IS(1)) {
        int valueCount = 0;
        const auto appendValue = [&](float value) { MakeGlobalTensor<float>(report).SetValue(valueCount++, value); };
        for (int index = 0; index < tiling.valueCount; index++) appendValue(tiling.values[index]);
        appendValue(tiling.inner.flag);
        appendValue(tiling.inner.count);
        appendValue(bias == nullptr ? -1 : MakeGlobalTensor<float>(bias).GetValue(0));
        appendValue(MakeGlobalTensor<int64_t>(lengths).GetValue(0));
        ListTensorDesc list((__gm__ void *)items);
        for (int index = 0; index < tiling.items; index++) {
            appendValue(MakeGlobalTensor<float>((GM_ADDR)list.GetDataPtr<float>(index)).GetValue(1));
        }
        for (int index = 0; index < tiling.stateSize; index++) {
            MakeGlobalTensor<float>(stateRef).SetValue(
                index, MakeGlobalTensor<float>(state).GetValue(index) + 100 * (index + 1));
        }
    }
}
