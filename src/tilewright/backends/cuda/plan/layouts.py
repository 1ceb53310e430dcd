"""The layout plan: which threads hold which elements of every tile.

Tiles that meet in elementwise ops, reshapes, permutes or control flow form a *group*, and share
one layout. Groups are settled from the largest down, each by the weightiest wish of its members:

1. a product's accumulator, or a left operand in registers;
2. what a reduction leaves, or what a larger tile wants to be broadcast from, or was cut into;
3. a load or store that wants its lanes side by side in memory, and its seams within threads.

Of like wishes, that from the innermost loop wins. Whoever needs another layout converts, so any
plan is right; a small tile is converted ahead of a loop. Free tiles join no group.
"""

from __future__ import annotations

import enum
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from tilewright.backends.cuda import mma, wgmma
from tilewright.backends.cuda import ops as tw
from tilewright.backends.cuda.layout import (
    Layout,
    Linear,
    axis_bits,
    coalesced,
    log2,
    patches,
    union,
)
from tilewright.backends.cuda.plan.access import Access, Accesses
from tilewright.backends.cuda.plan.reindexing import (
    ONE_TO_ONE,
    root_element,
    root_of,
    source_element,
)
from tilewright.backends.cuda.plan.residence import find_residence, is_tile
from tilewright.backends.cuda.plan.seams import Group, Seams, from_piece, seam
from tilewright.backends.cuda.swizzle import VECTOR, crossing
from tilewright.backends.cuda.targets import Target
from tilewright.ir import Block, Entry, Op, Trait, UnsupportedError, Value, ops
from tilewright.ir.structure import LOOPS, carried, flows

_SECTOR = 32  # bytes; global memory moves no less
_LEAST_VECTOR = 8  # bytes; no seam is worth narrower loads and stores
_MOST_CONVERTED_AHEAD = 128  # bytes in a thread, for one loop


class _Weight(enum.IntEnum):
    PIECE = enum.auto()
    BROADCAST = enum.auto()
    REDUCTION = enum.auto()
    OPERAND = enum.auto()
    ACCUMULATOR = enum.auto()


class _Wish(NamedTuple):
    weight: _Weight
    layout: Layout
    depth: int = 0  # in loops


@dataclass
class Layouts:
    threads: int
    lazy: set[Value]
    planned: dict[Value, Layout] = field(default_factory=dict)
    working: dict[Op, Layout] = field(default_factory=dict)  # in which an op touches memory
    ahead: dict[Op, list[tuple[Value, Layout]]] = field(default_factory=dict)  # of each loop

    def __getitem__(self, value: Value) -> Layout:
        if value not in self.planned:
            tile = value.tile
            return coalesced(tile.shape, tile.rank - 1, VECTOR // tile.dtype.nbytes, self.threads)
        return self.planned[value]

    def __str__(self) -> str:
        held = [f"{v}: {layout}" for v, layout in self.planned.items() if v not in self.lazy]
        return "\n".join(held + [f"{op}: {layout}" for op, layout in self.working.items()])


def plan_layouts(entry: Entry, target: Target, accesses: Accesses, threads: int) -> Layouts:
    return _Planner(entry, target, accesses, threads).solve()


class _Planner:
    def __init__(self, entry: Entry, target: Target, accesses: Accesses, threads: int) -> None:
        self.residence = find_residence(entry, set())
        self.target, self.accesses, self.threads = target, accesses, threads
        self.plan = Layouts(threads, self.residence.lazy)
        self.ops = list(entry.body.walk())
        self.links: dict[Value, list[tuple[Value, Linear]]] = defaultdict(list)
        self.wishes: dict[Value, list[_Wish]] = defaultdict(list)
        self.touched: dict[Value, list[Access]] = defaultdict(list)
        self.reduced = {op.operands[0]: op["dim"] for op in self.ops if op.kind is ops.REDUCE}
        self.seams = Seams(self.ops, self._group)
        self.asked: set[tuple[Value, Layout, tuple[Op, ...]]] = set()
        self.around = dict(_loops_around(entry.body, ()))
        self.loops: tuple[Op, ...] = ()  # around the op that is asking
        self.wanted: dict[Op, dict[tuple[Value, Layout], None]] = defaultdict(dict)  # by each loop

    def solve(self) -> Layouts:
        by_size: dict[int, list[Op]] = defaultdict(list)
        for op in self.ops:
            self._connect(op)
            for size in {tile.tile.size for tile in _tiles_of(op)}:
                by_size[size].append(op)
        for size in sorted(by_size, reverse=True):
            for op in by_size[size]:
                for tile in _tiles_of(op):
                    if (
                        tile.tile.size == size
                        and self._is_member(tile)
                        and tile not in self.plan.planned
                    ):
                        self._settle(tile)
            for op in by_size[size]:
                self._pass_down(op, size)
        for op in reversed(self.ops):  # a loop's body comes before the loop
            self._finish(op)
        self.plan.ahead = {loop: self._affordable(tiles) for loop, tiles in self.wanted.items()}
        return self.plan

    def _affordable(self, wanted: Iterable[tuple[Value, Layout]]) -> list[tuple[Value, Layout]]:
        """The conversions whose results a loop can keep in registers."""
        chosen, room = [], _MOST_CONVERTED_AHEAD
        for value, layout in wanted:
            nbytes = len(layout.elements) * max(4, value.tile.dtype.nbytes)
            if layout != self.plan[value] and nbytes <= room:
                chosen.append((value, layout))
                room -= nbytes
        return chosen

    def _is_member(self, value: Value) -> bool:
        apart = value in self.residence.free or value in self.residence.shared
        return is_tile(value) and not apart

    def _link(self, *values: Value, by: Linear | None = None) -> None:
        """Join tiles of one size; `by` maps the first's elements to the second's."""
        members = [value for value in values if self._is_member(value)]
        for other in members[1:]:
            to_other = by or Linear.identity(other.tile.size)
            self.links[members[0]].append((other, to_other))
            self.links[other].append((members[0], to_other.inverse()))

    def _connect(self, op: Op) -> None:
        if _is_map(op) or op.kind in (ops.SCAN, ops.FLIP) or op in self.accesses:
            self._link(*op.operands, *op.results)
        elif op.kind is ops.GATHER:
            self._link(op["indices"], op.result)
        elif op.kind in ONE_TO_ONE:
            self._link(op.result, op.operands[0], by=source_element(op))
        elif op.kind is ops.REDUCE:
            self._link(*op.operands)
            self._link(*op.results)
        elif op.kind in tw.PRODUCTS:
            self._link(op["acc"], op.result)
            weight = _Weight.OPERAND if op.kind is tw.PRODUCT else _Weight.ACCUMULATOR
            self.wishes[op.result].append(_Wish(weight, self._sums_layout(op)))
            if lhs := self._left_operand_layout(op):
                self.wishes[op["lhs"]].append(_Wish(_Weight.OPERAND, lhs))
        elif op.kind is tw.STAGE and (ring_axis := self._axis_in_ring(op["source"])) is not None:
            layout = crossing(op.result.tile, ring_axis, op["axis"], self.threads)
            self.wishes[op["source"]].append(_Wish(_Weight.BROADCAST, layout))
            if op["source"] in self.residence.shared:  # it is in no group, and is read as wished
                self.plan.working[op] = layout
        for source, destination in flows(op):
            self._link(source, destination)
        if op in self.accesses and op.kind not in tw.COPIES:
            self.touched[_moved(op)].append(self.accesses[op])

    def _axis_in_ring(self, value: Value) -> int | None:
        """The contiguous axis of the ring's tile that the value is, or is converted from."""
        while (op := value.producer) and op.kind.has(Trait.ELEMENTWISE):
            value = op.operands[0]
        acquire = (root := root_of(value)).producer
        if not (acquire and acquire.kind is tw.ACQUIRE and (ring := acquire["ring"].producer)):
            return None
        step = union(axis_bits(root.shape, ring["axes"][acquire.results.index(root)])[:1])
        bit = root_element(value).inverse()(step)
        return next(a for a in range(len(value.shape)) if bit in axis_bits(value.shape, a))

    def _sums_layout(self, op: Op) -> Layout:
        if op.kind is tw.MMA:
            return mma.accumulator_layout(op.result.shape, self.threads, by_rows=op["by_rows"])
        named = patches if op.kind is tw.PRODUCT else wgmma.accumulator_layout
        return named(op.result.shape, self.threads)

    def _left_operand_layout(self, op: Op) -> Layout | None:
        """In which the product can take it from registers."""
        lhs, shape = op["lhs"].tile, op.result.shape
        if op.kind is tw.MMA:
            instruction = mma.instructions(self.target)[lhs.number]
            return mma.operand_layout(instruction, self._sums_layout(op), shape, lhs.shape, -1)[0]
        return wgmma.left_operand_layout(shape, lhs, self.threads) if op.kind is tw.WGMMA else None

    def _settle(self, seed: Value) -> None:
        """Give a layout to the whole group of `seed`."""
        group = self._group(seed)
        wishes = [((w.weight, w.depth), v, w.layout) for v in group for w in self.wishes[v]]
        touches = [(v, access) for v in group for access in self.touched[v]]
        if wishes:
            _, value, layout = max(wishes, key=lambda wish: wish[0])
        elif touches:
            # The narrowest vectors along the axis leave no gaps in any of the accesses.
            value, access = max(touches, key=lambda touch: touch[1].width)
            runs = [(_first_step(group[v], other), other.width) for v, other in touches]
            width = min(width for step, width in runs if step == _first_step(group[value], access))
            layout = self._seamless(value, replace(access, width=width), is_made=True)
        elif found := self._as_it_was_cut(group) or self._to_be_reduced(group):
            value, layout = found
        else:
            widest = Access(seed.tile, seed.tile.rank - 1, VECTOR // seed.tile.dtype.nbytes)
            value, layout = seed, self._seamless(seed, widest, is_made=False)
        layout = layout.mapped(group[value].inverse())
        self.plan.planned.update({member: layout.mapped(to) for member, to in group.items()})

    def _group(self, seed: Value) -> Group:
        group, pending = {seed: Linear.identity(seed.tile.size)}, [seed]
        for value in pending:
            for other, to_other in self.links[value]:
                if other not in group:
                    group[other] = group[value].then(to_other)
                    pending.append(other)
        return group

    def _as_it_was_cut(self, group: Group) -> tuple[Value, Layout] | None:
        """If it is joined from what was made of another's halves, those can stay where they are."""
        for join in (v.producer for v in group if v.producer and v.producer.kind is ops.CAT):
            for half, to in self._group(join["lhs"]).items():
                cut = half.producer
                if cut and cut.kind is ops.EXTRACT and (layout := self._layout_of_piece(cut)):
                    threads = layout.threads.then(to.inverse()).then(from_piece(join))
                    if not layout.copies:
                        return join.result, Layout(join.result.tile.size, threads)
        return None

    def _to_be_reduced(self, group: Group) -> tuple[Value, Layout] | None:
        """A ring's tile can be read in any layout, so let a thread have what it will combine."""
        for value in (value for value in group if value in self.reduced):
            if (axis := self._axis_in_ring(value)) is not None:
                vector = axis_bits(value.shape, axis)[: log2(VECTOR // value.tile.dtype.nbytes)]
                bits = dict.fromkeys([*vector, *axis_bits(value.shape, self.reduced[value])])
                kept = union(list(bits)[: log2(max(1, value.tile.size // self.threads))])
                return value, coalesced(value.shape, axis, 1, self.threads, kept)
        return None

    def _layout_of_piece(self, cut: Op) -> Layout | None:
        """If each thread has its share of it already."""
        whole = self.plan.planned.get(cut["source"])
        if not whole or seam(cut) & whole.threads.reach:
            return None
        return whole.mapped(Linear.dropping(seam(cut), whole.size))

    def _seamless(self, value: Value, access: Access, *, is_made: bool) -> Layout:
        """For an access, or as if for one. Seams stay within threads unless it would suffer."""
        layout, kept = coalesced(value.shape, access.axis, access.width, self.threads), 0
        for bits in self.seams.of(value):
            if self.threads << (kept | bits).bit_count() <= value.tile.size:
                other = coalesced(value.shape, access.axis, access.width, self.threads, kept | bits)
                if not is_made or _grade(access, other) == _grade(access, layout):
                    layout, kept = other, kept | bits
        return layout

    def _pass_down(self, op: Op, size: int) -> None:
        """Now that tiles of `size` are settled, tell smaller ones what the op wants of them."""
        self.loops = self.around[op]
        if op in self.accesses:
            layout = self.plan.working[op] = self._working_layout(op)
            for operand in filter(is_tile, op.operands):
                self._ask(operand, layout)
        elif op.kind is ops.REDUCE and op.operands[0].tile.size == size:
            source = op.operands[0]
            drop = Linear.dropping(union(axis_bits(source.shape, op["dim"])), size)
            self.wishes[op.result].append(_Wish(_Weight.REDUCTION, self.plan[source].mapped(drop)))
            self._ask(source, self.plan[source])
        elif op.kind is ops.EXTRACT and op["source"].tile.size == size > op.result.tile.size:
            self._pass_to_piece(op)
        elif op.regions:
            for source, destination in flows(op):
                if is_tile(source) and source.tile.size == size:
                    self._ask(source, self.plan[destination])
        elif op.results and self._is_member(op.result) and op.result.tile.size == size:
            self._ask_operands(op, self.plan[op.result])

    def _pass_to_piece(self, op: Op) -> None:
        """A piece may stay where it is, unless that would put a seam between threads."""
        piece = self._layout_of_piece(op) if is_tile(op.result) else None
        if piece and not union(self.seams.of(op.result)) & piece.threads.reach:
            self.wishes[op.result].append(_Wish(_Weight.PIECE, piece))

    def _ask_operands(self, op: Op, layout: Layout) -> None:
        if op.kind in (*ONE_TO_ONE, ops.BROADCAST, ops.CAT):
            layout = layout.mapped(source_element(op))
        elif op.kind in tw.PRODUCTS:
            return self._ask(op["acc"], layout)
        elif not _is_map(op):
            return
        for operand in op.operands:
            self._ask(operand, layout)

    def _ask(self, value: Value, layout: Layout) -> None:
        if value not in self.residence.free:
            self.wishes[value].append(_Wish(_Weight.BROADCAST, layout, len(self.loops)))
            root = root_of(value)
            if self._is_member(root) and (entered := self.loops[len(self.around[root]) :]):
                self.wanted[entered[0]][root, layout.mapped(root_element(value))] = None
        elif value.producer and (value, layout, self.loops) not in self.asked:
            self.asked.add((value, layout, self.loops))
            self._ask_operands(value.producer, layout)

    def _working_layout(self, op: Op) -> Layout:
        """The tile's own layout if that fills whole sectors, or does as well as any."""
        access = self.accesses[op]
        if op.kind in tw.COPIES:  # a small tile is left to a few threads, to keep copies wide
            size, axis = access.tile.size, access.axis
            few = coalesced(
                access.tile.shape, axis, access.width, min(self.threads, size // access.width)
            )
            return Layout.over(size, few.threads.images, self.threads)
        own = self.plan.planned.get(_moved(op))
        best = coalesced(access.tile.shape, access.axis, access.width, self.threads)
        if own is None:
            return best
        good = _run_bytes(access, own) >= min(_SECTOR, _run_bytes(access, best))
        return own if good or own.size <= self.threads else best

    def _finish(self, op: Op) -> None:
        """Overrule the groups where registers are used in place, and cover scalar accesses."""
        planned = self.plan.planned
        if op.kind in tw.TENSOR_PRODUCTS:
            planned[op.result] = self._sums_layout(op)
            if op["acc"].producer is None:
                planned[op["acc"]] = planned[op.result]
        elif op.kind is ops.FOR:
            for param, result in zip(carried(op), op.results, strict=True):
                if is_tile(result):
                    planned[result] = planned[param]
        elif op.kind in (ops.REDUCE, ops.SCAN):  # each thread runs the region on its own scalars
            for inner in op.regions[0].walk():
                if inner.kind in tw.PRODUCTS:
                    reason = "on a GPU a matrix product cannot stand inside a reduction or scan"
                    raise UnsupportedError(reason, inner.location)
                for tile in _tiles_of(inner, used=False):
                    planned[tile] = Layout.over(tile.tile.size, (), self.threads)
        elif op in self.accesses and op not in self.plan.working:
            self.plan.working[op] = self._working_layout(op)


def _loops_around(
    block: Block, loops: tuple[Op, ...]
) -> Iterator[tuple[Op | Value, tuple[Op, ...]]]:
    """For each op and value of the block, at any depth. The outermost comes first."""
    yield from ((param, loops) for param in block.params)
    for op in block.ops:
        yield op, loops
        yield from ((result, loops) for result in op.results)
        for region in op.regions:
            yield from _loops_around(region, (*loops, op) if op.kind in LOOPS else loops)


def _tiles_of(op: Op, *, used: bool = True) -> list[Value]:
    """The tiles that the op defines and, if `used`, its operands."""
    params = [param for region in op.regions for param in region.params]
    return [value for value in (*op.operands * used, *op.results, *params) if is_tile(value)]


def _is_map(op: Op) -> bool:
    """Whether the op works element by element, as foreign code does unless it is for the block."""
    is_foreign = op.kind in ops.FOREIGN and op.attrs.get("per") != "block"
    return is_foreign or op.kind.has(Trait.ELEMENTWISE)


def _moved(op: Op) -> Value:
    tile: Value = op.result if op.kind.has(Trait.READS) else op["tile"]
    return tile


def _first_step(from_seed: Linear, access: Access) -> int:
    """The bit of a group's first tile that tells neighbours in memory apart."""
    return from_seed.inverse()(union(axis_bits(access.tile.shape, access.axis)[:1]))


def _grade(access: Access, layout: Layout) -> tuple[int, int]:
    vector = access.tile.dtype.nbytes << len(access.vector_bits(layout))
    return min(_SECTOR, _run_bytes(access, layout)), min(_LEAST_VECTOR, vector)


def _run_bytes(access: Access, layout: Layout) -> int:
    """How many bytes in a row a warp covers with one instruction."""
    covered, run = {*access.vector_bits(layout), *layout.lanes}, access.tile.dtype.nbytes
    for bit in axis_bits(access.tile.shape, access.axis):
        if bit not in covered:
            break
        run *= 2
    return run
