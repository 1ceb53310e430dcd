"""Chooses how each matrix product is done: by `tw.wgmma`, `tw.mma` or `tw.product`."""

from dataclasses import dataclass

from tilewright.backends import Remark
from tilewright.backends.cuda import mma, wgmma
from tilewright.backends.cuda import ops as tw
from tilewright.backends.cuda.lower.editing import blocks_of
from tilewright.backends.cuda.targets import Target
from tilewright.ir import Entry, Op, Value, constant, constant_of, emit, ops, users
from tilewright.ir.structure import LOOPS
from tilewright.ir.types import F16, F32, I32, ScalarType, scalar
from tilewright.passes.rewrite import rewrite, rewrite_pass

_OPERAND_BYTES = 64 * 1024  # the most that a plain product's operands take in shared memory
_MOST_FACTORS = 4  # by which a running sum is seen to be scaled


@dataclass(frozen=True)
class _Choice:
    target: Target
    refusal: str | None  # why no product may use tensor cores
    remarks: list[Remark]


def choose_products(
    entry: Entry, target: Target, refusal: str | None, remarks: list[Remark]
) -> None:
    choice = _Choice(target, refusal, remarks)
    room = min(_OPERAND_BYTES, target.shared_bytes // 2)
    rewrite_pass(_accumulate_in_place.given(_sole_neighbours(entry)))(entry)
    rewrite_pass(_choose.given(choice), _halve_large_product.given(room))(entry)


def _sole_neighbours(entry: Entry) -> dict[Value, Op]:
    """The user of each product that has only one, in the same block."""
    used_by, found = users(entry.body), {}
    for block in blocks_of(entry):
        for op in (op for op in block.ops if op.kind is ops.MMAF):
            if len(uses := used_by.get(op.result, [])) == 1 and uses[0] in block.ops:
                found[op.result] = uses[0]
    return found


@rewrite(ops.ADDF)
def _accumulate_in_place(op: Op, sole_user: dict[Value, Op]) -> Value | None:
    """x + mma(a, b, 0) becomes mma(a, b, x), if x is a running sum, scaled or not.

    That reassociates it, and so is not for 8-bit floats or narrow sums, where it would lose the
    very precision that was wanted.
    """
    if op["rounding"] != "nearest_even" or op["flush_to_zero"] or op.result.tile.dtype.bits < 32:
        return None
    for total, other in (op.operands, op.operands[::-1]):
        if _is_a_sum(other) and sole_user.get(total) is op and (product := total.producer):
            lhs, rhs, acc = product.operands
            if constant_of(acc) == 0 and lhs.tile.dtype.bits > 8:
                return emit(ops.MMAF, lhs, rhs, other, **product.attrs)
    return None


def _is_a_sum(value: Value, factors: int = _MOST_FACTORS) -> bool:
    """That is zero, what a loop passes on, the result of a product, or a multiple of one."""
    if (op := value.producer) is None or op.kind in (ops.MMAF, *LOOPS) or constant_of(value) == 0:
        return True
    scaled = op.operands if op.kind is ops.MULF and factors else ()
    return any(_is_a_sum(each, factors - 1) for each in scaled)


@rewrite(ops.MMAF, ops.MMAI)
def _choose(op: Op, choice: _Choice) -> Value:
    lhs, _, acc = op.operands
    if choice.target.wgmma and not choice.refusal:
        mixed_signs = op.kind is ops.MMAI and op["signedness_lhs"] != op["signedness_rhs"]
        if not (misfit := wgmma.misfit(lhs.tile, acc.tile, mixed_signs=mixed_signs)):
            return _by_warpgroups(op)
        choice.remarks.append(Remark(op.location, f"no wgmma: {misfit}"))
    # Every 8-bit float is a float16, whose products `mma.sync` sums more exactly.
    dtype = F16 if op.kind is ops.MMAF and lhs.tile.dtype.bits == 8 else lhs.tile.number
    refusal = choice.refusal or mma.misfit(choice.target, lhs.tile.with_dtype(dtype), acc.tile)
    if not refusal:
        return _by_warps(op, dtype)
    choice.remarks.append(Remark(op.location, f"no tensor cores: {refusal}"))
    return _by_threads(op)


def _by_warpgroups(op: Op) -> Value:
    lhs, rhs, acc = op.operands
    if op.kind is ops.MMAI:
        return emit(tw.WGMMA, lhs, rhs, acc, **op.attrs)
    if lhs.tile.dtype.bits > 8 or op["fast_acc"]:
        return emit(tw.WGMMA, lhs, rhs, acc)
    total = emit(tw.WGMMA, lhs, rhs, _converted(acc, F32), partial_sums=True)
    return _converted(total, acc.tile.number)


def _by_warps(op: Op, dtype: ScalarType) -> Value:
    lhs, rhs, acc = op.operands
    if op.kind is ops.MMAI:
        return emit(tw.MMA, lhs, rhs, acc, **op.attrs)
    sums = _converted(acc, acc.tile.number if acc.tile.dtype.bits >= 32 else F32)
    total = emit(tw.MMA, _converted(lhs, dtype), _converted(rhs, dtype), sums)
    return _converted(total, acc.tile.number)


def _by_threads(op: Op) -> Value:
    lhs, rhs, acc = op.operands
    if op.kind is ops.MMAI:
        lhs, rhs = (
            emit(ops.EXTI, tile, signedness=op[side], result=tile.tile.with_dtype(I32))
            for tile, side in ((lhs, "signedness_lhs"), (rhs, "signedness_rhs"))
        )
        return emit(tw.PRODUCT, lhs, rhs, acc)
    dtype = acc.tile.number if acc.tile.dtype.bits >= 32 else F32
    total = emit(tw.PRODUCT, *(_converted(tile, dtype) for tile in op.operands))
    return _converted(total, acc.tile.number)


def _converted(tile: Value, dtype: ScalarType) -> Value:
    if tile.tile.dtype is dtype:
        return tile
    return emit(ops.FTOF, tile, result=tile.tile.with_dtype(dtype))


@rewrite(tw.PRODUCT)
def _halve_large_product(op: Op, room: int) -> Value | None:
    """A product whose operands do not fit in shared memory becomes two."""
    lhs, rhs, acc = op.operands
    if lhs.tile.nbytes + rhs.tile.nbytes <= room:
        return None
    if lhs.shape[-1] > 1:
        for half in (0, 1):
            acc = emit(tw.PRODUCT, _half(lhs, -1, half), _half(rhs, -2, half), acc)
        return acc
    axis = max(range(-len(acc.shape), 0), key=lambda axis: acc.shape[axis])
    halves = [
        emit(tw.PRODUCT, *(_half(tile, axis, half) for tile in op.operands)) for half in (0, 1)
    ]
    return emit(ops.CAT, *halves, dim=len(acc.shape) + axis)


def _half(tile: Value, axis: int, half: int) -> Value:
    """One half along `axis`, or the whole tile if it does not extend along it."""
    shape, indices = list(tile.shape), [0] * len(tile.shape)
    if shape[axis] == 1:
        return tile
    shape[axis], indices[axis] = shape[axis] // 2, half
    where = [constant(index, scalar(I32)) for index in indices]
    return emit(ops.EXTRACT, tile, where, result=tile.tile.with_shape(tuple(shape)))
