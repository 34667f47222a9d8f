#include "hyper_connection_kernel.h"

using namespace AscendC;
using namespace omni;

extern "C" __global__ __aicore__ void hyper_connection_post_grad(GM_ADDR gradY, GM_ADDR x, GM_ADDR layerOutput,
                                                                 GM_ADDR postWeights, GM_ADDR residualWeights,
                                                                 GM_ADDR gradX, GM_ADDR gradLayerOutput,
                                                                 GM_ADDR gradPostWeights, GM_ADDR gradResidualWeights,
                                                                 GM_ADDR workspace, GM_ADDR tiling)
{
    (void)workspace;
    KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_AIV_ONLY);
    REGISTER_TILING_DEFAULT(HyperConnectionTilingData);
    GET_TILING_DATA(tilingData, tiling);
    TPipe pipe;
    StreamTiles<DTYPE_X> tiles(pipe, tilingData);
    const LocalTensor<float> gradient = AllocateScratch(pipe, STREAM_TILE_LENGTH);
    const LocalTensor<float> streams = AllocateScratch(pipe, STREAM_TILE_LENGTH);
    const LocalTensor<float> layer = AllocateScratch(pipe, STREAM_TILE_WIDTH);
    const LocalTensor<float> post = AllocateScratch(pipe, MAX_STREAMS), gradPost = AllocateScratch(pipe, MAX_STREAMS);
    const LocalTensor<float> residual = AllocateScratch(pipe, MAX_STREAMS * MAX_STREAMS);
    const LocalTensor<float> gradResidual = AllocateScratch(pipe, MAX_STREAMS * MAX_STREAMS);
    const uint32_t streamCount = tiles.streamCount;
    while (tiles.AdvanceToken()) {
        tiles.LoadCoefficients(post, postWeights, 1);
        tiles.LoadCoefficients(residual, residualWeights, streamCount);
        Duplicate(gradPost, 0.0f, MAX_STREAMS);
        Duplicate(gradResidual, 0.0f, MAX_STREAMS * MAX_STREAMS);
        while (tiles.AdvanceTile()) {
            tiles.LoadTile(gradient, gradY, streamCount);
            tiles.LoadTile(streams, x, streamCount);
            tiles.LoadTile(layer, layerOutput, 1);
            tiles.AddDotProducts(gradPost, gradient, layer);
            for (uint32_t i = 0; i < streamCount; ++i) {
                tiles.AddDotProducts(gradResidual[i * MAX_STREAMS], streams, gradient[i * STREAM_TILE_WIDTH]);
            }
            // By the columns of the residual weights.
            for (uint32_t j = 0; j < streamCount; ++j) {
                tiles.CombineStreams(streams[j * STREAM_TILE_WIDTH], gradient, residual, j, MAX_STREAMS);
            }
            tiles.StoreTile(gradX, streams, streamCount);
            tiles.CombineStreams(layer, gradient, post);
            tiles.StoreTile(gradLayerOutput, layer, 1);
        }
        tiles.StoreCoefficients(gradPostWeights, gradPost, 1);
        tiles.StoreCoefficients(gradResidualWeights, gradResidual, streamCount);
    }
}
