#include "kernel_operator.h"

extern "C" __global__ __aicore__ void nested(GM_ADDR x, GM_ADDR y, GM_ADDR workspace, GM_ADDR tilingBytes)
{
    if (TILING_KEY_IS(7)) {
        GET_TILING_DATA_WITH_STRUCT(NestedTiling, tiling, tilingBytes);
        AscendC::GlobalTensor<float> in, out;
        in.SetGlobalBuffer((__gm__ float *)x);
        out.SetGlobalBuffer((__gm__ float *)y);
        for (uint32_t index = 0; index < tiling.size; index++) out.SetValue(index, in.GetValue(index) * tiling.sign);
    }
}
