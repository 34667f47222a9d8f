#!/usr/bin/env python3
"""CPU time of a one-file msopgen operator's host code, beside the three compiles of CANN's project template.

Usage: host.py BINARY. It reads the headers of the toolkit in ASCEND_HOME_PATH, and runs none of its programs.
"""

import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

RUN_COUNT = 5
MANIFEST = """type = "Negate"
socs = ["ascend910b"]
inputs = [{ name = "x", dtype = ["float16"] }]
outputs = [{ name = "y", dtype = ["float16"] }]
host = { def = "op_host/negate.cpp", tiling = ["op_host/negate.cpp"] }
"""
HOST_SOURCE = """#include "register/op_def_registry.h"
#include "register/tilingdata_base.h"

namespace optiling {
BEGIN_TILING_DATA_DEF(NegateTiling)
TILING_DATA_FIELD_DEF(uint32_t, count);
END_TILING_DATA_DEF;
REGISTER_TILING_DATA_CLASS(Negate, NegateTiling)

static ge::graphStatus Tile(gert::TilingContext *context) {
    NegateTiling tiling;
    tiling.set_count(context->GetInputShape(0)->GetStorageShape().GetShapeSize());
    auto *raw = context->GetRawTilingData();
    tiling.SaveToBuffer(raw->GetData(), raw->GetCapacity());
    raw->SetDataSize(tiling.GetDataSize());
    return context->SetBlockDim(8);
}
}

static ge::graphStatus Infer(gert::InferShapeContext *context) {
    *context->GetOutputShape(0) = *context->GetInputShape(0);
    return ge::GRAPH_SUCCESS;
}

namespace ops {
struct Negate : OpDef {
    explicit Negate(const char *name) : OpDef(name) {
        Input("x").ParamType(REQUIRED).DataType({ge::DT_FLOAT16}).Format({ge::FORMAT_ND});
        Output("y").ParamType(REQUIRED).DataType({ge::DT_FLOAT16}).Format({ge::FORMAT_ND});
        SetInferShape(Infer).AICore().SetTiling(optiling::Tile).AddConfig("ascend910b");
    }
};
OP_ADD(Negate);
}
"""
FILES = {
    "omni-pack.toml": '[package]\nvendor = "omni"\nversion = "1.0.0"\n',
    "manifests/negate.toml": MANIFEST,
    "ops/negate/op_host/negate.cpp": HOST_SOURCE,
    "ops/negate/op_kernel/negate.cpp": "\n",
}
TEMPLATE_FLAGS = ["-std=c++11", "-fPIC", "-D_GLIBCXX_USE_CXX11_ABI=0", "-c"]
VISIBILITY_FLAGS = ["-fvisibility=hidden", "-fvisibility-inlines-hidden"]
RELEASE_FLAGS = ["-O2", "-fstack-protector-strong", "-D_FORTIFY_SOURCE=2", *VISIBILITY_FLAGS]


def measure_cpu_seconds(*commands: list[str]) -> float:
    usage_before = resource.getrusage(resource.RUSAGE_CHILDREN)
    for command in commands:
        subprocess.run(command, check=True)
    usage_after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage_after.ru_utime + usage_after.ru_stime - usage_before.ru_utime - usage_before.ru_stime


def compare_cpu_times(binary: str, toolkit: str) -> None:
    for name, text in FILES.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    os.environ.update(OMNI_PACK_HOME=os.path.abspath("home"), OMNI_PACK_TOOLKITS=toolkit)
    release = json.loads(subprocess.check_output([binary, "toolchain", "list", "--json"]))["toolkits"][0]["cann"]
    subprocess.run([binary, "check", "--cann", release, "--compile-commands"], check=True, capture_output=True)
    # A build runs this step with the options that a type check has, less those two.
    compiler, *options, source = json.loads(Path("compile_commands.json").read_text())[0]["arguments"]
    options = [option for option in options if option not in ("-fsyntax-only", "-DOP_TILING_LIB")]
    omni_command = [binary, "step", "registration", "--", source, compiler, *options]
    Path(".out").mkdir()
    base_command = [compiler, *TEMPLATE_FLAGS, f"-I{next(Path(toolkit).glob('*-linux/include'))}", source]
    template_commands = [
        [*base_command, "-g"],
        [*base_command, *RELEASE_FLAGS, "-DOP_TILING_LIB"],
        [*base_command, *RELEASE_FLAGS, "-DOP_PROTO_LIB"],
    ]
    runs = [(measure_cpu_seconds(omni_command), measure_cpu_seconds(*template_commands)) for _ in range(RUN_COUNT)]
    omni_seconds, template_seconds = (statistics.median(column) for column in zip(*runs, strict=True))
    print(
        f"omni-pack {omni_seconds:.2f} s CPU, the template {template_seconds:.2f} s: {omni_seconds / template_seconds:.0%}"
    )


def main() -> None:
    binary, toolkit = os.path.abspath(sys.argv[1]), os.environ.get("ASCEND_HOME_PATH")
    if not toolkit:
        print("not run: set ASCEND_HOME_PATH to a toolkit")
        return
    toolkit = os.path.realpath(toolkit)
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        compare_cpu_times(binary, toolkit)


if __name__ == "__main__":
    main()
