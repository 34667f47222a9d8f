// The results of an AI CPU kernel.
#pragma once

#include <cstdint>

namespace aicpu {
using KernelStatus = uint32_t;
constexpr uint32_t KERNEL_STATUS_OK = 0, KERNEL_STATUS_PARAM_INVALID = 1, KERNEL_STATUS_INNER_ERROR = 2;
constexpr uint32_t KERNEL_STATUS_TIMEOUT = 3, KERNEL_STATUS_PROTOBUF_ERROR = 4, KERNEL_STATUS_SHARDER_ERROR = 5;
constexpr uint32_t KERNEL_STATUS_END_OF_SEQUENCE = 201;
}  // namespace aicpu
