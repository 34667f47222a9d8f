#include "kernel_operator.h"

// The guide only builds this kernel. It compiles only with the option from CMake.
static_assert(MAX_LENGTH > 0);

extern "C" __global__ __aicore__ void halve(GM_ADDR x, GM_ADDR y, GM_ADDR workspace, GM_ADDR tiling) {}
