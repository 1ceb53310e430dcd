"""Matrix products: by `mma.sync`, and by plain multiply-adds for everything else."""

from __future__ import annotations

from collections.abc import Callable

from tilewright.backends.cuda import mma
from tilewright.backends.cuda import ops as tw
from tilewright.backends.cuda.emit.emitter import Emitter, lowers
from tilewright.backends.cuda.emit.exchange import InShared
from tilewright.backends.cuda.emit.packing import to_words
from tilewright.backends.cuda.emit.ptx import Reg, vector
from tilewright.backends.cuda.emit.tma import PROXY_FENCE
from tilewright.backends.cuda.layout import (
    Layout,
    Linear,
    axis_bits,
    bits_of,
    combinations,
    log2,
    operand_element,
    span,
    union,
)
from tilewright.backends.cuda.swizzle import PANEL_ALIGNMENT, Panels
from tilewright.ir import Op, Value
from tilewright.ir.types import I8

_UNROLLED_DEPTH = 4

# Gives one instruction's operand, from the accumulator's first element and the place along K.
OperandAt = Callable[[int, int], str]


@lowers(tw.PRODUCT)
def plain_product(em: Emitter, op: Op) -> None:
    """Both operands go to shared memory, and each thread reads what its own sums need."""
    ptx, layout, dtype = em.ptx, em.plan.layouts[op.result], op.result.tile.number
    depth = op["lhs"].shape[-1]
    step = min(depth, _UNROLLED_DEPTH)
    sums = {e: ptx.variable(reg) for e, reg in em.fetch(op["acc"], layout).items()}
    operands = [(op["lhs"], -1), (op["rhs"], -2)]
    tiles = [em.fetch(value, em.plan.layouts[value]) for value, _ in operands]
    buffers = [em.shared.allocate(value.tile.nbytes) for value, _ in operands]
    for (value, _), tile, buffer in zip(operands, tiles, buffers, strict=True):
        row_major = Linear(tuple(bit * dtype.nbytes for bit in bits_of(value.tile.size - 1)))
        place = InShared(em.shared.address(buffer), row_major, dtype)
        em.exchange.write(tile, em.plan.layouts[value], place)
    em.shared.barrier()
    opcode = f"fma.rn.{dtype}" if dtype.is_float else "mad.lo.s32"
    with ptx.repeat(0, depth, step) as start:
        left, right = (
            _read_slab(em, op, value, axis, em.shared.address(buffer), start, step)
            for (value, axis), buffer in zip(operands, buffers, strict=True)
        )
        for k in range(step):
            for element, total in sums.items():
                ptx.emit(opcode, total, left(element, k), right(element, k), total)
    for buffer in buffers:
        em.shared.free(buffer)
    em.define(op.result, sums, layout)


def _read_slab(
    em: Emitter, op: Op, operand: Value, axis: int, base: Reg, start: Reg, depth: int
) -> OperandAt:
    """Read `depth` places along K, from `start`, of a row-major operand."""
    tile, itemsize = operand.tile, operand.tile.dtype.nbytes
    along = axis_bits(tile.shape, tile.rank + axis)
    unit, kept = along[0] if along else 0, (tile.size - 1) & ~union(along[log2(depth) :])
    shape = list(tile.shape)
    shape[axis] = depth
    to_slab = operand_element(op.result.shape, tuple(shape), axis)
    layout = Layout(1 << kept.bit_count(), em.plan.layouts[op.result].threads.then(to_slab))
    offsets = Linear(tuple(bit * itemsize for bit in bits_of(kept)))
    base = em.ptx.pure(32, "mad.lo.s32", start, unit * itemsize, base)
    slab = em.exchange.read(layout, InShared(base, offsets, tile.dtype))
    return lambda element, k: slab[to_slab(element) | k * unit]


@lowers(tw.STAGE)
def stage(em: Emitter, op: Op) -> None:
    source, panels = op["source"], Panels(op.result.tile, op["axis"])
    layout = em.plan.layouts.working.get(op, em.plan.layouts[source])
    tile = em.fetch(source, layout)
    buffer = em.shared.allocate(panels.nbytes, PANEL_ALIGNMENT)
    place = InShared(em.shared.address(buffer), panels.offsets, source.tile.dtype)
    em.exchange.write(tile, layout, place)
    if em.plan.target.wgmma:
        em.ptx.emit(PROXY_FENCE)
    em.shared.barrier()
    em.resident[op.result] = place
    em.hold(op.result, buffer)


@lowers(tw.MMA)
def warp_product(em: Emitter, op: Op) -> None:
    """Operands in shared memory are read one step of K at a time, to spare registers."""
    ptx, layout, dtype = em.ptx, em.plan.layouts[op.result], op.result.tile.number
    instruction = mma.instructions(em.plan.target)[op["lhs"].tile.number]
    total = dtype.name if dtype.is_float else "s32"
    shape = f"m{instruction.rows}n{mma.COLUMNS}k{instruction.depth}"
    opcode = f"mma.sync.aligned.{shape}.row.col.{total}.{input_types(op, instruction.type)}.{total}"
    piece = span([1, *mma.row_bits(op.result.shape)[3 : log2(instruction.rows)]])
    acc = em.fetch(op["acc"], layout)
    sums = {
        first: [acc[first | element] for element in piece]
        for first in combinations(layout.registers & ~union(piece))
    }
    for k in range(0, op["lhs"].shape[-1], instruction.depth):
        left, right = (_fragments(em, op, instruction, axis, k) for axis in (-1, -2))
        for first, regs in sums.items():
            sums[first] = ptx.define(
                dtype.bits, len(piece), opcode, left(first), right(first), vector(regs)
            )
    result = {first | e: reg for first in sums for e, reg in zip(piece, sums[first], strict=True)}
    em.define(op.result, result, layout)


def _fragments(
    em: Emitter, op: Op, instruction: mma.Instruction, axis: int, k: int
) -> Callable[[int], str]:
    """One operand of each instruction at this place along K, by the first element of its sums."""
    value, acc = op.operands[-1 - axis], op.result
    layout, order = mma.operand_layout(
        instruction, em.plan.layouts[acc], acc.shape, value.shape, axis
    )
    along = axis_bits(value.shape, len(value.shape) + axis)
    if place := em.in_shared(value):
        steps = union(along[log2(instruction.depth) :])
        held = em.exchange.read(layout, place, steps, k * along[0], order)
    else:
        held = em.fetch(value, layout)
    to_operand, dtype = operand_element(acc.shape, value.shape, axis), value.tile.dtype
    return lambda first: vector(
        to_words(em.ptx, [held[to_operand(first) | k * along[0] | e] for e in span(order)], dtype)
    )


def input_types(op: Op, name: str) -> str:
    """The two operands' types in an opcode, given the name of their element type."""
    if op["lhs"].tile.dtype is I8:
        return ".".join(f"{op[side][0]}8" for side in ("signedness_lhs", "signedness_rhs"))
    return f"{name}.{name}"
