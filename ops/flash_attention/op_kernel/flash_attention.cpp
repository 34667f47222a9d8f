#include "attention_kernel.h"

extern "C" __global__ __aicore__ void flash_attention(GM_ADDR query, GM_ADDR key, GM_ADDR value, GM_ADDR queryLengths,
                                                      GM_ADDR keyLengths, GM_ADDR blockTable, GM_ADDR queryRope,
                                                      GM_ADDR keyRope, GM_ADDR sinkKey, GM_ADDR sinkValue,
                                                      GM_ADDR sinkKeyRope, GM_ADDR workSplit, GM_ADDR attention,
                                                      GM_ADDR lse, GM_ADDR workspace, GM_ADDR tiling)
{
    KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_MIX_AIC_1_2);
    REGISTER_TILING_DEFAULT(AttentionTilingData);
    GET_TILING_DATA(tilingData, tiling);
    const omni::AttentionLayout layout(tilingData, {queryLengths, keyLengths, blockTable, nullptr, workSplit});
    const omni::AttentionInputs inputs{query, queryRope, {key, keyRope, value}, {sinkKey, sinkKeyRope, sinkValue}};
    omni::RunAttention<DTYPE_QUERY>(layout, inputs, attention, lse, AscendC::GetUserWorkspace(workspace));
}
