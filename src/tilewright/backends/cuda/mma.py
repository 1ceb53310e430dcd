"""The shapes and layouts of `mma.sync` (PTX manual, "Warp-level matrix multiply-accumulate").

One warp adds an M x K tile times a K x 8 tile to an M x 8 accumulator, all in registers. Lane
4g + t holds, of the accumulator, columns 2t and 2t + 1 of row g. Of the left operand's row g, and
of the right operand's column g, it holds word t along K. Where M is 16, rows 8 to 15 repeat that,
and so do words 4 to 7 where K has eight.

A tile of fewer than M rows is padded with copies of them.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

from tilewright.backends.cuda.layout import (
    Layout,
    Linear,
    axis_bits,
    bits_of,
    log2,
    operand_element,
)
from tilewright.backends.cuda.targets import WARP, Target
from tilewright.ir.types import BF16, F16, F64, I8, TF32, ScalarType, Shape, TileType

COLUMNS = 8


@dataclass(frozen=True)
class Instruction:
    type: str
    rows: int
    depth: int
    per_word: int  # elements of an operand


_AMPERE = {
    F16: Instruction("f16", 16, 16, 2),
    BF16: Instruction("bf16", 16, 16, 2),
    TF32: Instruction("tf32", 16, 8, 1),
    I8: Instruction("s8", 16, 32, 4),
    F64: Instruction("f64", 8, 4, 1),
}
_HOPPER = _AMPERE | {F64: Instruction("f64", 16, 4, 1)}
_TURING = {F16: Instruction("f16", 16, 8, 2), I8: Instruction("s8", 8, 16, 4)}


def instructions(target: Target) -> dict[ScalarType, Instruction]:
    return _HOPPER if target.tall_f64_mma else _AMPERE if target.ampere else _TURING


def misfit(target: Target, lhs: TileType, acc: TileType) -> str | None:
    """Why `mma.sync` cannot do this product, if it cannot."""
    instruction = instructions(target).get(lhs.number)
    if instruction is None:
        return f"they do not multiply {lhs.dtype} on {target.arch}"
    if acc.shape[-1] < COLUMNS or lhs.shape[-1] < instruction.depth:
        return f"they need N and K of at least {COLUMNS} and {instruction.depth}"
    return None


def row_bits(shape: Shape) -> list[int]:
    """Of the first 16 rows, with 0 for a bit that the tile lacks."""
    return [*axis_bits(shape, len(shape) - 2), 0, 0, 0, 0][:4]


def accumulator_layout(shape: Shape, threads: int, *, by_rows: bool) -> Layout:
    """Warps split the batch, and then whichever of rows and columns they hold more of."""
    size, rank = math.prod(shape), len(shape)
    rows, columns = axis_bits(shape, rank - 2)[4:], axis_bits(shape, rank - 1)[3:]
    warps = bits_of(size - shape[-2] * shape[-1])
    while (rows or columns) and len(warps) < log2(threads // WARP):
        warps.append(
            (rows if rows and (by_rows or len(rows) >= len(columns) - 1) else columns).pop()
        )
    return Layout.over(size, [2, 4, *row_bits(shape)[:3], *warps], threads)


def operand_layout(
    instruction: Instruction, acc: Layout, acc_shape: Shape, shape: Shape, depth_axis: int
) -> tuple[Layout, list[int]]:
    """An operand's layout, and the bits that order one instruction's elements in a thread."""
    along = axis_bits(shape, len(shape) + depth_axis)[: log2(instruction.depth)]
    packed = log2(instruction.per_word)
    if depth_axis == -1:
        across, below = row_bits(shape)[:3], row_bits(shape)[3 : log2(instruction.rows)]
    else:
        across, below = [1, 2, 4], []
    warps = Linear(acc.warps).then(operand_element(acc_shape, shape, depth_axis)).images
    layout = Layout(math.prod(shape), Linear((*along[packed : packed + 2], *across, *warps)))
    return layout, [*along[:packed], *below, *along[packed + 2 :]]
