"""Builds and installs an emulated package, and calls its operators through `ctypes`."""

import ctypes
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parent.parent
FLOAT32, ND_FORMAT, HOST_TO_DEVICE, DEVICE_TO_HOST = 0, 2, 1, 2
WORKSPACE_BYTES = 128 << 20


def copy_bundled_operators(workspace: Path, names: Sequence[str]) -> None:
    shutil.copytree(REPOSITORY / "ops", workspace / "ops")
    (workspace / "manifests").mkdir()
    for name in names:
        shutil.copy(REPOSITORY / f"manifests/{name}.toml", workspace / "manifests")


def install_package(binary: str, workspace: Path, soc: str) -> None:
    """Builds `workspace` for `soc`, and sets this process's environment to use the package."""
    os.environ.update(OMNI_PACK_HOME=str(workspace / "home"), OMNI_PACK_TOOLKITS="", OMNI_PACK_BINARY=binary)
    os.environ["ASCEND_CUSTOM_OPP_PATH"] = str(workspace / "vendors/omni")
    (workspace / "omni-pack.toml").write_text('[package]\nvendor = "omni"\nversion = "1.0.0"\n')
    script = '"$0" build --emulate --cann 9.0 --soc $1 && "$0" emulator --soc $1 --out cann && sh dist/*.run --install-path="$PWD"'
    completed = subprocess.run(
        ["sh", "-c", script, binary, soc], cwd=workspace, capture_output=True, text=True, check=False
    )
    if completed.returncode:
        sys.exit(completed.stdout + completed.stderr)


class Device:
    """One emulated device, with the package of `workspace`."""

    def __init__(self, workspace: Path, device_id: int = 0) -> None:
        paths = [f"cann/lib64/lib{name}.so" for name in ("ascendcl", "nnopbase", "hccl")]
        for path in [*paths, "vendors/omni/op_api/lib/libcust_opapi.so"]:
            ctypes.CDLL(str(workspace / path), ctypes.RTLD_GLOBAL)
        self.library = ctypes.CDLL(None)
        self.library.aclGetRecentErrMsg.restype = ctypes.c_char_p
        self.library.aclCreateTensor.restype = self.library.aclCreateTensorList.restype = ctypes.c_void_p
        self.call("aclInit", None)
        self.call("aclrtSetDevice", device_id)
        self.workspace_address = self.allocate_memory(WORKSPACE_BYTES)

    def call(self, name: str, *arguments: object) -> None:
        words = [ctypes.c_int64(argument) if isinstance(argument, int) else argument for argument in arguments]
        if getattr(self.library, name)(*words):
            sys.exit(f"{name}: {self.library.aclGetRecentErrMsg()}")

    def allocate_memory(self, size_bytes: int) -> ctypes.c_void_p:
        address = ctypes.c_void_p()
        self.call("aclrtMalloc", ctypes.byref(address), max(size_bytes, 1), 0)
        return address

    def create_tensor(
        self, shape: Sequence[int], data: bytes, dtype: int = FLOAT32
    ) -> tuple[ctypes.c_void_p, ctypes.c_void_p]:
        """Returns a contiguous tensor that holds `data`, and its address."""
        address, rank = self.allocate_memory(len(data)), ctypes.c_uint64(len(shape))
        self.call("aclrtMemcpy", address, len(data), data, len(data), HOST_TO_DEVICE)
        dims = (ctypes.c_int64 * len(shape))(*shape)
        arguments = (dims, rank, dtype, None, ctypes.c_int64(0), ND_FORMAT, dims, rank, address)
        return ctypes.c_void_p(self.library.aclCreateTensor(*arguments)), address

    def read_memory(self, address: ctypes.c_void_p, size_bytes: int) -> bytes:
        buffer = ctypes.create_string_buffer(size_bytes)
        self.call("aclrtMemcpy", buffer, size_bytes, address, size_bytes, DEVICE_TO_HOST)
        return buffer.raw

    def time_operator(self, name: str, *arguments: object) -> float:
        """Returns the seconds from the operator's first phase to the end of its kernel."""
        workspace_bytes, executor, start = ctypes.c_uint64(), ctypes.c_void_p(), time.perf_counter()
        self.call(f"{name}GetWorkspaceSize", *arguments, ctypes.byref(workspace_bytes), ctypes.byref(executor))
        assert workspace_bytes.value <= WORKSPACE_BYTES
        self.call(name, self.workspace_address, workspace_bytes, executor, None)
        self.call("aclrtSynchronizeStream", None)
        return time.perf_counter() - start
