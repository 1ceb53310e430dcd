"""Integer and pointer arithmetic, one element at a time."""

from tilewright.backends.cuda.emit.elementwise import elementwise
from tilewright.backends.cuda.emit.ptx import Ptx, Reg, register_width, untyped, width_of
from tilewright.ir import Op, ops
from tilewright.ir.types import PointerType

COMPARISONS = {
    "equal": "eq",
    "not_equal": "ne",
    "less_than": "lt",
    "less_than_or_equal": "le",
    "greater_than": "gt",
    "greater_than_or_equal": "ge",
}
_WRAPPING = {ops.ADDI: "add", ops.SUBI: "sub", ops.MULI: "mul.lo"}
_BITWISE = {ops.ANDI: "and", ops.ORI: "or", ops.XORI: "xor"}
_EXTREMES = {ops.MAXI: "max", ops.MINI: "min"}
_DIVISIONS = {ops.DIVI: "div", ops.REMI: "rem"}


def _bits(op: Op) -> int:
    return op.operands[0].tile.dtype.bits


def _extended(ptx: Ptx, op: Op, regs: tuple[Reg, ...], signed: bool) -> tuple[list[Reg], int, str]:
    """Operands that fill their registers, with the registers' width and PTX type."""
    width = max(16, _bits(op))
    filled = [ptx.resize(reg, _bits(op), width, signed=signed) for reg in regs]
    return filled, width, f"{'s' if signed else 'u'}{width}"


def _narrowed(ptx: Ptx, op: Op, reg: Reg) -> Reg:
    return ptx.resize(reg, width_of(reg), register_width(op.result.tile.dtype))


def _is_signed(op: Op) -> bool:
    return bool(op.attrs.get("signedness") != "unsigned")


@elementwise(*_WRAPPING, ops.NEGI)
def wrapping(ptx: Ptx, op: Op, *regs: Reg) -> Reg:
    """High bits never reach low ones, so 8-bit operands need not be extended."""
    width = max(16, _bits(op))
    filled = [ptx.resize(reg, width_of(reg), width) for reg in regs]
    if op.kind is ops.NEGI:
        return _narrowed(ptx, op, _negated(ptx, *filled))
    if op.kind is ops.SUBI and width == 16:  # in case it turns out to be a negation
        return _narrowed(ptx, op, ptx.pure(16, "mad.lo.s16", filled[1], -1, filled[0]))
    return _narrowed(ptx, op, ptx.pure(width, f"{_WRAPPING[op.kind]}.s{width}", *filled))


def _negated(ptx: Ptx, x: Reg) -> Reg:
    """ptxas 13.0 takes the `neg.s16` of -32768 for 32768, if that is then widened or compared."""
    width = width_of(x)
    return ptx.pure(16, "mul.lo.s16", x, -1) if width == 16 else ptx.pure(width, f"neg.s{width}", x)


@elementwise(ops.ABSI)
def magnitude(ptx: Ptx, op: Op, x: Reg) -> Reg:
    """ptxas 13.0 assumes that no `abs` is negative, though that of the least integer is."""
    [filled], width, _ = _extended(ptx, op, (x,), signed=True)
    return _narrowed(ptx, op, ptx.pure(width, f"min.u{width}", filled, _negated(ptx, filled)))


@elementwise(*_EXTREMES)
def extreme(ptx: Ptx, op: Op, *regs: Reg) -> Reg:
    """For Hopper and later, ptxas 12.6 to 13.0 makes a signed max(max(a, -b), c) lose its minus.

    So signed numbers are compared as unsigned, with their sign bits flipped.
    """
    filled, width, type = _extended(ptx, op, regs, _is_signed(op))
    if width == 64 or not _is_signed(op):
        return _narrowed(ptx, op, ptx.pure(width, f"{_EXTREMES[op.kind]}.{type}", *filled))
    flip, sign = f"xor.b{width}", hex(1 << width - 1)
    flipped = [ptx.pure(width, flip, reg, sign) for reg in filled]
    found = ptx.pure(width, f"{_EXTREMES[op.kind]}.u{width}", *flipped)
    result = ptx.pure(width, flip, found, sign)
    ptx.memo[flip, result, sign] = found  # so that in a chain the flips cancel
    return _narrowed(ptx, op, result)


@elementwise(*_BITWISE)
def bitwise(ptx: Ptx, op: Op, x: Reg, y: Reg) -> Reg:
    return ptx.pure(width_of(x), f"{_BITWISE[op.kind]}.{untyped(width_of(x))}", x, y)


@elementwise(*_DIVISIONS)
def division(ptx: Ptx, op: Op, *regs: Reg) -> Reg:
    filled, width, type = _extended(ptx, op, regs, _is_signed(op))
    if type == "u32" and ptx.known.get(regs[1], 0) > 1:
        divisor = ptx.known[regs[1]]
        quotient = _divide_by_constant(ptx, regs[0], divisor)
        if op.kind is ops.DIVI:
            return quotient
        return ptx.pure(32, "sub.s32", regs[0], ptx.pure(32, "mul.lo.s32", quotient, regs[1]))
    if width == 64 and op.result.tile.size == 1:
        return _divide_wide(ptx, _DIVISIONS[op.kind], type, *filled)
    return _narrowed(ptx, op, ptx.pure(width, f"{_DIVISIONS[op.kind]}.{type}", *filled))


def _divide_wide(ptx: Ptx, name: str, type: str, x: Reg, y: Reg) -> Reg:
    """Dividing 64 bits takes a long subroutine, and most such numbers fit in 32."""
    short = ptx.pure(32, f"{name}.u32", ptx.resize(x, 64, 32), ptx.resize(y, 64, 32))
    result = ptx.variable(ptx.resize(short, 32, 64))
    large = ptx.pure(1, "setp.gt.u64", ptx.pure(64, "or.b64", x, y), 2**32 - 1)
    with ptx.when(large):
        ptx.emit(f"{name}.{type}", result, x, y)
    return result


def _divide_by_constant(ptx: Ptx, x: Reg, divisor: int) -> Reg:
    """ptxas 13.0 divides in full even by a constant, so multiply by a 33-bit reciprocal."""
    shift = (divisor - 1).bit_length()
    high = ptx.pure(32, "mul.hi.u32", x, (1 << 32 + shift) // divisor - (1 << 32) + 1)
    half = ptx.pure(32, "shr.u32", ptx.pure(32, "sub.s32", x, high), 1)
    return ptx.pure(32, "shr.u32", ptx.add(half, high), shift - 1)


@elementwise(ops.MULHII)
def high_product(ptx: Ptx, op: Op, x: Reg, y: Reg) -> Reg:
    filled, width, type = _extended(ptx, op, (x, y), signed=False)
    if _bits(op) == width:
        return ptx.pure(width, f"mul.hi.{type}", *filled)
    whole = ptx.pure(width, f"mul.lo.{type}", *filled)
    return _narrowed(ptx, op, ptx.pure(width, f"shr.{type}", whole, _bits(op)))


@elementwise(ops.SHLI, ops.SHRI)
def shift(ptx: Ptx, op: Op, x: Reg, amount: Reg) -> Reg:
    """PTX takes a 32-bit amount, and shifts everything out if that is too large."""
    [filled], width, type = _extended(ptx, op, (x,), _is_signed(op))
    if _bits(op) == 64:
        amount = ptx.pure(64, "min.u64", amount, 64)
    opcode = f"shl.b{width}" if op.kind is ops.SHLI else f"shr.{type}"
    return _narrowed(ptx, op, ptx.pure(width, opcode, filled, ptx.resize(amount, _bits(op), 32)))


@elementwise(ops.CMPI)
def comparison(ptx: Ptx, op: Op, x: Reg, y: Reg) -> Reg:
    filled, _, type = _extended(ptx, op, (x, y), _is_signed(op))
    return ptx.pure(1, f"setp.{COMPARISONS[op['predicate']]}.{type}", *filled)


@elementwise(ops.EXTI)
def widen(ptx: Ptx, op: Op, x: Reg) -> Reg:
    return ptx.resize(x, _bits(op), register_width(op.result.tile.dtype), signed=_is_signed(op))


@elementwise(ops.TRUNCI)
def narrow(ptx: Ptx, op: Op, x: Reg) -> Reg:
    return _narrowed(ptx, op, x)


@elementwise(ops.OFFSET)
def offset(ptx: Ptx, op: Op, pointer: Reg, count: Reg) -> Reg:
    pointers, bits = op.result.tile.dtype, op["offsets"].tile.dtype.bits
    assert isinstance(pointers, PointerType)
    if bits == 64:
        return ptx.pure(64, "mad.lo.s64", count, pointers.pointee.nbytes, pointer)
    count = ptx.resize(count, bits, 32, signed=True)
    return ptx.pure(64, "mad.wide.s32", count, pointers.pointee.nbytes, pointer)
