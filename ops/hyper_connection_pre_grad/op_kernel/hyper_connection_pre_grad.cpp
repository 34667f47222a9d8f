// Each core sums the gradients of `scale` and `bias` over its tokens. The first core then adds those sums in the order
// of the cores, so the result is deterministic.
#include "hyper_connection_kernel.h"

using namespace AscendC;
using namespace omni;

namespace {
struct PreGradientTensors {
    GM_ADDR gradLayerInput;
    GM_ADDR gradPostWeights;
    GM_ADDR gradResidualLogits;
    GM_ADDR x;
    GM_ADDR projection;
    GM_ADDR gradX;
    GM_ADDR gradProjection;
};

template <typename T>
class PreGradient {
public:
    __aicore__ inline PreGradient(TPipe &pipe, const HyperConnectionTilingData &tiling, GM_ADDR scale, GM_ADDR bias)
        : tiles_(pipe, tiling), gates_(pipe, tiles_, scale, bias), streamCount_(tiling.streamCount)
    {
        streams_ = AllocateScratch(pipe, STREAM_TILE_LENGTH);
        gradLayerInput_ = AllocateScratch(pipe, STREAM_TILE_WIDTH);
        gradLogits_ = AllocateScratch(pipe, MAX_LOGITS);
        rowSums_ = AllocateScratch(pipe, 2 * MAX_STREAMS);
        parameterSums_ = AllocateScratch(pipe, PARAMETER_SUM_LENGTH);
        Duplicate(parameterSums_, 0.0f, PARAMETER_SUM_LENGTH);
    }

    __aicore__ inline void ProcessTokens(const PreGradientTensors &tensors)
    {
        while (tiles_.AdvanceToken()) {
            Duplicate(gates_.squares, 0.0f, MAX_STREAMS);
            Duplicate(gradLogits_, 0.0f, MAX_LOGITS);
            while (tiles_.AdvanceTile()) {
                tiles_.LoadTile(streams_, tensors.x, streamCount_);
                tiles_.LoadTile(gradLayerInput_, tensors.gradLayerInput, 1);
                tiles_.AddDotProducts(gates_.squares, streams_, streams_, STREAM_TILE_WIDTH);
                tiles_.AddDotProducts(gradLogits_, streams_, gradLayerInput_);
            }
            gates_.ComputeLogits(tensors.projection);
            const float normFactor = ProcessLogits(tensors);
            while (tiles_.AdvanceTile()) {
                tiles_.LoadTile(streams_, tensors.x, streamCount_);
                tiles_.LoadTile(gradLayerInput_, tensors.gradLayerInput, 1);
                for (uint32_t i = 0; i < streamCount_; ++i) {
                    const LocalTensor<float> stream = streams_[i * STREAM_TILE_WIDTH];
                    Muls(stream, stream, normFactor, tiles_.GetColumnCount());
                    Axpy(stream, gradLayerInput_, gates_.sigmoids.GetValue(i), tiles_.GetColumnCount());
                }
                tiles_.StoreTile(tensors.gradX, streams_, streamCount_);
            }
        }
    }

    __aicore__ inline void StoreParameterGradients(GM_ADDR gradScale, GM_ADDR gradBias, GM_ADDR workspace)
    {
        constexpr uint32_t TILE_CORES = STREAM_TILE_LENGTH * sizeof(T) / sizeof(float) / PARAMETER_SUM_LENGTH;
        const MatrixView<float> coreSums(workspace, PARAMETER_SUM_LENGTH, GetBlockNum());
        tiles_.copies.StoreFloats(coreSums.SliceRows(GetBlockIdx(), 1), parameterSums_, PARAMETER_SUM_LENGTH);
        SyncAll();
        if (GetBlockIdx() != 0) {
            return;
        }
        for (uint32_t core = 1; core < coreSums.rowCount; core += TILE_CORES) {
            const MatrixView<float> rows = coreSums.SliceRows(core, TILE_CORES);
            LocalTensor<float> tile = tiles_.copies.LoadTile(rows, PARAMETER_SUM_LENGTH);
            AddColumnSums(parameterSums_, {tile, rows.rowCount, PARAMETER_SUM_LENGTH, PARAMETER_SUM_LENGTH});
            tiles_.copies.FreeTile(tile);
        }
        tiles_.copies.StoreFloats(MatrixView<float>(gradBias, streamCount_, gates_.rowCount), parameterSums_,
                                  MAX_STREAMS);
        // All rows of the residual logits share the last scale.
        SumRows(parameterSums_[MAX_LOGITS]);
        float residualSum = 0;
        for (uint32_t row = 2; row < gates_.rowCount; ++row) {
            residualSum += rowSums_.GetValue(row);
        }
        rowSums_.SetValue(2, residualSum);
        tiles_.copies.StoreFloats(MatrixView<float>(gradScale, 3, 1), rowSums_, MAX_STREAMS);
    }

private:
    // For each logit the gradient of its bias, and then for each its part of the gradient of its scale.
    static constexpr uint32_t PARAMETER_SUM_LENGTH = 2 * MAX_LOGITS;

    __aicore__ inline void SumRows(const LocalTensor<float> &blocks)
    {
        WholeReduceSum(rowSums_, blocks, streamCount_, gates_.rowCount, 1, 1, 1);
    }

    // The first row of `gradLogits_` must hold the gradient of the input weights.
    // Returns the factor with which `x` enters its own gradient through the norm.
    __aicore__ inline float ProcessLogits(const PreGradientTensors &tensors)
    {
        constexpr uint32_t GATE_LENGTH = StreamGates<T>::GATE_LENGTH;
        const LocalTensor<float> &scratch = tiles_.scratch;
        tiles_.LoadCoefficients(gradLogits_[MAX_STREAMS], tensors.gradPostWeights, 1);
        tiles_.LoadCoefficients(gradLogits_[GATE_LENGTH], tensors.gradResidualLogits, streamCount_);
        Muls(gradLogits_[MAX_STREAMS], gradLogits_[MAX_STREAMS], 2.0f, MAX_STREAMS);
        // The derivative of sigmoid(z) is sigmoid(z) * sigmoid(-z).
        Mul(gradLogits_, gradLogits_, gates_.sigmoids, GATE_LENGTH);
        Muls(scratch, gates_.logits, -1.0f, GATE_LENGTH);
        MultiplyBySigmoid(gradLogits_, gradLogits_, scratch, scratch, GATE_LENGTH);
        Add(parameterSums_, parameterSums_, gradLogits_, gates_.length);
        MulAddDst(parameterSums_[MAX_LOGITS], gradLogits_, gates_.normalized, gates_.length);

        Mul(gradLogits_, gradLogits_, gates_.scales, gates_.length);
        Muls(scratch, gradLogits_, gates_.rstd, gates_.length);
        tiles_.StoreCoefficients(tensors.gradProjection, scratch, gates_.rowCount);
        Mul(scratch, gradLogits_, gates_.normalized, gates_.length);
        SumRows(scratch);
        return -tiles_.ComputeSum(rowSums_, gates_.rowCount) * gates_.rstd * gates_.rstd * tiles_.tiling.inverseLength;
    }

    StreamTiles<T> tiles_;
    StreamGates<T> gates_;
    const uint32_t streamCount_;
    LocalTensor<float> streams_, gradLayerInput_, gradLogits_, rowSums_, parameterSums_;
};
} // namespace

extern "C" __global__ __aicore__ void hyper_connection_pre_grad(GM_ADDR gradLayerInput, GM_ADDR gradPostWeights,
                                                                GM_ADDR gradResidualLogits, GM_ADDR x,
                                                                GM_ADDR projection, GM_ADDR scale, GM_ADDR bias,
                                                                GM_ADDR gradX, GM_ADDR gradProjection,
                                                                GM_ADDR gradScale, GM_ADDR gradBias, GM_ADDR workspace,
                                                                GM_ADDR tiling)
{
    // Only vector cores, with the hardware's barrier for `SyncAll`.
    KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_MIX_AIV_1_0);
    REGISTER_TILING_DEFAULT(HyperConnectionTilingData);
    GET_TILING_DATA(tilingData, tiling);
    TPipe pipe;
    PreGradient<DTYPE_X> gradient(pipe, tilingData, scale, bias);
    gradient.ProcessTokens({gradLayerInput, gradPostWeights, gradResidualLogits, x, projection, gradX, gradProjection});
    gradient.StoreParameterGradients(gradScale, gradBias, GetUserWorkspace(workspace));
}
