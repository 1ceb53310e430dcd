"""Leaves the part of a row's sum that crosses lanes until after the loop that accumulates it.

    total = total * decay + sum(weights, 1)

Tensor cores spread a row over four lanes. `total` becomes four columns, one for each lane's share,
and those are added up after the loop. That reassociates the sum.
"""

from __future__ import annotations

from tilewright.backends.cuda import ops as tw
from tilewright.backends.cuda.lower.editing import carry, home_of, inserting, replace_uses
from tilewright.backends.cuda.plan.access import loops_with_products
from tilewright.backends.cuda.plan.reindexing import ONE_TO_ONE
from tilewright.ir import Entry, Op, Trait, Value, constant, constant_of, emit, emit_op, ops, users
from tilewright.ir.builder import broadcast, reshape
from tilewright.ir.structure import carried, exits

_LANES, _NEIGHBOURS = 4, 2  # of a row: the lanes that share it, and the columns side by side in one
_PLAIN = {"rounding": "nearest_even", "flush_to_zero": False}


def defer_sums(entry: Entry) -> None:
    totals: dict[Value, Value] = {}
    for loop in loops_with_products(entry):
        if loop.kind is ops.FOR and len(list(exits(loop.regions[0]))) == 1:
            for place in range(len(loop.results)):
                totals |= _defer(entry, loop, place)
    replace_uses(entry.body, totals)


def _defer(entry: Entry, loop: Op, place: int) -> dict[Value, Value]:
    """Gives what replaces the loop's result. The old carried value is left for dead."""
    body, total = loop.regions[0], carried(loop)[place]
    if constant_of(loop["inits"][place]) != 0 or not (found := _recurrence(loop, place)):
        return {}
    factor, reduction = found
    if not _is_made_from_a_product(reduction.operands[0]):
        return {}
    rows, columns = reduction.operands[0].shape
    shares = Value(total.tile.with_shape((rows, _LANES)), name=total.name)
    with inserting(body, after=body.terminator["values"][place].producer):
        spread = (rows, columns // (_LANES * _NEIGHBOURS), _LANES, _NEIGHBOURS)
        added = _sum(_sum(reshape(reduction.operands[0], spread), 3, reduction), 1, reduction)
        kept = shares
        if factor:
            kept = emit(ops.MULF, shares, broadcast(reshape(factor, (rows, 1)), shares.shape))
        following = emit(ops.ADDF, kept, added)
    outer = home_of(entry, loop)
    with inserting(outer, before=loop):
        carry(loop, shares, constant(0, shares.tile), following)
    with inserting(outer, after=loop):
        result = reshape(_sum(loop.results[-1], 1, reduction), total.shape)
    return {loop.results[place]: result}


def _recurrence(loop: Op, place: int) -> tuple[Value | None, Op] | None:
    """The factor, if any, and the reduction, where nothing else in the loop needs the total."""
    body, used_by = loop.regions[0], users(loop.regions[0])
    value, factor = carried(loop)[place], None
    if len(used_by.get(value, ())) == 1 and _is_plain(op := used_by[value][0], ops.MULF):
        value, factor = op.result, op.operands[op.operands[0] is value]
    addition = body.terminator["values"][place].producer
    if not addition or used_by.get(value) != [addition]:
        return None
    others = [operand for operand in addition.operands if operand is not value]
    if _is_plain(addition, ops.FMA) and factor is None and addition["acc"] is not value:
        factor = others.pop(0)
    elif not _is_plain(addition, ops.ADDF):
        return None
    reduction = others[0].producer
    while reduction and reduction.kind is ops.RESHAPE:
        reduction = reduction.operands[0].producer
    alone = used_by[addition.result] == [body.terminator]
    return (factor, reduction) if alone and reduction and _sums_rows(reduction) else None


def _is_made_from_a_product(tile: Value) -> bool:
    """So that it will lie as an accumulator does."""
    pending, seen = [tile], {tile}
    while pending:
        if (op := pending.pop().producer) is None:
            continue
        if op.kind in tw.TENSOR_PRODUCTS or op.regions:
            return True
        if op.kind.has(Trait.ELEMENTWISE) or op.kind in ONE_TO_ONE:
            pending += set(op.operands) - seen
            seen.update(op.operands)
    return False


def _is_plain(op: Op, kind: object) -> bool:
    return op.kind is kind and op.attrs == _PLAIN


def _sums_rows(op: Op) -> bool:
    if op.kind is not ops.REDUCE or len(op.operands) != 1 or op["dim"] != 1:
        return False
    (first, *rest), shape = op.regions[0].ops, op.operands[0].shape
    adds = _is_plain(first, ops.ADDF) and set(first.operands) == set(op.regions[0].params)
    return adds and rest[0].operands == first.results and len(shape) == 2 and shape[1] >= 8


def _sum(tile: Value, axis: int, like: Op) -> Value:
    region = like.regions[0].clone({})
    return emit_op(ops.REDUCE, [tile], regions=[region], **like.attrs | {"dim": axis}).result
