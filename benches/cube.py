#!/usr/bin/env python3
"""Times a matmul and an attention on the emulated cube, with all checks on, beside NumPy's float32."""

import ctypes
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from emulated_package import FLOAT32
from emulator import ArrayDevice, Floats, Tensor, measure_median_seconds

FLOAT16 = 1
RUN_COUNT = 5


def create_random(device: ArrayDevice, *shape: int) -> tuple[Tensor, Floats]:
    """A tensor of float16, and its values."""
    values = device.generator.standard_normal(shape, np.float32).astype(np.float16)
    return device.upload_array(values, FLOAT16), values.astype(np.float32)


def compare_with_numpy(
    device: ArrayDevice, operator: str, arguments: list[object], result: Tensor, compute_expected: Callable[[], Floats]
) -> None:
    emulator_seconds = measure_median_seconds(lambda: device.run_operator(operator, arguments), RUN_COUNT)
    numpy_seconds = measure_median_seconds(compute_expected, RUN_COUNT)
    actual = device.read_16_bit_elements(result).view(np.float16)
    np.testing.assert_allclose(actual, compute_expected(), rtol=2e-3, atol=2e-3)
    case = f"{operator} {' x '.join(map(str, result.shape))}"
    print(
        f"{case:<36} emulator, float16 {emulator_seconds * 1e3:6.0f} ms   NumPy, float32 {numpy_seconds * 1e3:6.0f} ms"
        f"   {emulator_seconds / numpy_seconds:.1f} times"
    )


def time_matmul(device: ArrayDevice, size: int) -> None:
    (x, left), (weight, right) = create_random(device, size, size), create_random(device, 1, size, size)
    y = device.upload_array(np.zeros((size, size), np.float16), FLOAT16)
    compare_with_numpy(device, "TiledGroupedMatmul", [x, weight, None, False, y], y, lambda: left @ right[0])


def time_attention(device: ArrayDevice, token_count: int, head_count: int, width: int) -> None:
    """Not causal, so that the kernel computes every score, as NumPy does."""
    (q, queries), (k, keys), (v, values) = (create_random(device, 1, token_count, head_count, width) for _ in range(3))
    out, scale = device.upload_array(np.zeros(q.shape, np.float16), FLOAT16), width**-0.5
    lse = device.upload_array(np.zeros(q.shape[:3], np.float32), FLOAT32)

    def compute_expected() -> Floats:
        weights = (queries * np.float32(scale)).transpose(0, 2, 1, 3) @ keys.transpose(0, 2, 3, 1)
        weights -= weights.max(axis=-1, keepdims=True)
        np.exp(weights, out=weights)
        result: Floats = weights @ values.transpose(0, 2, 1, 3) / weights.sum(axis=-1, keepdims=True)
        return result.transpose(0, 2, 1, 3)

    arguments: list[object] = [q, k, v, *[None] * 9, ctypes.c_double(scale), False, out, lse]
    compare_with_numpy(device, "FlashAttention", arguments, out, compute_expected)


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        binary = str(Path(sys.argv[1]).resolve())
        device = ArrayDevice(
            binary, Path(directory), ["tiled_grouped_matmul", "flash_attention", "flash_attention_grad"]
        )
        time_matmul(device, 2048)
        time_attention(device, 2048, 8, 128)


if __name__ == "__main__":
    main()
