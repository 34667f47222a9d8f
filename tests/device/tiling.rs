//! Checks the host tiling functions, which set fields by index, against the field names in the kernel's structs.

use std::process::Command;

use crate::common::{CommandOutput, get_repository_path};

/// Each expected value is the result of CANN's implementation.
const PROGRAM: &str = r#"
#include <cstdio>
#include "omni/host/library_tiling.h"
#include "kernel_tiling/kernel_tiling.h"
using namespace AscendC;
using Shape = ge::Shape;

template <class... Words> void Print(Words... words) { (printf("%u ", words), ...), puts(""); }

int main() {
    RmsNormTiling rms; LayerNormTiling layer; DeepNormTiling deep; LayerNormSeparateTiling rstd;
    GroupNormTiling group; BatchNormTiling batch; LayerNormGradTiling gradient;
    LayerNormGradBetaTiling beta; PadTiling pad; UnPadTiling unpad;
    const Shape padded({2, 4, 96}), valid({2, 4, 90}), both({2, 4, 96, 90});
    uint32_t max_bytes, min_bytes;

    GetRmsNormMaxMinTmpSize(padded, 2, max_bytes, min_bytes); Print(max_bytes, min_bytes); // => 6208 800
    Print(GetRmsNormTilingInfo(padded, valid, 768, 2, rms));                                  // => 0
    GetRmsNormTilingInfo(padded, valid, 4000, 2, rms);
    Print(rms.bLength, rms.sLength, rms.hLength, rms.originalHLength);                        // => 2 4 96 90
    Print(rms.mainBshLength, rms.mainBsLengthAlign);                                          // => 480 8
    GetLayerNormMaxMinTmpSize(both, 4, true, max_bytes, min_bytes); Print(max_bytes, min_bytes); // => 6208 832
    GetLayerNormNDTilingInfo(both, 4000, 2, false, layer);
    Print(layer.originalHLength, layer.numberOfTmpBuf, layer.oneTmpSize, layer.firstTmpStartPos); // => 90 3 288 16
    GetDeepNormTilingInfo(padded, valid, 4000, 4, true, false, deep);
    Print(deep.originalHLength, deep.numberOfTmpBuf, deep.oneTmpSize, deep.firstTmpStartPos); // => 90 2 480 0
    GetGroupNormNDTilingInfo(Shape({1, 4, 3, 30}), 4000, 2, false, 2, group);
    Print(group.n, group.c, group.hw, group.g, group.hwAlignSize);                            // => 1 4 90 2 96
    Print(group.numberOfTmpBuf, group.oneTmpSize, group.firstTmpStartPos);                    // => 3 192 16
    GetBatchNormNDTilingInfo(Shape({8, 1, 96}), Shape({8, 1, 96}), 4000, 2, false, batch);
    Print(batch.originalBLength, batch.meanVarSize, batch.oneTmpSize, batch.firstTmpStartPos); // => 8 96 256 192
    GetLayerNormGradNDTilingInfo(both, 4000, 4, false, gradient);
    Print(gradient.bLength, gradient.sLength, gradient.hLength, gradient.originalHLength);    // => 2 4 96 90
    GetLayerNormGradBetaNDTilingInfo(both, 4000, 4, false, beta); Print(beta.bLength, beta.originalHLength); // => 2 90
    PadTilingFunc(Shape({8, 16}), Shape({8, 13}), 4000, 2, pad);
    Print(pad.srcHeight, pad.srcWidth, pad.srcOriWidth);                                      // => 8 16 13
    UnPadTilingFunc(Shape({8, 16}), 0, 2, unpad); Print(unpad.srcHeight, unpad.srcWidth);     // => 8 16
    GetErfMaxMinTmpSize(padded, 2, false, max_bytes, min_bytes); Print(max_bytes, min_bytes); // => 12288 2048
    GetAscendDequantMaxMinTmpSize(Shape({8, 96}), 4, max_bytes, min_bytes); Print(max_bytes, min_bytes); // => 3744 1056
}
"#;

#[test]
fn the_host_fills_the_fields_that_kernels_read() {
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("main.cpp"), PROGRAM).unwrap();
    let mut compiler = Command::new("g++");
    compiler.current_dir(&directory).args(["-std=c++17", "main.cpp", "-o", "main"]);
    for directory in ["crates/emulator/cpp/host", "crates/emulator/cpp/kernel"] {
        compiler.arg("-I").arg(get_repository_path(directory));
    }
    let compiler_output = CommandOutput::capture(&mut compiler);
    assert_eq!(compiler_output.exit_code, Some(0), "{}", compiler_output.stderr);

    let printed = CommandOutput::capture(&mut Command::new(directory.path().join("main"))).stdout;
    let expected = PROGRAM.lines().filter_map(|line| Some(line.split_once("// => ")?.1));
    assert_eq!(Vec::from_iter(printed.lines().map(str::trim_end)), Vec::from_iter(expected));
}
