"""Ops that work element by element: the loop over a thread's registers, and the typeless ops."""

from collections.abc import Callable

from tilewright.backends.cuda import ops as tw
from tilewright.backends.cuda.emit.emitter import Emitter, computes
from tilewright.backends.cuda.emit.ptx import Fragment, Ptx, Reg
from tilewright.backends.cuda.layout import Layout
from tilewright.ir import Op, OpDef, ops

ForOneElement = Callable[..., Reg]  # takes the Ptx, the op, and a register for each operand


def each_element(em: Emitter, op: Op, layout: Layout, handler: ForOneElement) -> Fragment:
    tiles = [em.fetch(operand, layout) for operand in op.operands]
    return {e: handler(em.ptx, op, *[tile[e] for tile in tiles]) for e in layout.elements}


def elementwise(*kinds: OpDef) -> Callable[[ForOneElement], ForOneElement]:
    def register(handler: ForOneElement) -> ForOneElement:
        computes(*kinds)(lambda em, op, layout: each_element(em, op, layout, handler))
        return handler

    return register


@elementwise(ops.ASSUME, ops.BITCAST, ops.INT_TO_PTR, ops.PTR_TO_INT, ops.PTR_TO_PTR, tw.TAKE)
def same_bits(ptx: Ptx, op: Op, x: Reg) -> Reg:
    return x


@elementwise(ops.SELECT)
def select(ptx: Ptx, op: Op, condition: Reg, if_true: Reg, if_false: Reg) -> Reg:
    return ptx.select(condition, if_true, if_false)
