"""Supplies the inputs of the calls that `omni-pack test --record` saved, and the outputs that the emulator gave."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import numpy as np


def read_tensor(tensor: dict[str, Any], data: bytes) -> Any:
    def read_range(key: str, dtype: str) -> Any:
        return np.frombuffer(data[tensor[key]["start"] : tensor[key]["end"]], dtype)

    if tensor["dtype"] == "bfloat16":
        values = (read_range("values", "uint16").astype(np.uint32) << 16).view(np.float32)
    else:
        values = read_range("values", tensor["dtype"])
    mask = read_range("unchanged_mask", "bool")
    return (np.ma.masked_array(values, mask) if mask.size else values).reshape(tensor["shape"])


def read_tensors(case_name: str, key: str) -> dict[str, Any]:
    label = case_name.split("/")[0]
    call = json.loads(Path(f"{label}.json").read_text(encoding="utf-8"))
    data = Path(f"{label}.bin").read_bytes()
    arrays = {name: [read_tensor(tensor, data) for tensor in tensors] for name, tensors in call[key].items()}
    return {name: items if name in call["lists"] else next(iter(items), None) for name, items in arrays.items()}


def inputs(*tensors: Any, omni_case_name: str, **keywords: Any) -> dict[str, Any]:
    return read_tensors(omni_case_name, "inputs")


def reference(*tensors: Any, omni_case_name: str, **attributes: Any) -> tuple[Any, ...]:
    return tuple(read_tensors(omni_case_name, "outputs").values())
