"""Which loads share a ring, who may fill it, and which products may outlast their trip."""

from __future__ import annotations

from collections.abc import Container, Iterator
from dataclasses import dataclass
from functools import cached_property

from tilewright.backends.cuda import ops as tw
from tilewright.backends.cuda.plan.access import LOADS, Accesses, address_code
from tilewright.backends.cuda.plan.reindexing import final_uses, root_of, source_of
from tilewright.backends.cuda.plan.residence import is_tile
from tilewright.ir import Block, Entry, Op, Trait, Value, ops, users
from tilewright.ir.structure import LOOPS, carried, exits
from tilewright.passes.dead_code import Needs

Users = dict[Value, list[Op]]


@dataclass(eq=False)
class Ring:
    """Loads of one block that share stages, and the ops of that block between which they live."""

    block: Block
    loads: list[Op]
    first_use: Op
    last_use: Op
    tma: bool
    loop: Op | None  # the innermost around it
    ahead: bool  # whether the loop can fill it for a later trip
    detachable: bool  # whether a loader can, knowing nothing of what the other warps compute
    summed: bool  # whether its loop's accumulating products read it
    nbytes: int = 0  # of a stage
    stages: int = 1
    by_loader: bool = False

    def __str__(self) -> str:
        tiles = ", ".join(str(load.result.type) for load in self.loads)
        filler = "a loader warp's TMA" if self.by_loader else "TMA" if self.tma else "cp.async"
        return f"{filler} into {self.stages} stage(s) of {tiles}"


def find_rings(entry: Entry, accesses: Accesses) -> list[Ring]:
    return list(_Finder(entry, accesses).rings_in(entry.body, None))


class _Finder:
    def __init__(self, entry: Entry, accesses: Accesses) -> None:
        self.body, self.accesses, self.used_by = entry.body, accesses, users(entry.body)

    def rings_in(self, block: Block, loop: Op | None) -> Iterator[Ring]:
        """Loads share a ring when the same ops use them first and last, or all are accumulated."""
        places: dict[Op | None, int] = {
            inner: place for place, op in enumerate(block.ops) for inner in op.walk()
        }
        is_body = loop is not None and block is loop.regions[0]
        summed = accumulations(loop, self.accesses, self.used_by) if loop and is_body else []
        rings: dict[object, Ring] = {}
        for op in block.ops:
            for region in op.regions:
                yield from self.rings_in(region, op if op.kind in LOOPS else loop)
            if op.kind not in LOADS or not (panels := self.accesses[op].panels):
                continue
            uses = [user for user, _ in final_uses(op.result, self.used_by)]
            if is_summed := not set(uses).isdisjoint(summed):  # by any that can know its address
                located = max(places.get(value.producer, -1) for value in op.operands)
                uses += [product for product in summed if places[product] > located]
            span = [block.ops[extreme(map(places.__getitem__, uses))] for extreme in (min, max)]
            tma = self.accesses[op].tma
            ahead = bool(loop and is_body and address_code(loop, op, self.accesses) is not None)
            traits = tma, loop, ahead, tma and self._is_detachable(op), is_summed
            ring = rings.setdefault((*span, *traits), Ring(block, [], span[0], span[1], *traits))
            ring.loads.append(op)
            ring.nbytes += panels.nbytes
        yield from rings.values()

    def _is_detachable(self, load: Op) -> bool:
        """Whether scalars alone say where the load is and when it runs."""
        return not self.accesses[load].waits and load not in self._beyond_a_loader

    @cached_property
    def _beyond_a_loader(self) -> Container[Op | Value]:
        """That is every op, if a loader could not tell when the kernel returns."""
        beyond = Needs(self.body).dependants(lambda item: not self._loader_can(item))
        is_lost = any(op.kind is ops.RETURN and op in beyond for op in self.body.walk())
        return set(self.body.walk()) if is_lost else beyond

    def _loader_can(self, item: Op | Value) -> bool:
        if isinstance(item, Value):
            return not is_tile(item)
        if item.kind in LOADS:
            return self.accesses[item].free
        steers = item.kind in (ops.IF, *LOOPS, ops.AWAIT_GRID)
        return steers or item.kind.has(Trait.PURE | Trait.TERMINATOR)


def plain_products(loop: Op) -> list[Op]:
    """The `tw.wgmma`s of a counted loop, if each runs once a trip and may be left in flight.

    No inner loop may have rings: a loader cannot get past it to a tile that is wanted early.
    """
    body = loop.regions[0]
    products = [op for op in body.walk() if op.kind is tw.WGMMA]
    nested = (op for inner in body.walk() if inner.kind in LOOPS for op in inner.walk())
    innermost = not any(op.kind in tw.TENSOR_PRODUCTS for op in nested)
    simple = loop.kind is ops.FOR and len(list(exits(body))) == 1 and innermost
    return products if simple and all(op in body.ops and may_fly(op) for op in products) else []


def may_fly(op: Op) -> bool:
    """Whether the op is a product that need not be waited for at once."""
    return op.kind is tw.WGMMA and op.result.tile.dtype.bits == 32 and not op["partial_sums"]


def _is_in_place(operand: Value, loop: Op, accesses: Accesses) -> bool:
    """Whether the operand is a ring's tile, or else does not change in the loop."""
    op = root_of(operand).producer
    return op is not None and (op not in loop.regions[0].ops or op in accesses)


def accumulations(loop: Op, accesses: Accesses, used_by: Users) -> list[Op]:
    """The loop's products, if each only adds to its own carried value; else none."""
    products = plain_products(loop)
    if not products:
        return []
    passed_on = dict(zip(carried(loop), loop.regions[0].terminator["values"], strict=True))
    for op in products:
        if not (
            passed_on.get(op["acc"]) is op.result
            and len(used_by[op["acc"]]) == len(used_by[op.result]) == 1
            and all(_is_in_place(op[side], loop, accesses) for side in ("lhs", "rhs"))
        ):
            return []
    return products


def late_product(loop: Op, rings: list[Ring], used_by: Users) -> Op | None:
    """The last of a loop's products, if the next trip can start without it.

    Nothing in its own trip needs its result, and it has to itself what it reads in shared memory.
    Products of bytes are too brief to be worth the registers, which more warps use better.
    """
    products, body = plain_products(loop), loop.regions[0]
    if len(products) < 2 or used_by[(late := products[-1]).result] != [body.terminator]:
        return None
    if late["lhs"].tile.dtype.bits == 8:
        return None
    for operand in late.operands:
        op = source_of(operand).producer
        if op in body.ops and op.kind is tw.STAGE:
            return None
        for ring in (ring for ring in rings if ring.block is body and op in ring.loads):
            if not ring.first_use is ring.last_use is late:
                return None
    return late


def invariant_left_operands(loop: Op) -> list[Op]:
    """The products whose left operand could stay in registers, if the loop is rotated.

    In a loop that is not, ptxas 13.0 may give those registers to another product's operand.
    """
    inside = {result for op in loop.walk() for result in op.results}
    products = [op for op in plain_products(loop) if op["lhs"].tile.dtype.bits == 16]
    return [op for op in products if op["lhs"].producer and op["lhs"] not in inside]
