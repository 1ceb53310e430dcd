"""Tensor maps as recipes over an entry's parameters, which the launcher evaluates.

Where only the kernel knows an array's place or shape, it gets a *roaming* map. That describes one
tile, with two more axes that step through all of memory, so that coordinates spell out an address.
A tile with n rows outside the array is copied from row n of a tile that starts n rows earlier.

For what lies outside, Hopper still touches the map's own address. So that must be mapped memory:
the steps start from an *anchor* among the parameters, and wrap round at 64 bits. A view at an
offset from a parameter roams too, if tiles may leave it, since its first element need not exist.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tilewright.backends.cuda.driver import TensorMap
from tilewright.backends.cuda.swizzle import Panels
from tilewright.ir import Op, Value, constant_of, ops
from tilewright.ir.numbers import decode, encode
from tilewright.ir.structure import tensor_of
from tilewright.ir.types import I1, I64, PointerType, ScalarType
from tilewright.passes.origins import is_address

# Limits of cuTensorMapEncodeTiled.
MAX_RANK = 5
ALIGNMENT = 16  # bytes, of the base and of each stride

FIXED = -1  # in place of an anchor, for a map that does not roam
ROAMING_AXES = (4, 34)  # the first of the bits of an address that each gives
ROAMING_EXTENT = 1 << 30

_MAX_DEPTH = 24
_MOST_ANCHORS = 8
_UNCHANGING = (ops.ASSUME, ops.EXTI, ops.PTR_TO_PTR)
_LEADING_ON = (*_UNCHANGING, ops.OFFSET, ops.RESHAPE, ops.INT_TO_PTR, ops.LOAD_PTR)
_ARITHMETIC: dict[str, Callable[[int, int], int]] = {
    "addi": operator.add,
    "subi": operator.sub,
    "muli": operator.mul,
    "andi": operator.and_,
    "mini": min,
    "maxi": max,
}


@dataclass(frozen=True)
class Parameter:
    index: int


@dataclass(frozen=True)
class Arithmetic:
    name: str
    lhs: Expression
    rhs: Expression
    dtype: ScalarType


Expression = int | Parameter | Arithmetic


def evaluate(expression: Expression, values: Sequence[int | float]) -> int:
    match expression:
        case Parameter(index):
            return int(values[index])
        case Arithmetic(name, lhs, rhs, dtype):
            exact = _ARITHMETIC[name](evaluate(lhs, values), evaluate(rhs, values))
            return int(decode(dtype, encode(dtype, exact)))
    return expression


def express(value: int | Value, params: list[Value], depth: int = 0) -> Expression | None:
    """The scalar in terms of the entry's parameters, or None if the host cannot know it."""
    if isinstance(value, int):
        return value
    op, dtype = value.producer, value.tile.dtype
    if dtype is I1 or depth > _MAX_DEPTH:
        return None
    if op is None:
        return Parameter(params.index(value)) if value in params else None
    if (number := constant_of(value)) is not None:
        return int(number)
    if not _is_signed_arithmetic(op):
        return None
    first, *rest = (express(operand, params, depth + 1) for operand in op.operands)
    if first is None or not rest:
        return first
    if (second := rest[0]) is None:
        return None
    if isinstance(dtype, PointerType):
        return Arithmetic("addi", first, Arithmetic("muli", second, dtype.pointee.nbytes, I64), I64)
    return Arithmetic(op.kind.name, first, second, dtype)


def find_anchor(view: Value, params: list[Value], *, guarded: bool) -> int:
    """If the map must roam, the parameter that points into the view's array, or to its address."""
    tensor = tensor_of(view)
    pointer = tensor.base
    parts = [express(part, params) for part in (pointer, *tensor.shape, *tensor.strides)]
    if None not in parts and (isinstance(parts[0], Parameter) or not guarded):
        return FIXED
    while op := pointer.producer:
        if op.kind is ops.LOAD_VIEW:
            pointer = tensor_of(op["view"]).base
        elif op.kind in _LEADING_ON and not (op.kind is ops.LOAD_PTR and op["mask"]):
            pointer = op.operands[0]
        else:
            return FIXED
    return params.index(pointer) if pointer in params and is_address(pointer) else FIXED


def anchor_and_spares(anchor: int, params: list[Value]) -> list[int]:
    """The first of these that is not null serves, since an empty array may have no memory."""
    pointers = (place for place, param in enumerate(params) if is_address(param))
    return list(dict.fromkeys([anchor, *pointers]))[:_MOST_ANCHORS]


def _roaming_address(anchor: int, params: list[Value]) -> Expression:
    chosen: Expression = 0
    for pointer in map(Parameter, reversed(anchor_and_spares(anchor, params))):
        is_null = Arithmetic("subi", 1, Arithmetic("mini", pointer, 1, I64), I64)
        chosen = Arithmetic("addi", pointer, Arithmetic("muli", is_null, chosen, I64), I64)
    return Arithmetic("andi", chosen, -ALIGNMENT, I64)


def _is_signed_arithmetic(op: Op) -> bool:
    known = op.kind in (*_UNCHANGING, ops.OFFSET) or op.kind.name in _ARITHMETIC
    return known and op.attrs.get("signedness") != "unsigned"


@dataclass(frozen=True)
class MapRecipe:
    address: Expression
    shape: tuple[Expression, ...]
    strides: tuple[Expression, ...]  # in elements, of every axis but the first
    box: tuple[int, ...]
    itemsize: int
    swizzle: int
    rounds: bool

    @classmethod
    def of(
        cls, view: Value, panels: Panels, params: list[Value], rows: int, anchor: int
    ) -> MapRecipe | None:
        """The map that copies so many rows of one panel of a view's tile."""
        tensor, order, dtype = tensor_of(view), panels.axes, panels.tile.number
        address = express(tensor.base, params)
        shape = [tensor.shape[axis] for axis in order]
        strides = [tensor.strides[axis] for axis in order[1:]]
        if anchor != FIXED:
            address = _roaming_address(anchor, params)
            shape = [panels.tile.shape[panels.axis], panels.rows, ROAMING_EXTENT, ROAMING_EXTENT]
            pitch = ALIGNMENT // dtype.nbytes if panels.is_row else strides[0]
            strides = [pitch, *((1 << first) // dtype.nbytes for first in ROAMING_AXES)]
        parts = [address, *(express(part, params) for part in (*shape, *strides))]
        known = tuple(part for part in parts if part is not None)
        if len(known) < len(parts):
            return None
        rank = len(shape)
        box = (panels.columns, rows, *[1] * rank)[:rank]
        copy = box, dtype.nbytes, panels.swizzle, tensor.base.tile.dtype != PointerType(dtype)
        return cls(known[0], known[1 : 1 + rank], known[1 + rank :], *copy)

    def evaluate(self, values: Sequence[int | float]) -> TensorMap:
        """The array may be null, or break a promise, in a launch that never reaches the access.

        The driver would refuse its map, so it gets a stand-in, through which an access faults.
        """
        address = evaluate(self.address, values)
        shape = [evaluate(extent, values) for extent in self.shape]
        strides = [evaluate(stride, values) * self.itemsize for stride in self.strides]
        if min(address, *shape, *strides) < 1 or math.gcd(address, *strides) % ALIGNMENT:
            address, shape, strides = ALIGNMENT, [1] * len(shape), [ALIGNMENT] * len(strides)
        return TensorMap(
            address, self.itemsize, shape, strides, self.box, self.swizzle, self.rounds
        )
