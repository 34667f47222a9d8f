#!/usr/bin/env python3
"""Times builds of a generated workspace with the tests' fake toolkit, whose driver uses 0.3 s of CPU per binary.

Usage: cann.py BINARY [OPERATORS [SECONDS]]. Each operator has 12 binaries; the defaults are 50 and 0.3.
"""

import os
import re
import resource
import select
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

FAKE_TOOLKIT = Path(__file__).resolve().parent.parent / "tests/cann/fakes"
DTYPES = ["float16", "float32", "bfloat16", "int8", "int32", "int64"]


def get_children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def write_file(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def make_workspace(root: Path, operator_count: int) -> None:
    write_file(root / "omni-pack.toml", '[package]\nvendor = "omni"\nversion = "1.0.0"\n')
    filler = "// A line of a header, of which real kernels have thousands.\n" * 150
    for index in range(operator_count):
        name, op_type = f"op{index}", f"Op{index}"
        write_file(
            root / f"manifests/{name}.toml",
            f'type = "{op_type}"\nsocs = ["ascend910b"]\n'
            f'inputs = [{{ name = "x", dtype = {DTYPES * 2} }}]\n'
            f'outputs = [{{ name = "y", dtype = {["float16"] * 6 + ["float32"] * 6} }}]\n',
        )
        for part in range(6):
            write_file(root / f"ops/{name}/op_kernel/part{part}.h", f"int {name}_{part};\n{filler}")
        write_file(
            root / f"ops/{name}/op_kernel/{name}.cpp", "".join(f'#include "part{part}.h"\n' for part in range(6))
        )
        tiling = f'#include "register/tilingdata_base.h"\nREGISTER_TILING_DATA_CLASS({op_type}, Tiling)\n'
        write_file(root / f"ops/{name}/op_host/{name}_tiling.cpp", tiling)


def make_toolkit(scratch_directory: Path, seconds: float) -> None:
    """Each of its programs, and the C++ compiler, adds the CPU time that it took to the file `times`."""
    completed = subprocess.run(
        [FAKE_TOOLKIT / "make.sh", scratch_directory / "prefix", "8.1.RC1"], check=True, capture_output=True
    )
    root = Path(completed.stdout.decode().strip())
    # As many headers as a real toolkit has, since each build checks whether any has changed.
    for index in range(3000):
        write_file(next(root.glob("*-linux")) / f"include/filler{index // 30}/{index}.h", "\n")
    cpu_before = get_children_cpu_seconds()
    subprocess.run(["awk", "BEGIN { for (i = 0; i < 20000000; i++); }"], check=True)
    write_file(root / "play", f"burns {int(20000000 * seconds / (get_children_cpu_seconds() - cpu_before))}\n")
    (root / "timed").mkdir()
    (scratch_directory / "bin").mkdir()
    shutil.copy(FAKE_TOOLKIT / "python.sh", scratch_directory / "bin/python3")
    programs = {scratch_directory / "bin/g++": Path(shutil.which("g++") or "g++")}
    for path in [root / "bin/opc", root / "toolkit/tools/opbuild/op_build"]:
        programs[path] = path.rename(root / "timed" / path.name)
    for path, real_path in programs.items():
        write_file(path, f'#!/bin/bash\n{real_path} "$@"\nstatus=$?\ntimes >>{scratch_directory}/times\nexit $status\n')
        path.chmod(0o755)


def time_build(binary: str, workspace: Path) -> tuple[float, float, float]:
    """Returns the wall time, the CPU time, and omni-pack's own peak memory in MiB."""
    cpu_before, start, peak_kib = get_children_cpu_seconds(), time.perf_counter(), 0
    process = subprocess.Popen([binary, "build"], cwd=workspace, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    descriptor = os.pidfd_open(process.pid)
    while not select.select([descriptor], [], [], 0.05)[0]:
        match = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
        peak_kib = int(match[1]) if match else peak_kib
    os.close(descriptor)
    if process.wait() != 0:
        sys.exit("the build failed")
    return time.perf_counter() - start, get_children_cpu_seconds() - cpu_before, peak_kib / 1024


def print_times(name: str, runs: list[tuple[float, float, float]]) -> None:
    wall_seconds, cpu_seconds = (statistics.median(run[column] for run in runs) for column in (0, 1))
    print(f"{name:44} {wall_seconds:8.3f} s wall {cpu_seconds:8.3f} s CPU", flush=True)


def main(scratch_directory: Path) -> None:
    binary = os.path.abspath(sys.argv[1])
    operator_count = int(sys.argv[2]) if len(sys.argv) > 2 else 50
    workspace, core_count = scratch_directory / "workspace", len(os.sched_getaffinity(0))
    make_workspace(workspace, operator_count)
    make_toolkit(scratch_directory, float(sys.argv[3]) if len(sys.argv) > 3 else 0.3)
    os.environ.pop("OMNI_PACK_CACHE", None)
    os.environ.update(
        OMNI_PACK_HOME=str(scratch_directory / "home"), OMNI_PACK_TOOLKITS=str(scratch_directory / "prefix")
    )
    os.environ["PATH"] = f"{scratch_directory}/bin:{os.environ['PATH']}"

    cold_times = time_build(binary, workspace)
    print_times(f"{operator_count} operators, {12 * operator_count} binaries, empty cache", [cold_times])
    compiler_seconds = sum(
        60 * int(m) + float(s) for m, s in re.findall(r"(\d+)m([\d.]+)s", (scratch_directory / "times").read_text())
    )
    print(
        f"  the compilers' own CPU time, {compiler_seconds:.1f} s, over {core_count} cores: {compiler_seconds / core_count:.1f} s"
    )
    print(
        f"  more than that: {cold_times[0] * core_count / compiler_seconds - 1:.1%} wall, {cold_times[1] / compiler_seconds - 1:.1%} CPU"
    )
    print(f"  omni-pack's own peak memory: {cold_times[2]:.0f} MiB")
    print_times("nothing changed", [time_build(binary, workspace) for _ in range(15)])
    ignore = shutil.ignore_patterns("dist")
    copies = [shutil.copytree(workspace, scratch_directory / f"copy{index}", ignore=ignore) for index in range(3)]
    print_times("a fresh checkout, warm cache", [time_build(binary, copy) for copy in copies])
    write_file(workspace / "ops/op0/op_kernel/part0.h", "int edited;\n")
    print_times("one operator edited", [time_build(binary, workspace)])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        main(Path(directory))
