"""Loads the Triton and PyPTO operators of the vendor package that this file is in.

A Triton operator's kernels are replaced with the binaries that were compiled ahead of time, so nothing is compiled
here. Triton's own launcher loads and starts them.
"""

from __future__ import annotations

import functools
import hashlib
import importlib
import inspect
import json
import os
import sys
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

FORMAT_VERSION = 1
POINTER_TYPES = {"float16": "fp16", "bfloat16": "bf16", "float32": "fp32", "float64": "fp64", "bool": "u1"}


def import_sources(directory: Path, module: str) -> Any:
    """Imports a module of an operator's directory, isolated from the modules of other operators and vendors."""
    package = types.ModuleType(f"_omni_{hashlib.sha256(bytes(directory.resolve())).hexdigest()[:16]}")
    package.__path__ = [str(directory)]
    sys.modules.setdefault(package.__name__, package)
    return importlib.import_module(f"{package.__name__}.{module}")


def to_triton_type(dtype: str) -> str:
    """Triton's name for a dtype of PyTorch or of a manifest."""
    name = dtype.replace("torch.", "")
    return POINTER_TYPES.get(name, name.replace("uint", "u").replace("int", "i"))


def get_signature(kernel: Any, variant: dict[str, Any]) -> dict[str, str]:
    """The type of each of the kernel's arguments, in order."""
    pointers = {name: "*" + to_triton_type(dtype) for name, dtype in variant["dtypes"].items()}
    declared_types = {
        name: pointers.get(type_name[1:], type_name) if type_name[0] == "*" else type_name
        for name, type_name in variant["signature"].items()
    }
    argument_types = {**pointers, **declared_types, **dict.fromkeys(variant["constexprs"], "constexpr")}
    names = list(inspect.signature(kernel.fn).parameters)
    if missing_names := [name for name in names if name not in argument_types]:
        raise TypeError(f"the manifest gives no type for {', '.join(missing_names)} of `{variant['kernel']}`")
    if unknown_names := [name for name in [*declared_types, *variant["constexprs"]] if name not in names]:
        raise TypeError(f"`{variant['kernel']}` has no argument {', '.join(unknown_names)}")
    return {name: argument_types[name] for name in names}


def create_ast_source(kernel: Any, variant: dict[str, Any]) -> Any:
    """Returns the `ASTSource` of `variant`, which Triton's compiler and launcher both take."""
    from triton.compiler import ASTSource

    return ASTSource(kernel, get_signature(kernel, variant), variant["constexprs"])


@functools.cache
def patch_interpreter() -> None:
    """Triton 3.6 gives a loop limit to `int` as an array of one element, which NumPy 2.4 no longer takes."""
    from triton.runtime import interpreter

    original_patch: Any = getattr(interpreter, "_patch_lang_tensor", None)

    def patch_tensor(tensor: Any, *scope: Any) -> None:
        original_patch(tensor, *scope)
        tensor.__index__ = lambda self: int(self.handle.data.item())

    if original_patch:
        interpreter._patch_lang_tensor = patch_tensor


class PrecompiledKernel:
    """Replaces a `@triton.jit` kernel: `kernel[grid](...)` starts the variant that matches the arguments."""

    def __init__(self, kernel: Any, variants: list[dict[str, Any]], directory: Path) -> None:
        self.kernel, self.directory = kernel, directory
        self.parameters = inspect.signature(kernel.fn)
        self.variants = [(variant, get_signature(kernel, variant)) for variant in variants]
        self.loaded_kernels: dict[str, Any] = {}

    def __getitem__(self, grid: Any) -> Callable[..., None]:
        return functools.partial(self._launch, grid)

    def _launch(self, grid: Any, /, *args: Any, **keywords: Any) -> None:
        bound_arguments = self.parameters.bind(*args, **keywords)
        bound_arguments.apply_defaults()
        variant = self.select_variant(bound_arguments.arguments)
        sizes = tuple(grid(bound_arguments.arguments) if callable(grid) else grid)
        if os.environ.get("TRITON_INTERPRET") == "1":
            patch_interpreter()
            self.kernel[sizes](**bound_arguments.arguments)
        else:
            self.load_binary(variant)[(*sizes, 1, 1)[:3]](*bound_arguments.arguments.values())

    def select_variant(self, arguments: dict[str, Any]) -> dict[str, Any]:
        def is_match(name: str, type_name: str, variant: dict[str, Any]) -> bool:
            value = arguments[name]
            if type_name == "constexpr":
                return bool(value == variant["constexprs"][name])
            if type_name.startswith("*"):
                return type_name[1:] == to_triton_type(str(getattr(value, "dtype", None)))
            if type_name[0] in "iu":
                value_count = 1 << int(type_name[1:])
                minimum = -value_count // 2 if type_name[0] == "i" and value_count > 2 else 0
                return isinstance(value, int) and minimum <= value < minimum + value_count
            return isinstance(value, (int, float))

        for variant, argument_types in self.variants:
            if all(is_match(name, type_name, variant) for name, type_name in argument_types.items()):
                return variant
        argument_summary = ", ".join(f"{name}={getattr(value, 'dtype', value)}" for name, value in arguments.items())
        raise LookupError(f"the manifest lists no variant of `{self.kernel.fn.__name__}` for {argument_summary}")

    def load_binary(self, variant: dict[str, Any]) -> Any:
        """The variant as Triton's `CompiledKernel`."""
        if variant["name"] not in self.loaded_kernels:
            import triton
            from triton.compiler import CompiledKernel

            files = {path.name: str(path) for path in sorted((self.directory / "binaries" / variant["name"]).glob("*"))}
            if not files:
                raise RuntimeError("an emulated package holds no Triton binaries; set TRITON_INTERPRET=1")
            metadata = json.loads(Path(next(path for path in files.values() if path.endswith(".json"))).read_text())
            if metadata["triton_version"] != triton.__version__:
                raise RuntimeError(f"the package needs Triton {metadata['triton_version']}, not {triton.__version__}")
            source = create_ast_source(self.kernel, variant)
            self.loaded_kernels[variant["name"]] = CompiledKernel(source, files, metadata["hash"])
        return self.loaded_kernels[variant["name"]]


@functools.cache
def load(name: str) -> Any:
    """The function of the operator whose manifest has this name. It takes inputs, outputs, and attributes by name."""
    directory = Path(__file__).parent / name
    operator = json.loads((directory / "operator.json").read_text())
    if operator["format"] > FORMAT_VERSION:
        raise RuntimeError(f"`{name}` has format {operator['format']}, and this loader reads up to {FORMAT_VERSION}")
    module = import_sources(directory, operator["module"])
    for kernel in dict.fromkeys(variant["kernel"] for variant in operator["variants"]):
        variants = [variant for variant in operator["variants"] if variant["kernel"] == kernel]
        setattr(module, kernel, PrecompiledKernel(getattr(module, kernel), variants, directory))
    return getattr(module, operator["function"])
