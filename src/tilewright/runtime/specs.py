"""What the compiler may take for granted about an array, or about all the arrays of a list."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import TypeVar

from tilewright.language.annotations import ArrayAnnotation
from tilewright.language.dtypes import DType
from tilewright.language.signature import ArraySpec, Known
from tilewright.runtime.layouts import ArrayView, Layout
from tilewright.runtime.scalars import scalar_word

T = TypeVar("T")

VECTOR_BYTES = 16  # what a GPU's widest access, and a tensor map, need of addresses and strides


@functools.lru_cache(maxsize=4096)
def size_words(layout: Layout, index: DType) -> tuple[int, ...]:
    """The extents and the strides, as a `Launcher` takes them."""
    try:
        return tuple(int(scalar_word(index, word)) for word in layout.shape + layout.strides)
    except OverflowError:
        raise OverflowError(
            f"its shape {layout.shape} or its strides {layout.strides} do not fit in {index}; "
            "annotate the parameter as ct.IndexedWithInt64"
        ) from None


def common_spec(views: Sequence[ArrayView], annotation: ArrayAnnotation) -> ArraySpec:
    aligned = all(view.address % VECTOR_BYTES == 0 for view in views)
    layouts = [view.layout for view in views]
    if not annotation.static_shape_dims and not annotation.static_stride_dims:
        layouts = [_typical(layout) for layout in layouts]  # so that a new size finds the cache
    return _specialise(frozenset(layouts), aligned, annotation)


def _typical(layout: Layout) -> Layout:
    """One of a few layouts, whose numbers have the same signs, ones and divisors."""
    shape, strides = (
        tuple(n if n < 2 else VECTOR_BYTES + math.gcd(n, VECTOR_BYTES) for n in numbers)
        for numbers in (layout.shape, layout.strides)
    )
    return Layout(layout.dtype, shape, strides, layout.device, layout.writeable)


@functools.lru_cache(maxsize=4096)
def _specialise(
    layouts: frozenset[Layout], aligned: bool, annotation: ArrayAnnotation
) -> ArraySpec:
    dtype = _only({layout.dtype for layout in layouts}, "element type", TypeError)
    rank = _only({len(layout.shape) for layout in layouts}, "rank", TypeError)
    extents = [{layout.shape[axis] for layout in layouts} for axis in range(rank)]
    steps = [{layout.strides[axis] for layout in layouts} for axis in range(rank)]

    def divisor(counts: set[int]) -> int:
        per_vector = VECTOR_BYTES // dtype.ir.nbytes
        return 1 if math.gcd(*counts) % per_vector else per_vector

    least_extent = 0 if any(0 in each for each in extents) else 1
    shape = [Known(divisor=divisor(each), low=least_extent) for each in extents]
    strides = [Known(divisor=divisor(each), low=1 if min(each) > 0 else None) for each in steps]
    for axis in _axes(annotation.static_shape_dims, rank):
        shape[axis] = Known(value=_only(extents[axis], f"static extent on axis {axis}", ValueError))
    # As in cuTile, naming any static stride turns off the search for unit ones.
    unit = [axis for axis, each in enumerate(steps) if each == {1}]
    for axis in _axes(annotation.static_stride_dims, rank) or unit:
        strides[axis] = Known(value=_only(steps[axis], f"static stride on axis {axis}", ValueError))
    alignment = VECTOR_BYTES if aligned else 1
    return ArraySpec(dtype, tuple(shape), tuple(strides), alignment, annotation.index_dtype)


def _only(values: set[T], what: str, error: type[Exception]) -> T:
    if len(values) > 1:
        found = " and ".join(sorted(map(str, values))[:2])
        raise error(f"its arrays must all have one {what}, but have {found}; pass them as a tuple")
    return next(iter(values))


def _axes(axes: tuple[int, ...], rank: int) -> list[int]:
    if any(not -rank <= axis < rank for axis in axes):
        raise ValueError(f"its annotation names the axes {axes}, but it has rank {rank}")
    if len({axis % rank for axis in axes}) < len(axes):
        raise ValueError(f"its annotation names an axis twice in {axes}")
    return [axis % rank for axis in axes]
