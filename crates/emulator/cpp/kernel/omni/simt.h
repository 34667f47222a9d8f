// The ascend950's SIMT threads: their launch, indices, barriers, warp operations and atomics.
#pragma once

#ifndef OMNI_SIMT
#error "SIMT is not emulated on this SoC"
#endif

#include "simt_hooks.h"
#include "simt_math.h"

#define __CCE_AICORE_SUPPORT_SIMT__ 1
#define __simt_vf__
#define __simt_callee__
#define __callee__
#define __maxnreg__(...)
#define __launch_bounds__(...)
#define LAUNCH_BOUND(...)

// CANN's headers declare these for their own use, and kernels use them too.
namespace {
[[maybe_unused]] constexpr uint32_t TWO = 2, THREE = 3, FOUR = 4, FIVE = 5;
}

struct dim3 {
    uint32_t x, y, z;
    constexpr dim3(uint32_t x = 1, uint32_t y = 1, uint32_t z = 1) : x(x), y(y), z(z) {}
};

namespace cce {
using ::dim3;
}

inline thread_local dim3 threadIdx, blockDim, blockIdx, gridDim;
constexpr int32_t warpSize = 32;

namespace _omni {

// The arrays that the source declares in the Unified Buffer. `device/simt/memory.rs` has the Rust definition.
struct StaticBuffers {
    uint64_t count;
    struct {
        uint64_t start, end;
    } offsets[256];
};
inline thread_local StaticBuffers staticBuffers;

// Allocates downward from the data cache, with a gap after each array, so that an overrun is outside every array.
OMNI_UNCHECKED inline void* AllocateStaticBuffer(uint64_t size, OMNI_SITE) {
    constexpr uint64_t DATA_CACHE_BYTES = 32 << 10, GAP_BYTES = 32;
    uint64_t& count = staticBuffers.count;
    uint64_t limit = count ? staticBuffers.offsets[count - 1].start : OMNI_UB_SIZE - DATA_CACHE_BYTES;
    if (count == 256 || size + GAP_BYTES > limit) {
        IssueControl(Opcode::Assert, site, TextParameters{"at most 256 `__ubuf__` arrays, in 216 KiB"});
    }
    uint64_t start = (limit - GAP_BYTES - size) / 32 * 32;
    staticBuffers.offsets[count++] = {start, start + size};
    return core.unifiedBuffer + start;
}

template <class Body>
void RunThread(const Body* body) { (*body)(); }

// Runs `body` in each thread of a block of `size`.
template <class Body>
OMNI_UNCHECKED inline void LaunchThreads(dim3 size, const Body& body) {
    blockDim = size;
    blockIdx = {static_cast<uint32_t>(core.coreIndex), 0, 0};
    gridDim = static_cast<uint32_t>(core.blockCount * core.coresPerBlock);
    IssueControl(Opcode::SimtLaunch, Site::Current(),
                 SimtLaunchParameters{size.x, size.y, size.z, reinterpret_cast<void*>(&RunThread<Body>), &body,
                                      &threadIdx, &core.execute, &omniSimtHook, &staticBuffers,
                                      __builtin_frame_address(0)});
}

// An instruction of one thread. The emulator takes its location from the call stack.
OMNI_UNCHECKED inline uint64_t IssueInThread(Opcode opcode, uint64_t value = 0, int64_t argument = 0) {
    return IssueControl(opcode, Site::Current(), SimtThreadParameters{value, argument, __builtin_frame_address(0)});
}

OMNI_UNCHECKED inline uint32_t GetThreadRank() {
    return threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
}

template <class T>
OMNI_UNCHECKED inline T ReadLane(T value, int32_t lane) {
    static_assert(sizeof(T) <= 8, "a shuffle moves at most 8 bytes");
    uint64_t bits = 0;
    __builtin_memcpy(&bits, &value, sizeof(T));
    return FromBits<T>(IssueInThread(Opcode::SimtShuffle, bits, lane));
}

template <class T>
inline T ReduceLanes(Opcode opcode, T value) {
    using Wide = std::conditional_t<std::is_integral_v<T>, T, float>;
    static_assert(sizeof(Wide) == 4, "a warp reduces `int32_t`, `uint32_t`, `float` or `half`");
    return FromBits<Wide>(IssueInThread(opcode, BitCast<uint32_t>(static_cast<Wide>(value)), ELEMENT<Wide>));
}

template <class T>
struct Identity {
    using Type = std::remove_cv_t<T>;
};
// The type of a parameter that takes no part in deduction.
template <class T>
using ValueOf = typename Identity<T>::Type;

}  // namespace _omni

template <auto Function, class... Arguments>
inline void asc_vf_call(dim3 size, Arguments&&... arguments) {
    _omni::LaunchThreads(size, [&] { Function(arguments...); });
}

inline int32_t laneid() { return _omni::GetThreadRank() % warpSize; }
inline int32_t lanemask_eq() { return 1U << laneid(); }
inline int32_t lanemask_lt() { return (1U << laneid()) - 1; }
inline int32_t lanemask_le() { return lanemask_lt() | lanemask_eq(); }
inline int32_t lanemask_gt() { return ~lanemask_le(); }
inline int32_t lanemask_ge() { return ~lanemask_lt(); }

inline void asc_syncthreads() { _omni::IssueInThread(_omni::Opcode::SimtBarrier); }
inline void asc_threadfence() { _omni::IssueInThread(_omni::Opcode::SimtFence, true); }
inline void asc_threadfence_block() { _omni::IssueInThread(_omni::Opcode::SimtFence, false); }

inline uint32_t asc_ballot(int32_t predicate) { return _omni::IssueInThread(_omni::Opcode::SimtBallot, predicate != 0); }
inline uint32_t asc_activemask() { return asc_ballot(1); }
inline int32_t asc_any(int32_t predicate) { return asc_ballot(predicate) != 0; }
inline int32_t asc_all(int32_t predicate) { return asc_ballot(!predicate) == 0; }
inline int32_t asc_uni(int32_t predicate) { return asc_all(predicate) | !asc_any(predicate); }

template <class T>
inline T asc_shfl(T value, int32_t lane, int32_t width = warpSize) {
    return _omni::ReadLane(value, laneid() / width * width + (lane & (width - 1)));
}
template <class T>
inline T asc_shfl_up(T value, uint32_t delta, int32_t width = warpSize) {
    return _omni::ReadLane(value, laneid() - (delta <= static_cast<uint32_t>(laneid() % width) ? delta : 0));
}
template <class T>
inline T asc_shfl_down(T value, uint32_t delta, int32_t width = warpSize) {
    return _omni::ReadLane(value, laneid() + (delta < static_cast<uint32_t>(width - laneid() % width) ? delta : 0));
}
template <class T>
inline T asc_shfl_xor(T value, int32_t mask, int32_t width = warpSize) {
    return _omni::ReadLane(value, (laneid() ^ mask) / width <= laneid() / width ? laneid() ^ mask : laneid());
}
template <class T>
inline T asc_reduce_add(T value) { return _omni::ReduceLanes(_omni::Opcode::SimtReduceAdd, value); }
template <class T>
inline T asc_reduce_max(T value) { return _omni::ReduceLanes(_omni::Opcode::SimtReduceMax, value); }
template <class T>
inline T asc_reduce_min(T value) { return _omni::ReduceLanes(_omni::Opcode::SimtReduceMin, value); }

// No other thread or core runs between the instruction and the update. Each returns the old value.
#define OMNI_ATOMIC(name, opcode, result, ...)                                                          \
    template <class T, class V = _omni::ValueOf<T>>                                                     \
    OMNI_UNCHECKED inline V name(T* address, __VA_ARGS__) {                                             \
        _omni::IssueInThread(_omni::Opcode::opcode, reinterpret_cast<uint64_t>(address), sizeof(T));    \
        V old = *const_cast<V*>(address);                                                               \
        *const_cast<V*>(address) = result;                                                              \
        return old;                                                                                     \
    }
#define OMNI_VALUE _omni::ValueOf<T> value
OMNI_ATOMIC(asc_atomic_add, SimtAccumulate, old + value, OMNI_VALUE)
OMNI_ATOMIC(asc_atomic_sub, SimtAccumulate, old - value, OMNI_VALUE)
OMNI_ATOMIC(asc_atomic_inc, SimtAccumulate, old >= value ? 0 : old + 1, OMNI_VALUE)
OMNI_ATOMIC(asc_atomic_dec, SimtAccumulate, old == 0 || old > value ? value : old - 1, OMNI_VALUE)
OMNI_ATOMIC(asc_atomic_xor, SimtAccumulate, old ^ value, OMNI_VALUE)
OMNI_ATOMIC(asc_atomic_and, SimtExchange, old & value, OMNI_VALUE)
OMNI_ATOMIC(asc_atomic_or, SimtExchange, old | value, OMNI_VALUE)
OMNI_ATOMIC(asc_atomic_max, SimtExchange, _omni::SelectMaximum(old, value), OMNI_VALUE)
OMNI_ATOMIC(asc_atomic_min, SimtExchange, _omni::SelectMinimum(old, value), OMNI_VALUE)
OMNI_ATOMIC(asc_atomic_exch, SimtExchange, value, OMNI_VALUE)
OMNI_ATOMIC(asc_atomic_cas, SimtExchange, __builtin_memcmp(&old, &expected, sizeof(T)) ? old : value,
            _omni::ValueOf<T> expected, OMNI_VALUE)
#undef OMNI_VALUE
#undef OMNI_ATOMIC

// The emulated memory has no caches. A load that bypasses them may poll, so it counts as `volatile`.
template <class T>
OMNI_UNCHECKED inline _omni::ValueOf<T> asc_ldcg(T* address) {
    _omni::IssueInThread(_omni::Opcode::SimtUncachedLoad, reinterpret_cast<uint64_t>(address), sizeof(T));
    return *const_cast<_omni::ValueOf<T>*>(address);
}
template <class T>
inline _omni::ValueOf<T> asc_ldca(T* address) { return *address; }
template <class T>
inline void asc_stcg(T* address, _omni::ValueOf<T> value) { *address = value; }
template <class T>
inline void asc_stwt(T* address, _omni::ValueOf<T> value) { *address = value; }
inline void asc_dcci_entire(const volatile void*) {}
inline void asc_dcci_single(const volatile void*) {}
inline void __builtin_cce_dcci(const volatile void*, int, int = 0) {}
inline void asc_nop() {}

inline uint32_t __isUbuf(const void* pointer) {
    return static_cast<size_t>(static_cast<const uint8_t*>(pointer) - _omni::core.unifiedBuffer) < OMNI_UB_SIZE;
}
inline uint32_t __isLocal(const void* pointer) {
    return _omni::IssueInThread(_omni::Opcode::SimtIsLocal, reinterpret_cast<uint64_t>(pointer));
}
inline uint32_t __isGlobal(const void* pointer) { return pointer && !__isUbuf(pointer) && !__isLocal(pointer); }
#define OMNI_ADDRESS_SPACE(space, base)                                                                  \
    inline size_t __cvta_generic_to_##space(const void* pointer) { return size_t(pointer) - size_t(base); } \
    inline void* __cvta_##space##_to_generic(size_t bits) { return reinterpret_cast<void*>(bits + size_t(base)); }
OMNI_ADDRESS_SPACE(global, 0) OMNI_ADDRESS_SPACE(local, 0) OMNI_ADDRESS_SPACE(ubuf, _omni::core.unifiedBuffer)
#undef OMNI_ADDRESS_SPACE

#define asc_assert ascendc_assert
inline void __trap(OMNI_SITE) { AscendC::Trap(site); }

namespace _omni {
inline thread_local uint64_t clockValue;
}
// Each reading advances the clock, so that a loop which waits for it ends.
inline uint64_t __cce_simt_get_CLOCK64() { return _omni::clockValue += 1000; }
template <class = void>
inline uint64_t clock() { return __cce_simt_get_CLOCK64(); }

namespace __asc_simt_vf {
using ::__trap, ::asc_dcci_single, AscendC::printf;
}

// The compiler's own names.
OMNI_ALIAS(__syncthreads, asc_syncthreads) OMNI_ALIAS(__sync_workitems, asc_syncthreads)
OMNI_ALIAS(__threadfence, asc_threadfence) OMNI_ALIAS(__threadfence_block, asc_threadfence_block)
OMNI_ALIAS(__all, asc_all) OMNI_ALIAS(__any, asc_any) OMNI_ALIAS(__ballot, asc_ballot)
OMNI_ALIAS(__activemask, asc_activemask) OMNI_ALIAS(__shfl, asc_shfl) OMNI_ALIAS(__shfl_up, asc_shfl_up)
OMNI_ALIAS(__shfl_down, asc_shfl_down) OMNI_ALIAS(__shfl_xor, asc_shfl_xor) OMNI_ALIAS(__reduce_add, asc_reduce_add)
OMNI_ALIAS(__reduce_max, asc_reduce_max) OMNI_ALIAS(__reduce_min, asc_reduce_min) OMNI_ALIAS(__ldg, asc_ldca)
OMNI_ALIAS(atomicAdd, asc_atomic_add) OMNI_ALIAS(atomicSub, asc_atomic_sub) OMNI_ALIAS(atomicExch, asc_atomic_exch)
OMNI_ALIAS(atomicMax, asc_atomic_max) OMNI_ALIAS(atomicMin, asc_atomic_min) OMNI_ALIAS(atomicInc, asc_atomic_inc)
OMNI_ALIAS(atomicDec, asc_atomic_dec) OMNI_ALIAS(atomicCAS, asc_atomic_cas) OMNI_ALIAS(atomicAnd, asc_atomic_and)
OMNI_ALIAS(atomicOr, asc_atomic_or) OMNI_ALIAS(atomicXor, asc_atomic_xor)

namespace AscendC {

using ::asc_vf_call;

namespace Simt {

using Dim3 = ::dim3;

template <auto Function, class... Arguments>
inline void VF_CALL(Dim3 size, Arguments&&... arguments) {
    _omni::LaunchThreads(size, [&] { Function(arguments...); });
}

template <int32_t Axis = 0>
inline uint32_t GetThreadNum() { return Axis == 0 ? blockDim.x : Axis == 1 ? blockDim.y : blockDim.z; }
template <int32_t Axis = 0>
inline uint32_t GetThreadIdx() { return Axis == 0 ? threadIdx.x : Axis == 1 ? threadIdx.y : threadIdx.z; }
inline uint32_t GetBlockIdx() { return blockIdx.x; }
inline uint32_t GetBlockNum() { return gridDim.x; }
constexpr int32_t GetWarpSize() { return warpSize; }

OMNI_ALIAS(ThreadBarrier, asc_syncthreads) OMNI_ALIAS(ThreadFence, asc_threadfence) OMNI_ALIAS(Uni, asc_uni)
OMNI_ALIAS(WarpAllSync, asc_all) OMNI_ALIAS(WarpAnySync, asc_any) OMNI_ALIAS(WarpBallotSync, asc_ballot)
OMNI_ALIAS(WarpActiveMask, asc_activemask)
OMNI_TYPED_ALIAS(WarpShflSync, asc_shfl) OMNI_TYPED_ALIAS(WarpShflUpSync, asc_shfl_up)
OMNI_TYPED_ALIAS(WarpShflDownSync, asc_shfl_down) OMNI_TYPED_ALIAS(WarpShflXorSync, asc_shfl_xor)
OMNI_TYPED_ALIAS(WarpReduceAddSync, asc_reduce_add) OMNI_TYPED_ALIAS(WarpReduceMaxSync, asc_reduce_max)
OMNI_TYPED_ALIAS(WarpReduceMinSync, asc_reduce_min)

#define OMNI_ATOMIC(Name, function) \
    template <class T>              \
    inline T Name(volatile T* address, _omni::ValueOf<T> value) { return ::function(address, value); }
OMNI_ATOMIC(AtomicAdd, asc_atomic_add) OMNI_ATOMIC(AtomicSub, asc_atomic_sub) OMNI_ATOMIC(AtomicExch, asc_atomic_exch)
OMNI_ATOMIC(AtomicMax, asc_atomic_max) OMNI_ATOMIC(AtomicMin, asc_atomic_min) OMNI_ATOMIC(AtomicInc, asc_atomic_inc)
OMNI_ATOMIC(AtomicDec, asc_atomic_dec) OMNI_ATOMIC(AtomicAnd, asc_atomic_and) OMNI_ATOMIC(AtomicOr, asc_atomic_or)
OMNI_ATOMIC(AtomicXor, asc_atomic_xor)
#undef OMNI_ATOMIC
template <class T>
inline T AtomicCas(volatile T* address, _omni::ValueOf<T> expected, _omni::ValueOf<T> value) {
    return asc_atomic_cas(address, expected, value);
}

}  // namespace Simt
}  // namespace AscendC
