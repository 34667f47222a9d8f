// Helpers that every test kernel includes.
#include <initializer_list>

#include "kernel_operator.h"

using namespace AscendC;

template <class T>
GlobalTensor<T> NewGlobal(GM_ADDR address) {
    GlobalTensor<T> tensor;
    tensor.SetGlobalBuffer(reinterpret_cast<__gm__ T*>(address));
    return tensor;
}

template <class T = float>
LocalTensor<T> NewLocal(uint32_t count) {
    TBuf<TPosition::VECCALC> buffer;
    GetTPipePtr()->InitBuffer(buffer, count * sizeof(T));
    return buffer.Get<T>();
}

// A tensor of `count` elements that repeats `values`.
template <class T = float>
LocalTensor<T> NewFilled(std::initializer_list<double> values, uint32_t count = 128) {
    LocalTensor<T> tensor = NewLocal<T>(count);
    for (uint32_t i = 0; i < count; i++) tensor.SetValue(i, values.begin()[i % values.size()]);
    return tensor;
}

// A tensor of `count` elements, each equal to its index.
template <class T = float>
LocalTensor<T> NewIota(uint32_t count) {
    LocalTensor<T> tensor = NewLocal<T>(count);
    for (uint32_t i = 0; i < count; i++) tensor.SetValue(i, i);
    return tensor;
}

template <class T>
void Print(const LocalTensor<T>& tensor, uint32_t count, uint32_t first = 0, uint32_t step = 1) {
    for (uint32_t i = 0; i < count; i++) {
        printf(i ? " %.7g" : "%.7g", static_cast<double>(tensor.GetValue(first + i * step)));
    }
    printf("\n");
}

template <HardEvent Event>
void SyncPipes() {
    SetFlag<Event>(EVENT_ID0);
    WaitFlag<Event>(EVENT_ID0);
}
