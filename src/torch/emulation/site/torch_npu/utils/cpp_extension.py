"""Declares a C++ extension against the emulated torch_npu."""

from __future__ import annotations

from typing import Any

from omni_pack_test.compiler import NPU_INCLUDE_DIRECTORIES
from torch.utils.cpp_extension import CppExtension


def NpuExtension(name: str, sources: list[str], *arguments: Any, **keywords: Any) -> Any:
    """The extension finds torch_npu's symbols when it is loaded, so it is not linked against that library."""
    keywords["include_dirs"] = [*NPU_INCLUDE_DIRECTORIES, *keywords.get("include_dirs", [])]
    return CppExtension(name, sources, *arguments, **keywords)
