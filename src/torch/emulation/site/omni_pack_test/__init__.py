"""Connects a repository's PyTorch bindings to the emulator, for `omni-pack test`."""

import importlib


def load_backend() -> None:
    """The entry point that `import torch` calls, so that the device `npu` exists without `import torch_npu`."""
    importlib.import_module("torch_npu")
