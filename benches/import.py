#!/usr/bin/env python3
"""Times `import` and an unchanged `import --check` on a generated repository in the layout of ops-nn.

Usage: import.py BINARY [OPERATORS]. The default size is 200. Each import starts with an empty cache. If BASELINE_BINARY
names another build of omni-pack, its import is timed too.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from string import Template

CHECK_RUN_COUNT = 5
CATEGORIES = ["activation", "index", "norm", "pooling"]
ROOT_CMAKE_LISTS = """cmake_minimum_required(VERSION 3.16)
project(bench)
set(VENDOR_NAME bench CACHE STRING "")
include(cmake/func.cmake)
add_library(ophost_tiling_obj OBJECT)
target_include_directories(ophost_tiling_obj PRIVATE ${CMAKE_SOURCE_DIR}/common/inc)
"""
FUNCTIONS = """function(add_modules_sources)
  cmake_parse_arguments(MODULE "" "" "OPTYPE;ACLNNTYPE" ${ARGN})
  file(GLOB sources ${CMAKE_CURRENT_SOURCE_DIR}/*_tiling*.cpp)
  target_sources(ophost_tiling_obj PRIVATE ${sources})
endfunction()
"""
OPERATOR_FILES = {
    "op_host/CMakeLists.txt": """add_ops_compile_options(OP_NAME $op_type OPTIONS --cce-auto-sync=off -DVARIANT=$index)
add_modules_sources(OPTYPE $name ACLNNTYPE aclnn)
""",
    "op_host/${name}_def.cpp": """#include "register/op_def_registry.h"

namespace ops {
static const std::vector<ge::DataType> kTypes = {ge::DT_FLOAT16, ge::DT_FLOAT, ge::DT_BF16};
static const std::vector<ge::Format> kFormats(3, ge::FORMAT_ND);

class $op_type : public OpDef {
public:
    explicit $op_type(const char *name) : OpDef(name) {
        Input("x").ParamType(REQUIRED).DataType(kTypes).Format(kFormats).UnknownShapeFormat(kFormats);
        Input("bias").ParamType(OPTIONAL).DataType({ge::DT_FLOAT, ge::DT_FLOAT, ge::DT_FLOAT}).Format(kFormats);
        Output("y").ParamType(REQUIRED).DataType(kTypes).Format(kFormats).UnknownShapeFormat(kFormats);
        Attr("axis").AttrType(OPTIONAL).Int($index);
        OpAICoreConfig config;
        config.DynamicCompileStaticFlag(true).DynamicRankSupportFlag(true).DynamicShapeSupportFlag(true);
        AICore().AddConfig("ascend910b").AddConfig("ascend910_93").AddConfig("ascend950", config);
    }
};
OP_ADD($op_type);
}
""",
    "op_host/${name}_tiling.cpp": """#include "register/op_impl_registry.h"
#include "tiling_util.h"

static ge::graphStatus Tile(gert::TilingContext *context) { return context->SetBlockDim(kBlockCount); }
IMPL_OP_OPTILING($op_type).Tiling(Tile);
""",
    "op_kernel/$name.cpp": """#include "kernel_operator.h"

extern "C" __global__ __aicore__ void $name(GM_ADDR x, GM_ADDR bias, GM_ADDR y, GM_ADDR workspace, GM_ADDR tiling) {}
""",
}


def generate_repository(directory: Path, operator_count: int) -> None:
    files = {
        "CMakeLists.txt": ROOT_CMAKE_LISTS,
        "cmake/func.cmake": FUNCTIONS,
        "common/inc/tiling_util.h": "constexpr int kBlockCount = 8;\n",
    }
    for index in range(operator_count):
        values = {"index": index, "name": f"op{index}", "op_type": f"Op{index}"}
        for path, text in OPERATOR_FILES.items():
            full_path = Template(f"{CATEGORIES[index % len(CATEGORIES)]}/$name/{path}").substitute(values)
            files[full_path] = Template(text).substitute(values)
    for path, text in files.items():
        (directory / path).parent.mkdir(parents=True, exist_ok=True)
        (directory / path).write_text(text)


def time_command(binary: str, home: Path, *args: str) -> tuple[float, str]:
    """Returns the seconds and the standard output."""
    environment = {"PATH": os.environ["PATH"], "OMNI_PACK_HOME": str(home), "OMNI_PACK_TOOLKITS": ""}
    start = time.perf_counter()
    completed = subprocess.run([binary, *args], env=environment, capture_output=True, text=True, check=False)
    if completed.returncode != 0:
        sys.exit(f"{binary} {' '.join(args)} failed:\n{completed.stdout}{completed.stderr}")
    return time.perf_counter() - start, completed.stdout


def time_import(binary: str, repository: Path, home: Path, operator_count: int) -> float:
    seconds, output = time_command(binary, home, "import", str(repository), "--out", str(home / "workspace"), "--json")
    imported_count = len(json.loads(output)["operators"])
    if imported_count != operator_count:
        sys.exit(f"{binary} imported {imported_count} of {operator_count} operators")
    return seconds


def main() -> None:
    binary, operator_count = sys.argv[1], int(sys.argv[2]) if len(sys.argv) > 2 else 200
    with tempfile.TemporaryDirectory() as scratch_directory:
        repository, home, baseline_home = (Path(scratch_directory) / name for name in ["repo", "home", "baseline"])
        generate_repository(repository, operator_count)
        import_seconds = time_import(binary, repository, home, operator_count)
        print(f"import of {operator_count} operators: {import_seconds:.2f} s")
        check_args = ["-C", str(home / "workspace"), "import", "--check"]
        check_seconds = statistics.median(time_command(binary, home, *check_args)[0] for _ in range(CHECK_RUN_COUNT))
        print(f"import --check, unchanged: {check_seconds:.3f} s, {check_seconds / import_seconds:.1%} of the import")
        if baseline_binary := os.environ.get("BASELINE_BINARY"):
            baseline_seconds = time_import(baseline_binary, repository, baseline_home, operator_count)
            print(
                f"import by the baseline: {baseline_seconds:.2f} s, {baseline_seconds / import_seconds:.1f} times as long"
            )


if __name__ == "__main__":
    main()
