// The functions that the compiler's instrumentation calls before each memory access and in each basic block.
//
// Each jumps to `omniSimtHook(address, size, return address, frame pointer, event)`. They are in assembly because
// the compiler would instrument C++ definitions too. `device/simt/thread.rs` defines the events.
#pragma once

#include <stdint.h>

// The function's own accesses are not checked.
#if __has_attribute(no_sanitize_coverage)
#define OMNI_UNCHECKED __attribute__((no_sanitize("thread"), no_sanitize_coverage))
#else
#define OMNI_UNCHECKED __attribute__((no_sanitize("thread")))
#endif

extern "C" __attribute__((visibility("hidden"))) void* omniSimtHook;

asm(R"(
    .macro omni_function name
    .globl \name
    .hidden \name
    .balign 16
\name:
    .endm

    .macro omni_hook name, event, size=0
    omni_function \name
)"
#if defined(__x86_64__)
    R"(
    .if \size
    mov $\size, %esi
    .endif
    mov (%rsp), %rdx
    mov %rbp, %rcx
    mov $\event, %r8d
    jmp *omniSimtHook(%rip)
)"
#elif defined(__aarch64__)
    R"(
    .if \size
    mov x1, \size
    .endif
    mov x2, x30
    mov x3, x29
    mov w4, \event
    adrp x16, omniSimtHook
    ldr x16, [x16, :lo12:omniSimtHook]
    br x16
)"
#else
#error "SIMT is not emulated on this processor"
#endif
    R"(
    .endm

    .pushsection .text
    .irp size, 1, 2, 4, 8, 16
    omni_hook __tsan_read\size, 0, \size
    omni_hook __tsan_write\size, 1, \size
    omni_hook __tsan_volatile_read\size, 2, \size
    omni_hook __tsan_volatile_write\size, 3, \size
    .endr
    omni_hook __tsan_read_range, 4
    omni_hook __tsan_write_range, 5
    omni_hook __sanitizer_cov_trace_pc, 6
    .irp name, __tsan_init, __tsan_func_entry, __tsan_func_exit, __tsan_vptr_update
    omni_function \name
    ret
    .endr
    .popsection

    .pushsection .data
    omni_function omniSimtHook
    .quad __tsan_init
    .popsection
)");

// Reads the guard of a local `static` variable.
extern "C" OMNI_UNCHECKED unsigned char __tsan_atomic8_load(const volatile void* address, int) {
    return __atomic_load_n(static_cast<const volatile unsigned char*>(address), __ATOMIC_ACQUIRE);
}
