"""Matrix products of one warp: D (M x 8) = A (M x K) times B (8 x K) transposed, plus C.

With g = lane / 4 and t = lane % 4, a register of A or B holds piece t of four that lie side by side
in row g. Registers go down in steps of 8 rows first, and then along K. For M = 16:

    A    a0  a2        B    b0  b1        C and D    c0 c1 in columns 2t and 2t + 1
         a1  a3                                      c2 c3

A pair of f16 sums shares one register. PTX manual, "Matrix Fragments for mma.m16n8k8" and others.
"""

import re

import numpy as np

from tests.emulator.errors import Hazard, Unsupported
from tests.emulator.formats import FORMATS
from tests.emulator.operands import expect, vector
from tests.emulator.registers import all_ones_where
from tests.emulator.wgmma import ITEMSIZES, integer_sum, values_of

FAMILIES = {  # input types that go together -> types of the sum, and shapes
    ("f16",): (("f32", "f16"), ("m16n8k8", "m16n8k16")),
    ("bf16",): (("f32",), ("m16n8k8", "m16n8k16")),
    ("tf32",): (("f32",), ("m16n8k4", "m16n8k8")),
    ("s8", "u8"): (("s32",), ("m8n8k16", "m16n8k16", "m16n8k32")),
    ("f64",): (("f64",), ("m8n8k4", "m16n8k4")),
}
INPUTS = [name for family in FAMILIES for name in family]
SUMS = ("f16", "f32", "f64", "s32")


def input_rows(fragments, rows):
    """[register, thread] to [warp, row, byte]."""
    pieces = fragments.reshape(-1, rows // 8, fragments.shape[1] // 32, 8, 4)
    ordered = np.ascontiguousarray(pieces.transpose(2, 1, 3, 0, 4))
    return ordered.view(np.uint8).reshape(len(ordered), rows, -1)


def sums_from_registers(fragments, rows, name):
    """[register, thread] to [warp, row, column]."""
    if name == "f16":
        return input_rows(fragments, rows).view(np.uint16)
    return fragments.reshape(rows // 8, 2, -1, 8, 4).transpose(2, 0, 3, 4, 1).reshape(-1, rows, 8)


def sums_to_registers(sums, name):
    warps, rows, _ = sums.shape
    if name == "f16":
        sums = np.ascontiguousarray(sums).view(np.uint32)
    return sums.reshape(warps, rows // 8, 8, 4, -1).transpose(1, 4, 0, 2, 3).reshape(-1, 32 * warps)


class Multiply:
    """A decoded mma.sync."""

    def __init__(self, instruction, modifiers, operands):
        k = self.take_types(modifiers)
        bits = 64 if self.d_type == "f64" else 32
        across = 1 if self.d_type == "f64" else k * ITEMSIZES[self.a_type] // 16
        sums = self.m // (8 if self.d_type == "f16" else 4)
        d, a, b, c = expect(instruction.operands, 4)
        self.d = [operands.target(x, bits) for x in vector(d, sums)]
        self.a, self.b, self.c = (
            [operands.source(x, bits) for x in vector(names, count)]
            for names, count in ((a, across * self.m // 8), (b, across), (c, sums))
        )
        self.sources = self.a + self.b + self.c

    def take_types(self, modifiers):
        """Returns K."""
        modifiers.need("sync"), modifiers.need("aligned")
        if (modifiers.need("row", "col"), modifiers.need("row", "col")) != ("row", "col"):
            raise Unsupported("mma needs the layouts .row.col")
        self.d_type = modifiers.need(*SUMS)
        self.a_type, self.b_type = modifiers.need(*INPUTS), modifiers.need(*INPUTS)
        self.saturates = self.d_type == "s32" and modifiers.take("satfinite")
        family = next(x for x in FAMILIES if self.a_type in x)
        sums, shapes = FAMILIES[family]
        if self.b_type not in family or self.d_type not in sums or not modifiers.take(self.d_type):
            raise Unsupported("mma has no such combination of types")
        self.m, _, k = map(int, re.findall(r"\d+", modifiers.need(*shapes)))
        return k

    def __call__(self, block, lanes):
        if lanes.bits != lanes.warp_bits:
            raise Hazard("divergent mma: it needs every lane of the warp")
        block.clocks.converge(lanes)
        registers, undefined = block.registers, None
        result = self.accumulate(*self.matrices(registers.values.__getitem__))
        if origin := registers.origin(self.sources, lanes):
            a, b, c = self.matrices(registers.undefined_bits)
            bad = a.any(axis=2)[:, :, None] | b.any(axis=2)[:, None, :] | (c != 0)
            undefined = sums_to_registers(all_ones_where(bad, result.dtype), self.d_type)
        for index, value in zip(self.d, sums_to_registers(result, self.d_type), strict=True):
            registers.write(index, lanes, value)
        if origin:
            for index, bits in zip(self.d, undefined, strict=True):
                registers.spoil(index, lanes, bits, origin)

    def matrices(self, read):
        """A, B and C of every warp, from `read(register)`."""
        a, b, c = (np.array([*map(read, indices)]) for indices in (self.a, self.b, self.c))
        return input_rows(a, self.m), input_rows(b, 8), sums_from_registers(c, self.m, self.d_type)

    def accumulate(self, a, b, c):
        products = values_of(a, self.a_type) @ values_of(b, self.b_type).swapaxes(1, 2)
        if self.d_type == "s32":
            return integer_sum(products, c, self.saturates)
        form = FORMATS[self.d_type]
        return form.encode(products + form.decode(c))


DECODERS = {"mma": Multiply}
