"""`wgmma` reads its right operand from shared memory, but can take its left from registers.

So where only the right one has to pass through threads, a loop sums the transpose:

    c += a @ b    becomes    c.T += b.T @ a.T

That is so of weights that are converted or unpacked as they come. It is also so of a row-major
matrix of tf32, which tensor cores read only if K is its contiguous axis.
"""

from __future__ import annotations

from tilewright.backends import Remark
from tilewright.backends.cuda import ops as tw
from tilewright.backends.cuda import wgmma
from tilewright.backends.cuda.lower.editing import home_of, inserting, replace_uses
from tilewright.backends.cuda.plan.access import Accesses, loops_with_products
from tilewright.backends.cuda.plan.reindexing import VIEWS, root_element, root_of
from tilewright.backends.cuda.plan.rings import running_sums
from tilewright.backends.cuda.swizzle import Panels
from tilewright.ir import Entry, Op, Trait, Value, emit, ops, users
from tilewright.ir.structure import carried
from tilewright.ir.types import TF32

# For tf32: which bit of a row's number goes to each of the product's, from the lowest. Then a thread
# reads pairs of neighbours, and sixteen lanes meet every bank of the 128-byte swizzle once.
_ROW_BITS = (1, 4, 2, 0, 3)


def turn_products(entry: Entry, accesses: Accesses, remarks: list[Remark]) -> None:
    used_by = users(entry.body)
    for loop in loops_with_products(entry):
        products = [op for op in running_sums(loop, used_by) if op.result.tile.rank == 2]
        computed = _computed_from_rings(loop, accesses) if products else set()
        for op in products:
            lhs, rhs, dtype = op["lhs"], op["rhs"], op["lhs"].tile.dtype
            left, right = _contiguous_axis(lhs, accesses), _contiguous_axis(rhs, accesses)
            is_readable = left == 1 or (left == 0 and dtype.bits == 16)
            is_across = dtype is TF32 and right == 1
            if (
                is_readable
                and (is_across or root_of(rhs) in computed)
                and rhs.shape[1] >= wgmma.ROWS
            ):
                remarks.append(Remark(op.location, "the product is summed as its transpose"))
                _rewrite(entry, loop, op, _ROW_BITS if is_across else (), turned=True)
            elif dtype is TF32 and left == 0:
                _rewrite(entry, loop, op, _ROW_BITS, turned=False)


def _computed_from_rings(loop: Op, accesses: Accesses) -> set[Value]:
    """The tiles that each trip makes anew, which alone may be operands in registers."""
    loaded, computed = set[Value](), set[Value]()
    for op in loop.regions[0].ops:
        if op in accesses and accesses[op].panels:
            loaded.update(op.results)
        elif op.kind in VIEWS and op.operands[0] in loaded:
            loaded.add(op.result)
        elif op.kind.has(Trait.ELEMENTWISE) or op.kind in (*VIEWS, ops.CAT):
            if any(operand in loaded or operand in computed for operand in op.operands):
                computed.add(op.result)
    return computed


def _contiguous_axis(operand: Value, accesses: Accesses) -> int | None:
    """If it is a ring's tile."""
    load = root_of(operand).producer
    if not (load and load in accesses and (panels := accesses[load].panels)):
        return None
    offsets = root_element(operand).then(panels.offsets)
    return next((axis for axis in (0, 1) if Panels(operand.tile, axis).offsets == offsets), None)


def _rewrite(entry: Entry, loop: Op, op: Op, bits: tuple[int, ...], *, turned: bool) -> None:
    """So that the left operand is in registers, with its rows shuffled by `bits`."""

    def turn(tile: Value) -> Value:
        return emit(ops.PERMUTE, tile, permutation=(1, 0)) if turned else tile

    outer, at, inits = home_of(entry, loop), carried(loop).index(op["acc"]), list(loop["inits"])
    with inserting(outer, before=loop):
        inits[at] = _shuffle_rows(turn(inits[at]), bits)
    with inserting(loop.regions[0], before=op):
        lhs, rhs = (turn(op["rhs"]), turn(op["lhs"])) if turned else (op["lhs"], op["rhs"])
        op["lhs"], op["rhs"] = emit(tw.TAKE, _shuffle_rows(lhs, bits)), rhs
    loop["inits"], op["acc"].type, op.result.type = inits, inits[at].type, inits[at].type
    total, loop.results[at] = loop.results[at], Value(inits[at].type, loop)
    with inserting(outer, after=loop):
        restored = turn(_shuffle_rows(loop.results[at], tuple(map(bits.index, sorted(bits)))))
    replace_uses(outer, {total: restored})


def _shuffle_rows(tile: Value, bits: tuple[int, ...]) -> Value:
    if not bits:
        return tile
    (rows, columns), count = tile.shape, len(bits)
    apart = tile.tile.with_shape((rows >> count, *[2] * count, columns))
    order = (0, *(count - bit for bit in reversed(bits)), count + 1)
    shuffled = emit(ops.PERMUTE, emit(ops.RESHAPE, tile, result=apart), permutation=order)
    return emit(ops.RESHAPE, shuffled, result=tile.tile)
