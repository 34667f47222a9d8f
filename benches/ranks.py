#!/usr/bin/env python3
"""Times `BatchedAllGather` on 8 emulated devices, each of which receives 64 MiB, beside a plain copy of as many bytes.

Usage: ranks.py BINARY
"""

import ctypes
import multiprocessing
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from emulated_package import Device, copy_bundled_operators, install_package

RANK_COUNT, TENSOR_COUNT, REPEAT_COUNT = 8, 4, 4
OUTPUT_BYTES = 64 << 20
ROW_LENGTH = OUTPUT_BYTES // 4 // RANK_COUNT
ROOT_INFO_BYTES, MAX_NAME_BYTES = 4108, 128


def generate_rows() -> "np.typing.NDArray[np.float32]":
    return np.arange(RANK_COUNT * ROW_LENGTH, dtype=np.float32).reshape(RANK_COUNT, ROW_LENGTH)


def run_rank(workspace: Path, root_info: bytes, rank: int) -> list[float]:
    """Returns the seconds of each call."""
    device, rows = Device(workspace, rank), generate_rows()
    communicator, group = ctypes.c_void_p(), ctypes.create_string_buffer(MAX_NAME_BYTES)
    device.call("HcclCommInitRootInfo", RANK_COUNT, root_info, rank, ctypes.byref(communicator))
    device.call("HcclGetCommName", communicator, group)
    parts = [device.create_tensor(part.shape, part.tobytes())[0] for part in np.split(rows[rank], TENSOR_COUNT)]
    x = device.library.aclCreateTensorList((ctypes.c_void_p * TENSOR_COUNT)(*parts), ctypes.c_uint64(TENSOR_COUNT))
    y, address = device.create_tensor(rows.shape, bytes(OUTPUT_BYTES))
    arguments = (ctypes.c_void_p(x), group, RANK_COUNT, ROW_LENGTH, y)
    # A further call keeps the ranks' comparisons out of the last timed one.
    seconds = [device.time_operator("aclnnBatchedAllGather", *arguments) for _ in range(REPEAT_COUNT + 1)]
    if device.read_memory(address, OUTPUT_BYTES) != rows.tobytes():
        raise ValueError(f"The output of rank {rank} is wrong")
    return seconds[:REPEAT_COUNT]


def time_plain_copy() -> float:
    source, destinations = generate_rows(), [generate_rows() for _ in range(RANK_COUNT)]
    seconds = []
    for _ in range(REPEAT_COUNT):
        start = time.perf_counter()
        for destination in destinations:
            np.copyto(destination, source)
        seconds.append(time.perf_counter() - start)
    return min(seconds)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        workspace = Path(scratch)
        copy_bundled_operators(workspace, ["batched_all_gather"])
        install_package(sys.argv[1], workspace, "ascend910b")
        os.environ["OMNI_PACK_EMULATED_DEVICES"] = str(RANK_COUNT)
        root_info = ctypes.create_string_buffer(ROOT_INFO_BYTES)
        ctypes.CDLL(str(workspace / "cann/lib64/libhccl.so")).HcclGetRootInfo(root_info)
        with multiprocessing.Pool(RANK_COUNT, maxtasksperchild=1) as pool:
            results = pool.starmap(run_rank, [(workspace, root_info.raw, rank) for rank in range(RANK_COUNT)], 1)
    gather_seconds, copy_seconds = np.max(results, axis=0).min(), time_plain_copy()
    print(f"All-gather of 64 MiB on each of {RANK_COUNT} ranks: {gather_seconds:.3f} s")
    print(f"Plain copy of the same bytes: {copy_seconds:.3f} s; ratio {gather_seconds / copy_seconds:.1f}")


if __name__ == "__main__":
    main()
