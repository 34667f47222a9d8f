// `aclnn_util.h`.
#pragma once

#define ACLNN_API __attribute__((visibility("default")))
