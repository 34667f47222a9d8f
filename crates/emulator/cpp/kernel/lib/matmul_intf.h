// The Matmul library, which vector kernels often include too.
#pragma once

#include "../kernel_operator.h"
#include "../omni/matmul.h"
