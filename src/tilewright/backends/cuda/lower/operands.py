"""Puts the operands of each product where tensor cores can read them.

Rings leave most of them so already. A left operand that is made from an accumulator, or from a
ring's tile, stays in registers. The rest get a `tw.stage`, outside any loop in which they do not
change.
"""

from __future__ import annotations

from tilewright.backends.cuda import ops as tw
from tilewright.backends.cuda import wgmma
from tilewright.backends.cuda.plan.access import Accesses
from tilewright.backends.cuda.plan.reindexing import root_element, root_of
from tilewright.backends.cuda.swizzle import Panels
from tilewright.ir import Block, Entry, Op, Trait, Value, ops
from tilewright.ir.structure import LOOPS, flows


def place_operands(entry: Entry, accesses: Accesses) -> None:
    placer = _Placer(accesses)
    placer.visit(entry.body, set())
    for op in entry.body.walk():
        if op.kind is tw.MMA:
            op["by_rows"] = placer.chained


class _Placer:
    def __init__(self, accesses: Accesses) -> None:
        self.accesses = accesses
        self.homes: dict[Value, list[Op]] = {}  # the ops so far of the block that defines a value
        self.chained = False  # whether any left operand stays in registers
        self.staged: dict[tuple[Value, int], Value] = {}

    def visit(self, block: Block, fresh: set[Value]) -> None:
        """`fresh` holds what this trip of the innermost loop has made from products and rings.

        What was made before the loop must not count: ptxas 13.0 miscompiles a left operand that
        stays in registers from trip to trip.
        """
        pending, block.ops = block.ops, []
        self.homes.update(dict.fromkeys(block.params, block.ops))
        for op in pending:
            for region in op.regions:
                self.visit(region, set() if op.kind in LOOPS else fresh)
            if op.kind in tw.TENSOR_PRODUCTS:
                if op["lhs"] in fresh:
                    self.chained = True
                else:
                    op["lhs"] = self._in_shared(op, op["lhs"], -1)
                op["rhs"] = self._in_shared(op, op["rhs"], -2)
                fresh.add(op.result)
            elif op.kind is tw.TAKE:
                fresh.add(op.result)
            elif op.kind.has(Trait.ELEMENTWISE):
                if any(operand in fresh or self._in_ring(operand) for operand in op.operands):
                    fresh.add(op.result)
            elif op.kind is ops.IF:
                fresh.update([result for source, result in flows(op) if source in fresh])
            block.ops.append(op)
            self.homes.update(dict.fromkeys(op.results, block.ops))

    def _in_ring(self, value: Value) -> bool:
        load = root_of(value).producer
        return load is not None and load in self.accesses and self.accesses[load].panels is not None

    def _in_shared(self, op: Op, operand: Value, depth_axis: int) -> Value:
        choices = wgmma.readable_panels(operand.tile, depth_axis)
        if op.kind is tw.MMA and (self._in_ring(operand) or not choices):
            return operand  # threads can read any layout
        chosen, load = choices[0], root_of(operand).producer
        if load and load in self.accesses and load.result.tile.rank > 1:
            access, to_loaded = self.accesses[load], root_element(operand)
            as_loaded = to_loaded.then(Panels(access.tile, access.axis).offsets)
            for panels in choices:
                if panels.offsets == as_loaded:
                    if access.panels:
                        return operand
                    chosen = panels  # so that threads write the vectors that they loaded
        if (operand, chosen.axis) not in self.staged:
            stage = Op(tw.STAGE, [operand], {"axis": chosen.axis}, location=op.location)
            self.homes[operand].append(stage)
            self.staged[operand, chosen.axis] = stage.result
        return self.staged[operand, chosen.axis]
