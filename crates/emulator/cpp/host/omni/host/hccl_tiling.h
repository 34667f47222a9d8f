// The host side of the `Hccl` class. The emulator's collectives need no tiling data, so only the settings are checked.
#pragma once

#include <cstdlib>
#include <string>

#include "library_types.h"

namespace optiling {
BEGIN_TILING_DATA_DEF(Mc2InitTiling)
TILING_DATA_FIELD_DEF_ARR(uint8_t, 64, reserved);
END_TILING_DATA_DEF;

BEGIN_TILING_DATA_DEF(Mc2CcTiling)
TILING_DATA_FIELD_DEF_ARR(uint8_t, 512, reserved);
END_TILING_DATA_DEF;
}  // namespace optiling

namespace AscendC {
// Each function returns `EXIT_SUCCESS` or `EXIT_FAILURE`.
class Mc2CcTilingConfig {
public:
    explicit Mc2CcTilingConfig(const std::string &group_name, uint32_t op_type, const std::string &algorithm,
                               uint32_t = 0, uint8_t = 0, uint8_t = 0, uint8_t = 0)
        : group_name_(group_name), algorithm_(algorithm), op_type_(op_type) {}

    uint32_t GetTiling(tiling::Mc2InitTiling &data) { return data = {}, has_init_tiling_ = true, EXIT_SUCCESS; }
    // It must follow the call for `Mc2InitTiling`.
    uint32_t GetTiling(tiling::Mc2CcTiling &data) { return data = {}, has_init_tiling_ ? CheckSettings() : EXIT_FAILURE; }

    uint32_t SetOpType(uint32_t op_type) { return op_type_ = op_type, CheckSettings(); }
    uint32_t SetGroupName(const std::string &name) { return group_name_ = name, CheckSettings(); }
    uint32_t SetAlgConfig(const std::string &algorithm) { return algorithm_ = algorithm, CheckSettings(); }
    uint32_t SetReduceType(uint32_t, uint8_t = 0, uint8_t = 0) { return EXIT_SUCCESS; }
    uint32_t SetStepSize(uint8_t) { return EXIT_SUCCESS; }
    uint32_t SetSkipLocalRankCopy(uint8_t) { return EXIT_SUCCESS; }
    uint32_t SetSkipBufferWindowCopy(uint8_t) { return EXIT_SUCCESS; }
    uint32_t SetDebugMode(uint8_t) { return EXIT_SUCCESS; }
    uint32_t SetQueueNum(uint16_t) { return EXIT_SUCCESS; }
    uint32_t SetCommBlockNum(uint16_t) { return EXIT_SUCCESS; }
    uint32_t SetCommEngine(uint8_t) { return EXIT_SUCCESS; }

private:
    uint32_t CheckSettings() const {
        constexpr size_t kMaxTextLength = 128, kMaxOpType = 20;
        const bool is_valid = group_name_.size() <= kMaxTextLength && algorithm_.size() <= kMaxTextLength &&
                              op_type_ >= 1 && op_type_ <= kMaxOpType;
        return is_valid ? EXIT_SUCCESS : EXIT_FAILURE;
    }

    std::string group_name_, algorithm_;
    uint32_t op_type_;
    bool has_init_tiling_ = false;
};
}  // namespace AscendC
