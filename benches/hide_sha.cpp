// A preloaded library that hides the SHA instructions of an x86-64 CPU, by trapping and emulating CPUID.
// The kernel must list `cpuid_fault` in /proc/cpuinfo.
#include <asm/prctl.h>
#include <cpuid.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

namespace {
void SetCpuidEnabled(bool is_enabled) {
    if (syscall(SYS_arch_prctl, ARCH_SET_CPUID, is_enabled) != 0) abort();
}

void EmulateCpuid(int, siginfo_t *, void *context) {
    greg_t *registers = static_cast<ucontext_t *>(context)->uc_mcontext.gregs;
    const auto *instruction = reinterpret_cast<const unsigned char *>(registers[REG_RIP]);
    if (instruction[0] != 0x0f || instruction[1] != 0xa2) abort();
    const unsigned leaf = registers[REG_RAX], subleaf = registers[REG_RCX];
    unsigned eax, ebx, ecx, edx;
    SetCpuidEnabled(true);
    __cpuid_count(leaf, subleaf, eax, ebx, ecx, edx);
    SetCpuidEnabled(false);
    registers[REG_RAX] = eax;
    registers[REG_RBX] = leaf == 7 && subleaf == 0 ? ebx & ~bit_SHA : ebx;
    registers[REG_RCX] = ecx;
    registers[REG_RDX] = edx;
    registers[REG_RIP] += 2;
}

__attribute__((constructor)) void InstallHandler() {
    struct sigaction action = {};
    action.sa_sigaction = EmulateCpuid;
    action.sa_flags = SA_SIGINFO;
    sigaction(SIGSEGV, &action, nullptr);
    SetCpuidEnabled(false);
}
}  // namespace

// Keeps the handler in place, since the zstd program installs its own.
extern "C" sighandler_t signal(int number, sighandler_t handler) noexcept {
    return number == SIGSEGV ? SIG_DFL : ssignal(number, handler);
}
