"""Floating-point arithmetic and conversions. `passes.expand` removes all that is not native."""

import math

from tilewright.backends.cuda.emit.elementwise import each_element, elementwise
from tilewright.backends.cuda.emit.emitter import Emitter, computes
from tilewright.backends.cuda.emit.integers import COMPARISONS
from tilewright.backends.cuda.emit.packing import join, joined, split
from tilewright.backends.cuda.emit.ptx import Fragment, Ptx, Reg, width_of
from tilewright.backends.cuda.layout import Layout, bits_of
from tilewright.backends.cuda.targets import Target
from tilewright.ir import Op, ops
from tilewright.ir.numbers import decode, encode
from tilewright.ir.types import BF16, F8E4M3FN, F8E5M2, F16, F32, F64, TF32
from tilewright.passes.expand.exponentials import TANH
from tilewright.passes.expand.series import economise

_ROUNDING = {
    "nearest_even": ".rn",
    "zero": ".rz",
    "negative_inf": ".rm",
    "positive_inf": ".rp",
    "approx": ".approx",
    "full": ".full",
}
_CONTRACTIBLE = {ops.ADDF: "add", ops.SUBF: "sub", ops.MULF: "mul"}
_ROUNDED = {ops.FMA: "fma", ops.DIVF: "div", ops.SQRT: "sqrt"}
_PLAIN = {
    ops.ABSF: "abs",
    ops.NEGF: "neg",
    ops.EXP2: "ex2.approx",  # within 2 ULP, as CUDA's exp2f and rsqrtf are
    ops.RSQRT: "rsqrt.approx",
}
_EIGHT_BIT = {F8E4M3FN: "e4m3", F8E5M2: "e5m2"}
_SHARED_DIVISOR = 4  # so many quotients pay for one reciprocal


def is_native(target: Target, op: Op) -> bool:
    """Whether this module handles an op from outside the core set."""
    dtype, rounding = op.result.tile.dtype, op.attrs.get("rounding", "nearest_even")
    if op.kind is ops.FTOF:
        source = op.operands[0].tile.dtype
        wider = (TF32, *_EIGHT_BIT) if target.narrow_cvt else ()
        narrow = (F16, BF16, *wider) if target.ampere else (F16,)
        narrowing = source is F32 and dtype in narrow and rounding == "nearest_even"
        halved = dtype is F16 and source in _EIGHT_BIT and target.narrow_cvt
        return narrowing or halved or (dtype is F32 and source in (F16, BF16, TF32, *wider))
    if op.kind in _CONTRACTIBLE or op.kind is ops.FMA:
        halves = (F16, BF16) if target.bf16_arithmetic else (F16,)
        plain = rounding == "nearest_even" and not op["flush_to_zero"]
        return dtype in (F32, F64) or (dtype in halves and plain)
    if op.kind in (ops.MAXF, ops.MINF):
        return dtype is F32 or (dtype in (F16, BF16) and target.ampere and not op["flush_to_zero"])
    if op.kind in _ROUNDED:
        return dtype in (F32, F64)
    return dtype is F32 and op.kind in (ops.EXP, ops.EXP2, ops.RSQRT, ops.TANH)


def _suffix(op: Op) -> str:
    return f"{'.ftz' * op.attrs.get('flush_to_zero', False)}.{op.operands[0].tile.dtype}"


def _f32(number: float) -> str:
    return f"0f{encode(F32, number):08X}"


def _each_or_in_pairs(em: Emitter, op: Op, layout: Layout, opcode: str) -> Fragment:
    """One instruction works on two 16-bit elements."""
    ptx, bits = em.ptx, op.result.tile.dtype.bits
    if bits > 16 or not layout.registers:
        return each_element(em, op, layout, lambda _, __, *regs: ptx.pure(bits, opcode, *regs))
    tiles, result = [em.fetch(operand, layout) for operand in op.operands], {}
    for low, high in zip(layout.elements[::2], layout.elements[1::2], strict=True):
        words = [join(ptx, tile[low], tile[high], 16) for tile in tiles]
        result[low], result[high] = split(ptx, ptx.pure(32, f"{opcode}x2", *words), 16)
    return result


@computes(*_CONTRACTIBLE)
def contractible(em: Emitter, op: Op, layout: Layout) -> Fragment:
    """With no rounding named, the assembler may fuse a product into the sum that uses it."""
    rounding = _ROUNDING[op["rounding"]].removesuffix(".rn")
    return _each_or_in_pairs(em, op, layout, f"{_CONTRACTIBLE[op.kind]}{rounding}{_suffix(op)}")


@computes(ops.FMA, ops.SQRT)
def rounded(em: Emitter, op: Op, layout: Layout) -> Fragment:
    opcode = f"{_ROUNDED[op.kind]}{_ROUNDING[op['rounding']]}{_suffix(op)}"
    return _each_or_in_pairs(em, op, layout, opcode)


@elementwise(*_PLAIN)
def plain(ptx: Ptx, op: Op, x: Reg) -> Reg:
    return ptx.pure(width_of(x), f"{_PLAIN[op.kind]}{_suffix(op)}", x)


@elementwise(ops.FLOOR, ops.CEIL)
def to_whole(ptx: Ptx, op: Op, x: Reg) -> Reg:
    direction = "rmi" if op.kind is ops.FLOOR else "rpi"
    return ptx.pure(width_of(x), f"cvt.{direction}{_suffix(op) * 2}", x)


@computes(ops.MAXF, ops.MINF)
def extremum(em: Emitter, op: Op, layout: Layout) -> Fragment:
    ptx, dtype = em.ptx, op.result.tile.number
    name = ("max" if op.kind is ops.MAXF else "min") + ".ftz" * op["flush_to_zero"]
    if not op["propagate_nan"] or (dtype is not F64 and em.plan.target.ampere):
        return _each_or_in_pairs(em, op, layout, f"{name}{'.NaN' * op['propagate_nan']}.{dtype}")
    nan = ptx.constant(dtype.bits, encode(dtype, math.nan))

    def propagating(ptx: Ptx, op: Op, x: Reg, y: Reg) -> Reg:
        number = ptx.pure(dtype.bits, f"{name}.{dtype}", x, y)
        return ptx.select(ptx.pure(1, f"setp.nan.{dtype}", x, y), nan, number)

    return each_element(em, op, layout, propagating)


@elementwise(ops.CMPF)
def comparison(ptx: Ptx, op: Op, x: Reg, y: Reg) -> Reg:
    test = COMPARISONS[op["predicate"]] + "u" * (op["ordering"] == "unordered")
    return ptx.pure(1, f"setp.{test}{_suffix(op)}", x, y)


@elementwise(ops.EXP)
def exponential(ptx: Ptx, op: Op, x: Reg) -> Reg:
    """2^n * ex2(x log2(e) - n), which adds no error to the instruction's own.

    A saturating multiply-add keeps n in -126..126, and beyond that ex2 takes the excess.
    """
    log2_e = 1 / math.log(2)
    if op["rounding"] == "approx":
        return ptx.pure(32, "ex2.approx.f32", ptx.pure(32, "mul.rn.f32", x, _f32(log2_e)))
    high = decode(F32, encode(F32, log2_e))
    whole = 1.5 * 2**23  # adding it leaves an integer in the low bits
    fraction = ptx.pure(32, "fma.rn.sat.f32", x, _f32(log2_e / 252), _f32(0.5))
    biased = ptx.pure(32, "fma.rn.f32", fraction, _f32(252), _f32(whole + 1))  # n + 127
    minus_n = ptx.pure(32, "sub.rn.f32", _f32(whole + 127), biased)
    rest = ptx.pure(32, "fma.rn.f32", x, _f32(high), minus_n)
    rest = ptx.pure(32, "fma.rn.f32", x, _f32(log2_e - high), rest)
    power = ptx.pure(32, "shl.b32", biased, 23)
    return ptx.pure(32, "mul.rn.f32", ptx.pure(32, "ex2.approx.ftz.f32", rest), power)


@elementwise(ops.TANH)
def hyperbolic_tangent(ptx: Ptx, op: Op, x: Reg) -> Reg:
    """The general expansion's formulas. From 1 on, they damp the errors of `ex2` and `rcp`."""
    if op["rounding"] == "approx":
        return ptx.pure(32, "tanh.approx.f32", x)
    size, square = ptx.pure(32, "abs.f32", x), ptx.pure(32, "mul.rn.f32", x, x)
    *rest, series = map(_f32, economise(TANH, TANH.f32_degree))
    for coefficient in reversed(rest):
        series = ptx.pure(32, "fma.rn.f32", series, square, coefficient)
    small = ptx.pure(32, "fma.rn.f32", ptx.pure(32, "mul.rn.f32", size, square), series, size)
    power = ptx.pure(
        32, "ex2.approx.ftz.f32", ptx.pure(32, "mul.rn.f32", size, _f32(2 / math.log(2)))
    )
    inverse = ptx.pure(32, "rcp.approx.ftz.f32", ptx.pure(32, "add.rn.f32", power, _f32(1)))
    large = ptx.pure(32, "fma.rn.f32", inverse, _f32(-2), _f32(1))
    result = ptx.select(ptx.pure(1, "setp.lt.f32", size, _f32(1)), small, large)
    return ptx.pure(32, "or.b32", result, ptx.pure(32, "and.b32", x, hex(1 << 31)))


@computes(ops.DIVF)
def quotient(em: Emitter, op: Op, layout: Layout) -> Fragment:
    exact = op["rounding"] == "nearest_even" and not op["flush_to_zero"]
    if exact and op.result.tile.dtype is F32:
        dividends, divisors = (em.fetch(operand, layout) for operand in op.operands)
        if len(divisors) >= _SHARED_DIVISOR * len(set(divisors.values())):
            return _divide_by_reciprocals(em.ptx, dividends, divisors)
    return rounded(em, op, layout)


def _divide_by_reciprocals(ptx: Ptx, dividends: Fragment, divisors: Fragment) -> Fragment:
    """Multiply by each divisor's reciprocal, and correct by the remainder.

    By Markstein's theorem that gives the correctly rounded quotient, unless something overflows
    or is subnormal. A thread that holds a value which risks that divides in full. So does one
    with a negative divisor, for which the correction would lose the sign of a zero.
    """
    smallest, largest = ptx.constant(32, -1), ptx.constant(32, 0)
    for x in dividends.values():
        doubled = ptx.pure(32, "mad.lo.s32", x, 2, -1)  # no sign, and zero wraps to the top
        smallest = ptx.pure(32, "min.u32", smallest, doubled)
        largest = ptx.pure(32, "max.f32", largest, ptx.pure(32, "abs.f32", x))
    tests = [
        ptx.pure(1, "setp.ge.u32", smallest, 2 * encode(F32, 2.0**-90)),
        ptx.pure(1, "setp.le.f32", largest, _f32(2.0**90)),
    ]
    for y in dict.fromkeys(divisors.values()):
        tests.append(ptx.pure(1, "setp.ge.f32", y, _f32(2.0**-30)))
        tests.append(ptx.pure(1, "setp.le.f32", y, _f32(2.0**30)))
    safe, results = ptx.both(*tests), {element: ptx.register(32) for element in dividends}
    slow, done = ptx.label("divide"), ptx.label("divided")
    ptx.emit("bra", slow, guard=f"!{safe}")
    with ptx.scope():
        for element, result in results.items():
            x, y = dividends[element], divisors[element]
            inverse = ptx.pure(32, "rcp.rn.f32", y)
            guess = ptx.pure(32, "mul.rn.f32", x, inverse)
            excess = ptx.pure(32, "fma.rn.f32", guess, y, ptx.pure(32, "neg.f32", x))
            ptx.emit("fma.rn.f32", result, excess, ptx.pure(32, "neg.f32", inverse), guess)
    ptx.emit("bra", done)
    ptx.place(slow)
    for element, result in results.items():
        ptx.emit("div.rn.f32", result, dividends[element], divisors[element])
    ptx.place(done)
    return results


@elementwise(ops.ITOF, ops.FTOI)
def between_integers_and_floats(ptx: Ptx, op: Op, x: Reg) -> Reg:
    source, result = op.operands[0].tile.dtype, op.result.tile.dtype
    sign = op["signedness"][0]
    if op.kind is ops.ITOF:
        return ptx.pure(result.bits, f"cvt.rn.{result}.{sign}{source.bits}", x)
    return ptx.pure(result.bits, f"cvt.rzi.{sign}{result.bits}.{source}", x)


@computes(ops.FTOF)
def between_floats(em: Emitter, op: Op, layout: Layout) -> Fragment:
    """Narrow results are made in pairs, which is how stores and tensor cores take them."""
    ptx, dtype = em.ptx, op.result.tile.number
    if op["source"].tile.dtype in _EIGHT_BIT:
        return _widen_bytes(em, op, layout)
    if dtype.bits > 16 or not em.plan.target.ampere:
        return each_element(em, op, layout, _to_one_float)
    tile, result = em.fetch(op.operands[0], layout), {}
    neighbour = layout.registers & -layout.registers
    if dtype in _EIGHT_BIT:
        opcode = f"cvt.rn.satfinite.{_EIGHT_BIT[dtype]}x2.f32"
    else:
        opcode = f"cvt.rn.{dtype}x2.f32"
    for low in layout.elements[::2]:
        pair = ptx.pure(2 * dtype.bits, opcode, tile[low | neighbour], tile[low])
        result[low], result[low | neighbour] = split(ptx, pair, dtype.bits)
    return result


def _widen_bytes(em: Emitter, op: Op, layout: Layout) -> Fragment:
    """One instruction takes two, if they lie side by side."""
    ptx, tile, halves = em.ptx, em.fetch(op["source"], layout), {}
    opcode = f"cvt.rn.f16x2.{_EIGHT_BIT[op['source'].tile.number]}x2"
    pairing = (bit for bit in bits_of(layout.registers) if joined(ptx, tile[0], tile[bit], 8))
    bit = next(pairing, 0)
    for low in (element for element in layout.elements if not element & bit):
        pair = join(ptx, tile[low], tile[low | bit], 8) if bit else tile[low]
        halves[low | bit], halves[low] = split(ptx, ptx.pure(32, opcode, pair), 16)[::-1]
    if op.result.tile.dtype is F16:
        return halves
    return {element: ptx.pure(32, "cvt.f32.f16", half) for element, half in halves.items()}


def _to_one_float(ptx: Ptx, op: Op, x: Reg) -> Reg:
    source, result = op.operands[0].tile.number, op.result.tile.number
    if source is TF32:
        return x
    if source is BF16:
        return _widen_bfloat16(ptx, x)
    rounding = ".rn" if result.mantissa_bits < source.mantissa_bits else ""
    return ptx.pure(result.bits, f"cvt{rounding}.{result}.{source}", x)


def _widen_bfloat16(ptx: Ptx, x: Reg) -> Reg:
    return ptx.pure(32, "shl.b32", ptx.resize(x, 16, 32), 16)


def add_bfloat16(ptx: Ptx, target: Target, x: Reg, y: Reg) -> Reg:
    """Turing rounds a float32 sum by hand. That has so many bits that rounding twice is exact."""
    if target.ampere:
        return ptx.pure(16, "fma.rn.bf16", x, ptx.constant(16, encode(BF16, 1)), y)
    total = ptx.pure(32, "add.rn.f32", _widen_bfloat16(ptx, x), _widen_bfloat16(ptx, y))
    odd = ptx.pure(32, "and.b32", ptx.pure(32, "shr.u32", total, 16), 1)
    nearest = ptx.resize(ptx.pure(32, "shr.u32", ptx.add(ptx.add(total, 0x7FFF), odd), 16), 32, 16)
    nan = ptx.constant(16, encode(BF16, math.nan))
    return ptx.select(ptx.pure(1, "setp.nan.f32", total, total), nan, nearest)
