"""Serves a packaged Triton operator to the verifier. Each message is a line of JSON, then the tensors' bytes."""

import json
import os
import runpy
import sys
from typing import Any, BinaryIO

os.environ["TRITON_INTERPRET"] = "1"


def send_reply(pipe: BinaryIO, message: dict[str, Any], buffers: list[bytearray]) -> None:
    sys.stdout.flush()
    pipe.write(json.dumps(message).encode() + b"\n" + b"".join(buffers))
    pipe.flush()


def create_tensor_view(buffer: bytearray, tensor: dict[str, Any], guard_bytes: int) -> Any:
    """The tensor between the guard bands, in the buffer's own memory."""
    import torch

    data = torch.frombuffer(buffer, dtype=torch.uint8)[guard_bytes:-guard_bytes]
    return data.view(getattr(torch, tensor["dtype"])).view(tensor["shape"])


def serve_requests(pipe: BinaryIO) -> None:
    loader, name = sys.argv[1:]
    function = runpy.run_path(loader)["load"](name)
    send_reply(pipe, {"tensors": []}, [])
    for line in iter(sys.stdin.buffer.readline, b""):
        # JSON has no infinity or NaN, so an attribute holds those as text.
        request = json.loads(line, object_hook=lambda item: float(item["float"]) if [*item] == ["float"] else item)
        buffers, arguments = [], []
        for tensor in request["tensors"]:
            if tensor is not None:
                buffers.append(bytearray(sys.stdin.buffer.read(tensor["bytes"])))
            arguments.append(tensor and create_tensor_view(buffers[-1], tensor, request["guard"]))
        function(*arguments, **request["attrs"])
        send_reply(pipe, {"tensors": []}, buffers)


def main() -> None:
    # What the operator prints must not reach the verifier's pipe.
    pipe = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    try:
        serve_requests(pipe)
    except Exception as error:  # noqa: BLE001 (any of them is the case's failure)
        send_reply(pipe, {"error": f"{type(error).__name__}: {error}"}, [])


main()
