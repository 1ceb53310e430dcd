"""From the formulas of an access to the tensor that it looks at.

Each axis of the tile gets its stride from the pointers' step, and its extent from the mask. The
pointers' origin is then shared out: first to the axes' starting positions, and then, since a tensor
map's base cannot depend on the block, to new axes of one element. What is left moves the base.

    q + head * per_head + (i * 64 + iota[:, None]) * pitch + iota[None, :],  where the row < n

    size    stride      start     ends
       1    per_head    head
      64    pitch       i * 64    n
     128    1           0
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

from tilewright.ir import Op, Value, constant_of, ops
from tilewright.ir.structure import tensor_of
from tilewright.ir.types import I32, I64, PointerType, ScalarType
from tilewright.passes.facts import Form, Polynomial
from tilewright.passes.facts.fact import Range, limits
from tilewright.passes.facts.polynomial import ZERO, Product
from tilewright.passes.raising.affine import Box, Formulas, Known, Needs, merged
from tilewright.passes.raising.guard import Cap, Condition

ENDLESS = (1 << 31) - (1 << 16)  # the extent of an axis that no mask ends; a tensor map can hold it
FARTHEST = 1 << 61  # an extent that no tile reaches; back ends can add a position to it
_VECTOR_BYTES = 16
_MOST_AXES = 5  # of a tensor map
_NARROW = limits(I32)
_POSITIVE = Range(1, _NARROW.high)
_NEGATIVE = "an index may be negative, or pass 2**31"


class Refusal(Exception):
    """Why an access stays as it is."""


@dataclass(frozen=True)
class Quantity:
    """A number in a view. It lies in the first of these ranges whose conditions hold, if any."""

    formula: Polynomial
    ranges: tuple[tuple[Range, Needs], ...] = ()


@dataclass(frozen=True)
class Axis:
    size: int  # of the tile
    stride: Quantity
    start: Quantity
    ends: tuple[Quantity, ...]  # the extent is the least of them
    step: int = 1  # the elements that one unit of `start` stands for


@dataclass(frozen=True)
class Window:
    base: Value
    offset: Polynomial  # from the base, in elements
    axes: tuple[Axis, ...]
    switches: tuple[Value, ...] = ()  # unless all are on, the tensor is empty
    needs: Needs = ()

    @property
    def conditions(self) -> Needs:
        numbers = (each for axis in self.axes for each in (axis.stride, axis.start, *axis.ends))
        return merged([self.needs, *(needs for each in numbers for _, needs in each.ranges)])

    def unmet(self, failed: Collection[Condition]) -> str:
        """Why it is not valid when these conditions fail; nothing if it is."""
        return next((each.otherwise for each in self.needs if each in failed), "")


def behind_pointers(op: Op, formulas: Formulas, mapped: bool) -> Window:
    """`mapped` asks for a base that is the same in every block."""
    pointers = op["pointers"]
    shape, dtype = pointers.shape, pointers.tile.dtype.pointee
    if not (address := formulas.of(pointers)):
        raise Refusal("the addresses are not evenly spaced, or loaded offsets may wrap around")
    if not (box := formulas.box(op["mask"]) if op["mask"] else Box()):
        raise Refusal("the mask is not made of bounds on each axis")
    draft = _Draft(formulas, address.form.origin, dtype)
    strides = {
        axis: _in_elements(step, dtype)
        for axis, step in enumerate(address.form.steps)
        if shape[axis] > 1
    }
    if ZERO in strides.values():
        raise Refusal("the addresses repeat along an axis")
    bounds = _bounds_by_axis(box.margins)
    # A masked axis knows which terms are its own. Of the rest, a longer stride is the pickier.
    order = sorted(strides, key=lambda axis: (axis in bounds, _rank(strides[axis])), reverse=True)
    axes = {axis: draft.axis(shape[axis], strides[axis], bounds.get(axis, [])) for axis in order}
    capped = tuple(each.capped(draft.caps) for each in address.needs)
    window = draft.finish([axes[axis] for axis in strides], mapped, capped + box.needs)
    if _vector_length(window, formulas, dtype) < _vector_length_of(pointers, formulas):
        raise Refusal("more is known of the pointers' alignment than of a view's")
    return replace(window, switches=box.switches)


def behind_view(op: Op, formulas: Formulas) -> Window:
    """The same view, with a fixed base, and with what a launch can promise of its numbers."""
    view, tensor = op["view"].type, tensor_of(op["view"])
    address = formulas.of(tensor.base)
    assert address, "a scalar has a formula"
    draft = _Draft(formulas, address.form.origin, view.tensor.dtype)
    parts = zip(view.tile_shape, tensor.strides, op["index"], tensor.shape, view.steps, strict=True)
    axes = []
    for size, stride, index, extent, step in parts:
        may_straddle = op.kind is ops.STORE_VIEW and step < size
        start = draft.quantity(Polynomial.of(index), *[Range(0, _NARROW.high)] * may_straddle)
        ends = (draft.size(_scalar(extent)),)
        axes.append(Axis(size, draft.size(_scalar(stride)), start, ends, step))
    window = draft.finish(axes, True, ())
    if len(window.axes) > len(axes):
        return replace(window, needs=merged([window.needs, address.needs]))
    if not window.conditions:
        raise Refusal("nothing would be gained")
    return Window(tensor.base, ZERO, window.axes)


class _Draft:
    """A window whose origin is being shared out."""

    def __init__(self, formulas: Formulas, origin: Polynomial, dtype: ScalarType) -> None:
        self._formulas, self._dtype = formulas, dtype
        (self._base,) = (v for v in origin.values if isinstance(v.tile.dtype, PointerType))
        self._rest = _in_elements(origin - Polynomial.of(self._base), dtype)
        self._needs: list[Needs] = []
        self.caps: list[Cap] = []

    def axis(self, size: int, stride: Polynomial, bounds: list[tuple[int, Polynomial]]) -> Axis:
        """Each bound (sign, margin) says that `margin + sign * position` is not negative."""
        lower = [margin for sign, margin in bounds if sign > 0]
        rooms = [margin + Polynomial.of(1) for sign, margin in bounds if sign < 0]
        if len(lower) > 1:
            raise Refusal("the mask has two lower bounds on one axis")
        if lower:  # a view hides what comes before its start, just as this mask does
            start, floor = lower[0], -ENDLESS
            self._rest -= start * stride
        else:
            candidates = rooms[0] * -1 if rooms else _quotients(self._rest, stride)
            if not rooms and stride.number is not None:  # any other term has a stride of its own
                candidates = candidates.where(self._has_no_argument)
            start, floor = self._take(candidates, stride), 0
        if rooms and lower:
            self._require(start, Range(-FARTHEST, FARTHEST - size))
            position = self.quantity(start, Range(0, ENDLESS), _NARROW)
        else:
            reach = self._require(start, Range(floor, ENDLESS - size))
            position = self.quantity(start, Range(0, ENDLESS - size), reach)
        ends = [start + room for room in rooms]
        for end in ends:
            self._require(end, limits(I64))
            self._cap(start, end)
        ends = ends or [Polynomial.of(ENDLESS if start.terms else size)]
        return Axis(size, self.size(stride), position, tuple(map(self.size, ends)))

    def finish(self, axes: list[Axis], mapped: bool, needs: Needs) -> Window:
        if mapped:
            axes = self._new_axes(_MOST_AXES - len(axes)) + axes
        return Window(self._base, self._rest, tuple(axes), needs=merged([needs, *self._needs]))

    def quantity(self, formula: Polynomial, *hopes: Range) -> Quantity:
        ranges = []
        for hope in hopes:
            needs = self._formulas.require(Form(formula), (), hope, "")
            ranges += [] if needs is None else [(hope, needs)]
            if needs == ():
                break
        return Quantity(formula, tuple(ranges))

    def size(self, formula: Polynomial) -> Quantity:
        """An extent or a stride. A tensor map wants it positive."""
        fixed = self._formulas.known(formula.values) is Known.FROM_ARGUMENTS
        return self.quantity(formula, _POSITIVE if fixed else _NARROW)

    def _require(self, formula: Polynomial, within: Range) -> Range:
        if (needs := self._formulas.require(Form(formula), (), within, _NEGATIVE)) is None:
            raise Refusal(_NEGATIVE)
        self._needs.append(needs)
        return within

    def _take(self, candidates: Polynomial, stride: Polynomial) -> Polynomial:
        """Those of the terms that, times the stride, are found in the origin, and leave it."""
        wanted = self._formulas.varying(candidates)
        if any(coefficient < 0 for coefficient in wanted.terms.values()):  # as in `last - block`
            wanted = candidates.where(lambda each: self._formulas.known(each) < Known.FROM_MEMORY)
        taken = ZERO
        for term in _terms(wanted):
            if len((rest := self._rest - term * stride).terms) < len(self._rest.terms):
                self._rest, taken = rest, taken + term
        return taken

    def _cap(self, start: Polynomial, end: Polynomial) -> None:
        if self._formulas.known(end.values + start.values) is Known.FROM_MEMORY:
            return
        match list(self._formulas.varying(start).terms.items()):
            case [((scalar,), scale)] if scale > 0:
                limit = end - start + Polynomial.of(scalar) * scale - Polynomial.of(1)
                self.caps.append(Cap(scalar, scale, limit))

    def _new_axes(self, most: int) -> list[Axis]:
        """One for each product of arguments by which the block moves the base; or none at all."""
        formulas, moving = self._formulas, self._formulas.varying(self._rest)
        groups: dict[Product, Polynomial] = {}
        for factors, coefficient in moving.terms.items():
            fixed = tuple(each for each in factors if not formulas.known([each]))
            others = tuple(each for each in factors if each not in fixed)
            groups[fixed] = groups.get(fixed, ZERO) + Polynomial({others: coefficient})
        axes, needs, within = [], [], Range(0, ENDLESS - 1)
        for fixed, multiple in groups.items():
            common = math.gcd(*multiple.terms.values())
            stride = Polynomial({fixed: common})
            start = Polynomial({each: n // common for each, n in multiple.terms.items()})
            found = formulas.require(Form(start), (), within, _NEGATIVE)
            aligned = formulas.facts.divisor(stride) * self._dtype.nbytes >= _VECTOR_BYTES
            if found is None or not aligned or min(start.terms.values()) < 0:
                return []
            ends = (self.size(Polynomial.of(ENDLESS)),)
            axes.append(Axis(1, self.size(stride), self.quantity(start, within), ends))
            needs.append(found)
        if len(axes) > most or formulas.known([self._base, *(self._rest - moving).values]):
            return []
        self._rest -= moving
        self._needs += needs
        return axes

    def _has_no_argument(self, factors: Product) -> bool:
        return all(self._formulas.known([each]) for each in factors) or not any(
            self._formulas.known([each]) for each in factors
        )


def _bounds_by_axis(margins: Iterable[Form]) -> dict[int, list[tuple[int, Polynomial]]]:
    bounds: dict[int, list[tuple[int, Polynomial]]] = {}
    for margin in dict.fromkeys(margins):
        match [(axis, step.number) for axis, step in enumerate(margin.steps) if step.terms]:
            case [(axis, (1 | -1) as sign)]:
                bounds.setdefault(axis, []).append((sign, margin.origin))
            case _:
                raise Refusal("the mask is not made of bounds on each axis")
    return bounds


def _scalar(number: int | Value) -> Polynomial:
    known = number if isinstance(number, int) else constant_of(number)
    return Polynomial.of(number if known is None else int(known))


def _in_elements(size: Polynomial, dtype: ScalarType) -> Polynomial:
    if any(coefficient % dtype.nbytes for coefficient in size.terms.values()):
        raise Refusal("the addresses are not a whole number of elements apart")
    return Polynomial({each: number // dtype.nbytes for each, number in size.terms.items()})


def _terms(polynomial: Polynomial) -> list[Polynomial]:
    return [Polynomial({factors: number}) for factors, number in polynomial.terms.items()]


def _rank(stride: Polynomial) -> tuple[int, int]:
    return max((len(factors), abs(number)) for factors, number in stride.terms.items())


def _quotients(dividend: Polynomial, divisor: Polynomial) -> Polynomial:
    """Each term over the divisor's leading one, where that leaves nothing."""
    leading, scale = max(divisor.terms.items(), key=lambda term: len(term[0]))
    quotients = ZERO
    for factors, number in dividend.terms.items():
        if number % scale == 0 and Counter(leading) <= Counter(factors):
            left = Counter(factors) - Counter(leading)
            quotients += Polynomial({tuple(left.elements()): number // scale})
    return quotients


def _vector_length(window: Window, formulas: Formulas, dtype: ScalarType) -> int:
    """How many elements one instruction may move."""
    unit = next((a for a in window.axes if a.size > 1 and a.stride.formula.number == 1), None)
    if unit is None:
        return 1
    moves = [axis.stride.formula for axis in window.axes if axis is not unit]
    divisors = map(formulas.facts.divisor, [window.offset, unit.start.formula, *moves])
    return max(1, min(unit.size, formulas.facts[window.base].divisor // dtype.nbytes, *divisors))


def _vector_length_of(pointers: Value, formulas: Formulas) -> int:
    fact = formulas.facts[pointers]
    longest = max(fact.vector_length(axis) for axis in range(pointers.tile.rank))
    return min(longest, _VECTOR_BYTES // fact.unit)
