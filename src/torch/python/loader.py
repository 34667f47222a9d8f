"""Registers a wheel's operators with CANN and PyTorch. `operators.json` beside this file describes them."""

from __future__ import annotations

import ctypes
import importlib
import importlib.util
import json
import os
import sys
from pathlib import Path
from typing import Any

import torch

from .loader_rules import find_loader_problem

OPP_PATH_VARIABLE = "ASCEND_CUSTOM_OPP_PATH"


def load(directory: Path) -> dict[str, Any]:
    """Registers the operators, and returns each by its name."""
    wheel = json.loads((directory / "operators.json").read_text(encoding="utf-8"))
    if torch.__version__.split(".")[:2] != wheel["torch"].split(".")[:2]:
        raise ImportError(f"{directory.name} was built for PyTorch {wheel['torch']}, and this is {torch.__version__}")
    vendor = directory / "vendors" / wheel["vendor"]
    if wheel["emulated"] and importlib.util.find_spec("torch_npu"):
        raise ImportError(f"{directory.name} is an emulated build, whose kernels must not reach torch_npu's real CANN")
    if not wheel["emulated"] and (problem := find_loader_problem(vendor, wheel["compiler_version"] or "")):
        raise ImportError(f"This CANN cannot load the operators of {directory.name} from `{vendor}`: {problem}")
    _prepend_to_search_path(vendor, directory.name)
    if not wheel["emulated"]:
        importlib.import_module("torch_npu")

    register = ctypes.CDLL(str(directory / "binding.so")).omni_register
    register.restype = ctypes.c_char_p
    if failure := register(os.fsencode(vendor), os.fsencode(directory / "emulator")):
        raise ImportError(f"{directory.name} cannot register its operators: {failure.decode(errors='replace')}")

    namespace = getattr(torch.ops, wheel["namespace"])
    for name, gradient in wheel["gradients"].items():
        _register_gradient(namespace, name, gradient)
    return {name: getattr(namespace, name) for name in wheel["functions"]}


def _prepend_to_search_path(vendor: Path, module: str) -> None:
    """CANN reads the path once, when it starts, and takes each kernel from the first vendor that has one."""
    entries = [entry for entry in os.environ.get(OPP_PATH_VARIABLE, "").split(":") if entry]
    if ":" in str(vendor):
        raise ImportError(f"{module} is in `{vendor}`, but {OPP_PATH_VARIABLE} entries cannot contain `:`")
    torch_npu = sys.modules.get("torch_npu")
    if torch_npu and torch_npu.npu.is_initialized() and str(vendor) not in entries:
        raise ImportError(
            f"{module} is imported too late: CANN has started and will not find its kernels. "
            f"Import it before the first use of an NPU, or start Python with {OPP_PATH_VARIABLE}={vendor}"
        )
    os.environ[OPP_PATH_VARIABLE] = ":".join(dict.fromkeys([str(vendor), *entries]))


def _register_gradient(namespace: Any, name: str, gradient: dict[str, Any]) -> None:
    """`argument_sources` maps the gradient operator's arguments; `differentiable_inputs` names its results."""
    argument_sources, differentiable_inputs = gradient["argument_sources"], gradient["differentiable_inputs"]
    backward_operator = getattr(namespace, gradient["operator"]).default
    used_indexes = {index for kind, index in argument_sources.values() if kind == "gradient"}

    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        sources = {
            "argument": inputs,
            "presence": tuple(value is not None for value in inputs),
            "result": output if isinstance(output, tuple) else (output,),
        }
        ctx.presence = sources["presence"]
        saved_values = {key: sources[kind][i] for key, (kind, i) in argument_sources.items() if kind in sources}
        ctx.tensor_keys = [key for key, value in saved_values.items() if isinstance(value, torch.Tensor)]
        ctx.save_for_backward(*(saved_values.pop(key) for key in ctx.tensor_keys))
        ctx.values = saved_values
        # An output that the loss does not use then has the gradient `None`, which distinguishes it from a used one.
        ctx.set_materialize_grads(False)
        ctx.results = [(result.shape, result.dtype, result.device) for result in sources["result"]]

    def backward(ctx: Any, *gradients: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        for argument, is_needed in zip(gradient["arguments"], ctx.needs_input_grad):
            if is_needed is True and argument not in differentiable_inputs:
                raise NotImplementedError(f"{name} has no gradient for `{argument}`; detach it")
        for index, output in enumerate(gradient["results"]):
            if gradients[index] is not None and index not in used_indexes:
                raise NotImplementedError(f"{name} has no gradient through its output `{output}`; detach it")
        output_gradients = {}
        for key, (kind, index) in argument_sources.items():
            if kind == "gradient":
                value, (shape, dtype, device) = gradients[index], ctx.results[index]
                output_gradients[key] = torch.zeros(shape, dtype=dtype, device=device) if value is None else value
        results = backward_operator(**output_gradients, **dict(zip(ctx.tensor_keys, ctx.saved_tensors)), **ctx.values)
        input_gradients = dict(zip(differentiable_inputs, results if isinstance(results, tuple) else (results,)))
        return tuple(
            input_gradients.get(argument) if is_present else None
            for argument, is_present in zip(gradient["arguments"], ctx.presence)
        )

    torch.library.register_autograd(getattr(namespace, name).default, backward, setup_context=setup_context)
