// Checks of a call's shapes and attributes, and the end of a tiling function whose data is a plain struct.
#ifndef OMNI_TILING_CHECKS_H
#define OMNI_TILING_CHECKS_H

#include <cstdio>
#include <cstring>
#include <initializer_list>

#include "tiling_tools.h"

namespace omni {
// A tensor by its index in the operator's definition. It has no shape if it is absent.
struct TensorArgument {
    const char *name;
    const gert::StorageShape *storage;

    bool IsPresent() const { return storage != nullptr; }

    gert::Shape GetShape() const { return IsPresent() ? storage->GetStorageShape() : gert::Shape(); }

    // A negative `axis` counts from the end. The size is 0 if the tensor or the axis does not exist.
    int64_t GetDim(int64_t axis) const
    {
        const gert::Shape shape = GetShape();
        const int64_t rank = shape.GetDimNum();
        return axis < -rank || axis >= rank ? 0 : shape.GetDim(axis < 0 ? axis + rank : axis);
    }

    // All dimensions but the last `trailingRank`.
    gert::Shape GetLeadingShape(size_t trailingRank) const
    {
        gert::Shape shape = GetShape();
        shape.SetDimNum(shape.GetDimNum() - std::min(trailingRank, shape.GetDimNum()));
        return shape;
    }
};

// Prints the first failed check on stderr. Later checks are skipped.
class CallChecker {
public:
    explicit CallChecker(gert::TilingContext *context) : context_(context) {}

    bool HasFailed() const { return hasFailed_; }

    TensorArgument GetInput(size_t index, const char *name) const
    {
        return {name, context_->GetOptionalInputShape(index)};
    }

    TensorArgument GetOutput(size_t index, const char *name) const { return {name, context_->GetOutputShape(index)}; }

    template <typename Value>
    Value GetAttribute(size_t index) const
    {
        return *context_->GetAttrs()->GetAttrPointer<Value>(index);
    }

    void Require(bool condition, const char *message)
    {
        if (!condition && !hasFailed_) {
            ReportError(context_, message);
            hasFailed_ = true;
        }
    }

    void RequireRange(const char *name, int64_t value, int64_t minValue, int64_t maxValue = INT32_MAX)
    {
        char message[MESSAGE_BYTES];
        std::snprintf(message, sizeof message, "%s is %ld, and must be from %ld to %ld", name, value, minValue,
                      maxValue);
        Require(value >= minValue && value <= maxValue, message);
    }

    // Returns the size of an axis, limited to the range that it must be in.
    int64_t ReadDim(const TensorArgument &tensor, int64_t axis, const char *name, int64_t minSize,
                    int64_t maxSize = INT32_MAX)
    {
        RequireRange(name, tensor.GetDim(axis), minSize, maxSize);
        return std::max(minSize, std::min(tensor.GetDim(axis), maxSize));
    }

    // The expected shape is `leadingShape` followed by `dims`. An absent tensor passes.
    void RequireShape(const TensorArgument &tensor, std::initializer_list<int64_t> dims,
                      gert::Shape leadingShape = gert::Shape())
    {
        for (const int64_t dim : dims) {
            leadingShape.AppendDim(dim);
        }
        if (tensor.IsPresent() && tensor.GetShape() != leadingShape) {
            char message[MESSAGE_BYTES];
            std::snprintf(message, sizeof message, "%s has the shape ", tensor.name);
            AppendShape(message, tensor.GetShape(), ", and must have the shape ");
            AppendShape(message, leadingShape, "");
            Require(false, message);
        }
    }

protected:
    gert::TilingContext *context_;

private:
    static constexpr size_t MESSAGE_BYTES = 256;

    static void AppendShape(char (&message)[MESSAGE_BYTES], const gert::Shape &shape, const char *suffix)
    {
        const auto append = [&](const char *format, auto value) {
            const size_t length = std::strlen(message);
            std::snprintf(message + length, MESSAGE_BYTES - length, format, value);
        };
        append("%s", "[");
        for (size_t axis = 0; axis < shape.GetDimNum(); ++axis) {
            append(axis == 0 ? "%ld" : ", %ld", shape.GetDim(axis));
        }
        append("]%s", suffix);
    }

    bool hasFailed_ = false;
};

inline int64_t DivideUp(int64_t value, int64_t divisor)
{
    return (value + divisor - 1) / divisor;
}

inline int64_t RoundUp(int64_t value, int64_t multiple)
{
    return DivideUp(value, multiple) * multiple;
}

enum class CoreKind { CUBE, VECTOR };

// The number of cores of that kind, but at least 1 and at most `taskCount`.
inline int64_t GetBlockCount(const gert::TilingContext *context, CoreKind kind, int64_t taskCount = INT64_MAX)
{
    const platform_ascendc::PlatformAscendC platform(context->GetPlatformInfo());
    const int64_t coreCount = kind == CoreKind::CUBE ? platform.GetCoreNumAic() : platform.GetCoreNumAiv();
    return std::max<int64_t>(1, std::min(coreCount, taskCount));
}

// `workspaceBytes` is the kernel's own part of the workspace, which follows the system's.
template <typename TilingData>
ge::graphStatus SaveTiling(gert::TilingContext *context, const TilingData &tiling, int64_t blockCount,
                           size_t workspaceBytes = 0)
{
    TilingData *destination = context->GetTilingData<TilingData>();
    if (destination == nullptr) {
        return ReportError(context, "the tiling data exceeds the capacity of its buffer");
    }
    *destination = tiling;
    context->SetBlockDim(blockCount);
    const platform_ascendc::PlatformAscendC platform(context->GetPlatformInfo());
    context->GetWorkspaceSizes(1)[0] = workspaceBytes == 0 ? 0 : platform.GetLibApiWorkSpaceSize() + workspaceBytes;
    return ge::GRAPH_SUCCESS;
}

// A kernel that calls `SyncAll` needs all of its blocks to run at the same time.
inline void RequireConcurrentBlocks(gert::TilingContext *context)
{
    constexpr uint32_t BATCH_SCHEDULE_MODE = 1;
    context->SetScheduleMode(BATCH_SCHEDULE_MODE);
}
} // namespace omni

#endif
