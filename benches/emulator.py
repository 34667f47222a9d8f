#!/usr/bin/env python3
"""Times the bundled operators on the emulator beside NumPy, and compiling a kernel beside CANN's CPU-debug headers.

The second comparison needs a CANN 8.1 toolkit, of which only the headers are read, in ASCEND_HOME_PATH.
"""

import ctypes
import math
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from emulated_package import FLOAT32, REPOSITORY, Device, copy_bundled_operators, install_package
from numpy.typing import NDArray

OPERATOR_NAMES = [
    "gamma_add_rms_norm",
    "rotary_embedding_qk",
    "rotary_embedding_qk_grad",
    "scatter_block_update",
    "sink_attention",
    "sinkhorn_normalize",
    "sinkhorn_normalize_grad",
]
OPERATOR = REPOSITORY / "ops/gamma_add_rms_norm"
EPSILON = 1e-6
INT32, BFLOAT16 = 3, 27

Floats = NDArray[np.float32]


def measure_median_seconds(operation: Callable[[], object], run_count: int) -> float:
    operation()
    times = []
    for _ in range(run_count):
        start = time.perf_counter()
        operation()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def widen_bfloat16(bits: NDArray[np.uint16]) -> Floats:
    return (bits.astype(np.uint32) << 16).view(np.float32)


class Tensor(NamedTuple):
    handle: ctypes.c_void_p
    data: ctypes.c_void_p
    shape: tuple[int, ...]


class ArrayDevice(Device):
    """A device with the bundled operators `operator_names`, whose tensors come from NumPy arrays."""

    def __init__(self, binary: str, workspace: Path, operator_names: Sequence[str]) -> None:
        copy_bundled_operators(workspace, operator_names)
        install_package(binary, workspace, "ascend910b")
        super().__init__(workspace)
        self.generator = np.random.default_rng(0)

    def upload_array(self, array: NDArray[np.generic], dtype: int) -> Tensor:
        return Tensor(*self.create_tensor(array.shape, array.tobytes(), dtype), array.shape)

    def read_16_bit_elements(self, tensor: Tensor) -> NDArray[np.uint16]:
        return np.frombuffer(self.read_memory(tensor.data, 2 * math.prod(tensor.shape)), np.uint16).reshape(
            tensor.shape
        )

    def create_random(self, *shape: int) -> tuple[Tensor, Floats]:
        """A tensor of bfloat16, and its values."""
        bits = (self.generator.standard_normal(shape, np.float32).view(np.uint32) >> 16).astype(np.uint16)
        return self.upload_array(bits, BFLOAT16), widen_bfloat16(bits)

    def create_zeros(self, *shape: int) -> Tensor:
        return self.upload_array(np.zeros(shape, np.uint16), BFLOAT16)

    def create_tensor_list(self, tensor: Tensor) -> ctypes.c_void_p:
        return ctypes.c_void_p(self.library.aclCreateTensorList(ctypes.byref(tensor.handle), ctypes.c_uint64(1)))

    def run_operator(self, operator: str, arguments: list[object]) -> None:
        handles = [argument.handle if isinstance(argument, Tensor) else argument for argument in arguments]
        self.time_operator(f"aclnn{operator}", *handles)

    def compare_with_numpy(
        self, operator: str, arguments: list[object], result: Tensor, compute_expected: Callable[[], Floats]
    ) -> None:
        """Times an operator and the formula for its `result`, and checks that they agree."""
        emulator_seconds, numpy_seconds = (
            measure_median_seconds(lambda: self.run_operator(operator, arguments), 15),
            measure_median_seconds(compute_expected, 15),
        )
        bits = self.read_16_bit_elements(result)
        np.testing.assert_allclose(widen_bfloat16(bits), compute_expected(), rtol=0.02, atol=1e-3)
        case = f"{operator} {' x '.join(map(str, result.shape))}"
        print(
            f"{case:<42} emulator, bfloat16 {emulator_seconds * 1e3:8.2f} ms"
            f"   NumPy, float32 {numpy_seconds * 1e3:8.2f} ms"
        )


def time_norm(device: ArrayDevice, row_count: int, column_count: int) -> None:
    (x1, x1_values), (x2, x2_values) = (
        device.create_random(row_count, column_count),
        device.create_random(row_count, column_count),
    )
    gamma, scale = device.create_random(column_count)
    y, x = device.create_zeros(row_count, column_count), device.create_zeros(row_count, column_count)
    rstd = device.upload_array(np.zeros((row_count, 1), np.float32), FLOAT32)

    def compute_expected() -> Floats:
        total = x1_values + x2_values
        inverse = 1 / np.sqrt(np.mean(total * total, axis=-1, keepdims=True) + np.float32(EPSILON))
        scaled: Floats = total * inverse * scale
        return scaled

    device.compare_with_numpy(
        "GammaAddRmsNorm", [x1, x2, gamma, ctypes.c_double(EPSILON), False, y, rstd, x], y, compute_expected
    )


def time_rotary(device: ArrayDevice, token_count: int, head_count: int, width: int, is_gradient: bool) -> None:
    (q, queries), (k, keys) = (
        device.create_random(token_count, head_count, width),
        device.create_random(token_count, head_count // 4, width),
    )
    (cos, cosines), (sin, sines) = device.create_random(token_count, width), device.create_random(token_count, width)
    q_out, k_out = device.create_zeros(*q.shape), device.create_zeros(*k.shape)

    def rotate_heads(values: Floats) -> Floats:
        low, high = np.split(values * sines[:, None] if is_gradient else values, 2, axis=-1)
        swapped = np.concatenate([high, -low], -1) if is_gradient else np.concatenate([-high, low], -1) * sines[:, None]
        rotated: Floats = values * cosines[:, None] + swapped
        return rotated

    def compute_expected() -> Floats:
        rotate_heads(keys)
        return rotate_heads(queries)

    operator = "RotaryEmbeddingQkGrad" if is_gradient else "RotaryEmbeddingQk"
    device.compare_with_numpy(operator, [q, k, cos, sin, False, q_out, k_out], q_out, compute_expected)


def time_scatter(device: ArrayDevice, block_count: int, block_size: int, row_length: int, token_count: int) -> None:
    (cache, expected), (update, update_values) = (
        device.create_random(block_count, block_size, row_length),
        device.create_random(token_count, row_length),
    )
    block, slot = np.divmod(device.generator.permutation(block_count * block_size)[:token_count], block_size)
    indices = device.upload_array(np.stack([block, slot], axis=1).astype(np.int32), INT32)

    def compute_expected() -> Floats:
        expected[block, slot] = update_values
        return expected

    device.compare_with_numpy("ScatterBlockUpdate", [cache, indices, update], cache, compute_expected)


def time_sinkhorn(device: ArrayDevice, matrix_count: int, size: int, iteration_count: int) -> None:
    (x, values), y = device.create_random(matrix_count, size, size), device.create_zeros(matrix_count, size, size)

    def compute_expected() -> Floats:
        matrix: Floats = np.exp(values - values.max(axis=-1, keepdims=True))
        for _ in range(iteration_count):
            matrix /= matrix.sum(axis=-1, keepdims=True) + np.float32(EPSILON)
            matrix /= matrix.sum(axis=-2, keepdims=True) + np.float32(EPSILON)
        return matrix

    device.compare_with_numpy(
        "SinkhornNormalize", [x, ctypes.c_int64(iteration_count), ctypes.c_double(EPSILON), y], y, compute_expected
    )


def time_attention(device: ArrayDevice, token_count: int, head_count: int, width: int) -> None:
    """Causal, in the layout BSND."""
    (q, queries), (k, keys), (v, values) = (device.create_random(1, token_count, head_count, width) for _ in range(3))
    out, scale = device.create_zeros(*q.shape), width**-0.5
    causal_mask = np.triu(np.full((token_count, token_count), -np.inf, np.float32), 1)

    def compute_expected() -> Floats:
        scores = queries.transpose(0, 2, 1, 3) @ keys.transpose(0, 2, 3, 1) * np.float32(scale) + causal_mask
        weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
        result: Floats = weights / weights.sum(axis=-1, keepdims=True) @ values.transpose(0, 2, 1, 3)
        return result.transpose(0, 2, 1, 3)

    inputs = [q, device.create_tensor_list(k), device.create_tensor_list(v), None, None, None, None]
    head_argument, zero = ctypes.c_int64(head_count), ctypes.c_int64(0)
    attributes = [head_argument, head_argument, ctypes.c_double(scale), b"BSND", zero, zero, True]
    device.compare_with_numpy("SinkAttention", [*inputs, *attributes, out, None], out, compute_expected)


def compare_compile_times(scratch_directory: Path, toolkit_path: str | None) -> None:
    fields = re.findall(r"TILING_DATA_FIELD_DEF\((\w+), (\w+)\)", next(OPERATOR.glob("op_host/*.h")).read_text())
    struct = f"struct GammaAddRmsNormTilingData {{ {''.join(f'{kind} {name};' for kind, name in fields)} }};\n"
    kernel = f'#include "{OPERATOR}/op_kernel/gamma_add_rms_norm.cpp"\n'

    def time_compile(name: str, source: str, *options: str) -> None:
        (scratch_directory / "kernel.cpp").write_text(source)
        command = ["g++", "-std=c++17", "-w", "-fPIC", "-D__CCE_AICORE__=220", "-DDTYPE_X1=bfloat16_t", *options]
        seconds = measure_median_seconds(
            lambda: subprocess.run([*command, "kernel.cpp"], cwd=scratch_directory, check=True), 3
        )
        print(f"{name:<52} {seconds:6.2f} s")

    start = '#define OMNI_TILING_STRUCT GammaAddRmsNormTilingData\n#include "omni/language.h"\n'
    options = ["-DOMNI_ENTRY=gamma_add_rms_norm", "-DOMNI_AUTO_SYNC=0", "-DOMNI_UB_SIZE=196608", "-shared"]
    source = f'{start}{struct}{kernel}#include "omni/entry.h"\n'
    time_compile("Compile and link for the emulator", source, *options, f"-I{REPOSITORY}/crates/emulator/cpp/kernel")

    if toolkit_path is None:
        print("Set ASCEND_HOME_PATH to compare with CANN's CPU-debug headers")
        return
    toolkit = Path(toolkit_path)
    api = next(toolkit.glob("*-linux/ascendc/include"))
    directories = [toolkit / "tools/tikicpulib/lib/include", api.parent.parent / "include", api / "highlevel_api"]
    directories += [api / "basic_api" / directory for directory in ["", "impl", "interface"]]
    options = ["-D__DAV_C220__", "-D__CCE_KT_TEST__=1", "-DASCENDC_CPU_DEBUG=1", "-DASCENDC_DEBUG=1", "-c"]
    tiling_macro = "#define GET_TILING_DATA(name, at) auto name = *(GammaAddRmsNormTilingData*)at;\n"
    source = f"#include <stdint.h>\n{struct}{tiling_macro}{kernel}"
    time_compile(
        "Compile only, with CANN's CPU-debug headers",
        source,
        *options,
        *(f"-I{directory}" for directory in directories),
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        scratch_directory = Path(directory)
        # An emulated package does not install beside a real CANN.
        toolkit_path = os.environ.pop("ASCEND_HOME_PATH", None)
        os.environ.update(OMNI_PACK_HOME=str(scratch_directory / "home"), OMNI_PACK_TOOLKITS="")
        device = ArrayDevice(str(Path(sys.argv[1]).resolve()), scratch_directory, OPERATOR_NAMES)
        for row_count, column_count in [(4096, 4096), (30000, 203), (16, 4096)]:
            time_norm(device, row_count, column_count)
        for is_gradient in [False, True]:
            time_rotary(device, token_count=2048, head_count=32, width=128, is_gradient=is_gradient)
        time_scatter(device, block_count=256, block_size=128, row_length=1024, token_count=16384)
        time_sinkhorn(device, matrix_count=8192, size=4, iteration_count=20)
        time_attention(device, token_count=256, head_count=8, width=128)
        compare_compile_times(scratch_directory, toolkit_path)


if __name__ == "__main__":
    main()
