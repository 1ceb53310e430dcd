"""Loads each trip's tile into registers during the trip before. The last is loaded twice."""

from __future__ import annotations

from tilewright.backends.cuda.lower.editing import (
    branch,
    carry,
    differ,
    emit_copies,
    has_trips,
    home_of,
    inserting,
    replace_uses,
    trip_after,
)
from tilewright.backends.cuda.plan.access import Accesses, address_code
from tilewright.ir import Entry, Op, Value, constant, emit, ops


def prefetch(entry: Entry, loop: Op, loads: list[Op], accesses: Accesses) -> None:
    body, counter = loop.regions[0], loop.regions[0].params[0]

    def load_trip(trip: Value) -> list[Value]:
        new = {counter: trip}
        for load in loads:
            emit_copies([*(address_code(loop, load, accesses) or ()), load], new, accesses)
        return [new[load.result] for load in loads]

    with inserting(home_of(entry, loop), before=loop):
        unused = [constant(0, load.result.tile) for load in loads]
        firsts = branch(has_trips(loop), lambda: load_trip(loop["start"]), lambda: unused)
    with inserting(body, before=body.ops[0]):
        lead = trip_after(loop, counter)
        following = load_trip(emit(ops.SELECT, differ(lead, loop["stop"]), lead, counter))
    params = [Value(load.result.type, name=load.result.name) for load in loads]
    replace_uses(body, {load.result: param for load, param in zip(loads, params, strict=True)})
    for carried in zip(params, firsts, following, strict=True):
        carry(loop, *carried)
