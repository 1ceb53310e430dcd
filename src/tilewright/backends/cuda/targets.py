"""What each kind of GPU can do."""

import re
from dataclasses import dataclass, replace

from tilewright.ir import UnsupportedError

WARP = 32
WARPGROUP = 128
MAX_THREADS = 1024
REGISTER_FILE = 65536  # 32-bit registers on a multiprocessor
MAX_REGISTERS = 255  # for one thread
RESERVED_SHARED = 1024  # what the driver adds to each block's shared memory
MAX_PARAM_BYTES = 32764  # PTX manual, ".entry"


@dataclass(frozen=True)
class Target:
    """Limits are from "Technical Specifications per Compute Capability" in the CUDA guide."""

    arch: str  # for `.target`
    ptx_version: str  # the lowest that has all we use
    shared_bytes: int  # the most that one block may have
    resident_threads: int  # on a multiprocessor
    ampere: bool = True  # cp.async, mbarriers, bfloat16 and tf32, and the larger `mma` shapes
    try_wait: bool = False  # a thread can sleep on an mbarrier
    tma: bool = False
    wgmma: bool = False  # and `setmaxnreg`, which also needs an `a` in the target's name
    stmatrix: bool = False
    tall_f64_mma: bool = False  # of 16 rows; with 8, Hopper's tensor cores run at half speed
    narrow_cvt: bool = False  # conversions to fp8 and, with ties to even, to tf32
    bf16_arithmetic: bool = False
    bf16_atomics: bool = False
    dependent_launch: bool = False
    multimem: bool = False

    def register_cap(self, threads: int, blocks: int) -> int:
        """The registers of a thread when `blocks` share a multiprocessor. They come in eights.

        Each quarter of a multiprocessor holds whole warps.
        """
        resident = -(-threads * blocks // WARPGROUP) * WARPGROUP
        return min(MAX_REGISTERS, REGISTER_FILE // resident // 8 * 8)

    def shared_cap(self, blocks: int) -> int:
        return (self.shared_bytes + RESERVED_SHARED) // blocks - RESERVED_SHARED


# The driver compiles PTX for any later GPU too, so the limits of this row are the least of all.
_PORTABLE = Target("sm_80", "7.1", 99 * 1024, 1536)
_PORTABLE_90 = replace(
    _PORTABLE,
    arch="sm_90",
    ptx_version="7.8",
    try_wait=True,
    stmatrix=True,
    tall_f64_mma=True,
    narrow_cvt=True,
    bf16_arithmetic=True,
    bf16_atomics=True,
    dependent_launch=True,
    multimem=True,
)
_LARGE = replace(_PORTABLE_90, shared_bytes=227 * 1024, resident_threads=2048)

TARGETS = {
    75: Target("sm_75", "7.0", 64 * 1024, 1024, ampere=False),
    80: replace(_PORTABLE, shared_bytes=163 * 1024, resident_threads=2048),
    86: replace(_PORTABLE, arch="sm_86"),
    89: replace(_PORTABLE, arch="sm_89", ptx_version="7.8"),
    90: replace(_LARGE, arch="sm_90a", ptx_version="8.0", tma=True, wgmma=True),
    100: _LARGE,
    120: _PORTABLE_90,
}


def find_target(name: str | None) -> Target:
    match = re.fullmatch(r"sm_(\d{2,3})a?", name or "")
    if not match:
        raise UnsupportedError(f"{name!r} is not a CUDA target; use a name such as 'sm_90'")
    number = int(match[1])
    if number < 80 and number not in TARGETS:
        raise UnsupportedError(f"{name} is not supported; the CUDA back end needs sm_75 or later")
    return TARGETS.get(number, _PORTABLE if number < 90 else _PORTABLE_90)


def newer_ptx(*versions: str) -> str:
    return max(versions, key=lambda version: tuple(map(int, version.split("."))))
