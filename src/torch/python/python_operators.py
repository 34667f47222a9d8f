"""Launches a wheel's Triton and PyPTO operators, after the binding has checked a call and allocated its outputs."""

from __future__ import annotations

import functools
import importlib.util
from pathlib import Path
from typing import Any

import torch

# PyTorch removes a library's registrations when it is destroyed.
_libraries: list[torch.library.Library] = []


@functools.cache
def _import_loader(vendor: Path) -> Any:
    """Imports the package's `omni_operators.py` at the first call, since that imports Triton or PyPTO."""
    spec = importlib.util.spec_from_file_location("omni_operators", vendor / "python/omni_operators.py")
    if spec is None or spec.loader is None:
        raise ImportError(f"`{vendor}` has no Python operators")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def register_launcher(wheel: dict[str, Any], name: str, vendor: Path) -> None:
    """Defines `_<name>_launch`, which has the parameters of `<name>.out`. `binding/library.cpp` calls it."""
    operator = wheel["python_operators"][name]
    schema = getattr(getattr(torch.ops, wheel["namespace"]), name).out._schema

    def launch(*arguments: Any, **keywords: Any) -> None:
        if wheel["emulated"] and operator["kind"] == "pypto":
            raise NotImplementedError(f"{name} is a PyPTO operator, which computes results only on an NPU")
        # The dispatcher omits arguments that have their default values.
        values = {parameter.name: parameter.default_value for parameter in schema.arguments}
        values.update(zip(list(values), arguments), **keywords)
        dense = {key: None if values[key] is None else values[key].contiguous() for key in operator["tensors"]}
        function = _import_loader(vendor).load(operator["operator"])
        function(*dense.values(), **{key: values[key] for key in operator["attributes"]})
        for key in operator["written_tensors"]:
            if dense[key] is not values[key]:
                values[key].copy_(dense[key])

    library = torch.library.Library(wheel["namespace"], "FRAGMENT")
    library.define(f"_{name}_launch({str(schema).partition('(')[2]}")
    library.impl(f"_{name}_launch", launch, "CompositeExplicitAutograd")
    _libraries.append(library)
