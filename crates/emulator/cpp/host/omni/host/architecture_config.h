// `op_arch_helper.h`: configures an `OpDef` for every SoC of an architecture.
#pragma once

#include "constants.h"
#include "op_def.h"

namespace opbase {
struct ArchConfigHelper {
    // `config` is empty, or one `OpAICoreConfig`.
    template <class... Config>
    static void AddConfigByArch(ops::OpAICoreDef &core, NpuArch arch, const Config &...config) {
        constexpr struct {
            uint32_t arch;
            const char *name;
        } kSocs[] = {
            {1001, "ascend910"},  {2002, "ascend310p"},  {2201, "ascend910b"},  {2201, "ascend910_93"},
            {3002, "ascend310b"}, {3003, "kirinx90"},    {3004, "ascend031"},   {3102, "ascend610lite"},
            {3113, "kirin9030"},  {3505, "ascend035"},   {3510, "ascend950"},   {3510, "ascend350"},
            {5102, "mc62"},       {5102, "ascend630"},   {5162, "ascend5162"},  {9201, "ascend960dt"},
            {9202, "ascend960pr"},
        };
        for (const auto &soc : kSocs) {
            if (NpuArch(soc.arch) == arch) core.AddConfig(soc.name, config...);
        }
    }
};
}  // namespace opbase
