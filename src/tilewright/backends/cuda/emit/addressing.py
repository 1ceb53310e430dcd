"""Where in global memory a thread's elements are, and which of them may be touched."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from tilewright.backends.cuda.emit.emitter import Emitter, lowers
from tilewright.backends.cuda.emit.ptx import Operand, Reg, address, width_of
from tilewright.backends.cuda.layout import Layout, combinations, coordinate, span, union
from tilewright.ir import Op, Value, ops
from tilewright.ir.structure import tensor_of
from tilewright.ir.types import TileViewType

_LARGEST_IMMEDIATE = 1 << 30


@dataclass(frozen=True)
class Spot:
    """Neighbouring elements that one instruction moves, if the guard holds."""

    elements: list[int]
    address: str
    guard: Reg | None


@lowers(ops.MAKE_TENSOR_VIEW, ops.MAKE_PARTITION_VIEW, ops.MAKE_STRIDED_VIEW)
def view(em: Emitter, op: Op) -> None:
    """A view costs nothing: each access looks through it to its parts."""


def pointer_spots(em: Emitter, op: Op, layout: Layout) -> list[Spot]:
    pointers = em.fetch(op["pointers"], layout)
    mask = em.fetch(op["mask"], layout) if op["mask"] else {}
    together = em.plan.accesses[op].vector_bits(layout)
    return [
        Spot([first | e for e in span(together)], address(pointers[first]), mask.get(first))
        for first in combinations(layout.registers & ~union(together))
    ]


class ViewTile:
    """Where one tile of a view is, in 64 bits, and how much of it lies inside the tensor."""

    def __init__(self, em: Emitter, view: Value, index: Sequence[Value]) -> None:
        assert isinstance(view.type, TileViewType)
        self._em, self._tensor, self._index = em, tensor_of(view), index
        self._tile, self._steps = view.type.tile, view.type.steps

    def corner(self, back: Mapping[int, Reg] | None = None) -> Reg:
        """The address of its first element, or of one so far `back` along some axes."""
        ptx, corner = self._em.ptx, self._em.scalar(self._tensor.base)
        for axis, stride in enumerate(self._tensor.strides):
            origin = self._times(self._number(self._index[axis]), self._steps[axis])
            if back and axis in back:
                origin = ptx.pure(64, "sub.s64", origin, ptx.resize(back[axis], 32, 64))
            offset = ptx.pure(64, "mul.lo.s64", origin, self._wide(stride))
            corner = ptx.pure(64, "mad.lo.s64", offset, self._tile.dtype.nbytes, corner)
        return corner

    def overlap(self, axis: int) -> Reg:
        """Read as unsigned, a negative index lies beyond any extent. A cap stops it wrapping."""
        index, step, extent = self._index[axis], self._steps[axis], self._tensor.shape[axis]
        ptx, number, end = self._em.ptx, self._number(index), self._number(extent)
        if width_of(number) != width_of(end):
            number, end = self._wide(index), self._wide(extent)
        width = width_of(end)
        capped = ptx.pure(width, f"min.u{width}", number, -(-(1 << width - 1) // step))
        origin = ptx.pure(width, f"mul.lo.s{width}", capped, step)
        left = ptx.pure(width, f"sub.s{width}", end, ptx.pure(width, f"min.u{width}", origin, end))
        return ptx.resize(ptx.pure(width, f"min.u{width}", left, self._tile.shape[axis]), width, 32)

    def ends(self, axis: int) -> list[Reg]:
        """Where in the tile the tensor begins and ends, for an index of either sign."""
        index, step, extent = self._index[axis], self._steps[axis], self._tensor.shape[axis]
        ptx, size = self._em.ptx, self._tile.shape[axis]

        def clamped(number: Reg, low: int, high: int) -> Reg:
            return ptx.pure(64, "min.s64", ptx.pure(64, "max.s64", number, low), high)

        begin = self._times(clamped(self._wide(index), -size, (1 << 62) // step), -step)
        end = ptx.pure(64, "add.s64", begin, self._wide(extent))
        return [ptx.resize(clamped(each, 0, size), 64, 32) for each in (begin, end)]

    def _number(self, number: int | Value) -> Reg:
        if isinstance(number, int):
            return self._em.ptx.constant(64, number)
        bits = number.tile.dtype.bits
        return self._em.ptx.resize(self._em.scalar(number), bits, max(32, bits), signed=True)

    def _wide(self, number: int | Value) -> Reg:
        reg = self._number(number)
        return self._em.ptx.resize(reg, width_of(reg), 64, signed=True)

    def _times(self, index: Reg, step: int) -> Reg:
        if width_of(index) == 32:
            return self._em.ptx.pure(64, "mul.wide.s32", index, step)
        return self._em.ptx.pure(64, "mul.lo.s64", index, step)


class ViewWindow(ViewTile):
    """A thread's part of the tile. Places within the tile are worked out in 32 bits."""

    def __init__(self, em: Emitter, op: Op, layout: Layout) -> None:
        super().__init__(em, op["view"], op["index"])
        self._layout, self._access = layout, em.plan.accesses[op]
        self._together = self._access.vector_bits(layout)
        self._strides, self._itemsize = self._tensor.strides, self._tile.dtype.nbytes
        self._inside: dict[int, Reg] = {}  # for each guarded axis, how much of the tile is inside
        self._room: dict[int, Reg] = {}  # the same, counted from the thread's first element
        self._early: dict[int, Reg] = {}  # how many from that one on lie before the tensor
        ptx, self._first = em.ptx, self.corner()
        for axis, stride in enumerate(self._strides):
            own = em.threads.evaluate(layout.threads.then(coordinate(self._tile.shape, axis)))
            if axis in self._access.leading:
                first, self._inside[axis] = self.ends(axis)
                self._early[axis] = ptx.pure(32, "sub.s32", first, own)
            elif axis in self._access.guarded:
                self._inside[axis] = self.overlap(axis)
            if axis in self._inside:
                self._room[axis] = ptx.pure(32, "sub.s32", self._inside[axis], own)
            if own not in ptx.known:
                distance = ptx.pure(32, "mul.lo.s32", own, self._itemsize)
                self._first = self._advance(self._first, stride, distance)

    def vectors(self) -> Iterator[Spot]:
        """The vectors that lie wholly inside the tensor."""
        together = span(self._together)
        for first in combinations(self._layout.registers & ~together[-1]):
            elements = [first | element for element in together]
            yield Spot(elements, self._address(first), self._guard(elements[-1]))

    def copies(self) -> Iterator[tuple[Spot, Operand]]:
        """Every vector, with how many of its bytes lie inside the tensor."""
        ptx, together, axis = self._em.ptx, span(self._together), self._access.axis
        for first in combinations(self._layout.registers & ~together[-1]):
            size: Operand = len(together) * self._itemsize
            if self._access.ragged:
                along = coordinate(self._tile.shape, axis)(first)
                left = ptx.pure(32, "min.s32", ptx.add(self._room[axis], -along), len(together))
                size = ptx.pure(32, "mul.lo.s32", left, self._itemsize)
            yield Spot([first], self._address(first), self._guard(first)), size

    def cuts_a_vector(self) -> Reg | None:
        """Whether the tensor's edge runs through vectors of this tile; None if it never can."""
        if not (self._access.ragged and self._together):
            return None
        ptx, last = self._em.ptx, (1 << len(self._together)) - 1
        beyond = ptx.pure(32, "and.b32", self._inside[self._access.axis], last)
        return ptx.pure(1, "setp.ne.u32", beyond, 0)

    def leftovers(self) -> Iterator[Spot]:
        """One by one, the elements of the vectors that the edge cuts."""
        ptx = self._em.ptx
        for spot in self.vectors():
            assert spot.guard, "a ragged axis is guarded"
            for element in spot.elements[:-1]:
                guard = ptx.both(self._guard(element), ptx.negate(spot.guard))
                yield Spot([element], self._address(element), guard)

    def _advance(self, pointer: Reg, stride: int | Value, times: Reg) -> Reg:
        ptx, reg = self._em.ptx, self._number(stride)
        if isinstance(stride, int) and abs(stride) < _LARGEST_IMMEDIATE:
            return ptx.pure(64, "mad.wide.s32", times, stride, pointer)
        if width_of(reg) == 32:
            return ptx.pure(64, "mad.wide.s32", reg, times, pointer)
        return ptx.pure(64, "mad.lo.s64", reg, ptx.resize(times, 32, 64), pointer)

    def _address(self, element: int) -> str:
        pointer, immediate = self._first, 0
        for axis, stride in enumerate(self._strides):
            distance = coordinate(self._tile.shape, axis)(element) * self._itemsize
            if isinstance(stride, int) and abs(immediate + distance * stride) < _LARGEST_IMMEDIATE:
                immediate += distance * stride
            elif distance:
                pointer = self._advance(pointer, stride, self._em.ptx.constant(32, distance))
        return address(pointer, immediate)

    def _guard(self, element: int) -> Reg | None:
        ptx, shape = self._em.ptx, self._tile.shape
        return ptx.both(
            *(
                ptx.pure(1, opcode, bound, coordinate(shape, axis)(element))
                for opcode, bounds in (("setp.gt.s32", self._room), ("setp.le.s32", self._early))
                for axis, bound in bounds.items()
            )
        )
