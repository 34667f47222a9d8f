#include "rotary_kernel.h"

extern "C" __global__ __aicore__ void rotary_embedding_qk_grad(
    GM_ADDR q, GM_ADDR k, GM_ADDR cos, GM_ADDR sin, GM_ADDR qOut, GM_ADDR kOut, GM_ADDR workspace, GM_ADDR tiling)
{
    (void)workspace;
    GET_TILING_DATA(tilingData, tiling);
    AscendC::TPipe pipe;
    omni::Rotary<DTYPE_COS, true> rotary(pipe, tilingData.width, tilingData.interleaved != 0);
    rotary.Process(tilingData, q, k, cos, sin, qOut, kOut);
}
