#!/usr/bin/env python3
"""Times calls through an emulated wheel. It uses the PyTorch that `.ci/run` installs."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TIMING_SCRIPT = """
import timeit, omni_ops, torch
for rows, columns, number in [(4, 64, 200), (37, 1001, 50), (4096, 4096, 2)]:
    x, gamma = torch.randn(rows, columns).bfloat16(), torch.randn(columns).bfloat16()
    times = timeit.repeat(lambda: omni_ops.npu_gamma_add_rms_norm(x, x, gamma), number=number, repeat=6)
    print(f"npu_gamma_add_rms_norm, {rows} x {columns} bfloat16: {sorted(times[1:])[2] / number * 1e3:.2f} ms")
"""


def main(binary: str) -> None:
    python = os.path.join(os.environ["CI_TOOLS"], "torch/bin/python")
    with tempfile.TemporaryDirectory() as scratch_directory:
        environment = {**os.environ, "OMNI_PACK_HOME": scratch_directory, "OMNI_PACK_PYTHON": python}
        cell_options = ["--emulate", "--cann=8.1", "--soc=ascend910b", "--op=gamma_add_rms_norm"]
        build_command = [
            binary,
            "-C",
            str(Path(__file__).parents[1]),
            "build",
            "--torch",
            "--json",
            "--out",
            scratch_directory,
            *cell_options,
        ]
        for state in ("empty cache", "nothing changed"):
            start = time.monotonic()
            report = json.loads(subprocess.run(build_command, env=environment, check=True, capture_output=True).stdout)
            print(f"build --torch, {state}: {time.monotonic() - start:.2f} s", flush=True)
        install_arguments = [
            "install",
            "-q",
            "--no-index",
            "--no-deps",
            "--target",
            "site",
            report["packages"][0]["wheel"],
        ]
        subprocess.run(
            [python, "-m", "pip", *install_arguments], cwd=scratch_directory, check=True, capture_output=True
        )
        subprocess.run([python, "-c", TIMING_SCRIPT], cwd=Path(scratch_directory, "site"), check=True)


if __name__ == "__main__":
    main(sys.argv[1])
