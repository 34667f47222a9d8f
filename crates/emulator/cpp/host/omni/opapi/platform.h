// The platform queries of hand-written aclnn code.
#pragma once

#include "../host/global_names.h"
#include "../host/platform_manager.h"

namespace omni {
// Defined in the generated source of the aclnn library.
extern const PlatformInfo kPlatform;
}  // namespace omni

namespace op {
enum class SocVersion {
    ASCEND910, ASCEND910B, ASCEND910_93, ASCEND910_95, ASCEND950 = ASCEND910_95, ASCEND910E, ASCEND310, ASCEND310P,
    ASCEND310B, ASCEND310C, ASCEND610LITE, KIRINX90, KIRIN9030, ASCEND350, ASCEND960DT = 1000, ASCEND960PR,
    RESERVED_VERSION = 99999
};

struct PlatformInfo {
    SocVersion GetSocVersion() const;
    const std::string &GetSocLongVersion() const;
    fe::PlatFormInfos *GetPlatformInfos() const;
    int32_t GetDeviceId() const;
    NpuArch GetCurNpuArch() const { return NpuArch(omni::kPlatform.npu_arch); }
    uint32_t GetCubeCoreNum() const { return omni::kPlatform.cube_core_count; }
    uint32_t GetVectorCoreNum() const { return omni::kPlatform.vector_core_count; }
    int64_t GetBlockSize() const { return 32; }
    bool Valid() const { return true; }
};

const PlatformInfo &GetCurrentPlatformInfo();
ge::AscendString ToString(SocVersion version);
}  // namespace op
