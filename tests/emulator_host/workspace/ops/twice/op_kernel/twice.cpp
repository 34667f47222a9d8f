#include "kernel_operator.h"

extern "C" __global__ __aicore__ void twice(GM_ADDR x, GM_ADDR y, GM_ADDR workspace, GM_ADDR tilingBytes)
{
    GET_TILING_DATA(tiling, tilingBytes);
    AscendC::GlobalTensor<DTYPE_X> in, out;
    in.SetGlobalBuffer((__gm__ DTYPE_X *)x);
    out.SetGlobalBuffer((__gm__ DTYPE_Y *)y);
    for (uint32_t index = 0; index < tiling.size; index++) out.SetValue(index, in.GetValue(index) * tiling.factor);
}
