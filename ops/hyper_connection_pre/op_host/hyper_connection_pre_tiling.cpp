#include "hyper_connection_tiling.h"

namespace optiling {
static ge::graphStatus ComputeTiling(gert::TilingContext *context)
{
    omni::HyperConnectionTiler tiler(context, 0);
    tiler.RequireParameterShapes(tiler.GetInput(1, "projection"), tiler.GetInput(2, "scale"),
                                 tiler.GetInput(3, "bias"));
    tiler.RequireMixingShapes(tiler.GetOutput(0, "layer_input"), tiler.GetOutput(1, "post_weights"),
                              tiler.GetOutput(2, "residual_logits"));
    tiler.tiling.epsilon = tiler.GetAttribute<float>(0);
    return tiler.Finish();
}

IMPL_OP_OPTILING(HyperConnectionPre)
    .Tiling(ComputeTiling)
    .TilingParse<omni::NoCompileInfo>(omni::SkipCompileInfoParsing);
} // namespace optiling
