// A dynamic input or output: several tensors behind one argument.
//
// The argument points at the byte offset of an array of data pointers. Between the two, each tensor has a word with
// its rank in the low half, and then its dimensions: at least one word, even for rank 0.
#pragma once

#include "tensor.h"

namespace AscendC {

template <class T>
class TensorDesc {
public:
    void SetShapeAddr(uint64_t* storage) { dims = storage; }
    uint64_t GetDim() const { return rank; }
    uint64_t GetIndex() const { return index; }
    uint64_t GetShape(uint32_t axis) const { return dims[axis]; }
    T* GetDataPtr() const { return data; }

    GlobalTensor<T> GetDataObj() const {
        uint64_t count = 1;
        for (uint32_t axis = 0; axis < rank; axis++) count *= dims[axis];
        GlobalTensor<T> tensor;
        tensor.SetGlobalBuffer(data, count);
        return tensor;
    }

private:
    friend class ListTensorDesc;
    uint32_t rank = 0;
    uint32_t index = 0;
    uint64_t* dims = nullptr;
    T* data = nullptr;
};

class ListTensorDesc {
public:
    ListTensorDesc() {}
    ListTensorDesc(void* list, uint32_t = ~0U, uint32_t = ~0U) { Init(list); }

    void Init(void* list, uint32_t = ~0U, uint32_t = ~0U) {
        shapes = static_cast<const uint64_t*>(list) + 1;
        pointers = shapes - 1 + shapes[-1] / 8;
        count = 0;
        for (const uint64_t* shape = shapes; shape < pointers; shape = SkipShape(shape)) count++;
    }

    uint32_t GetSize() const { return count; }

    template <class T>
    T* GetDataPtr(uint32_t index, OMNI_SITE) const {
        if (index >= count) _omni::IssueControl(_omni::Opcode::GetDataPtr, site, _omni::ListIndexParameters{index,
            count});
        return reinterpret_cast<T*>(pointers[index]);
    }

    template <class T>
    void GetDesc(TensorDesc<T>& tensor, uint32_t index, OMNI_SITE) const {
        tensor.data = GetDataPtr<T>(index, site);
        const uint64_t* shape = shapes;
        for (uint32_t skippedCount = 0; skippedCount < index; skippedCount++) shape = SkipShape(shape);
        tensor.rank = static_cast<uint32_t>(*shape);
        tensor.index = index;
        for (uint32_t axis = 0; tensor.dims && axis < tensor.rank; axis++) tensor.dims[axis] = shape[1 + axis];
    }

private:
    static const uint64_t* SkipShape(const uint64_t* shape) {
        return shape + 1 + max(static_cast<uint32_t>(*shape), 1U);
    }

    const uint64_t* shapes = nullptr;
    const uint64_t* pointers = nullptr;
    uint32_t count = 0;
};

}  // namespace AscendC
