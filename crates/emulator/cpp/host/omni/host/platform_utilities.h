// `op_common/op_host/util/platform_util.h`: reads the chip's parameters from a context.
#pragma once

#include "constants.h"
#include "log.h"
#include "platform.h"

namespace Ops::Base {
template <class Context> platform_ascendc::PlatformAscendC OmniGetPlatform(const Context *context) {
    return platform_ascendc::PlatformAscendC(context->GetPlatformInfo());
}

template <class Context> uint32_t GetAivCoreNum(const Context *context) {
    return OmniGetPlatform(context).GetCoreNumAiv();
}
template <class Context> uint32_t GetAicCoreNum(const Context *context) {
    return OmniGetPlatform(context).GetCoreNumAic();
}

template <class Context> uint32_t GetUbSize(const Context *context) {
    uint64_t size = 0;
    OmniGetPlatform(context).GetCoreMemSize(platform_ascendc::CoreMemType::UB, size);
    return static_cast<uint32_t>(size);
}

template <class Context> uint32_t GetUbBlockSize(const Context *) { return 32; }
template <class Context> uint32_t GetVRegSize(const Context *) { return 256; }
template <class Context> uint32_t GetCacheLineSize(const Context *) { return 256; }
template <class Context> uint32_t GetSimtMaxThreadNum(const Context *) { return 2048; }
template <class Context> uint32_t GetSimtMaxDCacheSize(const Context *) { return 128 << 10; }
template <class Context> uint32_t GetSectorCacheLineSize(const Context *) { return 128; }
template <class Context> uint32_t GetNddmaDcacheSize(const Context *) { return 8 << 10; }
template <class Context> uint32_t GetWorkspaceSize(const Context *context) {
    return OmniGetPlatform(context).GetLibApiWorkSpaceSize();
}
}  // namespace Ops::Base
