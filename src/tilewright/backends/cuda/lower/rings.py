"""Replaces loads by the ops of their rings. With 4 stages and a product in flight,

    for k in range(n):                    ring = tw.ring
        a = load(A, k)                    for lead in 0, 1, 2 (if under n): tw.fill(ring, A, lead)
        acc = wgmma(a, b, acc)     =>     for k in range(n):
                                              a = tw.acquire(ring)
                                              acc = wgmma(a, b, acc), in flight
                                              tw.wait(pending=1)
                                              if k > 0: tw.release(ring)      # trip k - 1's stage
                                              if k + 3 < n: tw.fill(ring, A, k + 3)
                                          tw.wait(pending=0)
                                          if n > 0: tw.release(ring)

If the loop waits for its products, the fill comes before the acquire and the release right after
the last use. Either way a fill takes the stage of the trip before, so it seldom has to wait. A
loader's fill stands just before its acquire, until `loader.py` takes it away.
"""

from __future__ import annotations

from collections.abc import Iterator

from tilewright.backends.cuda import ops as tw
from tilewright.backends.cuda.lower.editing import (
    carry,
    differ,
    emit_copies,
    has_trips,
    home_of,
    inserting,
    trip_after,
    when,
)
from tilewright.backends.cuda.plan.access import Accesses, address_code
from tilewright.backends.cuda.plan.reindexing import VIEWS, source_of
from tilewright.backends.cuda.plan.rings import Ring
from tilewright.backends.cuda.plan.schedule import Schedule
from tilewright.ir import Block, Entry, Op, Value, building, constant, emit, emit_op, ops
from tilewright.ir.structure import LOOPS
from tilewright.ir.types import I32, scalar


def insert_rings(entry: Entry, schedule: Schedule, accesses: Accesses) -> None:
    for loop, products in schedule.accumulating.items():
        _keep_in_flight(entry, loop, products)
    for ring in schedule.rings:
        _Inserter(entry, ring, schedule, accesses).run()


def _keep_in_flight(entry: Entry, loop: Op, products: list[Op]) -> None:
    for product in products:
        product["in_flight"] = True
    with inserting(loop.regions[0], after=products[-1]):
        emit_op(tw.WAIT, (), pending=len(products))
    with inserting(home_of(entry, loop), after=loop):
        emit_op(tw.WAIT, (), pending=0)


class _Inserter:
    def __init__(self, entry: Entry, ring: Ring, schedule: Schedule, accesses: Accesses) -> None:
        self.entry, self.ring, self.block, self.accesses = entry, ring, ring.block, accesses
        self.lags = ring.summed and ring.loop in schedule.accumulating
        self.read_in_flight = ring.last_use in schedule.accumulating  # even after that loop
        attrs = {
            "slots": tuple(load.result.tile for load in ring.loads),
            "axes": tuple(accesses[load].axis for load in ring.loads),
            "anchors": tuple(accesses[load].anchor for load in ring.loads),
            "stages": ring.stages,
            "filler": "loader" if ring.by_loader else "first_warp" if ring.tma else "threads",
        }
        self.opening = Op(tw.RING, (), attrs, location=ring.loads[0].location)
        self.handle = self.opening.result

    def run(self) -> None:
        ring, block = self.ring, self.block
        if ring.loop and any(self.accesses[load].waits for load in ring.loads):
            with inserting(home_of(self.entry, ring.loop), before=ring.loop):
                emit_op(tw.SETTLE, for_tma=ring.tma)
        released = self._release_late() if self.lags else self._release()
        if ring.by_loader:
            self.entry.body.ops.insert(0, self.opening)
            with inserting(block, before=ring.first_use):
                self._fill({})
        elif ring.loop and ring.stages > 1:
            self._run_ahead(ring.loop, released)
        else:
            # As early as it can be, provided that the acquire is sure to follow.
            between = block.ops[block.ops.index(ring.loads[-1]) : block.ops.index(ring.first_use)]
            anchor = (
                ring.loads[-1] if between and not any(_jumps(block, between)) else ring.first_use
            )
            block.ops.insert(block.ops.index(anchor), self.opening)
            with inserting(block, before=anchor):
                self._fill({})
        self._replace_loads()

    def _release(self) -> Op:
        """After the last use, and on every way out of the block before that."""
        block, first, last = self.block, self.ring.first_use, self.ring.last_use
        for home, jump in list(
            _jumps(block, block.ops[block.ops.index(first) : block.ops.index(last) + 1])
        ):
            with inserting(home, before=jump):
                emit_op(tw.RELEASE, self.handle)
        with inserting(block, after=_wait_after(block, last) if self.read_in_flight else last):
            return emit_op(tw.RELEASE, self.handle)

    def _release_late(self) -> Op:
        """After the wait that follows the products, for the stage of the trip before."""
        block, loop = self.block, self.ring.loop
        assert loop
        wait, outer = _wait_after(block, self.ring.first_use), home_of(self.entry, loop)
        with inserting(block, after=wait), when(differ(block.params[0], loop["start"])):
            emit_op(tw.RELEASE, self.handle)
        with inserting(outer, after=_wait_after(outer, loop)), when(has_trips(loop)):
            emit_op(tw.RELEASE, self.handle)
        return block.ops[block.ops.index(wait) + 2]

    def _run_ahead(self, loop: Op, released: Op) -> None:
        """Fill the ring ahead of the loop. The *lead* is the next trip to load, or else `stop`."""
        outer, start = home_of(self.entry, loop), loop["start"]
        outer.ops.insert(outer.ops.index(loop), self.opening)
        with inserting(outer, before=loop):
            first = emit(ops.SELECT, has_trips(loop), start, loop["stop"])
            priming = Block.taking([scalar(I32), start.type])
            with building(priming):
                emit_op(ops.CONTINUE, [self._fill_next(loop, priming.params[1])])
            bounds = [constant(number, scalar(I32)) for number in (0, self.ring.stages - 1, 1)]
            primed = emit(ops.FOR, *bounds, [first], regions=[priming])
        lead, anchor = Value(start.type, name="lead"), self.ring.first_use
        # Threads that wait to copy before they compute fall into step, and then all wait at once.
        late = self.lags or (not self.ring.tma and self.ring.stages > 2)
        with inserting(self.block, **({"after": released} if late else {"before": anchor})):
            following = self._fill_next(loop, lead)
        carry(loop, lead, primed, following)

    def _fill_next(self, loop: Op, lead: Value) -> Value:
        """Load trip `lead` if there is one, and return the lead after it."""
        new = {self.block.params[0]: lead}
        with when(differ(lead, loop["stop"])):
            for load in self.ring.loads:
                emit_copies(address_code(loop, load, self.accesses) or (), new, self.accesses)
            self._fill(new)
        return trip_after(loop, lead)

    def _fill(self, new: dict[Value, Value]) -> None:
        def moved(*values: Value) -> list[Value]:
            return [new.get(value, value) for value in values]

        loads, handle = self.ring.loads, self.handle
        if self.ring.tma:
            views = moved(*(load["view"] for load in loads))
            emit_op(tw.FILL, handle, views, moved(*(i for load in loads for i in load["index"])))
            return
        emit_op(tw.CLAIM, handle)
        for slot, load in enumerate(loads):
            if load.kind is ops.LOAD_VIEW:
                [view], index = moved(load["view"]), moved(*load["index"])
                copy = emit_op(tw.COPY_VIEW, handle, view, index, slot=slot)
            else:
                where = moved(*filter(None, [load["pointers"], load["mask"]]))
                copy = emit_op(tw.COPY_POINTERS, handle, *where, slot=slot)
            self.accesses[copy], copy.location = self.accesses[load], load.location
        emit_op(tw.PUBLISH, handle)

    def _replace_loads(self) -> None:
        """One `tw.acquire` defines the loads' tiles just before their first use."""
        loads, block = self.ring.loads, self.block
        tiles = [load.result for load in loads]
        acquire = Op(tw.ACQUIRE, [self.handle], {"results": tuple(tile.tile for tile in tiles)})
        acquire.results, acquire.location = tiles, loads[0].location
        end = block.ops.index(self.ring.first_use)
        start = min(end, *map(block.ops.index, loads))
        for load in loads:
            token = block.ops[block.ops.index(load)] = Op(ops.MAKE_TOKEN)
            token.results = load.results[1:]
            token.result.producer, load.result.producer = token, acquire
            del self.accesses[load]
        between = block.ops[start:end]
        reindexing = [op for op in between if op.kind in VIEWS and source_of(op.result) in tiles]
        block.ops[start:end] = [
            *(op for op in between if op not in reindexing),
            acquire,
            *reindexing,
        ]


def _wait_after(block: Block, op: Op) -> Op:
    return next(later for later in block.ops[block.ops.index(op) :] if later.kind is tw.WAIT)


def _jumps(block: Block, part: list[Op], *, in_loop: bool = False) -> Iterator[tuple[Block, Op]]:
    """The jumps that leave the block from this part of it, each with the block that it ends."""
    for op in part:
        if op.kind is ops.RETURN or (op.kind in (ops.CONTINUE, ops.BREAK) and not in_loop):
            yield block, op
        for region in op.regions:
            yield from _jumps(region, region.ops, in_loop=in_loop or op.kind in LOOPS)
