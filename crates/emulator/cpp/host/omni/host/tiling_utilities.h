// `tiling_base_util.h`.
#pragma once

#include "constants.h"
#include "platform.h"
#include "registry.h"

namespace Ops::Base {
inline const gert::Shape &EnsureNotScalar(const gert::Shape &shape) {
    static const gert::Shape unit_shape{1};
    return shape.IsScalar() ? unit_shape : shape;
}

// Whether the chip computes in vector registers.
inline bool IsRegbaseSocVersion(const gert::TilingContext *context) {
    return context->GetPlatformInfo()->device.aicore == 310;
}
inline bool IsRegbaseSocVersion(const gert::TilingParseContext *context) {
    return context->GetPlatformInfo()->device.aicore == 310;
}
}  // namespace Ops::Base
