// The emulated device's parameters. Mirrors `RawPlatformInfo` in `crates/emulator/src/host/abi.rs`.
#pragma once

#include <cstdint>

namespace omni {
struct PlatformInfo {
    const char *family, *name;
    uint32_t aicore, npu_arch, cube_core_count, vector_core_count;
    uint64_t ub_size, l1_size, l0c_size, l2_size, system_workspace_bytes;

    // Whether cube and vector units are separate cores.
    bool HasSeparateVectorCores() const { return aicore == 220 || aicore == 310; }
};
}  // namespace omni
