"""Restrictions that some releases of CANN's aclnn runtime put on a vendor's path and names."""

from __future__ import annotations

import os
import re
from pathlib import Path

AICPU_VENDOR_SUFFIXES = ("cv", "math", "nn", "transformer")


def find_loader_problem(vendor_directory: Path, compiler_version: str) -> str | None:
    """Returns why CANN cannot load the vendor, or None. `compiler_version` applies if no CANN is installed."""
    series = read_installed_series() or parse_series(compiler_version)
    if series is None:
        return None
    return _find_kernel_path_problem(series, vendor_directory) or _find_aicpu_name_problem(series, vendor_directory)


def parse_series(version: str) -> tuple[int, int] | None:
    match = re.match(r"(\d+)\.(\d+)", version)
    return (int(match[1]), int(match[2])) if match else None


def read_installed_series() -> tuple[int, int] | None:
    home, opp = os.environ.get("ASCEND_HOME_PATH"), os.environ.get("ASCEND_OPP_PATH")
    home_directories = ([Path(home)] if home else []) + ([Path(opp).parent] if opp else [])
    for path in (
        directory / part / "version.info" for directory in home_directories for part in ("compiler", "runtime")
    ):
        if os.access(path, os.R_OK):
            text = path.read_text(encoding="utf-8-sig", errors="replace")
            match = re.search(r'^\s*version\s*=[ \t"]*(.*)', text, re.IGNORECASE | re.MULTILINE)
            return parse_series(match[1]) if match else None
    return None


def _find_kernel_path_problem(series: tuple[int, int], vendor_directory: Path) -> str | None:
    component = next((name for name in vendor_directory.parts if ".o" in name), None)
    if component and (8, 5) <= series <= (9, 3) and (vendor_directory / "op_impl/ai_core/tbe/config").is_dir():
        return (
            f"it truncates kernel paths at the `.o` in `{component}`, and every call fails with 561108. "
            "Install the wheel under a path without `.o`"
        )
    return None


def _find_aicpu_name_problem(series: tuple[int, int], vendor_directory: Path) -> str | None:
    aicpu_directory = vendor_directory / "op_impl/cpu"
    if series not in ((8, 5), (9, 0)) or not (aicpu_directory / "config/cust_aicpu_kernel.json").exists():
        return None
    _, separator, suffix = vendor_directory.name.rpartition("_")
    is_exempt = series == (9, 0) and vendor_directory.name == "omni_custom_ops"
    if not is_exempt and not (separator and suffix in AICPU_VENDOR_SUFFIXES):
        return f"a vendor with AI CPU operators must have a name that ends in _{', _'.join(AICPU_VENDOR_SUFFIXES)}"
    library = f"lib{suffix}_aicpu_kernels.so"
    if not (aicpu_directory / "aicpu_kernel/impl" / library).exists():
        return f"the AI CPU library must be named `{library}`"
    return None
