#include "hyper_connection_tiling.h"

namespace optiling {
static ge::graphStatus ComputeTiling(gert::TilingContext *context)
{
    omni::HyperConnectionTiler tiler(context, 3);
    tiler.RequireMixingShapes(tiler.GetInput(0, "grad_layer_input"), tiler.GetInput(1, "grad_post_weights"),
                              tiler.GetInput(2, "grad_residual_logits"));
    tiler.RequireParameterShapes(tiler.GetInput(4, "projection"), tiler.GetInput(5, "scale"),
                                 tiler.GetInput(6, "bias"));
    tiler.RequireStreamShape(tiler.GetOutput(0, "grad_x"));
    tiler.RequireParameterShapes(tiler.GetOutput(1, "grad_projection"), tiler.GetOutput(2, "grad_scale"),
                                 tiler.GetOutput(3, "grad_bias"));
    tiler.tiling.epsilon = tiler.GetAttribute<float>(0);
    omni::RequireConcurrentBlocks(context);
    return tiler.Finish(2 * MAX_LOGITS * sizeof(float));
}

IMPL_OP_OPTILING(HyperConnectionPreGrad)
    .Tiling(ComputeTiling)
    .TilingParse<omni::NoCompileInfo>(omni::SkipCompileInfoParsing);
} // namespace optiling
