"""Calls an operator that has no C++ binding. Its definition gives the parameters, and its inference the outputs."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import inspect
import json
from collections.abc import Sequence
from typing import Any

import torch

from .session import SETTINGS, VENDOR_DIRECTORY, BindingError

_ND_FORMAT = 2
_ARRAY_TYPES: dict[str, tuple[str, Any]] = {
    "list_int": ("IntArray", ctypes.c_int64),
    "list_float": ("FloatArray", ctypes.c_float),
    "list_bool": ("BoolArray", ctypes.c_bool),
}
_SCALAR_TYPES: dict[str, tuple[tuple[type, ...], Any]] = {
    "int": ((int,), ctypes.c_int64),
    "float": ((int, float), ctypes.c_double),
    "bool": ((bool,), ctypes.c_bool),
    "str": ((str,), lambda text: ctypes.c_char_p(text.encode())),
}


class _EmulatorArgument(ctypes.Structure):
    """`omni::Argument` of `crates/emulator/cpp/runtime/call.h`."""

    _KINDS = ("tensor", "list_tensor", "int", "float", "bool", "str", "list_int", "list_float", "list_bool")
    _fields_ = (
        ("kind", ctypes.c_int),
        ("pointer", ctypes.c_void_p),
        ("integer", ctypes.c_int64),
        ("real", ctypes.c_double),
    )

    @classmethod
    def create(cls, kind: str, c_value: Any) -> _EmulatorArgument:
        argument = cls(cls._KINDS.index(kind))
        if kind in ("int", "bool"):
            argument.integer = c_value.value
        elif kind == "float":
            argument.real = c_value.value
        else:
            argument.pointer = ctypes.cast(c_value, ctypes.c_void_p)
        return argument


@functools.cache
def _load_library() -> ctypes.CDLL:
    return ctypes.CDLL(str(VENDOR_DIRECTORY / "op_api/lib/libcust_opapi.so"))


def _call_function(name: str, result_type: Any, *arguments: Any) -> Any:
    function = _load_library()[name]
    function.restype = result_type
    return function(*arguments)


def _create_error(function_name: str) -> RuntimeError:
    message = _call_function("aclGetRecentErrMsg", ctypes.c_char_p) or b"the reason is on stderr"
    return RuntimeError(f"{function_name} failed: {message.decode(errors='replace')}")


def _to_c_array(element_type: Any, values: Sequence[Any]) -> tuple[Any, ctypes.c_uint64]:
    return (element_type * len(values))(*values), ctypes.c_uint64(len(values))


def _get_dtype_name(tensor: torch.Tensor) -> str:
    return str(tensor.dtype).removeprefix("torch.")


def _create_tensor(tensor: torch.Tensor) -> ctypes.c_void_p:
    tensor_format = torch.ops.omni_npu.get_format(tensor)
    is_dense = tensor_format in (0, _ND_FORMAT, 30)
    storage_sizes = tensor.shape if is_dense else torch.ops.omni_npu.get_storage_sizes(tensor)
    handle = _call_function(
        "aclCreateTensor",
        ctypes.c_void_p,
        *_to_c_array(ctypes.c_int64, tensor.shape),
        SETTINGS["dtype_codes"].get(_get_dtype_name(tensor), -1),
        _to_c_array(ctypes.c_int64, tensor.stride())[0],
        ctypes.c_int64(0),
        _ND_FORMAT if is_dense else tensor_format,
        *_to_c_array(ctypes.c_int64, storage_sizes),
        ctypes.c_void_p(tensor.data_ptr()),
    )
    return ctypes.c_void_p(handle)


class DirectOperator:
    """Takes the same arguments as the function of a wheel: see `TorchFunction` in `src/torch/function.rs`."""

    def __init__(self, description: dict[str, Any]) -> None:
        self.description, self.default = description, self
        self.name, self.results = description["name"], description["results"]
        self.parameters = {parameter["name"]: parameter for parameter in description["parameters"]}
        self.signature = inspect.Signature(
            [
                inspect.Parameter(
                    name,
                    inspect.Parameter.POSITIONAL_OR_KEYWORD,
                    default=parameter.get("default", inspect.Parameter.empty),
                )
                for name, parameter in self.parameters.items()
            ]
        )

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        try:
            call = self.signature.bind(*arguments, **keywords)
        except TypeError as error:
            raise TypeError(f"{self.name}{self.signature}: {error}") from None
        call.apply_defaults()
        values = {name: self._check_argument(name, value) for name, value in call.arguments.items()}
        torch.ops.omni_npu.prepare_launch()
        outputs = self._allocate_outputs(values)
        self._launch({**values, **outputs})
        for name, parameter in self.parameters.items():
            if parameter["is_written"]:
                for view, dense in zip(_list_tensors(call.arguments[name]), _list_tensors(values[name])):
                    if view is not dense:
                        view.copy_(dense)
        results = [outputs.get(result["name"], torch.empty(0, device="npu")) for result in self.results]
        return tuple(results) if len(results) > 1 else next(iter(results), None)

    def _launch(self, values: dict[str, Any]) -> None:
        function_name, names = self.description["function"], self.description["arguments"]
        with contextlib.ExitStack() as stack:
            arguments = [self._convert_argument(name, values.get(name), stack) for name in names]
            executor, size = self._create_executor(f"{function_name}GetWorkspaceSize", arguments, stack)
            workspace = torch.empty(size, dtype=torch.uint8, device="npu")
            address = ctypes.c_void_p(workspace.data_ptr())
            if _call_function(function_name, ctypes.c_int, address, ctypes.c_uint64(size), executor, None):
                raise _create_error(self.name)
            torch.ops.omni_npu.synchronize()

    def _check_argument(self, name: str, value: Any) -> Any:
        """Returns `value`, with its tensors contiguous."""
        parameter = self.parameters[name]
        kind = parameter["kind"]
        if value is None and parameter.get("default", ...) is None:
            return None
        is_sequence = isinstance(value, (list, tuple))
        items = value if is_sequence else [value]
        if is_sequence == kind.startswith("list_"):
            if kind.endswith("tensor") and all(isinstance(item, torch.Tensor) and item.is_npu for item in items):
                return [item.contiguous() for item in items] if is_sequence else value.contiguous()
            python_types, _ = _SCALAR_TYPES.get(kind.removeprefix("list_"), ((), None))
            if all(isinstance(item, python_types) for item in items):
                return value
        actual = f"a tensor on {value.device}" if isinstance(value, torch.Tensor) else type(value).__name__
        expected = f"{kind} on the NPU" if kind.endswith("tensor") else kind
        raise TypeError(f"{self.name}{self.signature}: `{name}` is {actual}; expected {expected}")

    def _allocate_outputs(self, values: dict[str, Any]) -> dict[str, torch.Tensor]:
        names = [result["name"] for result in self.results if values.get(result["flag"], True)]
        if not names:
            return {}
        columns = [
            column
            for column in self.description["columns"]
            if all(_get_dtype_name(tensor) == column[name] for name in values for tensor in _list_tensors(values[name]))
        ]
        # The emulator reports dtypes that match no column.
        inferred_outputs = self._infer_outputs(values, names, (columns or self.description["columns"])[0])
        outputs = {}
        for name in names:
            shape, dtype = inferred_outputs[name]["shape"], inferred_outputs[name]["dtype"]
            dtypes = {column[name] for column in columns}
            dtypes = {dtype} if dtype in dtypes else dtypes
            if shape is None or min(shape, default=0) < 0 or len(dtypes) != 1:
                reason = f"its inference gives `{name}` the shape {shape} and the dtypes {sorted(dtypes)}"
                raise BindingError(f"{self.name} cannot be called without a binding: {reason}")
            outputs[name] = _allocate_tensor(shape, dtypes.pop())
        return outputs

    def _infer_outputs(self, values: dict[str, Any], result_names: list[str], column: dict[str, str]) -> dict[str, Any]:
        """Returns the shape and dtype of each output, from a call in which all of them are empty."""
        inference = self.description["inference"]
        named_values = [(name, values[name]) for name in inference["arguments"]]
        for name in inference["outputs"]:
            is_present = name in result_names or values.get(name) is not None
            placeholder = _allocate_tensor([0], column[name]) if is_present else None
            named_values.append((name, [placeholder] if self._get_kind(name) == "list_tensor" else placeholder))
        with contextlib.ExitStack() as stack:
            c_values = [(name, self._convert_argument(name, value, stack)) for name, value in named_values]
            arguments = [_EmulatorArgument.create(self._get_kind(name), c_value) for name, c_value in c_values]
            texts = [inference[key].encode() for key in ("op_type", "signature")]
            prefix = [*texts, *_to_c_array(_EmulatorArgument, arguments)]
            executor, _ = self._create_executor("omniEmulatorPrepare", prefix, stack)
            outputs = _call_function("omniEmulatorInferOutputs", ctypes.c_char_p, executor)
        if outputs is None:
            raise _create_error(self.name)
        return dict(zip(inference["outputs"], json.loads(outputs)))

    def _create_executor(
        self, function_name: str, arguments: list[Any], stack: contextlib.ExitStack
    ) -> tuple[ctypes.c_void_p, int]:
        """Returns the executor, which `stack` destroys, and the workspace size."""
        executor, workspace_size = ctypes.c_void_p(), ctypes.c_uint64()
        if _call_function(function_name, ctypes.c_int, *arguments, *map(ctypes.byref, (workspace_size, executor))):
            raise _create_error(self.name)
        _call_function("aclSetAclOpExecutorRepeatable", ctypes.c_int, executor)
        stack.callback(_call_function, "aclDestroyAclOpExecutor", ctypes.c_int, executor)
        return executor, workspace_size.value

    def _get_kind(self, name: str) -> str:
        return str(self.parameters[name]["kind"]) if name in self.parameters else "tensor"

    def _convert_argument(self, name: str, value: Any, stack: contextlib.ExitStack) -> Any:
        kind = self._get_kind(name)
        if value is None:
            return None
        if kind in _SCALAR_TYPES:
            return _SCALAR_TYPES[kind][1](value)
        if kind == "tensor":
            type_name, handle = "Tensor", _create_tensor(value)
        else:
            type_name, element_type = _ARRAY_TYPES.get(kind, ("TensorList", ctypes.c_void_p))
            items = [_create_tensor(item) for item in value] if kind == "list_tensor" else value
            array = _to_c_array(element_type, items)
            handle = ctypes.c_void_p(_call_function(f"aclCreate{type_name}", ctypes.c_void_p, *array))
        stack.callback(_call_function, f"aclDestroy{type_name}", ctypes.c_int, handle)
        return handle


def _list_tensors(value: Any) -> list[torch.Tensor]:
    items = value if isinstance(value, (list, tuple)) else [value]
    return [item for item in items if isinstance(item, torch.Tensor)]


def _allocate_tensor(shape: Sequence[int], dtype_name: str) -> torch.Tensor:
    if not isinstance(dtype := getattr(torch, dtype_name, None), torch.dtype):
        raise BindingError(f"PyTorch has no dtype {dtype_name}")
    return torch.empty(shape, dtype=dtype, device="npu")


def find_operator(name: str) -> DirectOperator | None:
    """Returns the package's operator that has the function name `name`, if there is one."""
    description = next((operator for operator in SETTINGS["operators"] if name in operator["names"]), None)
    if description is None:
        return None
    if "error" in description:
        raise BindingError(f"`{name}` cannot be called: {description['error']}")
    return DirectOperator({**description, "name": name})
