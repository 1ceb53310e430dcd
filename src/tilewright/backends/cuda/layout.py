"""Linear layouts: which thread holds which element of a tile.

Name an element by its row-major position. Extents are powers of two, so each bit of that number
belongs to one axis. In a 16x8 tile, bits 1, 2 and 4 give the column and 8 to 64 the row. Here is
the layout in which tensor cores leave such a tile in a warp:

           column 0  1  2  3  4  5  6  7
    row 0    lane 0  0  1  1  2  2  3  3      lane bit:     1  2  4   8  16
    row 1         4  4  5  5  6  6  7  7      element bit:  2  4  8  16  32
    ...
    row 8         0  0  1  1  2  2  3  3      left over for registers: 1 and 64

The map from thread to element is linear over GF(2), so the images of the thread's bits say it
all: Linear((2, 4, 8, 16, 32)). Each thread holds every combination of the bits that are left
over. An image of 0 means that threads hold copies.

Shape ops are linear too. `reshape` is the identity, `permute` shuffles bits, and `broadcast` and
`reduce` drop some. So are the swizzles of shared memory (`swizzle.py`).
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

from tilewright.ir.types import Shape

LANE_BITS = 5


def log2(power: int) -> int:
    return power.bit_length() - 1


def bits_of(mask: int) -> list[int]:
    """The powers of two that add up to `mask`, ascending."""
    return [1 << place for place in range(mask.bit_length()) if mask >> place & 1]


def union(bits: Iterable[int]) -> int:
    mask = 0
    for bit in bits:
        mask |= bit
    return mask


@lru_cache(maxsize=1024)
def combinations(mask: int) -> tuple[int, ...]:
    """Every number made of bits of `mask`, ascending."""
    return tuple(span(bits_of(mask)))


def span(bits: Sequence[int]) -> list[int]:
    """Every combination of `bits`, with the first changing fastest."""
    numbers = [0]
    for bit in bits:
        numbers += [number ^ bit for number in numbers]
    return numbers


@dataclass(frozen=True)
class Linear:
    """A linear map over GF(2), given by the images of 1, 2, 4, ..."""

    images: tuple[int, ...]

    @classmethod
    def identity(cls, size: int) -> Linear:
        return cls(tuple(bits_of(size - 1)))

    @classmethod
    def gathering(cls, bits: Sequence[int], size: int, unit: int = 1) -> Linear:
        """Sends bits[i] to unit << i, and the other bits of numbers below `size` to 0."""
        places = {bit: unit << place for place, bit in enumerate(bits)}
        return cls(tuple(places.get(bit, 0) for bit in bits_of(size - 1)))

    @classmethod
    def dropping(cls, mask: int, size: int) -> Linear:
        """Removes the bits of `mask` from numbers below `size`, and closes the gaps."""
        return cls.gathering(bits_of((size - 1) & ~mask), size)

    def __call__(self, number: int) -> int:
        result = 0
        for image in self.images:
            if not number:
                break
            if number & 1:
                result ^= image
            number >>= 1
        return result

    def then(self, other: Linear) -> Linear:
        return Linear(tuple(map(other, self.images)))

    def masked(self, mask: int) -> Linear:
        return Linear(tuple(image & mask for image in self.images))

    def inverse(self) -> Linear:
        """For a map that only shuffles bits."""
        return Linear.gathering(self.images, 1 << len(self.images))

    @property
    def reach(self) -> int:
        """The bits that some image has."""
        return union(self.images)


def axis_bits(shape: Shape, axis: int) -> list[int]:
    """The bits of an element's position that give its coordinate on `axis`, ascending."""
    return bits_of((shape[axis] - 1) * math.prod(shape[axis + 1 :]))


@lru_cache(maxsize=1024)
def coordinate(shape: Shape, axis: int) -> Linear:
    return Linear.gathering(axis_bits(shape, axis), math.prod(shape))


def permutation(shape: Shape, order: Sequence[int]) -> Linear:
    """From a tile's elements to those of the tile whose axis i is its axis order[i]."""
    bits = [bit for axis in reversed(order) for bit in axis_bits(shape, axis)]
    return Linear.gathering(bits, math.prod(shape))


def projection(shape: Shape, smaller: Shape) -> Linear:
    """From a tile's elements to those of a smaller one, dropping each coordinate's high bits."""
    axes = reversed(range(len(shape)))
    bits = [bit for axis in axes for bit in axis_bits(shape, axis)[: log2(smaller[axis])]]
    return Linear.gathering(bits, math.prod(shape))


def operand_element(acc: Shape, operand: Shape, axis: int) -> Linear:
    """From an accumulator's element to the first of an operand's that it needs.

    `axis` is the operand's K axis: -1 for the left operand and -2 for the right.
    """
    rank = len(acc)
    images = [0] * log2(math.prod(acc))
    for shared in range(rank):
        if shared != rank + axis:
            for ours, theirs in zip(
                axis_bits(acc, shared), axis_bits(operand, shared), strict=True
            ):
                images[log2(ours)] = theirs
    return Linear(tuple(images))


@dataclass(frozen=True)
class Layout:
    """A tile in registers. Thread t holds the elements threads(t) + e, for e in `elements`.

    The images of `threads` are zeros and distinct single bits.
    """

    size: int
    threads: Linear

    @classmethod
    def over(cls, size: int, bits: Sequence[int], threads: int) -> Layout:
        """Gives `bits` to a thread's bits in turn. If they run out, threads hold copies."""
        count = log2(threads)
        return cls(size, Linear((*bits, *[0] * count)[:count]))

    @property
    def lanes(self) -> tuple[int, ...]:
        return self.threads.images[:LANE_BITS]

    @property
    def warps(self) -> tuple[int, ...]:
        return self.threads.images[LANE_BITS:]

    @cached_property
    def registers(self) -> int:
        """The mask of the element bits that pick a register."""
        return (self.size - 1) & ~self.threads.reach

    @property
    def elements(self) -> tuple[int, ...]:
        return combinations(self.registers)

    @property
    def copies(self) -> int:
        """The mask of the thread bits that make no difference."""
        return union(1 << place for place, image in enumerate(self.threads.images) if not image)

    def mapped(self, to: Linear) -> Layout:
        """The same threads holding the tile that `to` maps this one onto."""
        return Layout(to.reach + 1, self.threads.then(to))

    def gathered(self, mask: int) -> Layout:
        """With the element bits of `mask` moved from threads into registers."""
        return Layout(self.size, self.threads.masked(~mask))

    def __str__(self) -> str:
        registers = bits_of(self.registers)
        return f"registers {registers}, lanes {list(self.lanes)}, warps {list(self.warps)}"


def coalesced(shape: Shape, axis: int, width: int, threads: int, kept: int = 0) -> Layout:
    """Lanes side by side along `axis`, each with up to `width` neighbours.

    Warps take the outermost bits, so that a short row is reduced within one warp. The element
    bits in `kept` pick registers.
    """
    size = math.prod(shape)
    others = [other for other in reversed(range(len(shape))) if other != axis]
    order = [bit for one in ([axis, *others] if shape else []) for bit in axis_bits(shape, one)]
    near = [bit for bit in order[: log2(width)] if not bit & kept]
    kept |= union(near[: log2(max(1, size // threads >> kept.bit_count()))])
    spread = [bit for bit in order if not bit & kept]
    lanes, rest = spread[:LANE_BITS], spread[LANE_BITS:]
    spare = max(0, len(rest) - (log2(threads) - LANE_BITS))
    return Layout.over(size, lanes + rest[spare:], threads)


def patches(shape: Shape, threads: int) -> Layout:
    """Gives each thread a near-square patch of a matrix, so that it reuses what it reads."""
    size = math.prod(shape)
    rows, columns = axis_bits(shape, len(shape) - 2), axis_bits(shape, len(shape) - 1)
    turns = [*columns[:2], *rows[:2]]  # first, what one 16-byte read can bring
    for place in range(1, max(len(rows), len(columns))):
        turns += [bits[-place] for bits in (columns, rows) if len(bits) - place >= 2]
    kept = turns[: log2(max(1, size // threads))]
    return Layout.over(size, [bit for bit in bits_of(size - 1) if bit not in kept], threads)
