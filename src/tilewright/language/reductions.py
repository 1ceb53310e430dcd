"""Reductions, which combine the elements along an axis, and scans, which keep each step."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from tilewright.frontend.calls import call_from_builtin
from tilewright.frontend.errors import TileSyntaxError, TileTypeError
from tilewright.frontend.protocol import builtin
from tilewright.frontend.values import Number, describe
from tilewright.ir import Block, OpDef, Trait, building, emit_op, ops
from tilewright.ir.numbers import encode
from tilewright.ir.rules import combiner_params
from tilewright.language.arguments import (
    as_scalar,
    as_tile,
    axes_of,
    axis_of,
    constant_flag,
    constant_number,
)
from tilewright.language.arithmetic import add, maximum, minimum, mul
from tilewright.language.dtypes import DType
from tilewright.language.enums import Rounding
from tilewright.language.logic import where
from tilewright.language.promotion import common_shape, countable, implicit_cast, stretch
from tilewright.language.shapes import count_along, reshape
from tilewright.language.tile import Operand, Tile

Axes = int | tuple[int, ...] | None
Combiner = Callable[..., Any]  # takes one scalar of each tile, then another of each


def _combine(
    kind: OpDef, tiles: Sequence[Tile], identities: Sequence[Number], func: Combiner, **attrs: Any
) -> list[Tile]:
    """Emit one `reduce` or `scan`."""
    region = Block.taking(combiner_params([tile.type for tile in tiles]))
    earlier, later = (map(Tile.holding, tiles, region.params[side::2]) for side in (0, 1))
    with building(region):
        combined = func(*earlier, *later)
        values = []
        for tile, item in zip(tiles, combined if len(tiles) > 1 else [combined], strict=True):
            as_scalar(item, "the result of func")
            values.append(implicit_cast(item, tile.dtype, "the result of func").value)
        emit_op(ops.YIELD, values)
    for op in region.ops[:-1]:
        if op.regions or not op.kind.has(Trait.PURE):
            raise TileSyntaxError(
                f"the function of a {kind.name} can only compute with its scalars: "
                "no memory accesses, loops, reductions or scans",
                op.location,
            )
    bits = tuple(map(encode, (tile.dtype.ir for tile in tiles), identities))
    op = emit_op(kind, [tile.value for tile in tiles], regions=[region], identities=bits, **attrs)
    return list(map(Tile.holding, tiles, op.results))


def _reduce(
    tiles: Sequence[Tile], identities: Sequence[Number], func: Combiner, axis: Axes, keepdims: bool
) -> list[Tile]:
    shape = tiles[0].shape
    axes = axes_of(axis, len(shape))
    for dim in sorted(axes, reverse=True):
        tiles = _combine(ops.REDUCE, tiles, identities, func, dim=dim)
    if constant_flag(keepdims, "keepdims"):
        kept = tuple(1 if dim in axes else extent for dim, extent in enumerate(shape))
        return [reshape(tile, kept) for tile in tiles]
    return list(tiles)


def _scan(
    tiles: Sequence[Tile], identities: Sequence[Number], func: Combiner, axis: int, reverse: bool
) -> list[Tile]:
    dim, reverse = axis_of(axis, tiles[0].ndim), constant_flag(reverse, "reverse")
    return _combine(ops.SCAN, tiles, identities, func, dim=dim, reverse=reverse)


# ---- With a function of the kernel's own


def _custom(x: Any, func: Any, identity: Any) -> tuple[list[Tile], list[Number], Combiner]:
    several = isinstance(x, tuple)
    tiles = [as_tile(item) for item in (x if several else [x])]
    if several and not (x and isinstance(identity, tuple) and len(identity) == len(x)):
        raise TileTypeError(f"got {len(x)} tiles, but the identity is {describe(identity)}")

    def combiner(*scalars: Tile) -> Any:
        result = call_from_builtin(func, *scalars)
        if several and not (isinstance(result, tuple) and len(result) == len(x)):
            raise TileTypeError(f"func must return a tuple of {len(x)}, not {describe(result)}")
        return result[0] if several and len(x) == 1 else result

    shape = common_shape(*(tile.shape for tile in tiles))
    numbers = [
        constant_number(item, "the identity") for item in (identity if several else [identity])
    ]
    return [stretch(tile, shape) for tile in tiles], numbers, combiner


@builtin
def reduce(x: Any, /, axis: int, func: Combiner, identity: Any, *, keepdims: bool = False) -> Any:
    """Combine the elements along `axis` with `func(a, b)`, in any order and grouping.

    `identity` is the constant that `func` leaves everything unchanged by. `x` may be a tuple of
    tiles: then `func` takes one element of each and then another of each, and returns a tuple.
    """
    tiles, identities, combiner = _custom(x, func, identity)
    results = _reduce(tiles, identities, combiner, axis_of(axis, tiles[0].ndim), keepdims)
    return tuple(results) if isinstance(x, tuple) else results[0]


@builtin
def scan(x: Any, /, axis: int, func: Combiner, identity: Any, *, reverse: bool = False) -> Any:
    """Each element combined with all that precede it along `axis`, or follow it if `reverse`.

    The arguments are as for `reduce`, but `func` need only be associative: its first operands
    always come earlier in the scan.
    """
    results = _scan(*_custom(x, func, identity), axis, reverse)
    return tuple(results) if isinstance(x, tuple) else results[0]


# ---- Sums and products. Booleans count as int32; any other type is kept.


@builtin
def sum(
    x: Operand,
    /,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    rounding_mode: Rounding = None,
    flush_to_zero: bool = False,
) -> Tile:
    """The sum along an axis, several, or by default all. `keepdims` leaves each with extent 1."""
    func = functools.partial(add, rounding_mode=rounding_mode, flush_to_zero=flush_to_zero)
    return _reduce([countable(x)], [0], func, axis, keepdims)[0]


@builtin
def prod(
    x: Operand,
    /,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    rounding_mode: Rounding = None,
    flush_to_zero: bool = False,
) -> Tile:
    """The product along the axes, in the manner of `sum`."""
    func = functools.partial(mul, rounding_mode=rounding_mode, flush_to_zero=flush_to_zero)
    return _reduce([countable(x)], [1], func, axis, keepdims)[0]


@builtin
def cumsum(
    x: Tile,
    /,
    axis: int = 0,
    *,
    reverse: bool = False,
    rounding_mode: Rounding = None,
    flush_to_zero: bool = False,
) -> Tile:
    """The running sum along `axis`, each element included; from the far end if `reverse`."""
    func = functools.partial(add, rounding_mode=rounding_mode, flush_to_zero=flush_to_zero)
    return _scan([countable(x)], [0], func, axis, reverse)[0]


@builtin
def cumprod(
    x: Tile,
    /,
    axis: int = 0,
    *,
    reverse: bool = False,
    rounding_mode: Rounding = None,
    flush_to_zero: bool = False,
) -> Tile:
    """The running product along `axis`, in the manner of `cumsum`."""
    func = functools.partial(mul, rounding_mode=rounding_mode, flush_to_zero=flush_to_zero)
    return _scan([countable(x)], [1], func, axis, reverse)[0]


# ---- Extremes


def _worst(dtype: DType, *, greatest: bool, propagate_nan: bool) -> Number:
    """The identity: what loses to every element. Unless NaNs propagate, that is a NaN."""
    if not dtype.is_float:
        return dtype.limits[0 if greatest else 1]
    if not constant_flag(propagate_nan, "propagate_nan"):
        return math.nan
    return -math.inf if greatest else math.inf


@builtin
def max(
    x: Operand,
    /,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    flush_to_zero: bool = False,
    propagate_nan: bool = False,
) -> Tile:
    """The greatest element along the axes. NaNs are passed over, unless `propagate_nan` is set."""
    tile = countable(x)
    func = functools.partial(maximum, flush_to_zero=flush_to_zero, propagate_nan=propagate_nan)
    worst = _worst(tile.dtype, greatest=True, propagate_nan=propagate_nan)
    return _reduce([tile], [worst], func, axis, keepdims)[0]


@builtin
def min(
    x: Operand,
    /,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    flush_to_zero: bool = False,
    propagate_nan: bool = False,
) -> Tile:
    """The least element along the axes. NaNs are passed over, unless `propagate_nan` is set."""
    tile = countable(x)
    func = functools.partial(minimum, flush_to_zero=flush_to_zero, propagate_nan=propagate_nan)
    worst = _worst(tile.dtype, greatest=False, propagate_nan=propagate_nan)
    return _reduce([tile], [worst], func, axis, keepdims)[0]


def _position(x: Operand, axis: Any, keepdims: bool, propagate_nan: bool, greatest: bool) -> Tile:
    tile = countable(x)
    if axis is None:
        found = _position(reshape(tile, (-1,)), 0, False, propagate_nan, greatest)
        return reshape(found, (1,) * tile.ndim) if constant_flag(keepdims, "keepdims") else found

    # Two plain reductions cost less than one that compares pairs of a value and its place.
    axis = axis_of(axis, tile.ndim)
    best = (max if greatest else min)(tile, axis, keepdims=True, propagate_nan=propagate_nan)
    is_best = tile == best
    if tile.dtype.is_float and propagate_nan:
        is_best |= tile != tile
    positions, extent = stretch(count_along(axis, tile.shape), tile.shape), tile.shape[axis]
    first = min(where(is_best, positions, extent), axis, keepdims=keepdims)
    return as_tile(first & (extent - 1))  # 0 among nothing but NaNs


@builtin
def argmax(
    x: Tile, /, axis: int | None = None, *, keepdims: bool = False, propagate_nan: bool = False
) -> Tile:
    """Where the first greatest element lies along `axis`, or in the flattened tile, as int32.

    NaNs lose to every number, unless `propagate_nan` is set; then they win.
    """
    return _position(x, axis, keepdims, propagate_nan, greatest=True)


@builtin
def argmin(
    x: Tile, /, axis: int | None = None, *, keepdims: bool = False, propagate_nan: bool = False
) -> Tile:
    """Where the first least element lies, in the manner of `argmax`."""
    return _position(x, axis, keepdims, propagate_nan, greatest=False)
