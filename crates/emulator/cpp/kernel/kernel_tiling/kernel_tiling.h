// The tiling data of library functions, under the names that kernels use.
#pragma once

#include "../omni/tiling_structs.h"

using AscendC::tiling::BatchNormTiling, AscendC::tiling::DeepNormTiling, AscendC::tiling::GroupNormTiling;
using AscendC::tiling::LayerNormGradBetaTiling, AscendC::tiling::LayerNormGradTiling;
using AscendC::tiling::LayerNormSeparateTiling, AscendC::tiling::LayerNormTiling, AscendC::tiling::LogSoftMaxTiling;
using AscendC::tiling::Mc2CcTiling, AscendC::tiling::Mc2InitTiling;
using AscendC::tiling::PadTiling, AscendC::tiling::RmsNormTiling, AscendC::tiling::SoftMaxTiling;
using AscendC::tiling::TCubeTiling, AscendC::tiling::TopkTiling, AscendC::tiling::UnPadTiling;
using AscendC::tiling::ConfusionTransposeTiling;
