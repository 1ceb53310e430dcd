"""`wgmma` reads a tf32 operand from shared memory only if K is its contiguous axis.

Threads can read any layout, and the left operand may be in their registers. So where only the right
one lies the wrong way, as in a product of row-major matrices, a loop sums the transpose:

    c += a @ b    becomes    c.T += b.T @ a.T
"""

from __future__ import annotations

from tilewright.backends import Remark
from tilewright.backends.cuda import wgmma
from tilewright.backends.cuda.lower.editing import home_of, inserting, replace_uses
from tilewright.backends.cuda.plan.access import Accesses, loops_with_products
from tilewright.backends.cuda.plan.reindexing import root_element, root_of
from tilewright.backends.cuda.plan.rings import accumulations
from tilewright.backends.cuda.swizzle import Panels
from tilewright.ir import Entry, Op, Value, emit, ops, users
from tilewright.ir.structure import carried
from tilewright.ir.types import TF32

# Which bit of a row's number goes to each of the product's, from the lowest. Then a thread reads
# pairs of neighbours, and sixteen lanes meet every bank of the 128-byte swizzle once.
_ROW_BITS = (1, 4, 2, 0, 3)
_ORIGINAL_BITS = tuple(map(_ROW_BITS.index, range(len(_ROW_BITS))))


def turn_products(entry: Entry, accesses: Accesses, remarks: list[Remark]) -> None:
    used_by = users(entry.body)
    for loop in loops_with_products(entry):
        for op in accumulations(loop, accesses, used_by):
            if op["lhs"].tile.dtype is not TF32 or op.result.tile.rank > 2:
                continue
            along_rows = all(_lies_along(op[side], 1, accesses) for side in ("lhs", "rhs"))
            if along_rows and op.result.shape[1] >= wgmma.ROWS:
                remarks.append(Remark(op.location, "the product is summed as its transpose"))
                _through_registers(entry, loop, op, turned=True)
            elif _lies_along(op["lhs"], 0, accesses):
                _through_registers(entry, loop, op, turned=False)


def _lies_along(operand: Value, axis: int, accesses: Accesses) -> bool:
    """Whether it is a ring's tile, and contiguous there along that axis."""
    load = root_of(operand).producer
    if not (load and load in accesses and (panels := accesses[load].panels)):
        return False
    return root_element(operand).then(panels.offsets) == Panels(operand.tile, axis).offsets


def _through_registers(entry: Entry, loop: Op, op: Op, *, turned: bool) -> None:
    def turn(tile: Value) -> Value:
        return emit(ops.PERMUTE, tile, permutation=(1, 0)) if turned else tile

    outer, at, inits = home_of(entry, loop), carried(loop).index(op["acc"]), list(loop["inits"])
    with inserting(outer, before=loop):
        inits[at] = _shuffle_rows(turn(inits[at]), _ROW_BITS)
    with inserting(loop.regions[0], before=op):
        lhs, rhs = (turn(op["rhs"]), turn(op["lhs"])) if turned else (op["lhs"], op["rhs"])
        lhs = _shuffle_rows(lhs, _ROW_BITS)
        op["lhs"], op["rhs"] = emit(ops.BITCAST, lhs, result=lhs.tile), rhs  # in registers
    loop["inits"], op["acc"].type, op.result.type = inits, inits[at].type, inits[at].type
    total, loop.results[at] = loop.results[at], Value(inits[at].type, loop)
    with inserting(outer, after=loop):
        restored = turn(_shuffle_rows(loop.results[at], _ORIGINAL_BITS))
    replace_uses(outer, {total: restored})


def _shuffle_rows(tile: Value, bits: tuple[int, ...]) -> Value:
    (rows, columns), count = tile.shape, len(bits)
    apart = tile.tile.with_shape((rows >> count, *[2] * count, columns))
    order = (0, *(count - bit for bit in reversed(bits)), count + 1)
    shuffled = emit(ops.PERMUTE, emit(ops.RESHAPE, tile, result=apart), permutation=order)
    return emit(ops.RESHAPE, shuffled, result=tile.tile)
