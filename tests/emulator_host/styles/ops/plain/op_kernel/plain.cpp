#include "kernel_operator.h"
#include "plain_shared.h"

template <bool NEGATE> __global__ __aicore__ void plain(GM_ADDR x, GM_ADDR y, GM_ADDR workspace, GM_ADDR tilingBytes)
{
    REGISTER_TILING_DEFAULT(PlainTiling);
    GET_TILING_DATA(tiling, tilingBytes);
    AscendC::GlobalTensor<float> in, out;
    in.SetGlobalBuffer((__gm__ float *)x);
    out.SetGlobalBuffer((__gm__ float *)y);
    for (int64_t index = 0; index < tiling.size; index++) out.SetValue(index, in.GetValue(index) * (NEGATE ? -1 : 1));
}
