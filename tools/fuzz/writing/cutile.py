"""cuTile's spelling, and the functions that only it has."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

from fuzz.writing.arrays import new_buffer
from fuzz.writing.draft import Draft
from fuzz.writing.expressions import operand
from fuzz.writing.language import Language
from fuzz.writing.numbers import cast, numeric
from fuzz.writing.shapes import stretched
from fuzz.writing.values import INTEGERS, Index, Region, Shape, Tile, bits, listed

_PADDINGS = {"0": "ZERO", "inf": "POS_INF", "-inf": "NEG_INF", "nan": "NAN"}
_ORDERED: dict[str, object] = {
    "memory_order": "ct.MemoryOrder.RELAXED",
    "memory_scope": "ct.MemoryScope.DEVICE",
}
_HINTS = {
    "occupancy": [1, 2, 4, 32],
    "num_ctas": [1, 2, 4],
    "num_worker_warps": [4, 8],
    "opt_level": [0, 1, 2],
}


def _part(w: Draft, x: Tile) -> tuple[str, Shape]:
    """Where a smaller tile lies in this one, and its shape."""
    shape = tuple(max(1, extent // w.pick(1, 2, 4, extent)) for extent in x.shape)
    counts = [whole // part for whole, part in zip(x.shape, shape, strict=True)]
    return listed([f"{w.index()} % {count}" if count > 1 else 0 for count in counts]), shape


def extract(w: Draft, x: Tile) -> Tile:
    if not x.shape:
        return x
    index, shape = _part(w, x)
    return x.moved(w.language.call("extract", x, index, shape), shape)


def insert(w: Draft, x: Tile) -> Tile:
    if not x.shape:
        return x
    index, shape = _part(w, x)
    part = stretched(w, operand(w, x.dtype, shape), shape)
    text = w.language.call("insert", x, index, part)
    return Tile(text, x.dtype, x.shape, max(x.bound, part.bound))


def concatenate(w: Draft, x: Tile) -> Tile:
    if not x.shape or x.size > 1024:
        return x
    y, axis = stretched(w, operand(w, x.dtype, x.shape), x.shape), w.random.randrange(len(x.shape))
    shape = (*x.shape[:axis], 2 * x.shape[axis], *x.shape[axis + 1 :])
    text = w.language.call("cat", listed(w.some([x, y], 2)), axis)
    return Tile(text, x.dtype, shape, max(x.bound, y.bound))


def repack(w: Draft, x: Tile) -> Tile:
    x, dtype = x if x.dtype in INTEGERS else cast(w, x, "int16"), w.pick(*INTEGERS)
    if not 1 <= (size := x.size * bits(x.dtype) // bits(dtype)) <= 4096:
        return x
    packed = w.language.call("pack_to_bytes", x)
    return Tile(w.language.call("unpack_from_bytes", packed, f"ct.{dtype}"), dtype, (size,))


def round_one_way(w: Draft, x: Tile) -> Tile:
    x = cast(w, numeric(w, x), w.pick("float32", "float64"))
    y, mode = operand(w, x.dtype, x.shape), f"ct.RoundingMode.{w.pick('RZ', 'RM', 'RP')}"
    divisor = f"ct.maximum(ct.abs({y}), 0.375)"
    return Tile(w.language.call("truediv", x, divisor, rounding_mode=mode), x.dtype, x.shape)


class CuTile(Language):
    name, module, keep_axes = "cutile", "ct", "keepdims"
    rules = (extract, insert, concatenate, repack, round_one_way)
    _dtypes: ClassVar = {"bool": "bool_"}

    def decorator(self) -> str:
        w = self.draft
        hints = {name: w.pick(*values) for name, values in _HINTS.items() if w.chance(0.07)}
        return f"@{self.call('kernel', **hints)}" if hints else "@ct.kernel"

    def parameter(self, name: str) -> str:
        is_wide = name in self.draft.arrays and self.draft.odd() and self.draft.chance(0.5)
        return f"{name}: ct.IndexedWithInt64" if is_wide else name

    def pointer_share(self) -> float:
        return self.draft.pick(0, 0, 0, 0.2, 0.5)

    def block(self, axis: int) -> str:
        return self.call("bid", axis)

    def blocks(self, axis: int) -> str:
        return self.call("num_blocks", axis)

    def arange(self, extent: int) -> str:
        return self.call("arange", extent, dtype="ct.int32")

    def cast(self, text: object, dtype: str) -> str:
        return f"{text}.astype({self.dtype(dtype)})"

    def bitcast(self, text: object, dtype: str) -> str:
        return self.call("bitcast", text, self.dtype(dtype))

    def kept_as(self, text: str, dtype: str) -> str:
        return text

    def quotient(self, x: Tile, y: Tile) -> str:
        return f"({x} / {y})"

    def root(self, x: object) -> str:
        return self.call("sqrt", x)

    def combined(self, x: Tile, axis: int, function: str, *, scan: bool) -> str:
        return self.call("scan" if scan else "reduce", x, axis, function, 0)

    def product(self, left: Tile, right: Tile, sums: object) -> str:
        factors = [str(left), str(right)]
        if left.dtype == "float32" and self.draft.tidy:
            factors = [self.cast(factor, "tfloat32") for factor in factors]
        is_fast = left.dtype.startswith("float8") and self.draft.chance(0.3)
        return self.call("mma", *factors, sums, use_fast_acc=is_fast or None)

    def promise(self, index: Index, divisor: int) -> str:
        return self.call("assume_divisible_by", index, divisor)

    def load(self, region: Region, padding: float) -> str | None:
        w = self.draft
        if (mode := _PADDINGS.get(str(padding))) is None:
            return None
        is_plain = mode == "ZERO" and not w.portable and w.chance(0.5)
        padding_mode = None if is_plain else f"ct.PaddingMode.{mode}"
        array = region.array
        if array in w.inputs and w.chance(0.1):
            array = self._slice(array)
        elif array in w.inputs and w.odd():
            if w.chance(0.4):
                return self._load_overlapping(region, padding_mode)
            array = w.pick(self._slice, self._listed)(array)
        index, shape, order = self._ordered(region)
        hints = {"order": order, "padding_mode": padding_mode, **self._access_hints()}
        return self._in_order(self.call("load", array, index, shape, **hints), order)

    def store(self, region: Region, tile: Tile) -> str:
        index, _, order = self._ordered(region)
        stored = self.call("permute", tile, order) if order else tile
        return self.call("store", region.array, index, stored, order=order, **self._access_hints())

    def gather(self, array: str, at: Sequence[Index], mask: str | None, padding: float) -> str:
        is_bool = self.draft.arrays[array].dtype == "bool"
        value = self.literal(bool(padding) if is_bool else padding) if padding != 0 else None
        checks = self._checks(array, at)
        return self.call("gather", array, listed(at), mask=mask, padding_value=value, **checks)

    def scatter(self, array: str, at: Sequence[Index], mask: str | None, tile: Tile) -> str:
        return self.call("scatter", array, listed(at), tile, mask=mask, **self._checks(array, at))

    def atomic(self, operation: str, array: str, at: Sequence[Index], *tiles: object) -> str:
        order = self.draft.pick(None, "ct.MemoryOrder.RELAXED", "ct.MemoryOrder.RELAXED")
        return self.call(f"atomic_{operation}", array, listed(at), *tiles, memory_order=order)

    def _checks(self, array: str, at: Sequence[Index]) -> dict[str, object]:
        sizes = self.draft.arrays[array].shape
        inside = all(i.low >= 0 and i.high < size for i, size in zip(at, sizes, strict=True))
        return {"check_bounds": False} if inside and self.draft.chance(0.5) else {}

    def _access_hints(self) -> dict[str, object]:
        w = self.draft
        hints: list[dict[str, object]] = [{"allow_tma": False}, {"latency": w.pick(1, 4, 10)}]
        return w.pick(*hints, *hints, _ORDERED) if w.odd() else {}

    def _ordered(self, region: Region) -> tuple[str, Shape, Shape | None]:
        """The index and the shape, at times with their axes in another order."""
        axes = list(range(len(region.spans)))
        order = self.draft.some(axes, len(axes)) if self.draft.odd() else axes
        spans = [region.spans[axis] for axis in order]
        index, shape = listed([span.index for span in spans]), tuple(s.extent for s in spans)
        return index, shape, None if order == axes else tuple(order)

    def _in_order(self, text: str, order: Shape | None) -> str:
        if not order:
            return text
        return self.call("permute", text, tuple(map(order.index, range(len(order)))))

    def _load_overlapping(self, region: Region, padding_mode: str | None) -> str:
        steps = tuple(self.draft.pick(n, n, math.ceil(n / 2), n + 3, 1) for n in region.shape)
        padding = f", padding_mode={padding_mode}" * bool(padding_mode)
        view = f"{region.array}.tiled_view({region.shape}, traversal_steps={steps}{padding})"
        return f"{view}.load({listed([span.index for span in region.spans])})"

    def _slice(self, array: str) -> str:
        w, shape = self.draft, self.draft.arrays[array].shape
        axis = w.random.randrange(len(shape))
        start = w.index() % 4 * w.pick(1, 8, 16)
        if start.high >= shape[axis]:
            return array
        stop = w.random.randint(start.high, shape[axis])
        if w.chance(0.5):  # which for some blocks or trips may leave nothing
            less = w.index() % 2 * (stop - start.high)
            return f"{array}.slice({axis}, {start}, {stop} - {less})"
        return f"{array}.slice({axis}, {start}, {w.number(stop)})"

    def _listed(self, array: str) -> str:
        w, first = self.draft, self.draft.arrays[array]
        arrays = [replace(first, buffer=new_buffer(w)) for _ in range(2)]
        return f"{w.parameter('arrays', arrays)}[{w.index()} % 2]"
