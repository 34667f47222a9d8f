#include "hyper_connection_tiling.h"

namespace optiling {
static ge::graphStatus ComputeTiling(gert::TilingContext *context)
{
    omni::HyperConnectionTiler tiler(context, 0);
    tiler.RequireMixingShapes(tiler.GetInput(1, "layer_output"), tiler.GetInput(2, "post_weights"),
                              tiler.GetInput(3, "residual_weights"));
    tiler.RequireStreamShape(tiler.GetOutput(0, "y"));
    return tiler.Finish();
}

IMPL_OP_OPTILING(HyperConnectionPost)
    .Tiling(ComputeTiling)
    .TilingParse<omni::NoCompileInfo>(omni::SkipCompileInfoParsing);
} // namespace optiling
