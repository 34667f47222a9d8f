#include "hyper_connection_kernel.h"

using namespace AscendC;
using namespace omni;

extern "C" __global__ __aicore__ void hyper_connection_post(GM_ADDR x, GM_ADDR layerOutput, GM_ADDR postWeights,
                                                            GM_ADDR residualWeights, GM_ADDR y, GM_ADDR workspace,
                                                            GM_ADDR tiling)
{
    (void)workspace;
    KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_AIV_ONLY);
    REGISTER_TILING_DEFAULT(HyperConnectionTilingData);
    GET_TILING_DATA(tilingData, tiling);
    TPipe pipe;
    StreamTiles<DTYPE_X> tiles(pipe, tilingData);
    const LocalTensor<float> streams = AllocateScratch(pipe, STREAM_TILE_LENGTH);
    const LocalTensor<float> layer = AllocateScratch(pipe, STREAM_TILE_WIDTH);
    const LocalTensor<float> post = AllocateScratch(pipe, MAX_STREAMS);
    const LocalTensor<float> residual = AllocateScratch(pipe, MAX_STREAMS * MAX_STREAMS);
    const uint32_t streamCount = tiles.streamCount;
    while (tiles.AdvanceToken()) {
        tiles.LoadCoefficients(post, postWeights, 1);
        tiles.LoadCoefficients(residual, residualWeights, streamCount);
        while (tiles.AdvanceTile()) {
            tiles.LoadTile(streams, x, streamCount);
            tiles.LoadTile(layer, layerOutput, 1);
            for (uint32_t i = 0; i < streamCount; ++i) {
                const LocalTensor<float> row = tiles.scratch[i * STREAM_TILE_WIDTH];
                tiles.CombineStreams(row, streams, residual, i * MAX_STREAMS);
                Axpy(row, layer, post.GetValue(i), tiles.GetColumnCount());
            }
            tiles.StoreTile(y, tiles.scratch, streamCount);
        }
    }
}
