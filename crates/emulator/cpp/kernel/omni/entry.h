// Follows the kernel's source and exports it. `OMNI_ENTRY` is the name of the kernel function.
#pragma once

#include <setjmp.h>

#include "cube_program.h"
#include "system.h"

#ifdef OMNI_TEMPLATE_ENTRY
#include "instances.h"
#define OMNI_SELECTED_ENTRY keys::FindEntry(core.tilingKey)
#else
#define OMNI_SELECTED_ENTRY &::OMNI_ENTRY
#endif

namespace _omni {

struct KernelExports {
    uint64_t version;
    uint64_t autoSync;
    uint64_t argumentCount;
    const KernelAttribute* const* attributeList;
    void (*run)(const CoreStartInfo&);
    // Leaves `run` at once, from an instruction or a signal handler.
    void (*abort)();
};

#ifdef OMNI_PACK_HAZARDS_WARN
static_assert(sizeof(AttributeRegistration<AttributeKind::HazardsWarn, 0, 0>));
#endif

inline thread_local sigjmp_buf abortTarget;

template <class... Parameters>
constexpr size_t CountArguments(void (*)(Parameters...)) {
    return sizeof...(Parameters);
}

// Unlike a function's arguments, those in braces are evaluated in order.
struct Invocation {
    template <class... Parameters>
    Invocation(void (*entry)(Parameters...), Parameters... arguments) { entry(arguments...); }
};

inline uint8_t* TakeArgument(uint8_t* const*& next) { return *next++; }

template <class... Parameters>
void Invoke(void (*entry)(Parameters...), uint8_t* const* next) {
    Invocation{entry, reinterpret_cast<Parameters>(TakeArgument(next))...};
}

constexpr size_t ARGUMENT_COUNT = CountArguments(decltype(OMNI_SELECTED_ENTRY)());

inline void Run(const CoreStartInfo& start) {
    core = start;
    block_idx = start.coreIndex / start.coresPerBlock;
    block_num = start.blockCount;
    currentPipe = nullptr;
    allocatedMutexes = 0;
    if (sigsetjmp(abortTarget, 1) == 0) Invoke(OMNI_SELECTED_ENTRY, core.arguments);
}

inline void Abort() { siglongjmp(abortTarget, 1); }

}  // namespace _omni

extern "C" __attribute__((visibility("default"))) const _omni::KernelExports omni_kernel = {
    _omni::OMNI_ABI_VERSION, OMNI_AUTO_SYNC, _omni::ARGUMENT_COUNT, &_omni::attributeList, _omni::Run, _omni::Abort};
