"""Compiles one variant of a Triton kernel, or checks that a PyPTO operator compiles. `task.json` says which."""

import json
import os
import shutil
import sys
import traceback
from pathlib import Path
from typing import Any

import omni_operators


def compile_triton(module: Any, task: dict[str, Any]) -> None:
    import triton
    from triton.backends.compiler import GPUTarget

    variant, chip = task["variant"], task["chip"]
    cube_cores, vector_cores = task["cube_cores"], task["vector_cores"]
    # Without `block_compile_context`, the backend queries a device for its core counts.
    compile_context = (chip, cube_cores, (False, cube_cores, vector_cores), task["simt_stack"])
    options = {"block_compile_context": compile_context, **task["options"]}
    source = omni_operators.create_ast_source(getattr(module, variant["kernel"]), variant)
    compiled = triton.compile(source, target=GPUTarget("npu", chip, 0), options=options)
    if not compiled.kernel:
        raise RuntimeError("the compiler made an empty binary")
    os.mkdir(task["output"])
    for name, path in compiled.metadata_group.items():
        if name.endswith(".npubin"):
            shutil.copyfile(path, Path(task["output"], name))
        elif name.endswith(".json"):
            # It repeats the compiler's options, which name files of this machine.
            metadata = Path(path).read_text().replace(os.path.dirname(triton.__file__), "triton")
            Path(task["output"], name).write_text(metadata)


def check_pypto(module: Any, task: dict[str, Any]) -> None:
    """With no CANN in its environment PyPTO compiles, and then runs a cost model that computes nothing."""
    import torch

    def create_tensor(shape: list[int], dtype: str) -> Any:
        return torch.zeros(shape, dtype=getattr(torch, dtype))

    arguments = [create_tensor(*item) for item in task["tensors"]]
    getattr(module, task["function"])(*arguments, **task["attrs"])
    if not any(Path("output").glob("*/program.json")):
        raise RuntimeError(f"`{task['function']}` compiled no PyPTO kernel")
    Path(task["output"]).write_text("compiled\n")


def find_root_cause(error: BaseException) -> BaseException:
    """After an error PyPTO compiles the partially parsed function, and fails again. Triton's errors contain the
    source's line themselves."""
    cause = error.__cause__ or error.__context__
    return error if cause is None or type(error).__module__.startswith("triton") else find_root_cause(cause)


def main() -> None:
    task = json.loads(Path("task.json").read_text())
    try:
        module = omni_operators.import_sources(Path(task["dir"]), task["module"])
        (compile_triton if "variant" in task else check_pypto)(module, task)
    except Exception as final_error:  # noqa: BLE001 (the build shows what follows `error:`)
        traceback.print_exc()
        error = find_root_cause(final_error)
        frames = traceback.extract_tb(error.__traceback__)
        operator_frames = [frame for frame in frames if os.path.relpath(frame.filename).startswith(task["dir"] + "/")]
        location = f"{task['dir']}/{task['module']}.py"
        if operator_frames:
            location = f"{os.path.relpath(operator_frames[-1].filename)}:{operator_frames[-1].lineno}"
        sys.exit(f"error: {location}: {type(error).__name__}: {error}")


main()
