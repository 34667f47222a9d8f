// What the library's functions have in common: their scratch space, and their optional arguments.
#pragma once

#include "../kernel_tiling/kernel_tiling.h"
#include "vector.h"

namespace _omni {

// Sets the scratch buffer of the next library function, and whether it may overwrite its source. With no
// `scratch` it uses the memory that `TPipe` has not allocated.
inline void SetScratchBuffer(const Tensor* scratch, bool reusesSource = false) {
    if (scratch == nullptr && !reusesSource) return;
    Issue({Opcode::SetScratchBuffer, Site::Current(nullptr, 0), {}, {scratch ? Operand(*scratch) : Operand{}},
           ScratchParameters{scratch ? scratch->bytes : 0, reusesSource}});
}

// An optional argument at the end of a library call: a scratch buffer, or the number of elements.
struct OptionalArgument {
    const Tensor* scratch = nullptr;
    int64_t count = -1;

    OptionalArgument() {}
    OptionalArgument(const AscendC::LocalTensor<uint8_t>& scratch) : scratch(&scratch) {}
    template <class T, EnableIfNumber<T> = 0>
    OptionalArgument(T count) : count(static_cast<uint32_t>(count)) {}

    int64_t GetCountOr(int64_t defaultCount) const { return count >= 0 ? count : defaultCount; }
};

inline Operand MakeOptionalOperand(bool isPresent, const Operand& operand) { return isPresent ? operand : Operand{}; }

// A tensor as itself, and anything else as a scalar of type `T`.
template <class T, class U>
inline Operand MakeOperand(const U& value) {
    if constexpr (std::is_base_of_v<Operand, U>) return value;
    else return MakeScalar(static_cast<T>(value));
}

}  // namespace _omni

// Declares a function twice, without and with a scratch buffer between `before` and `after`.
#define OMNI_LIST(...) __VA_ARGS__
#define OMNI_WITH_SOURCE_REUSE(reusesSource, parameters, Name, leadingParameters, trailingParameters, ...)           \
    template <OMNI_LIST parameters>                                                                                  \
    inline void Name(OMNI_LIST leadingParameters, OMNI_LIST trailingParameters, OMNI_SITE) {                         \
        _omni::SetScratchBuffer(nullptr, reusesSource);                                                              \
        __VA_ARGS__;                                                                                                 \
    }                                                                                                                \
    template <OMNI_LIST parameters>                                                                                  \
    inline void Name(OMNI_LIST leadingParameters, const LocalTensor<uint8_t>& scratch, OMNI_LIST trailingParameters, \
                     OMNI_SITE) {                                                                                    \
        _omni::SetScratchBuffer(&scratch, reusesSource);                                                             \
        __VA_ARGS__;                                                                                                 \
    }
#define OMNI_WITH_SCRATCH(...) OMNI_WITH_SOURCE_REUSE(false, __VA_ARGS__)
#define OMNI_TENSORS const LocalTensor<T>& dst, const LocalTensor<T>& src
