#!/usr/bin/env python3
"""Times a SIMT kernel that adds two tensors of 10^7 floats, with all of the emulator's checks.

Usage: simt.py BINARY
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from emulated_package import Device, install_package

ELEMENT_COUNT = 10**7
REPEAT_COUNT = 3

FILES = {
    "manifests/simt_add.toml": """type = "SimtAdd"
socs = ["ascend950"]
inputs = [{ name = "x", dtype = "float32", shape = "n" }, { name = "y", dtype = "float32", shape = "n" }]
outputs = [{ name = "z", dtype = "float32", shape = "n" }]
""",
    "ops/simt_add/op_host/simt_add_tiling.cpp": """#include "register/op_impl_registry.h"
#include "tiling/platform/platform_ascendc.h"
static ge::graphStatus ComputeTiling(gert::TilingContext *context) {
    *context->GetTilingData<int64_t>() = context->GetInputShape(0)->GetStorageShape().GetShapeSize();
    return context->SetBlockDim(platform_ascendc::PlatformAscendC(context->GetPlatformInfo()).GetCoreNumAiv());
}
IMPL_OP_OPTILING(SimtAdd).Tiling(ComputeTiling);
""",
    "ops/simt_add/op_kernel/simt_add.cpp": """#include "kernel_operator.h"
#include "simt_api/asc_simt.h"
__simt_vf__ LAUNCH_BOUND(1024) inline void AddElements(__gm__ float *x, __gm__ float *y, __gm__ float *z, int64_t n) {
    for (int64_t i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) z[i] = x[i] + y[i];
}
extern "C" __global__ __aicore__ void simt_add(GM_ADDR x, GM_ADDR y, GM_ADDR z, GM_ADDR workspace, GM_ADDR tiling) {
    REGISTER_TILING_DEFAULT(int64_t);
    GET_TILING_DATA(n, tiling);
    asc_vf_call<AddElements>(dim3(1024), (__gm__ float *)x, (__gm__ float *)y, (__gm__ float *)z, n);
}
""",
}


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        workspace = Path(scratch)
        for path, text in FILES.items():
            (workspace / path).parent.mkdir(parents=True, exist_ok=True)
            (workspace / path).write_text(text)
        install_package(sys.argv[1], workspace, "ascend950")
        device = Device(workspace)
        values = np.random.default_rng(0).random((3, ELEMENT_COUNT), np.float32)
        tensors, addresses = zip(*(device.create_tensor([ELEMENT_COUNT], row.tobytes()) for row in values))
        seconds = min(device.time_operator("aclnnSimtAdd", *tensors) for _ in range(REPEAT_COUNT))
        if device.read_memory(addresses[2], values[2].nbytes) != (values[0] + values[1]).tobytes():
            sys.exit("The sums are wrong")
        print(f"SIMT addition of {ELEMENT_COUNT} floats: {seconds:.2f} s")


if __name__ == "__main__":
    main()
