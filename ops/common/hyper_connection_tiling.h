// Checks the shapes of the hyper-connection operators, which all follow from that of `x`.
#ifndef OMNI_HYPER_CONNECTION_TILING_H
#define OMNI_HYPER_CONNECTION_TILING_H

#include "hyper_connection_tiling_data.h"
#include "tiling_checks.h"

namespace omni {
class HyperConnectionTiler : public CallChecker {
public:
    HyperConnectionTilingData tiling{};

    HyperConnectionTiler(gert::TilingContext *context, size_t indexOfX) : CallChecker(context)
    {
        const TensorArgument x = GetInput(indexOfX, "x");
        tokenShape_ = x.GetLeadingShape(2);
        tiling.streamCount = ReadDim(x, -2, "the number of streams of x", 1, MAX_STREAMS);
        tiling.width = ReadDim(x, -1, "the last dimension of x", 1, 1 << 24);
        tiling.tokenCount = x.GetShape().GetShapeSize() / (tiling.streamCount * tiling.width);
        tiling.inverseLength = 1.0f / (tiling.streamCount * tiling.width);
    }

    // `dims` follow the token dimensions of `x`.
    void RequireTokenShape(const TensorArgument &tensor, std::initializer_list<int64_t> dims)
    {
        RequireShape(tensor, dims, tokenShape_);
    }

    // The shapes of the pre step's projection, scale and bias, or of their gradients.
    void RequireParameterShapes(const TensorArgument &projection, const TensorArgument &scale,
                                const TensorArgument &bias)
    {
        RequireTokenShape(projection, {tiling.streamCount + 2, tiling.streamCount});
        RequireShape(scale, {3});
        RequireShape(bias, {tiling.streamCount + 2, tiling.streamCount});
    }

    // The shapes of the tensors that pass between the pre and post steps, or of their gradients.
    void RequireMixingShapes(const TensorArgument &layerValues, const TensorArgument &postWeights,
                             const TensorArgument &residualMatrix)
    {
        RequireTokenShape(layerValues, {tiling.width});
        RequireTokenShape(postWeights, {tiling.streamCount});
        RequireTokenShape(residualMatrix, {tiling.streamCount, tiling.streamCount});
    }

    void RequireStreamShape(const TensorArgument &tensor)
    {
        RequireTokenShape(tensor, {tiling.streamCount, tiling.width});
    }

    ge::graphStatus Finish(size_t workspaceBytesPerCore = 0)
    {
        const int64_t blockCount = GetBlockCount(context_, CoreKind::VECTOR, tiling.tokenCount);
        return HasFailed() ? ge::GRAPH_FAILED
                           : SaveTiling(context_, tiling, blockCount, blockCount * workspaceBytesPerCore);
    }

private:
    gert::Shape tokenShape_;
};
} // namespace omni

#endif
