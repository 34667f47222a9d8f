"""Lets bindings import TorchAir and register their graph converters, which never run. Graph mode is not emulated."""

from __future__ import annotations

import importlib.abc
import importlib.machinery
import sys
from collections.abc import Sequence
from types import ModuleType
from typing import Any, NoReturn
from unittest.mock import MagicMock


def _refuse_graph_mode(*arguments: Any, **keywords: Any) -> NoReturn:
    raise NotImplementedError("TorchAir's graph mode is not emulated")


def __getattr__(name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    return _refuse_graph_mode if name in ("get_npu_backend", "get_compiler", "cache_compile") else MagicMock(name=name)


class _SubmoduleImporter(importlib.abc.Loader):
    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        return importlib.machinery.ModuleSpec(name, self, is_package=True) if name.startswith("torchair.") else None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = __getattr__


sys.meta_path.append(_SubmoduleImporter())
