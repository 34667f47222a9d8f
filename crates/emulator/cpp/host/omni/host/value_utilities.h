// `util/const_util.h`: reads the values of a value-dependent input.
#pragma once

#include "log.h"

namespace Ops::Base {
using namespace ge;

template <class Element, class T> bool GetValueToInteger(const gert::Tensor *tensor, T &value) {
    if (tensor->GetPlacement() != gert::kOnHost || tensor->GetSize() == 0) return false;
    return value = static_cast<T>(*tensor->GetData<Element>()), true;
}

template <class Element> bool GetValueToShape(const gert::Tensor *tensor, gert::Shape &values) {
    if (tensor->GetPlacement() != gert::kOnHost) return false;
    values.SetScalar();
    for (int64_t index = 0; index < tensor->GetShapeSize(); index++) {
        values.AppendDim(tensor->GetData<Element>()[index]);
    }
    return true;
}

// The values of a value-dependent input of integers, as a shape; false for any other input.
template <class Context> bool GetConstIntToShape(const Context *context, int64_t index, gert::Shape &values) {
    const gert::Tensor *tensor = context->GetInputTensor(index);
    switch (omni::GetDataTypeOrUndefined(tensor)) {
        case ge::DT_INT32: return GetValueToShape<int32_t>(tensor, values);
        case ge::DT_UINT32: return GetValueToShape<uint32_t>(tensor, values);
        case ge::DT_INT64: case ge::DT_UINT64: return GetValueToShape<int64_t>(tensor, values);
        default: return false;
    }
}

template <class Context, class T> bool GetConstInt(const Context *context, int64_t index, T &value) {
    gert::Shape values;
    if (!GetConstIntToShape(context, index, values) || values.IsScalar()) return false;
    return value = static_cast<T>(values[0]), true;
}
}  // namespace Ops::Base
