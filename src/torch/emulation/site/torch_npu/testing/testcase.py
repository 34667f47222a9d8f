"""The base class of tests that are written for torch_npu."""

from __future__ import annotations

import unittest
from typing import Any

import numpy as np
import torch


def _to_array(value: Any) -> Any:
    if not isinstance(value, torch.Tensor):
        return np.asarray(value)
    tensor = value.detach().cpu()
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy()


class TestCase(unittest.TestCase):
    precision = 1e-5

    def assertRtolEqual(self, x: Any, y: Any, prec: float = 1e-4, prec16: float = 1e-3) -> None:
        """Floats may exceed the tolerance both absolutely and relatively in a fraction of the elements as large."""
        if isinstance(x, (list, tuple)) and isinstance(y, (list, tuple)):
            self.assertEqual(len(x), len(y))
            for x_item, y_item in zip(x, y):
                self.assertRtolEqual(x_item, y_item, prec, prec16)
            return
        x, y = _to_array(x), _to_array(y)
        self.assertEqual((x.shape, x.dtype), (y.shape, y.dtype))
        if x.dtype.kind != "f":
            np.testing.assert_array_equal(x, y)
            return
        tolerance = prec16 if x.dtype == np.float16 else prec
        x, y = x.astype(np.float64), y.astype(np.float64)
        with np.errstate(invalid="ignore"):
            is_same, error = (x == y) | (np.isnan(x) & np.isnan(y)), np.abs(x - y)
            limits = (tolerance, tolerance * np.nan_to_num(np.maximum(np.abs(x), np.abs(y)), posinf=0))
            failure_count = min(np.count_nonzero(~(is_same | (error <= limit))) for limit in limits)
        message = f"{failure_count} of {x.size} elements differ by more than {tolerance}"
        self.assertLessEqual(failure_count, x.size * tolerance, message)

    def assertEqual(self, first: Any, second: Any, msg: Any = None, prec: float | None = None) -> None:
        if not any(isinstance(value, (torch.Tensor, np.ndarray)) for value in (first, second)):
            super().assertEqual(first, second, msg)
            return
        tolerance = prec if prec is not None else msg if isinstance(msg, (int, float)) else self.precision
        first, second = _to_array(first), _to_array(second)
        super().assertEqual(first.shape, second.shape)
        np.testing.assert_allclose(first, second, rtol=0, atol=tolerance)


def run_tests() -> None:
    unittest.main()
