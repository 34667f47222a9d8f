// `op_const_def.h`: the architectures and dtypes as constants, which a source can name whatever its CANN release.
#pragma once

#include "architecture.h"
#include "standard.h"

namespace Ops::Base {
#define OMNI_CONSTANT(number) constexpr NpuArch DAV_##number = NpuArch::DAV_##number;
OMNI_NPU_ARCHS(OMNI_CONSTANT) OMNI_CONSTANT(RESV)
#undef OMNI_CONSTANT

#define OMNI_CONSTANT(name, number, bits) using ge::DT_##name;
OMNI_DATA_TYPES(OMNI_CONSTANT) OMNI_CONSTANT(MAX, , )
#undef OMNI_CONSTANT
}  // namespace Ops::Base
