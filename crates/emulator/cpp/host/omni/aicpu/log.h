// The logging and checking macros of AI CPU kernels. Errors become the text of `aclGetRecentErrMsg`.
#pragma once

#include <cstdint>

namespace omni {
void WriteLog(int level, const char *format, ...);
}

#define OMNI_KERNEL_LOG(level, format, ...) ::omni::WriteLog(level, "%s:%d: " format, __FILE__, __LINE__, ##__VA_ARGS__)
#define KERNEL_LOG_DEBUG(...) OMNI_KERNEL_LOG(0, __VA_ARGS__)
#define KERNEL_LOG_INFO(...) OMNI_KERNEL_LOG(1, __VA_ARGS__)
#define KERNEL_LOG_EVENT(...) OMNI_KERNEL_LOG(1, __VA_ARGS__)
#define KERNEL_LOG_WARN(...) OMNI_KERNEL_LOG(2, __VA_ARGS__)
#define KERNEL_LOG_ERROR(...) OMNI_KERNEL_LOG(3, __VA_ARGS__)
#define CUST_KERNEL_LOG_DEBUG(context, ...) KERNEL_LOG_DEBUG(__VA_ARGS__)
#define CUST_KERNEL_LOG_INFO(context, ...) KERNEL_LOG_INFO(__VA_ARGS__)
#define CUST_KERNEL_LOG_WARNING(context, ...) KERNEL_LOG_WARN(__VA_ARGS__)
#define CUST_KERNEL_LOG_ERROR(context, ...) KERNEL_LOG_ERROR(__VA_ARGS__)

// Kernels use these with and without a semicolon.
#define KERNEL_CHECK_FALSE_EXEC(condition, ...) \
    if (!(condition)) {                         \
        __VA_ARGS__;                            \
    }
#define KERNEL_CHECK_FALSE(condition, result, ...) \
    KERNEL_CHECK_FALSE_EXEC(condition, KERNEL_LOG_ERROR(__VA_ARGS__); return result)
#define KERNEL_CHECK_FALSE_RUN_INFO(condition, result, ...) \
    KERNEL_CHECK_FALSE_EXEC(condition, KERNEL_LOG_EVENT(__VA_ARGS__); return result)
#define KERNEL_CHECK_FALSE_VOID(condition, ...) KERNEL_CHECK_FALSE(condition, , __VA_ARGS__)
#define KERNEL_CHECK_NULLPTR(value, result, ...) KERNEL_CHECK_FALSE((value) != nullptr, result, __VA_ARGS__)
#define KERNEL_CHECK_NULLPTR_VOID(value, ...) KERNEL_CHECK_NULLPTR(value, , __VA_ARGS__)
#define KERNEL_CHECK_RET(condition, result) KERNEL_CHECK_FALSE_EXEC(!(condition), return result)
#define KERNEL_CHECK_ERROR(call) \
    if (const uint32_t omni_status = call) return omni_status
#define KERNEL_HANDLE_ERROR(call, ...)        \
    if (const uint32_t omni_status = call) {  \
        KERNEL_LOG_ERROR(__VA_ARGS__);        \
        return omni_status;                   \
    }
#define KERNEL_CHECK_ASSIGN_64S_MULTI(left, right, product, result) \
    KERNEL_CHECK_FALSE(!__builtin_mul_overflow(left, right, &(product)), result, "`%s * %s` overflows", #left, #right)
