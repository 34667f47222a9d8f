#!/usr/bin/env python3
"""Times the verification of many cases, of a large tensor beside NumPy's usual check, and of many operators.

Usage: verify.py BINARY [PART...], where a part is `cases`, `large` or a number of operators.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

ROW_COUNT = COLUMN_COUNT = 10_000
SMALL_CASES = [f"{{ dims = {{ rows = [{1 + n % 17}], d = {1 + n * 7 % 600} }} }}" for n in range(1000)]
LARGE_CASES = [f"{{ dims = {{ rows = [{ROW_COUNT}], d = {COLUMN_COUNT} }} }}"]


def get_cpu_seconds() -> float:
    usages = [resource.getrusage(scope) for scope in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def time_operation(label: str, operation: Callable[..., object], *args: str) -> None:
    wall_start, cpu_start = time.perf_counter(), get_cpu_seconds()
    operation(*args)
    print(
        f"{label:<58}{time.perf_counter() - wall_start:8.2f} s, CPU {get_cpu_seconds() - cpu_start:7.2f} s", flush=True
    )


class Workspace:
    """The workspace that `init` creates, with an empty cache."""

    def __init__(self, binary: str, scratch: str) -> None:
        self.binary, self.root = binary, Path(scratch, "workspace")
        self.environment = {**os.environ, "OMNI_PACK_HOME": f"{scratch}/home", "OMNI_PACK_TOOLKITS": ""}
        self.root.mkdir()
        self.run("init")

    def run(self, *args: str) -> None:
        completed = subprocess.run(
            [self.binary, *args], cwd=self.root, env=self.environment, capture_output=True, text=True, check=False
        )
        if completed.returncode:
            sys.exit(completed.stderr)

    def set_cases(self, reference: str, cases: list[str]) -> None:
        manifest = self.root / "manifests/scaled_add.toml"
        signature = manifest.read_text().split("[verify]")[0].replace(', "bfloat16", "float32"', "")
        manifest.write_text(f'{signature}[verify]\nreference = "{reference}"\ncases = [{", ".join(cases)}]\n')


def time_cases(workspace: Workspace, label: str, cases: list[str]) -> None:
    python = "def reference(x, bias, *, alpha):\n    return x + alpha * bias\n"
    (workspace.root / "ops/scaled_add/reference.py").write_text(python)
    workspace.run("build")
    for reference in ["reference.cpp", "reference.py"]:
        workspace.set_cases(reference, cases)
        time_operation(f"{label}, {reference}: build", workspace.run, "build")
        package = str(next(workspace.root.glob("dist/*.run")))
        time_operation(f"{label}, {reference}: verify", workspace.run, "verify", package, "--seed", "1")
        time_operation(f"{label}, {reference}: bench", workspace.run, "bench", "scaled_add")


def check_with_numpy() -> None:
    """Inputs, a float64 reference and one elementwise comparison, as a test script has them. No kernel runs."""
    random = np.random.default_rng(0)
    x, bias = (random.uniform(-5, 5, shape).astype(np.float16) for shape in [[ROW_COUNT, COLUMN_COUNT], [COLUMN_COUNT]])
    expected = x.astype(np.float64) + bias
    np.isclose(expected.astype(np.float16), expected, rtol=2**-10, atol=2**-10).mean()


def time_operators(workspace: Workspace, operator_count: int) -> None:
    for number in range(1, operator_count):
        workspace.run("new", f"op_{number}_add")
    time_operation(f"{operator_count} operators: empty cache", workspace.run, "build")
    time_operation(f"{operator_count} operators: nothing changed", workspace.run, "build")
    for label, path, old, new in [
        ("kernel", "op_kernel/scaled_add.cpp", "Add(y, x, bias", "Add(y, bias, x"),
        ("tiling", "op_host/scaled_add_tiling.cpp", "4096", "2048"),
    ]:
        source = workspace.root / "ops/scaled_add" / path
        source.write_text(source.read_text().replace(old, new))
        time_operation(f"{operator_count} operators: one {label} edited", workspace.run, "build")


def main() -> None:
    binary = os.path.abspath(sys.argv[1])
    for part in sys.argv[2:] or ["cases", "large", "60"]:
        with tempfile.TemporaryDirectory() as scratch:
            workspace = Workspace(binary, scratch)
            if part == "cases":
                time_cases(workspace, "1,000 small cases", SMALL_CASES)
            elif part == "large":
                time_cases(workspace, "10^8 float16 elements", LARGE_CASES)
                time_operation("10^8 float16 elements, NumPy alone", check_with_numpy)
            else:
                time_operators(workspace, int(part))


main()
