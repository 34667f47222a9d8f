#!/usr/bin/env python3
"""Times the kernel builds of three SoCs at 64 slots against the vendor's flow, with a device compiler that sleeps.

Usage: tiling_keys.py BINARY [DIVISOR [SECONDS]]. The workspace has the 36 operators of a published package, each with its
number of tiling keys and with its number of binaries divided by DIVISOR (default: 4), rounded up. A compile takes
SECONDS (default: 1.5), as does the driver's start-up, and preprocessing takes a tenth of that.

The baseline runs the same compiler through ccache, one SoC after another under `make -j64`, whose job server the
drivers' makefiles share. As in the vendor's flow, each SoC compiles its own copy of the sources. The baseline is charged
no CMake, link or packing, starts the largest binaries first, and after an edit builds only the edited operator.
Host code is built before the timing starts.
"""

import itertools
import json
import math
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from cann import DTYPES, FAKE_TOOLKIT, get_children_cpu_seconds, write_file

SLOT_COUNT = 64
SOCS = ["ascend910b", "ascend910_93", "ascend950"]
PREPROCESS_FRACTION = 0.1
COMPILER_PATH = "tools/ccec_compiler/bin/bisheng"

# For each operator, the number of binaries and the mean number of tiling keys of a binary.
OperatorSizes = list[tuple[int, int]]


def read_operator_sizes() -> OperatorSizes:
    kernel_root = Path(os.environ["CI_TOOLS"]) / "vllm-ascend/custom_transformer/op_impl/ai_core/tbe/kernel/ascend910b"
    sizes = []
    for directory in sorted(kernel_root.iterdir()):
        key_counts = [len(json.loads(path.read_text()).get("kernelList", [0])) for path in directory.glob("*.json")]
        sizes.append((len(key_counts), round(statistics.mean(key_counts))))
    return sizes


def write_script(path: Path, text: str) -> None:
    write_file(path, text)
    path.chmod(0o755)


def append_text(path: Path, text: str) -> None:
    path.write_text(path.read_text() + text)


def create_workspace(root: Path, sizes: OperatorSizes) -> None:
    write_file(root / "omni-pack.toml", '[package]\nvendor = "omni"\nversion = "1.0.0"\n')
    for index, (binary_count, _) in enumerate(sizes):
        input_dtypes, output_dtypes = zip(*list(itertools.product(DTYPES, DTYPES))[:binary_count], strict=True)
        write_file(
            root / f"manifests/op{index}.toml",
            f'type = "Op{index}"\nsocs = {SOCS}\ninputs = [{{ name = "x", dtype = {list(input_dtypes)} }}]\n'
            f'outputs = [{{ name = "y", dtype = {list(output_dtypes)} }}]\n'
            '[soc.ascend950.kernel]\ndefines = ["ARCH35"]\n',
        )
        write_file(root / f"ops/op{index}/op_kernel/op{index}.cpp", f"int op{index};\n")
        tiling = f'#include "register/tilingdata_base.h"\nREGISTER_TILING_DATA_CLASS(Op{index}, Tiling)\n'
        write_file(root / f"ops/op{index}/op_host/op{index}_tiling.cpp", tiling)


def create_toolkit(directory: Path) -> Path:
    """Returns the root of the tests' fake toolkit, whose driver and compiler sleep as its file `durations` says."""
    output = subprocess.check_output([FAKE_TOOLKIT / "make.sh", directory / "prefix", "9.0.0"], text=True)
    root = Path(output.strip())
    subprocess.run(["g++", "-c", "-x", "c++", "/dev/null", "-o", root / "empty.o"], check=True)
    source = Path(__file__).with_name("sleeping_compiler.cpp")
    subprocess.run(
        ["g++", "-O1", "-static", f'-DTOOLKIT_ROOT="{root}"', source, "-o", root / COMPILER_PATH], check=True
    )
    (root / "inner").mkdir()
    (root / "bin/asc_opc").rename(root / "inner/asc_opc")
    script = f'#!/bin/sh\nread -r seconds _ <{root}/durations\nsleep "$seconds"\nexec {root}/inner/asc_opc "$@"\n'
    write_script(root / "bin/asc_opc", script)
    (directory / "bin").mkdir()
    shutil.copy(FAKE_TOOLKIT / "python.sh", directory / "bin/python3")
    return root


def set_compile_seconds(toolkit: Path, seconds: float) -> None:
    write_file(toolkit / "durations", f"{seconds} {seconds * PREPROCESS_FRACTION}\n")


def time_baseline(directory: Path, toolkit: Path, sizes: dict[Path, tuple[int, int]], seconds: float) -> float:
    """Returns the wall time in which the vendor's flow compiles each kernel file of `sizes` for all SoCs."""
    compiler, start_time = toolkit / COMPILER_PATH, time.perf_counter()
    environment = os.environ | {"CCACHE_DIR": str(directory / "ccache"), "CCACHE_COMPILERTYPE": "clang"}
    for soc in SOCS:
        recipes = {}
        for kernel, (binary_count, key_count) in sorted(sizes.items(), key=lambda item: -item[1][1]):
            source = directory / soc / kernel.name
            write_file(source, kernel.read_text())
            for name in (f"{kernel.stem}_{index}" for index in range(binary_count)):
                targets = " ".join(map(str, range(key_count)))
                command = f"ccache {compiler} -c {source} -DBINARY={name} -DTILING_KEY_VAR=$@ -o {name}_$@.o"
                write_file(directory / soc / f"{name}.mk", f"ALL: {targets}\n{targets}:\n\t{command}\n")
                recipes[name] = (
                    f"+export BUILD_KERNEL_SRC={source} && sleep {seconds} && "
                    f"{compiler} -E {source} -o {name}.i && make -f {name}.mk"
                )
        rules = "".join(f"{name}:\n\t{recipe}\n" for name, recipe in recipes.items())
        write_file(directory / soc / "Makefile", f"ALL: {' '.join(recipes)}\n{rules}")
        subprocess.run(["make", "-s", f"-j{SLOT_COUNT}"], cwd=directory / soc, env=environment, check=True)
    wall_seconds = time.perf_counter() - start_time
    print(f"{'the baseline':24} {wall_seconds:7.1f} s wall", flush=True)
    return wall_seconds


def time_build(name: str, binary: str, workspace: Path) -> tuple[float, dict[str, int]]:
    """Returns the wall time and the report's action counts."""
    start_cpu_seconds, start_time = get_children_cpu_seconds(), time.perf_counter()
    command = [binary, "build", "--json", f"--soc={','.join(SOCS)}", f"--jobs={SLOT_COUNT}", "--memory=256G"]
    completed = subprocess.run(command, cwd=workspace, capture_output=True, text=True, check=False)
    if completed.returncode != 0:
        sys.exit(completed.stderr)
    wall_seconds, counts = time.perf_counter() - start_time, json.loads(completed.stdout)["actions"]
    print(
        f"{name:24} {wall_seconds:7.1f} s wall {get_children_cpu_seconds() - start_cpu_seconds:7.1f} s CPU, "
        f"{counts['device_compiles_ran']} device compiles ran, {counts['device_compiles_cached']} cached",
        flush=True,
    )
    return wall_seconds, counts


def print_target(name: str, value: float, target: float) -> None:
    print(f"{name:52} {value:6.2f}  target {target}{'' if value >= target else ', missed'}")


def main(directory: Path) -> None:
    binary, workspace = os.path.abspath(sys.argv[1]), directory / "workspace"
    if not shutil.which("ccache"):
        sys.exit("The baseline needs ccache; `.ci/run install` provides it")
    divisor = int(sys.argv[2]) if len(sys.argv) > 2 else 4
    sizes = [(math.ceil(binary_count / divisor), key_count) for binary_count, key_count in read_operator_sizes()]
    seconds = float(sys.argv[3]) if len(sys.argv) > 3 else 1.5
    print(f"{sum(size[0] for size in sizes)} binaries and {sum(a * b for a, b in sizes)} tiling keys for each SoC")
    create_workspace(workspace, sizes)
    toolkit = create_toolkit(directory)
    os.environ.pop("OMNI_PACK_CACHE", None)
    os.environ.update(OMNI_PACK_HOME=str(directory / "home"), OMNI_PACK_TOOLKITS=str(directory / "prefix"))
    os.environ["PATH"] = f"{directory}/bin:{os.environ['PATH']}"
    set_compile_seconds(toolkit, 0)
    time_build("host code", binary, workspace)

    set_compile_seconds(toolkit, seconds)
    kernels = [workspace / f"ops/op{index}/op_kernel/op{index}.cpp" for index in range(len(sizes))]
    for kernel, (_, key_count) in zip(kernels, sizes, strict=True):
        append_text(kernel, "".join(f"int key{key} = TILING_KEY_IS({key});\n" for key in range(key_count)))
    cold_seconds, counts = time_build("cold", binary, workspace)
    sizes_by_kernel = dict(zip(kernels, sizes, strict=True))
    cold_speedup = time_baseline(directory / "baseline", toolkit, sizes_by_kernel, seconds) / cold_seconds
    # Only the sleeps count as work, so that the wrapper's overhead and a loaded machine lower the utilization.
    sleep_count = (counts["device_compiles_ran"] + counts["kernels_compiled"]) * (1 + PREPROCESS_FRACTION)
    busy_seconds = seconds * (sleep_count + counts["device_compiles_cached"] * PREPROCESS_FRACTION)

    edited_index = max(range(len(sizes)), key=lambda index: sizes[index][0] * sizes[index][1])
    append_text(kernels[edited_index], "int edited;\n")
    edit_seconds, _ = time_build("largest kernel edited", binary, workspace)
    edited_sizes = {kernels[edited_index]: sizes[edited_index]}
    edit_speedup = time_baseline(directory / "baseline", toolkit, edited_sizes, seconds) / edit_seconds
    append_text(kernels[edited_index], "// A comment.\n")
    _, comment_counts = time_build("a comment added", binary, workspace)
    append_text(workspace / f"ops/op{edited_index}/op_host/op{edited_index}_tiling.cpp", "int logic = 1;\n")
    _, tiling_counts = time_build("tiling logic edited", binary, workspace)

    utilization = busy_seconds / (SLOT_COUNT * cold_seconds)
    # Version 0.1.0 compiled the binaries concurrently, and the keys of each in series.
    serial_speedup = (sizes[edited_index][1] + 1 + PREPROCESS_FRACTION) * seconds / edit_seconds
    print_target("slot utilization, cold", utilization, 0.9)
    print_target("speedup over the baseline, cold", cold_speedup, 2)
    print_target("speedup over the baseline, edit", edit_speedup, 1)
    print_target("speedup over serial tiling keys (calculated), edit", serial_speedup, 10)
    results = {
        "slot_utilization": round(utilization, 3),
        "cold_speedup": round(cold_speedup, 2),
        "edit_speedup": round(edit_speedup, 2),
        "edit_speedup_over_serial_keys": round(serial_speedup, 2),
        "comment_edit_compiles": comment_counts["device_compiles_ran"],
        "tiling_edit_compiles": tiling_counts["device_compiles_ran"],
    }
    print(json.dumps(results))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(Path(temporary_directory))
