#include "hyper_connection_tiling.h"

namespace optiling {
static ge::graphStatus ComputeTiling(gert::TilingContext *context)
{
    omni::HyperConnectionTiler tiler(context, 1);
    tiler.RequireStreamShape(tiler.GetInput(0, "grad_y"));
    tiler.RequireMixingShapes(tiler.GetInput(2, "layer_output"), tiler.GetInput(3, "post_weights"),
                              tiler.GetInput(4, "residual_weights"));
    tiler.RequireStreamShape(tiler.GetOutput(0, "grad_x"));
    tiler.RequireMixingShapes(tiler.GetOutput(1, "grad_layer_output"), tiler.GetOutput(2, "grad_post_weights"),
                              tiler.GetOutput(3, "grad_residual_weights"));
    return tiler.Finish();
}

IMPL_OP_OPTILING(HyperConnectionPostGrad)
    .Tiling(ComputeTiling)
    .TilingParse<omni::NoCompileInfo>(omni::SkipCompileInfoParsing);
} // namespace optiling
