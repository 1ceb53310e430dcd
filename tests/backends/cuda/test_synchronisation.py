"""The emulator would notice if our PTX lacked a wait, a barrier or a fence."""

import dataclasses
import re

import pytest

from tests.backend import BACKENDS, emulated_driver
from tests.backends.cuda import located_products, unusual_products  # noqa: F401  (more CASES)
from tests.backends.cuda.products import CASES
from tests.emulator import EmulatorError


def remove(monkeypatch, pattern, replacement):
    """Edit the PTX on its way to the emulator."""
    driver = emulated_driver()
    load = driver.load

    def load_edited(device, image):
        ptx, count = re.subn(pattern, replacement, image.ptx)
        assert count, f"nothing matches {pattern}"
        return load(device, dataclasses.replace(image, ptx=ptx))

    monkeypatch.setattr(driver, "load", load_edited)


@pytest.mark.parametrize(
    ("pattern", "replacement"),
    [
        (r"bar\.sync .*;", ""),
        (r"fence\.proxy\.async.*;", ""),
        (r"wgmma\.fence.*;", ""),
        (r"wgmma\.commit_group.*;", ""),
        (r"wgmma\.wait_group.*;", ""),
        (r"mbarrier\.try_wait\S* (%p\d+),.*;", r"setp.eq.u32 \1, 0, 0;"),
        (r"@%p\d+ mbarrier\.arrive\.shared.*;", ""),
        (r"cp\.async\.bulk\.wait_group.*;", ""),
    ],
)
@pytest.mark.parametrize("name", ["long_loop", "chain_of_two_warpgroups"])
def test_each_kind_is_needed(monkeypatch, name, pattern, replacement):
    case = CASES[name]()
    remove(monkeypatch, pattern, replacement)
    with pytest.raises(EmulatorError):
        case.check(BACKENDS["emulator"])


@pytest.mark.parametrize(
    ("name", "pattern"),
    [
        ("operand_overwritten_between_its_loops", r"fence\.proxy\.async\.global;"),
        ("trips_that_store_to_overlapping_places", r"cp\.async\.bulk\.wait_group 0;"),
    ],
)
def test_tma_waits_for_what_the_block_wrote_before(monkeypatch, name, pattern):
    case = CASES[name]()
    remove(monkeypatch, pattern, "")
    with pytest.raises(EmulatorError):
        case.check(BACKENDS["emulator"])
