"""The private functions of torch_npu that tests and bindings commonly call."""  # noqa: N999 (torch_npu gives it this name)

from __future__ import annotations

from omni_pack_test.session import SETTINGS

# Each family's chips have consecutive codes from the key.
_CHIPS_BY_FIRST_CODE = {
    100: ["910PremiumA", "910ProA", "910A", "910ProB", "910B"],
    200: ["310P1", "310P2", "310P3", "310P4", "310P5", "310P7"],
    220: ["910B1", "910B2", "910B2C", "910B3", "910B4", "910B4-1"],
    240: ["310B1", "310B2", "310B3", "310B4"],
    250: ["910_9391", "910_9392", "910_9381", "910_9382", "910_9372", "910_9362"],
}


def _npu_get_soc_version() -> int:
    chip = SETTINGS["chip_name"].removeprefix("Ascend")
    codes = (code + chips.index(chip) for code, chips in _CHIPS_BY_FIRST_CODE.items() if chip in chips)
    return next(codes, 260 if chip.startswith("950") else -1)


def _npu_getCurrentRawStream(device_index: int = 0) -> int:
    return 0


_npu_getCurrentRawStreamNoWait = _npu_getCurrentRawStream
