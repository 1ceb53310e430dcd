"""Loops of matrix products. Factors are small whole numbers, so sums are exact in any order."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

from fuzz.writing.accesses import load, read, store, write
from fuzz.writing.arrays import owned_span, span
from fuzz.writing.combining import reduced
from fuzz.writing.draft import Draft, Statement
from fuzz.writing.expressions import PRODUCT_TYPES, as_factor, derived, operand
from fuzz.writing.loops import counting, some_trips, waiting_for
from fuzz.writing.numbers import cast, small
from fuzz.writing.shapes import permuted, reshaped, stretched
from fuzz.writing.statements import own_region, several
from fuzz.writing.values import FLOATS, SMALL, Index, Shape, Span, Tile, constant

_SUM_BOUND = 2**18  # far more than a kernel's products add up to
_MASKING = "  # the mask"


class Products:
    """A block has `rows` and `columns` of the result. Its `depth` moves on with each trip."""

    def __init__(self, w: Draft, rows: int, columns: int, depth: int) -> None:
        self.w, self.language = w, w.language
        self.factors, self.summed = w.pick(*PRODUCT_TYPES, *PRODUCT_TYPES[:1] * 8 * w.regular)
        self.stored = self.factors if w.chance(0.9) else w.pick("float32", "float16", "int8")
        # Zeros on one side of a product hide any finite padding on the other.
        self.padding = math.nan if self.stored in FLOATS and w.chance(0.12) else int(w.odd())
        self.rows = owned_span(w, rows, 0)
        self.columns = owned_span(w, columns, 1) if w.owners[1:] else span(w, columns, constant(0))
        self.depth = span(w, depth, constant(0))
        self.features = span(w, w.pick(16, 32, 32, 64), constant(0))  # summed over, for scores
        w.scope.spans += [self.rows, self.columns]
        self.sums = [self._declare(columns) for _ in range(w.pick(1, 1, 1, 2))]
        self.total = self._declare(1)
        self.dequantises = depth > 16 and columns >= 64 and w.chance(0.5)  # the right factor
        self._loaded: dict[tuple[Span, Span], Tile] = {}

    def _declare(self, columns: int) -> Tile:
        shape, w = (self.rows.extent, columns), self.w
        first = self.language.full(shape, w.pick(0, 0, 0, 1), self.summed)
        w.variables.append(sums := self._summed(w.let(first, "acc"), shape))
        return sums

    def _summed(self, text: str, shape: Shape) -> Tile:
        is_bounded = self.summed in FLOATS and not math.isnan(self.padding)
        return Tile(text, self.summed, shape, _SUM_BOUND if is_bounded else math.inf)

    def statements(self) -> list[Statement]:
        methods = [
            self.accumulate,
            self.load_early,
            self.add_scaled,
            self.feed_back,
            self.look_before_and_after,
            self.add_loaded,
            self.through_memory,
        ]
        return list(map(_as_statement, methods))

    # ---- Operands

    def factor(self, first: Span, second: Span) -> Tile:
        w, known = self.w, self._loaded.get((first, second))
        if known and known.text in map(str, w.scope.tiles) and w.chance(0.7):
            return known
        if w.odd() and w.chance(0.5):
            shape = (first.extent, second.extent)
            x = stretched(w, operand(w, self.stored, shape), shape)
        else:
            order = w.pick(*[(0, 1)] * 4, (1, 0))
            spans = [(first, second)[axis] for axis in order]
            x = permuted(w, load(w, self.stored, spans, self.summed in FLOATS, self.padding), order)
            if math.isnan(self.padding) and x.dtype == self.factors:
                x = replace(x, bound=SMALL)  # so that the NaNs stay
        self._loaded[first, second] = x = w.named(self._as_factor(x))
        return x

    def _as_factor(self, x: Tile) -> Tile:
        return as_factor(self.w, x, self.factors)

    def product(self, left: Tile, right: Tile, sums: object = None) -> str:
        shape = (left.shape[0], right.shape[1])
        sums = sums or self.language.full(shape, 0, self.summed)
        return self.language.product(left, right, sums)

    def usual_product(self, sums: object = None) -> str:
        left, right = self.factor(self.rows, self.depth), self.factor(self.depth, self.columns)
        if self.dequantises and not math.isnan(self.padding):
            codes = cast(self.w, small(self.w, right), "int32")
            right = self._as_factor(cast(self.w, codes.moved(f"(0 - {codes})"), "float32"))
        return self.product(left, right, sums)

    def _small(self, shape: tuple[int, int]) -> Tile:
        return small(self.w, operand(self.w, self.summed, shape))

    # ---- Statements

    def accumulate(self) -> None:
        sums = self.w.pick(*self.sums)
        if self.w.chance(0.75):
            self.w.say(f"{sums} = {self.usual_product(sums)}")
        else:
            self.w.say(f"{sums} {self.w.pick('+=', '+=', '-=', '=')} {self.usual_product()}")

    def load_early(self) -> None:
        self.factor(*self.w.pick((self.rows, self.depth), (self.depth, self.columns)))

    def add_scaled(self) -> None:
        w, sums = self.w, self.w.pick(*self.sums)
        product = w.let(self.usual_product())
        scale = self._small(w.pick((1, 1), (sums.shape[0], 1), (1, sums.shape[1])))
        w.say(f"{sums} += {product} * {scale}")

    def add_loaded(self) -> None:
        sums = self.w.pick(*self.sums)
        self.w.say(f"{sums} += {self._small((self.rows.extent, self.columns.extent))}")

    def feed_back(self) -> None:
        w, sums = self.w, self.w.pick(*self.sums)
        left = w.named(self._as_factor(w.pick(*self.sums)))
        right = self.factor(span(w, self.columns.extent, self.depth.index), self.columns)
        w.say(f"{sums} = {self.product(left, right, sums)}")

    def look_before_and_after(self) -> None:
        w, sums = self.w, self.w.pick(*self.sums)
        before = w.let(f"{sums} + 1")
        w.say(f"{sums} = {self.usual_product(sums)}")
        w.say(f"{self.total} += {reduced(w, 'max', sums.moved(f'({sums} - {before})'), 1, True)}")

    def through_memory(self) -> None:
        """A factor is stored, to be loaded by this trip or by the next."""
        w, sums = self.w, self.w.pick(*self.sums)
        shape = (self.rows.extent, self.depth.extent)
        region = own_region(w, self.factors, shape)
        w.scope.owned.remove(region)  # so that it holds only small numbers
        w.arguments[region.array] = replace(w.arrays[region.array], small=True)

        def multiply() -> None:
            left = reshaped(w, read(w, region), shape)
            w.say(f"{sums} = {self.product(left, self.factor(self.depth, self.columns), sums)}")

        def keep() -> None:
            write(w, region, cast(w, self.factor(self.rows, self.depth), self.factors))

        for step in w.some([multiply, keep], 2):
            step()

    def attend(self, masked: bool = False) -> None:
        """The first product's scores, made small again, are the left factor of the second."""
        w, sums = self.w, self.sums[0]
        keys = permuted(w, self.factor(self.depth, self.features), (1, 0))
        text = self.product(self.factor(self.rows, self.features), keys)
        scores = w.named(self._summed(text, (self.rows.extent, self.depth.extent)))
        if masked or w.chance(0.5):
            self._mask(scores)
        decay = ""
        if w.chance(0.6):
            peak = cast(w, reduced(w, "max", scores, 1, keep=True), "int32")
            sign = w.named(cast(w, peak.moved(f"(({peak} & 2) - 1)"), self.summed))
            decay = f" * {sign}"
        weights = w.named(small(w, scores))
        if w.chance(0.6):
            w.say(f"{self.total} = {self.total}{decay} + {reduced(w, 'sum', weights, 1, True)}")
        values = self.factor(self.depth, self.columns)
        w.say(f"{sums} = {self.product(self._as_factor(weights), values, f'{sums}{decay}')}")

    def _mask(self, scores: Tile) -> None:
        w, where = self.w, self.language.call
        rows = self.language.positions(self.rows, 0, 2)
        columns = self.language.positions(self.depth, 1, 2)
        causal = f"({rows} {w.pick('>=', '>=', '>', '<', '<=')} {columns})"
        inside = f"({columns} < {w.number(self.depth.size)})"
        mask = w.pick(causal, causal, inside, f"{causal} & {inside}", f"{causal} | {inside}")
        zero, other = (self.language.full((), n, self.summed) for n in (0, -5))
        text = w.pick(
            where("where", mask, scores, other),
            where("where", mask, other, scores),
            f"{scores} + {where('where', mask, zero, other)}",
        )
        w.say(f"{scores} = {text}{_MASKING}")

    # ---- Loops

    def loop(self, core: Callable[[], None], trips: Index | None = None) -> None:
        w, outer = self.w, self.depth
        with (waiting_for if w.odd() else counting)(w, trips or some_trips(w)) as index:
            self.depth = span(w, outer.extent, w.index() if w.odd() else index)
            several(w, 0, 0, 0, 1, 2)
            core()
            several(w, 0, 0, 0, 1, 2)
        self.depth = outer

    def loop_nest(self, core: Callable[[], None]) -> None:
        with counting(self.w, some_trips(self.w)):
            self.w.pick(self.load_early, self.accumulate)()
            self.loop(core)
            several(self.w, 0, 1)

    def loop_in_two(self) -> None:
        """Only the trips of the second loop are masked. Both read the same arrays."""
        w, outer, trips = self.w, self.depth, self.w.number(self.w.pick(3, 5))
        middle = w.named_index(w.index() % 4)
        with w.loop(f"for k in range(0, {middle}):"):
            self.depth, start = (
                span(w, outer.extent, Index("k", 0, trips.high, w.depth)),
                len(w.lines),
            )
            self.attend(masked=True)
        self.depth, body = outer, w.lines[start:]
        w.lines.remove(next(line for line in body if line.endswith(_MASKING)))
        w.say(f"for k in range({middle}, {trips}):")
        w.lines += body

    def finish(self) -> None:
        for sums in self.sums:
            store(self.w, derived(self.w, sums, self.w.rules, 0, 0, 1, 2))
        if sum(str(self.total) in line for line in self.w.lines) > 1:
            store(self.w, self.total)


def _as_statement(method: Callable[[], None]) -> Statement:
    return lambda _: method()
