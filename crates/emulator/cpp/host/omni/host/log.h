// The logging and checking macros of `log/log.h`, which CANN has from 8.5.
#pragma once

#include <sys/syscall.h>
#include <unistd.h>

#include <cinttypes>
#include <iostream>
#include <sstream>

#include "dlog.h"
#include "export.h"
#include "standard.h"

constexpr int32_t OP_MODULE_ID = 63;

namespace Ops::Base {
inline std::string ToString(ge::DataType type) { return omni::GetDataTypeName(type); }
inline std::string ToString(ge::Format format) { return ge::GetFormatName(format); }

inline std::string ToString(const gert::Shape &shape) {
    std::string text;
    for (size_t axis = 0; axis < shape.GetDimNum(); axis++) text += (axis ? ", " : "") + std::to_string(shape[axis]);
    return "[" + text + "]";
}

inline std::string ToString(const std::vector<const gert::Shape *> &shapes) {
    std::string text;
    for (const gert::Shape *shape : shapes) text += (text.empty() ? "" : ", ") + (shape ? ToString(*shape) : "nil");
    return "[" + text + "]";
}

inline std::string GetOpInfo(const std::string &name) { return name; }
inline const char *GetOpInfo(const char *name) { return name ? name : "nil"; }
inline std::string GetOpInfo(const gert::KernelContext *context) { return context ? context->GetNodeType() : "nil"; }
inline const char *GetSafeStr(const char *text) { return text; }
inline const char *GetSafeStr(const std::string &text) { return text.c_str(); }
inline uint64_t GetTid() { return 0; }
}  // namespace Ops::Base

namespace omni {
template <class... Parts> std::string JoinParts(const Parts &...parts) {
    std::string text;
    ((text += std::string(text.empty() ? "" : "; ") + parts), ...);
    return text;
}
}  // namespace omni

#ifndef OP_SUBMOD_NAME
#define OP_SUBMOD_NAME "OPS_BASE"
#endif

#ifndef likely
#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#endif

// The operator's name is omitted, since the emulator's error message includes it.
#define OMNI_LOG(level, format, ...)                                                      \
    do {                                                                                  \
        if (::omni::IsLogLevelEnabled(level))                                             \
            ::omni::WriteLog(level, "%s:%d: " format, __FILE__, __LINE__, ##__VA_ARGS__); \
    } while (0)
#define OP_LOGD(op, ...) OMNI_LOG(DLOG_DEBUG, __VA_ARGS__)
#define OP_LOGI(op, ...) OMNI_LOG(DLOG_INFO, __VA_ARGS__)
#define OP_LOGW(op, ...) OMNI_LOG(DLOG_WARN, __VA_ARGS__)
#define OP_LOGE(op, ...) OMNI_LOG(DLOG_ERROR, __VA_ARGS__)
#define OP_LOGE_WITHOUT_REPORT(op, ...) OMNI_LOG(DLOG_ERROR, __VA_ARGS__)
#define D_OP_LOGD(op, ...) OMNI_LOG(DLOG_DEBUG, __VA_ARGS__)
#define D_OP_LOGI(op, ...) OMNI_LOG(DLOG_INFO, __VA_ARGS__)
#define D_OP_LOGW(op, ...) OMNI_LOG(DLOG_WARN, __VA_ARGS__)
#define D_OP_LOGE(op, ...) OMNI_LOG(DLOG_ERROR, __VA_ARGS__)
#define OP_LOGE_LIBOPAPI_REPORT(op, ...) OMNI_LOG(DLOG_ERROR, __VA_ARGS__)
#define OpLogSub(module, level, op, ...) OMNI_LOG(level, __VA_ARGS__)
#define OpLogErrSub(module, level, op, ...) OMNI_LOG(level, __VA_ARGS__)

#define OP_CHECK_IF(condition, log, exit_statement) \
    do {                                            \
        if (condition) {                            \
            log;                                    \
            exit_statement;                         \
        }                                           \
    } while (0)
#define OP_CHECK_NULL_WITH_CONTEXT(context, pointer) \
    OP_CHECK_IF((pointer) == nullptr, OMNI_LOG(DLOG_ERROR, "%s is null", #pointer), return ge::GRAPH_FAILED)

// Each takes the parameter's name, its actual value, and then the expected value or the reason.
#define OMNI_INVALID(property, ...) \
    OMNI_LOG(DLOG_ERROR, "invalid " property ": %s", ::omni::JoinParts(__VA_ARGS__).c_str())
#define OP_LOGE_FOR_INVALID_SHAPE(op, ...) OMNI_INVALID("shape", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_SHAPE_WITH_REASON(op, ...) OMNI_INVALID("shape", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_SHAPES_WITH_REASON(op, ...) OMNI_INVALID("shape", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_SHAPEDIM(op, ...) OMNI_INVALID("rank", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_SHAPEDIM_WITH_REASON(op, ...) OMNI_INVALID("rank", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_SHAPEDIMS_WITH_REASON(op, ...) OMNI_INVALID("rank", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_SHAPESIZE(op, ...) OMNI_INVALID("size", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_SHAPESIZE_WITH_REASON(op, ...) OMNI_INVALID("size", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_SHAPESIZES_WITH_REASON(op, ...) OMNI_INVALID("size", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_FORMAT(op, ...) OMNI_INVALID("format", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_FORMAT_WITH_REASON(op, ...) OMNI_INVALID("format", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_FORMATS_WITH_REASON(op, ...) OMNI_INVALID("format", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_DTYPE(op, ...) OMNI_INVALID("dtype", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_DTYPE_WITH_REASON(op, ...) OMNI_INVALID("dtype", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_DTYPES_WITH_REASON(op, ...) OMNI_INVALID("dtype", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_VALUE(op, ...) OMNI_INVALID("value", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_VALUE_WITH_REASON(op, ...) OMNI_INVALID("value", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_VALUES_WITH_REASON(op, ...) OMNI_INVALID("value", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_LISTSIZE(op, ...) OMNI_INVALID("list size", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_LISTSIZE_WITH_REASON(op, ...) OMNI_INVALID("list size", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_STRIDE(op, ...) OMNI_INVALID("stride", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_ARGUMENT_WITH_REASON(op, ...) OMNI_INVALID("argument", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_TENSORNUM(op, name, count, expected) \
    OMNI_INVALID("number of tensors", name, std::to_string(count), expected)
#define OP_LOGE_FOR_INVALID_TENSORNUMS_WITH_REASON(op, ...) OMNI_INVALID("number of tensors", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_CONFIG(op, ...) OMNI_INVALID("configuration", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_CONFIG_WITH_REASON(op, ...) OMNI_INVALID("configuration", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_CONFIGS_WITH_REASON(op, ...) OMNI_INVALID("configuration", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_GRAPH_NODE(op, ...) OMNI_INVALID("node", __VA_ARGS__)
#define OP_LOGE_FOR_FILE_PATH(op, ...) OMNI_INVALID("path", __VA_ARGS__)
#define OP_LOGE_FOR_FILE_OPEN(op, ...) OMNI_INVALID("file", __VA_ARGS__)
#define OP_LOGE_FOR_FILE_PARSE(op, ...) OMNI_INVALID("file contents", __VA_ARGS__)
#define OP_LOGE_WITH_INVALID_ATTR(op, ...) OMNI_INVALID("attribute", __VA_ARGS__)
#define OP_LOGE_WITH_INVALID_ATTR_SIZE(op, ...) OMNI_INVALID("attribute size", __VA_ARGS__)
#define OP_LOGE_WITH_INVALID_INPUT(op, ...) OMNI_INVALID("input", __VA_ARGS__)
#define OP_LOGE_WITH_INVALID_INPUT_FORMAT(op, ...) OMNI_INVALID("format", __VA_ARGS__)
#define OP_LOGE_WITH_INVALID_INPUT_DTYPE(op, ...) OMNI_INVALID("dtype", __VA_ARGS__)
#define OP_LOGE_WITH_INVALID_INPUT_SHAPE(op, index, ...) OMNI_INVALID("shape", std::to_string(index), __VA_ARGS__)
#define OP_LOGE_WITH_INVALID_INPUT_SHAPESIZE(op, index, ...) OMNI_INVALID("size", std::to_string(index), __VA_ARGS__)
