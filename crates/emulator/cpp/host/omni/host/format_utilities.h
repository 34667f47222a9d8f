// `opdev/format_utils.h`, the one header of the aclnn development interface that tiling code uses.
#pragma once

#include "standard.h"

namespace op {
using ge::Format;
using ge::GetPrimaryFormat;
using ge::GetSubFormat;

inline Format GetPrimaryFormat(Format format) { return Format(ge::GetPrimaryFormat(format)); }
inline Format ToFormat(const std::string &name) { return ge::TypeUtils::SerialStringToFormat(name); }
inline ge::AscendString ToString(Format format) { return ge::GetFormatName(format); }

// Whether `format` is one of the NPU's blocked layouts.
inline bool IsPrivateFormat(Format format) {
    for (Format blocked_format : {ge::FORMAT_NC1HWC0, ge::FORMAT_NC1HWC0_C04, ge::FORMAT_NDC1HWC0, ge::FORMAT_FRACTAL_Z,
                                  ge::FORMAT_FRACTAL_Z_3D, ge::FORMAT_FRACTAL_NZ}) {
        if (format == blocked_format) return true;
    }
    return format >= ge::FORMAT_FRACTAL_NZ_C0_16 && format <= ge::FORMAT_FRACTAL_NZ_C0_8;
}
}  // namespace op
