"""Builds the extensions that a `setup.py` declares."""

from __future__ import annotations

import functools
import os
import runpy
import sys
from pathlib import Path
from typing import Any
from unittest import mock

import setuptools
import torch_npu  # noqa: F401 (an extension needs its library)

from .compiler import build_library
from .session import BindingError

# The emulator's libraries and PyTorch's replace these.
_PROVIDED_LIBRARIES = {"torch_npu", "ascendcl", "nnopbase", "opapi", "c10", "torch", "torch_cpu", "torch_python"}


class _SetupCalled(BaseException):
    """Ends a script at its call of `setup`, with the extensions as the argument."""


def _stop_at_setup(**keywords: Any) -> None:
    raise _SetupCalled(keywords.get("ext_modules") or [])


@functools.cache
def read_extensions(script: Path) -> list[Any]:
    """Runs `script` up to its call of `setup`, and returns its `setuptools.Extension` objects."""
    working_directory = os.getcwd()
    os.chdir(script.parent)
    try:
        with (
            mock.patch.object(setuptools, "setup", _stop_at_setup),
            mock.patch.object(sys, "argv", [script.name, "build_ext"]),
            mock.patch.object(sys, "path", [str(script.parent), *sys.path]),
        ):
            runpy.run_path(str(script), run_name="__main__")
    except _SetupCalled as call:
        return list(call.args[0])
    except (Exception, SystemExit) as error:
        raise BindingError(f"`{script}` failed before it declared its extensions: {error!r}") from error
    finally:
        os.chdir(working_directory)
    return []


def _select_script(name: str, scripts: list[Path]) -> Path:
    """Of several scripts that declare `name`, selects the one that is nearest to the working directory."""
    depths = [len(Path(os.path.commonpath([script, Path.cwd()])).parts) for script in scripts]
    if depths.count(max(depths)) > 1:
        paths = ", ".join(f"`{script}`" for script in scripts)
        raise BindingError(f"The extension `{name}` is declared by {paths}; run the tests from the directory of one")
    return scripts[depths.index(max(depths))]


def _resolve_option(option: str, directory: Path) -> str:
    return option[:2] + str(directory / option[2:]) if option[:2] in ("-I", "-L") and option[2:] else option


def build_extension(name: str, candidate_scripts: list[Path]) -> Path | None:
    """Returns the library of the extension `name`; None if none of `candidate_scripts` gives it sources."""
    extensions = {
        script: extension
        for script in candidate_scripts
        for extension in read_extensions(script)
        if extension.name == name and extension.sources
    }
    if not extensions:
        return None
    script = _select_script(name, list(extensions))
    extension, directory = extensions[script], script.parent
    extra_options = extension.extra_compile_args
    compile_options = [
        f"-DTORCH_EXTENSION_NAME={name.rpartition('.')[2]}",
        "-DTORCH_API_INCLUDE_EXTENSION_H",
        *(f"-I{path}" for path in extension.include_dirs),
        *(f"-D{macro}" if value is None else f"-D{macro}={value}" for macro, value in extension.define_macros),
        *(f"-U{macro}" for macro in extension.undef_macros),
        *(extra_options.get("cxx", []) if isinstance(extra_options, dict) else extra_options),
    ]
    link_options = [
        *(str(directory / path) for path in extension.extra_objects),
        *(f"-L{path}" for path in extension.library_dirs),
        *(f"-Wl,-rpath,{path}" for path in extension.runtime_library_dirs),
        *(f"-l{library}" for library in extension.libraries if library not in _PROVIDED_LIBRARIES),
        *extension.extra_link_args,
    ]
    return build_library(
        f"`{name}`",
        sorted(str(directory / source) for source in extension.sources),
        [_resolve_option(option, directory) for option in compile_options],
        [_resolve_option(option, directory) for option in link_options],
    )
