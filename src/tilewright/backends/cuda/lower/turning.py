"""A product's right operand comes from shared memory, but its left may stay in registers.

So where only the right one has to pass through threads, a loop sums the transpose:

    c += a @ b    becomes    c.T += b.T @ a.T

That is so of weights that are converted or unpacked as they come. It is also so of a row-major
matrix of tf32 or bytes, which tensor cores read only if K is its contiguous axis.
"""

from __future__ import annotations

from tilewright.backends import Remark
from tilewright.backends.cuda import mma, wgmma
from tilewright.backends.cuda import ops as tw
from tilewright.backends.cuda.lower.editing import home_of, inserting, replace_uses
from tilewright.backends.cuda.plan.access import LONGEST_BODY, Accesses, loops_with_products
from tilewright.backends.cuda.plan.reindexing import VIEWS, root_element, root_of
from tilewright.backends.cuda.plan.residence import is_tile
from tilewright.backends.cuda.swizzle import Panels
from tilewright.ir import Block, Entry, Op, Trait, Value, constant, constant_of, emit, ops, users
from tilewright.ir.structure import carried, exits
from tilewright.ir.types import TF32, TileType

# The bit of a row's number that goes to each of the product's, lowest first, by an element's bytes.
# A thread then holds pairs of neighbours. With tf32, sixteen lanes meet every bank of the swizzle
# once; with bytes, they lie as `ldmatrix` transposes them.
_ROW_BITS = {4: (1, 4, 2, 0, 3), 1: (1, 2, 3, 0)}


def turn_products(entry: Entry, accesses: Accesses, remarks: list[Remark]) -> None:
    for loop in loops_with_products(entry):
        if loop.kind is not ops.FOR or len((body := loop.regions[0]).ops) > LONGEST_BODY:
            continue
        loaded, computed = _made_from_rings(body, accesses)
        products = [op for op in body.walk() if op.kind in tw.TENSOR_PRODUCTS]
        operands = {op[side] for op in products for side in ("lhs", "rhs")}
        # A result that feeds another product, or is reduced, had better keep its rows in warps.
        if not operands <= loaded | computed or any(op.kind is ops.REDUCE for op in body.ops):
            continue
        for op in (op for op in products if op in body.ops and op.result.tile.rank == 2):
            lhs, rhs, dtype = op["lhs"], op["rhs"], op["lhs"].tile.dtype
            left, right = _contiguous_axis(lhs, accesses), _contiguous_axis(rhs, accesses)
            is_readable = left == 1 or (left == 0 and dtype.bits == 16)
            only_by_depth = (dtype is TF32 and op.kind is tw.WGMMA) or dtype.bits == 8
            is_across = only_by_depth and right == 1
            is_large = lhs.shape[0] >= mma.COLUMNS and rhs.shape[1] >= wgmma.ROWS
            if is_readable and is_large and (is_across or rhs in computed):
                remarks.append(Remark(op.location, "the product is summed as its transpose"))
                _rewrite(entry, loop, op, _ROW_BITS[dtype.nbytes] if is_across else (), turned=True)
            elif only_by_depth and left == 0 and lhs.shape[0] >> len(_ROW_BITS[dtype.nbytes]):
                _rewrite(entry, loop, op, _ROW_BITS[dtype.nbytes], turned=False)


def _made_from_rings(body: Block, accesses: Accesses) -> tuple[set[Value], set[Value]]:
    """A trip's tiles that lie in its rings, and those that threads make of them and no product."""
    loaded, computed, summed = set[Value](), set[Value](), set[Value](body.params[1:])
    for op in body.ops:
        if op in accesses and accesses[op].panels:
            loaded.update(op.results)
        elif op.kind in VIEWS and op.operands[0] in loaded:
            loaded.add(op.result)
        elif op.kind in tw.PRODUCTS or any(is_tile(v) and v in summed for v in op.operands):
            summed.update(op.results)
        elif _is_local(op) and any(v in loaded or v in computed for v in op.operands):
            computed.add(op.result)
    return loaded, computed


def _is_local(op: Op) -> bool:
    return op.kind.has(Trait.ELEMENTWISE) or op.kind in (*VIEWS, ops.CAT)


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

    def enter(sums: Value) -> Value:
        moved = _shuffle_rows(turn(sums), bits)
        return constant(0, moved.tile) if constant_of(sums) == 0 else moved

    def leave(block: Block, source: Op, at: int, type: TileType) -> None:
        old, source.results[at] = source.results[at], Value(type, source)
        with inserting(block, after=source):
            back = turn(_shuffle_rows(source.results[at], tuple(map(bits.index, sorted(bits)))))
        replace_uses(block, {old: back})

    body, at = loop.regions[0], _place_of_sums(loop, op)
    with inserting(body, before=op):
        lhs, rhs = (turn(op["rhs"]), turn(op["lhs"])) if turned else (op["lhs"], op["rhs"])
        op["lhs"], op["rhs"] = emit(tw.TAKE, _shuffle_rows(lhs, bits)), rhs
        op["acc"] = enter(op["acc"]) if at is None else op["acc"]
    if turned:
        op["signedness_lhs"], op["signedness_rhs"] = op["signedness_rhs"], op["signedness_lhs"]
    if at is None:
        return leave(body, op, 0, op["acc"].tile)
    outer, inits = home_of(entry, loop), list(loop["inits"])
    with inserting(outer, before=loop):
        inits[at] = enter(inits[at])
    loop["inits"], op["acc"].type, op.result.type = inits, inits[at].type, inits[at].type
    leave(outer, loop, at, inits[at].tile)


def _place_of_sums(loop: Op, op: Op) -> int | None:
    """Among the carried values, if the product alone reads one and makes the next."""
    body, used_by = loop.regions[0], users(loop.regions[0])
    if len(list(exits(body))) > 1 or len(used_by[op["acc"]]) > 1 or len(used_by[op.result]) > 1:
        return None
    passed_on = zip(carried(loop), body.terminator.operands, strict=False)
    return next((at for at, pair in enumerate(passed_on) if pair == (op["acc"], op.result)), None)


def _shuffle_rows(tile: Value, bits: tuple[int, ...]) -> Value:
    if not bits:
        return tile
    (rows, columns), count = tile.shape, len(bits)
    apart = tile.tile.with_shape((rows >> count, *[2] * count, columns))
    order = (0, *(count - bit for bit in reversed(bits)), count + 1)
    shuffled = emit(ops.PERMUTE, emit(ops.RESHAPE, tile, result=apart), permutation=order)
    return emit(ops.RESHAPE, shuffled, result=tile.tile)
