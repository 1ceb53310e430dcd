"""The little that Tilewright needs of a CUDA driver. The tests' emulator offers the same."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Protocol

from tilewright.backends import Grid

TENSOR_MAP_BYTES = 128


class DriverError(RuntimeError):
    """The driver is missing, or refused a call. The message says what to do about it."""


class NoGpuError(DriverError):
    """There is no driver, or it sees no GPU."""


class PoorFit(Exception):
    """The assembler spilled registers of a `strict` image, or serialised its products."""


@dataclass(frozen=True)
class Device:
    name: str
    capability: tuple[int, int]
    multiprocessors: int
    l2_bytes: int = 0


@dataclass(frozen=True)
class Image:
    """PTX, and how to launch one entry of it."""

    ptx: str
    name: str
    threads: int
    shared_bytes: int  # dynamic shared memory
    param_offsets: tuple[int, ...]  # where each parameter lies in the bytes given at launch
    param_bytes: int
    dependent: bool = False  # it may start before the kernel ahead of it in the stream ends
    strict: bool = False  # raise PoorFit rather than load slow code
    cubin: bytes = b""  # code that is assembled already, in place of the PTX


@dataclass(frozen=True)
class TensorMap:
    """A tiled tensor map. Axes run from the contiguous one outward; outside it, loads give 0."""

    address: int
    itemsize: int
    shape: Sequence[int]
    strides: Sequence[int]  # in bytes, of every axis but the first
    box: Sequence[int]
    swizzle: int  # 128, 64 or 32 bytes, or 0 for none
    rounds: bool = False  # a load takes float32 to the nearest tf32


Launch = Callable[[int, Grid, bytes], None]  # stream handle, grid, packed parameters


class Event(Protocol):
    """Marks a point in a stream. Until it is first recorded, it is done."""

    def record(self, stream: int) -> None: ...

    def is_done(self) -> bool: ...

    def hold_back(self, stream: int) -> None:
        """Make the stream's later work wait for this point. The host does not wait."""

    def microseconds_since(self, start: Event) -> float:
        """Waits until it is done. Both events must be timed ones."""


class Driver(Protocol):
    """Devices are named by ordinal. Any thread may call; none need have a current context."""

    def device_count(self) -> int: ...

    def describe(self, device: int) -> Device: ...

    def device_of(self, address: int) -> int:
        """The device whose memory holds this address."""

    def load(self, device: int, image: Image) -> Launch:
        """Assemble and load. Does not synchronise, and works during graph capture."""

    def relaxed(self, device: int) -> AbstractContextManager[None]:
        """Within it, a call of this thread's that allocates, frees or waits spoils no capture."""

    def usage(self, device: int, image: Image) -> tuple[int, int]:
        """The registers that each thread of the assembled code has, and the bytes it spills."""

    def encode(self, tensor_map: TensorMap) -> bytes: ...

    def allocate(self, device: int, size: int) -> int: ...

    def free(self, device: int, address: int) -> None: ...

    def write(self, device: int, address: int, data: bytes) -> None:
        """Copy from the host, after all earlier work on the default stream."""

    def read(self, device: int, address: int, size: int) -> bytes:
        """Copy to the host, after all earlier work on the default stream."""

    def copy(self, device: int, target: int, source: int, size: int, stream: int) -> None:
        """Queue a copy within the device."""

    def synchronize(self, device: int) -> None: ...

    def event(self, device: int, timed: bool = False) -> Event: ...

    def stream_id(self, device: int, stream: int) -> int | None:
        """A number that, unlike a handle, no other stream ever has. None during graph capture."""

    def version(self) -> tuple[int, int]:
        """The newest release of CUDA that the driver supports."""


_driver: Driver | None = None


def get_driver() -> Driver:
    """The process's driver, opened on first use. Raises DriverError if there is none."""
    global _driver
    if _driver is None:
        from tilewright.backends.cuda.libcuda import LibCuda

        _driver = LibCuda()
    return _driver


@contextmanager
def using_driver(driver: Driver) -> Iterator[None]:
    """Stand another driver in for the real one."""
    global _driver
    previous, _driver = _driver, driver
    try:
        yield
    finally:
        _driver = previous
