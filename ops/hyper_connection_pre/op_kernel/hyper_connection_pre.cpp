// Reads each token's streams twice: for their norm, and then for their weighted sum.
#include "hyper_connection_kernel.h"

using namespace AscendC;
using namespace omni;

extern "C" __global__ __aicore__ void hyper_connection_pre(GM_ADDR x, GM_ADDR projection, GM_ADDR scale, GM_ADDR bias,
                                                           GM_ADDR layerInput, GM_ADDR postWeights,
                                                           GM_ADDR residualLogits, GM_ADDR workspace, GM_ADDR tiling)
{
    (void)workspace;
    KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_AIV_ONLY);
    REGISTER_TILING_DEFAULT(HyperConnectionTilingData);
    GET_TILING_DATA(tilingData, tiling);
    TPipe pipe;
    StreamTiles<DTYPE_X> tiles(pipe, tilingData);
    StreamGates<DTYPE_X> gates(pipe, tiles, scale, bias);
    const LocalTensor<float> streams = AllocateScratch(pipe, STREAM_TILE_LENGTH);
    const uint32_t streamCount = tiles.streamCount;
    while (tiles.AdvanceToken()) {
        Duplicate(gates.squares, 0.0f, MAX_STREAMS);
        while (tiles.AdvanceTile()) {
            tiles.LoadTile(streams, x, streamCount);
            tiles.AddDotProducts(gates.squares, streams, streams, STREAM_TILE_WIDTH);
        }
        gates.ComputeLogits(projection);
        Muls(tiles.scratch, gates.sigmoids[MAX_STREAMS], 2.0f, streamCount);
        tiles.StoreCoefficients(postWeights, tiles.scratch, 1);
        tiles.StoreCoefficients(residualLogits, gates.logits[2 * MAX_STREAMS], streamCount);
        while (tiles.AdvanceTile()) {
            tiles.LoadTile(streams, x, streamCount);
            tiles.CombineStreams(tiles.scratch, streams, gates.sigmoids);
            tiles.StoreTile(layerInput, tiles.scratch, 1);
        }
    }
}
