// Packs the list's tensors into the workspace, and gathers that from all ranks with one collective.
#include "batched_all_gather_tiling_data.h"
#include "float_rows.h"
#include "kernel_operator_list_tensor_intf.h"
#include "lib/hccl/hccl.h"

using namespace AscendC;

namespace {
constexpr uint64_t TILE_BYTES = 32768;
// Cores divide the packed row at multiples of this.
constexpr uint64_t ALIGNMENT_BYTES = 512;

// Copies this core's share of the packed row from the tensors that it overlaps.
__aicore__ inline void PackTensors(GM_ADDR list, GM_ADDR row, const BatchedAllGatherTilingData &tilingData)
{
    TPipe pipe;
    TQueBind<TPosition::VECIN, TPosition::VECOUT, 1> queue;
    pipe.InitBuffer(queue, 2, TILE_BYTES);
    ListTensorDesc tensors(reinterpret_cast<__gm__ void *>(list));
    const uint64_t unitCount = (tilingData.offsets[tilingData.tensorCount] + ALIGNMENT_BYTES - 1) / ALIGNMENT_BYTES;
    const uint64_t coreIndex = GetBlockIdx(), coreCount = GetBlockNum();
    const uint64_t shareEnd = unitCount * (coreIndex + 1) / coreCount * ALIGNMENT_BYTES;
    uint64_t offset = unitCount * coreIndex / coreCount * ALIGNMENT_BYTES;
    for (uint32_t index = 0; index < tilingData.tensorCount; ++index) {
        const uint64_t end = omni::GetMin(shareEnd, tilingData.offsets[index + 1]);
        while (offset < end) {
            const GlobalTensor<uint8_t> source = omni::MakeGlobalTensor<uint8_t>(tensors.GetDataPtr<uint8_t>(index));
            const DataCopyExtParams copyParams{1, static_cast<uint32_t>(omni::GetMin(end - offset, TILE_BYTES)), 0, 0, 0};
            LocalTensor<uint8_t> tile = queue.AllocTensor<uint8_t>();
            DataCopyPad(tile, source[offset - tilingData.offsets[index]], copyParams,
                        DataCopyPadExtParams<uint8_t>{false, 0, 0, 0});
            queue.EnQue(tile);
            tile = queue.DeQue<uint8_t>();
            DataCopyPad(omni::MakeGlobalTensor<uint8_t>(row)[offset], tile, copyParams);
            queue.FreeTensor(tile);
            offset += copyParams.blockLen;
        }
    }
}
} // namespace

extern "C" __global__ __aicore__ void batched_all_gather(GM_ADDR x, GM_ADDR y, GM_ADDR workspace, GM_ADDR tiling)
{
    KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_MIX_AIV_1_0);
    REGISTER_TILING_DEFAULT(BatchedAllGatherTilingData);
    GET_TILING_DATA_WITH_STRUCT(BatchedAllGatherTilingData, tilingData, tiling);
    GM_ADDR row = GetUserWorkspace(workspace);
    PackTensors(x, row, tilingData);
    SyncAll<true>();

    // CANN 8.1 has only these forms of the two calls, which take the tiling data in global memory.
    Hccl<HCCL_SERVER_TYPE_AICPU> hccl;
    hccl.Init(GetHcclContext<HCCL_GROUP_ID_0>(), tiling);
    hccl.SetCcTiling(tiling + sizeof(Mc2InitTiling));
    // Every dtype has a whole number of 16-bit words.
    const uint64_t wordCount = tilingData.offsets[tilingData.tensorCount] / sizeof(uint16_t);
    hccl.Wait(hccl.AllGather<true>(row, y, wordCount, HCCL_DATA_TYPE_FP16, 0));
    // No core may still be waiting when core 0 releases the server.
    SyncAll<true>();
    hccl.Finalize();
}
