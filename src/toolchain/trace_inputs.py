"""Lists the paths outside an action's private directory that Python reads. Installed as `sitecustomize`."""

from __future__ import annotations

import contextlib
import importlib.util
import os
import site
import stat
import sys
from typing import Any

MODULE_DIRECTORY = os.path.dirname(os.path.abspath(__file__))
WORK_DIRECTORY = os.path.dirname(MODULE_DIRECTORY)
IGNORED_PREFIXES = (os.path.dirname(WORK_DIRECTORY) + "/", "/proc/", "/sys/", "/dev/")
LIST_NAME, DO_NOT_SHARE_NAME, DO_NOT_CACHE_NAME = os.environ["OMNI_PACK_TRACE"].split(":")
TOOLS_DIRECTORY = os.path.join(WORK_DIRECTORY, ".tools")
TOOL_PATHS = [os.readlink(os.path.join(TOOLS_DIRECTORY, name)) for name in os.listdir(TOOLS_DIRECTORY)]
# The identities of the action's tools stand for these directories on another machine.
INSTALLATION_PREFIXES = (
    *(f"{prefix}/lib" for prefix in (sys.prefix, sys.base_prefix)),
    *(f"{directory}/" for directory in (*site.getsitepackages(), *TOOL_PATHS, *map(os.path.realpath, TOOL_PATHS))),
    *("/lib", "/usr/lib", "/bin/", "/sbin/", "/usr/bin/", "/usr/sbin/", "/usr/share/", "/etc/"),
)

recorded_paths: set[str] = set()
original_stat = os.stat


def append_bytes(name: str, data: bytes) -> None:
    descriptor = os.open(os.path.join(WORK_DIRECTORY, name), os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
    os.write(descriptor, data)
    os.close(descriptor)


def record_path(value: Any) -> None:
    if not isinstance(value, (str, bytes, os.PathLike)):
        return
    path = os.fsdecode(value)
    path = path if os.path.isabs(path) else os.path.join(os.getcwd(), path)
    if path in recorded_paths or "\0" in path or f"{os.path.normpath(path)}/".startswith(IGNORED_PREFIXES):
        return
    recorded_paths.add(path)
    # Python reads valid bytecode without opening the source.
    with contextlib.suppress(ValueError):
        path = importlib.util.source_from_cache(path) if path.endswith(".pyc") else path
    append_bytes(LIST_NAME, os.fsencode(path) + b"\0")
    if not f"{path}/".startswith(INSTALLATION_PREFIXES) and os.access(path, os.F_OK):
        append_bytes(DO_NOT_SHARE_NAME, b"")


def record_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open":
        if arguments[2] & os.O_ACCMODE != os.O_WRONLY and not arguments[2] & os.O_DIRECTORY:
            record_path(arguments[0])
    elif event in ("os.listdir", "os.scandir", "ctypes.dlopen", "sqlite3.connect"):
        record_path(arguments[0])
    elif event == "import":
        record_path(arguments[1])
    elif event == "subprocess.Popen":
        for argument in arguments[1] if isinstance(arguments[1], (list, tuple)) else ():
            if os.path.isfile(argument):
                record_path(argument)
    elif event in ("os.system", "socket.connect"):
        append_bytes(DO_NOT_CACHE_NAME, b"")


def record_stat(path: Any, **keywords: Any) -> os.stat_result:
    """`os.stat`, which raises no audit event. `os.path.exists` and `os.path.isfile` use it."""
    try:
        result = original_stat(path, **keywords)
    except OSError:
        record_path(path)
        raise
    if stat.S_ISREG(result.st_mode):
        record_path(path)
    return result


def start_tracing() -> None:
    # Audit hooks need Python 3.8.
    if not hasattr(sys, "addaudithook"):
        append_bytes(DO_NOT_CACHE_NAME, b"")
        return
    # `site` has already read the `.pth` files, and imported what they name.
    for directory in sys.path:
        record_path(directory)
        for name in os.listdir(directory) if os.path.isdir(directory) else ():
            if name.endswith(".pth"):
                record_path(os.path.join(directory, name))
    for module in list(sys.modules.values()):
        record_path(getattr(module, "__file__", None))
    sys.addaudithook(record_event)
    for functions in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks):
        functions.add(record_stat)
    setattr(os, "stat", record_stat)  # noqa: B010 (the signatures differ for the type checker)


def import_shadowed_module() -> None:
    """Runs the installation's own `sitecustomize`, if it has one."""
    tracer_module = sys.modules.pop(__name__)
    if importlib.util.find_spec(__name__):
        importlib.import_module(__name__)
    sys.modules.setdefault(__name__, tracer_module)


sys.path.remove(MODULE_DIRECTORY)
start_tracing()
import_shadowed_module()
