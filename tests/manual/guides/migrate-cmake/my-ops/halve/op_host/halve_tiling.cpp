#include "register/op_impl_registry.h"

static ge::graphStatus ComputeTiling(gert::TilingContext *context) { return context->SetBlockDim(1); }
IMPL_OP_OPTILING(Halve).Tiling(ComputeTiling);
