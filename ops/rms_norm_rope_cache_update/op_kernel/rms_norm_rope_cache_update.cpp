// Each core processes a contiguous range of tokens, and writes each result directly to the token's slot.
#include "rms_norm_rope_cache_update_tiling_data.h"
#include "rotary_kernel.h"
#include "row_math.h"
#include "vector_tiles.h"

using namespace AscendC;
using namespace omni;

namespace {
template <typename T>
class HeadNorm {
public:
    __aicore__ inline HeadNorm(TPipe &pipe, const RmsNormRopeCacheUpdateTilingData &tiling, GM_ADDR gamma)
        : tiling_(tiling), stride_(GetTileStride(tiling.width))
    {
        tiles_.Init(pipe, TILE_LENGTH * sizeof(T), TILE_LENGTH * sizeof(T));
        math_.Init(pipe, MAX_ROWS);
        x_ = AllocateScratch(pipe, TILE_LENGTH);
        squares_ = AllocateScratch(pipe, TILE_LENGTH);
        norms_ = AllocateScratch(pipe, MAX_ROWS);
        gamma_ = AllocateScratch(pipe, stride_);
        tiles_.LoadFloats(gamma_, MatrixView<T>(gamma, tiling.width, 1), stride_);
    }

    __aicore__ inline void NormalizeRows(const MatrixView<T> &destination, const MatrixView<T> &source)
    {
        const uint32_t tileRowCount = GetMin(TILE_LENGTH / stride_, MAX_ROWS);
        for (uint32_t row = 0; row < source.rowCount; row += tileRowCount) {
            const FloatMatrix x{x_, GetMin(source.rowCount - row, tileRowCount), tiling_.width, stride_};
            tiles_.LoadFloats(x_, source.SliceRows(row, x.rowCount), stride_);
            Mul(squares_, x_, x_, x.GetExtent());
            math_.ReduceRows<Operation::ADD>(norms_, {squares_, x.rowCount, x.columnCount, stride_});
            Muls(norms_, norms_, tiling_.inverseWidth, x.rowCount);
            Adds(norms_, norms_, tiling_.epsilon, x.rowCount);
            Sqrt(norms_, norms_, x.rowCount);
            math_.ApplyRowValues<Operation::DIVIDE>(x, norms_);
            ApplyColumnValues<Operation::MULTIPLY>(x_, x, gamma_);
            tiles_.StoreFloats(destination.SliceRows(row, x.rowCount), x_, stride_);
        }
    }

private:
    static constexpr uint32_t TILE_LENGTH = 4096;
    static constexpr uint32_t MAX_ROWS = 64;

    const RmsNormRopeCacheUpdateTilingData &tiling_;
    const uint32_t stride_;
    VectorTiles tiles_;
    RowMath math_;
    LocalTensor<float> x_, squares_, norms_, gamma_;
};
} // namespace

extern "C" __global__ __aicore__ void rms_norm_rope_cache_update(GM_ADDR kv, GM_ADDR gamma, GM_ADDR cos, GM_ADDR sin,
                                                                 GM_ADDR slots, GM_ADDR keyCache, GM_ADDR ropeCache,
                                                                 GM_ADDR keyCacheOut, GM_ADDR ropeCacheOut,
                                                                 GM_ADDR workspace, GM_ADDR tiling)
{
    (void)keyCache; // the caches are the same memory as the outputs
    (void)ropeCache;
    (void)workspace;
    KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_AIV_ONLY);
    REGISTER_TILING_DEFAULT(RmsNormRopeCacheUpdateTilingData);
    GET_TILING_DATA(tilingData, tiling);
    using T = DTYPE_KV;
    const uint32_t headCount = tilingData.headCount, width = tilingData.width, ropeWidth = tilingData.ropeWidth;
    TPipe pipe;
    HeadNorm<T> norm(pipe, tilingData, gamma);
    Rotary<T, false> rotary(pipe, ropeWidth, tilingData.isInterleaved);
    const IndexTable slotTable{slots, 0, tilingData.slotCount};
    const uint64_t tokenCount = tilingData.tokenCount;
    for (uint64_t token = tokenCount * GetBlockIdx() / GetBlockNum();
         token < tokenCount * (GetBlockIdx() + 1) / GetBlockNum(); ++token) {
        if (slotTable.GetUncheckedEntry(token) < 0) {
            continue;
        }
        const uint64_t cacheRow = static_cast<uint64_t>(slotTable.GetEntry(token)) * headCount;
        const MatrixView<T> heads(kv, width + ropeWidth, headCount, token * headCount);
        norm.NormalizeRows(MatrixView<T>(keyCacheOut, width, headCount, cacheRow), heads.SliceColumns(0, width));
        rotary.LoadAngles(MakeGlobalTensor<T>(cos)[token * ropeWidth], MakeGlobalTensor<T>(sin)[token * ropeWidth]);
        rotary.RotateHeads(MakeGlobalTensor<T>(ropeCacheOut)[cacheRow * ropeWidth],
                           heads.GetRunStart(heads.GetRun(0))[width], headCount, width);
    }
}
