"""Checks that a wheel was built for this machine's chip and CANN."""

from __future__ import annotations

import ctypes
import fnmatch
import os
from typing import Any

from .loader_rules import parse_series, read_installed_series

# Lists the checks to skip, as `install --force` does.
FORCE_VARIABLE = "OMNI_PACK_WHEEL_FORCE"


def find_incompatibility(wheel: dict[str, Any]) -> str | None:
    """Returns how this machine differs from the target of `wheel`, or None."""
    forced_checks = os.environ.get(FORCE_VARIABLE, "").split(",")
    for check, find_difference in (("cann", _find_cann_difference), ("soc", _find_chip_difference)):
        if check not in forced_checks and (difference := find_difference(wheel)):
            return f"{difference}. Install the wheel for this machine; {FORCE_VARIABLE}={check} skips this check"
    return None


def _find_cann_difference(wheel: dict[str, Any]) -> str | None:
    expected, actual = parse_series(wheel["compiler_version"] or ""), read_installed_series()
    if expected is None or actual is None or expected == actual:
        return None
    return (
        f"it is for CANN {wheel['cann']}, whose compiler has version {expected[0]}.{expected[1]}, "
        f"and the compiler of the installed CANN has version {actual[0]}.{actual[1]}"
    )


def _find_chip_difference(wheel: dict[str, Any]) -> str | None:
    chip = _read_chip_name()
    if chip is None or any(fnmatch.fnmatchcase(chip.lower(), pattern) for pattern in wheel["chip_patterns"]):
        return None
    return f"it is for {wheel['soc']}, and this machine has {chip}"


def _read_chip_name() -> str | None:
    """Asks the runtime without starting a device. None where there is no CANN or no NPU, as in an image build."""
    try:
        get_soc_name = ctypes.CDLL("libascendcl.so").aclrtGetSocName
    except OSError:
        return None
    get_soc_name.restype = ctypes.c_char_p
    return (get_soc_name() or b"").decode(errors="replace") or None
