"""What a benchmark needs to know of a workload, on any device and for any compiler."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

Tensors = tuple[Tensor, ...]


@dataclass(frozen=True)
class Config:
    """One way to run a workload: the arguments of `Case.launches`, and the compiler's hints."""

    tiles: tuple[int, ...]
    hints: tuple[tuple[str, int], ...]

    def __str__(self) -> str:
        hints = (f"{name}={value}" for name, value in self.hints)
        return " ".join(["x".join(map(str, self.tiles)), *hints])


def config(*tiles: int, **hints: int) -> Config:
    return Config(tiles, tuple(hints.items()))


@dataclass(frozen=True)
class Launch:
    kernel: str  # by name, since each compiler has its own copy of the kernel
    grid: tuple[int, ...]
    args: tuple[Any, ...]
    takes_hints: bool = True  # a minor kernel is the same in every configuration


@dataclass(frozen=True)
class Blocks:
    """Stands for a tensor descriptor, which each implementation of Triton makes for itself."""

    tensor: Tensor
    shape: list[int]


class Data:
    """Makes tensors on one device. The same calls give the same numbers in every process."""

    def __init__(self, device: str, dtype: torch.dtype = torch.float16) -> None:
        self.device = device
        self.dtype = dtype  # of every tensor for which a case names none
        self._generator = torch.Generator(device).manual_seed(0)

    def normal(self, *shape: int, dtype: torch.dtype | None = None, scale: float = 1) -> Tensor:
        dtype = dtype or self.dtype
        exact = torch.float64 if dtype == torch.float64 else torch.float32
        values = torch.randn(shape, generator=self._generator, dtype=exact, device=self.device)
        return values.mul_(scale).to(dtype)

    def integers(self, count: int, below: int) -> Tensor:
        return torch.randint(below, (count,), generator=self._generator, device=self.device)

    def blank(self, *shape: int, dtype: torch.dtype | None = None) -> Tensor:
        """All NaN, so that an element that no kernel writes shows."""
        return torch.full(shape, torch.nan, dtype=dtype or self.dtype, device=self.device)

    @property
    def processors(self) -> int:
        if self.device == "cpu":
            return torch.get_num_threads()
        return int(torch.cuda.get_device_properties(self.device).multi_processor_count)


class Case(ABC):
    """A workload's tensors at one size, and three ways to compute its outputs."""

    outputs: Tensors  # what the launches write
    work: float  # in gigabytes or teraflops, as `unit` says
    unit = "GB/s"
    tolerance: float | None = None  # by default, that of each output's type

    @abstractmethod
    def launches(self, tiles: tuple[int, ...]) -> list[Launch]:
        """The kernels to run, in order. Scratch memory is allocated here, and is not timed."""

    def twin(self, tiles: tuple[int, ...]) -> Launch:
        """The same work by a kernel in Triton's language, for a workload that has `twins`."""
        raise NotImplementedError

    @abstractmethod
    def reference(self) -> Tensors:
        """The right outputs, computed in float32 or float64."""

    @abstractmethod
    def library(self) -> Tensors:
        """The outputs as a user of PyTorch gets them. It must fit in a CUDA graph."""

    def compiled(self) -> Callable[[], Tensors]:
        """The same through `torch.compile`, which does its work at the first call."""
        return torch.compile(self.library, dynamic=False, fullgraph=True)


@dataclass(frozen=True)
class Workload:
    name: str
    case: Callable[..., Case]  # takes a `Data`, then the items of a size
    size: tuple[Any, ...]  # for timing on a GPU
    small: tuple[Any, ...]  # for checking: ragged wherever the kernel allows
    configs: list[Config] = field(hash=False)
    twins: list[Config] = field(hash=False, default_factory=list)  # those for Triton's language

    def build(self, device: str, small: bool) -> Case:
        return self.case(Data(device), *(self.small if small else self.size))


def with_sizes(launches: list[Launch], arrays: int, *sizes: int) -> Launch:
    """A pointer has no shape, so a twin takes sizes after its first so many arguments."""
    [launch] = launches
    return replace(launch, args=(*launch.args[:arrays], *sizes, *launch.args[arrays:]))


def gigabytes(*tensors: Tensor) -> float:
    return sum(tensor.nbytes for tensor in tensors) / 1e9


def whole_row(width: int) -> int:
    """The least tile size that holds this many elements."""
    return 1 << (width - 1).bit_length()
