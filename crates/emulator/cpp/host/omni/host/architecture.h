// The architectures of CANN's chips.
#pragma once

#include <cstdint>

#define OMNI_NPU_ARCHS(X)                                                                                           \
    X(1001) X(1002) X(1003) X(1004) X(1999) X(2002) X(2003) X(2004) X(2006) X(2102) X(2103) X(2104) X(2201) X(3002) \
    X(3003) X(3004) X(3102) X(3103) X(3113) X(3502) X(3505) X(3510) X(3801) X(5101) X(5102) X(5161) X(5162) X(9201) \
    X(9202) X(9301)

#define OMNI_ENUMERATOR(number) DAV_##number = number,
enum class NpuArch : uint32_t { OMNI_NPU_ARCHS(OMNI_ENUMERATOR) DAV_RESV = 0xFFFF };
#undef OMNI_ENUMERATOR
