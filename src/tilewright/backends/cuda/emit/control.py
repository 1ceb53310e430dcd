"""Branches, loops and tokens.

Every thread has every scalar, so all take the same path, except in the region of a reduction.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from tilewright.backends.cuda.emit.emitter import Emitter, lowers
from tilewright.backends.cuda.emit.packing import from_words, to_words
from tilewright.backends.cuda.emit.ptx import Reg, register_width, width_of
from tilewright.backends.cuda.ops import PRODUCTS
from tilewright.ir import Op, Trait, Value, ops
from tilewright.ir.structure import LOOPS, carried
from tilewright.ir.types import TOKEN, TileType


@dataclass(frozen=True)
class _Labels:
    next_trip: str
    end: str


def _tiles(values: Sequence[Value]) -> list[Value]:
    return [value for value in values if isinstance(value.type, TileType)]


def _tokens(values: Sequence[Value]) -> list[Value]:
    return [value for value in values if value.type == TOKEN]


def _per_word(em: Emitter, value: Value) -> int:
    """Narrow elements are passed on packed, as loads give them and products take them."""
    bits = value.tile.dtype.bits
    return min(32 // bits, len(em.plan.layouts[value].elements)) if bits in (8, 16) else 1


def _declare(em: Emitter, values: Sequence[Value]) -> None:
    for value in _tiles(values):
        count, dtype = _per_word(em, value), value.tile.dtype
        width = register_width(dtype) if count == 1 else count * dtype.bits
        em.variables[value] = [
            em.ptx.register(width) for _ in em.plan.layouts[value].elements[::count]
        ]


def _receive(em: Emitter, values: Sequence[Value]) -> None:
    """Define the values as what their variables now hold."""
    for value in _tiles(values):
        regs, elements = em.variables[value], em.plan.layouts[value].elements
        if len(regs) < len(elements):
            regs = from_words(em.ptx, regs, value.tile.dtype, len(elements))
        em.registers[value] = dict(zip(elements, regs, strict=True))


def _pass_on(em: Emitter, sources: Sequence[Value], targets: Sequence[Value]) -> None:
    moves: list[tuple[Reg, Reg]] = []
    for source, target in zip(_tiles(sources), _tiles(targets), strict=True):
        layout, words = em.plan.layouts[target], em.variables[target]
        tile = em.fetch(source, layout)
        regs = [tile[element] for element in layout.elements]
        if len(words) < len(regs):
            regs = to_words(em.ptx, regs, source.tile.dtype)
        moves += zip(words, regs, strict=True)
    em.ptx.assign(moves)


@contextmanager
def _inside(em: Emitter, op: Op) -> Iterator[None]:
    em.enclosing.append(op)
    with em.ptx.scope(), em.shared.maybe():
        if op.kind in LOOPS:
            em.shared.assume_nothing(_tokens(carried(op)))
        yield
    em.enclosing.pop()
    em.shared.unsettled.update(_tokens(op.results))


@lowers(ops.IF)
def branch(em: Emitter, op: Op) -> None:
    ptx, condition = em.ptx, em.scalar(op["condition"])
    otherwise, end = ptx.label("else"), ptx.label("endif")
    _declare(em, op.results)
    ptx.jump(otherwise, guard=f"!{condition}")
    with _inside(em, op):
        em.run(op.regions[0])
    ptx.jump(end)
    ptx.place(otherwise)
    with _inside(em, op):
        em.run(op.regions[1])
    ptx.place(end)
    _receive(em, op.results)


@lowers(*LOOPS)
def loop(em: Emitter, op: Op) -> None:
    for value, layout in em.plan.layouts.ahead.get(op, ()):
        em.fetch(value, layout)  # which remembers it
    with em.ptx.loop():
        _loop(em, op)


def _loop(em: Emitter, op: Op) -> None:
    ptx, body = em.ptx, op.regions[0]
    top, labels = ptx.label("loop"), _Labels(ptx.label("next"), ptx.label("endloop"))
    em.notes[op] = labels
    _declare(em, carried(op))
    _pass_on(em, op["inits"], carried(op))
    if op.kind is ops.FOR:
        start, stop, step = (_bound(em, op, op[name]) for name in ("start", "stop", "step"))
        counter, width = ptx.variable(start), width_of(start)
        sign = "u" if op["unsigned"] else "s"
        ptx.jump(labels.end, guard=ptx.pure(1, f"setp.ge.{sign}{width}", start, stop))
    else:
        _declare(em, op.results)
    ptx.place(top)
    if any(inner.kind in PRODUCTS for inner in body.walk()):
        ptx.emit('.pragma "nounroll"')
    with _inside(em, op):
        _receive(em, carried(op))
        if op.kind is ops.FOR:
            narrow = register_width(body.params[0].tile.dtype)
            em.define_scalar(body.params[0], ptx.resize(counter, width, narrow))
        em.run(body)
    ptx.place(labels.next_trip)
    if op.kind is ops.FOR:
        # Comparing the distance left with the step cannot overflow, as the next value might.
        [left] = ptx.define(width, 1, f"sub.s{width}", stop, counter)
        ptx.emit(f"add.s{width}", counter, counter, step)
        ptx.jump(top, guard=ptx.pure(1, f"setp.gt.u{width}", left, step))
    else:
        ptx.jump(top)
    ptx.place(labels.end)
    em.shared.assume_nothing()  # a trip may have left from anywhere
    if op.kind is ops.FOR:
        for param, result in zip(_tiles(carried(op)), _tiles(op.results), strict=True):
            em.variables[result] = em.variables[param]
    _receive(em, op.results)


def _bound(em: Emitter, op: Op, value: Value) -> Reg:
    bits = value.tile.dtype.bits
    return em.ptx.resize(em.scalar(value), bits, max(32, bits), signed=not op["unsigned"])


@lowers(ops.YIELD)
def yield_(em: Emitter, op: Op) -> None:
    _pass_on(em, op["values"], em.enclosing[-1].results)


@lowers(ops.CONTINUE, ops.BREAK)
def leave_trip(em: Emitter, op: Op) -> None:
    owner = next(outer for outer in reversed(em.enclosing) if outer.kind in LOOPS)
    labels = em.notes[owner]
    assert isinstance(labels, _Labels)
    _pass_on(em, op["values"], owner.results if op.kind is ops.BREAK else carried(owner))
    if op.kind is ops.BREAK:
        em.ptx.jump(labels.end)
    elif owner is not em.enclosing[-1]:
        em.ptx.jump(labels.next_trip)


@lowers(ops.RETURN)
def return_(em: Emitter, op: Op) -> None:
    if any(
        access.tma and not each.kind.has(Trait.READS) for each, access in em.plan.accesses.items()
    ):
        em.ptx.emit("cp.async.bulk.wait_group.read", 0)  # shared memory must outlast a store
    if em.plan.schedule.order.cluster > 1:  # and what the other block still sends to it
        em.ptx.emit("barrier.cluster.arrive.aligned")
        em.ptx.emit("barrier.cluster.wait.aligned")
    em.ptx.emit("ret")


@lowers(ops.MAKE_TOKEN, ops.JOIN_TOKENS)
def token(em: Emitter, op: Op) -> None:
    if not em.shared.unsettled.isdisjoint(op.operands):
        em.shared.unsettled.add(op.result)
