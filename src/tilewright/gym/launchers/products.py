"""Matrix products. Operands and results have three axes, the first of which is the batch."""

from __future__ import annotations

from typing import NamedTuple

import tilewright as ct
from tilewright.gym.kernels import products as kernels
from tilewright.gym.launchers.arrays import Array, Machine, empty, machine_of, optional
from tilewright.gym.launchers.tiles import count_tiles

Tiles = tuple[int, int, int]  # rows, columns and depth

# From the largest down, by the bytes of an element. Hopper's larger tiles need its `wgmma`.
ON_A_GPU: dict[int, list[Tiles]] = {
    1: [(128, 128, 128), (64, 128, 128), (64, 64, 128)],
    2: [(128, 128, 64), (64, 128, 64), (64, 64, 64)],
    4: [(128, 64, 16), (64, 64, 16), (32, 32, 32)],
    8: [(64, 64, 16), (32, 32, 32)],
}
ON_HOPPER = ON_A_GPU | {2: [(128, 256, 64), *ON_A_GPU[2]]}
ON_A_CPU: list[Tiles] = [(256, 256, 128), (128, 256, 128), (64, 128, 128), (16, 128, 128)]
POINTWISE = (16, 128)
UNPACKING, NVFP4_BLOCK, MOST_REPEATS = (8, 512), 16, 2
LEAST_STEPS = 8  # of a split, or else joining the parts costs more than splitting saves


class Epilogue(NamedTuple):
    """The result is activation(product * scales + bias) + residual."""

    scales: tuple[Array, ...] = ()  # float32: one for each row, and one for each column
    bias: Array | None = None
    linear: Array | None = None  # gets what the activation does, for the backward pass
    residual: Array | None = None
    activation: str | None = None

    def arguments(self) -> tuple[object, ...]:
        arrays = optional(self.bias), optional(self.linear), optional(self.residual)
        return (self.scales, *arrays, self.activation or "")


PLAIN = Epilogue()


def product_tiles(machine: Machine, itemsize: int, batch: int, rows: int, cols: int) -> Tiles:
    """The largest tiles that are not mostly padding, and of which there are enough to go round."""
    if machine.is_gpu:
        choices = (ON_HOPPER if machine.capability[0] == 9 else ON_A_GPU)[itemsize]
        enough = 3 * machine.processors // 4
    else:
        choices, enough = ON_A_CPU, 4 * machine.processors
    for tiles in choices[:-1]:
        fits = 2 * rows > tiles[0] and 2 * cols > tiles[1]
        if fits and count_tiles(batch, rows, cols, tiles) >= enough:
            return tiles
    return choices[-1]


def matmul(
    a: Array, b: Array, c: Array, epilogue: Epilogue = PLAIN, splits: int | None = None
) -> None:
    """With no `splits`, K is split if most processors would otherwise be idle."""
    machine, (batch, rows, cols) = machine_of(c), c.shape
    tiles = product_tiles(machine, a.dtype.itemsize, batch, rows, cols)
    blocks, steps = count_tiles(batch, rows, cols, tiles), ct.cdiv(a.shape[2], tiles[2])
    if splits is None and 0 < 2 * blocks <= machine.processors:
        splits = min(machine.processors // blocks, steps // LEAST_STEPS)
    if splits is None or splits < 2 or steps < 2:
        ct.launch(None, (blocks,), kernels.matmul, (a, b, c, *epilogue.arguments(), *tiles))
        return
    share = ct.cdiv(steps, splits)
    splits = ct.cdiv(steps, share)
    parts = empty(c, (splits, *c.shape), "float64" if a.dtype.itemsize == 8 else "float32")
    ct.launch(None, (blocks, splits), kernels.matmul_split, (a, b, parts, share, *tiles))
    grid = (count_tiles(batch, rows, cols, POINTWISE),)
    ct.launch(None, grid, kernels.matmul_join, (parts, c, *epilogue.arguments(), *POINTWISE))


def activation_backward(grad_c: Array, linear: Array, grad_linear: Array, activation: str) -> None:
    batch, rows, cols = linear.shape
    args = (grad_c, linear, grad_linear, activation, *POINTWISE)
    ct.launch(None, (count_tiles(batch, rows, cols, POINTWISE),), kernels.activation_backward, args)


def fp4_matmul(a: Array, b: Array, scales: tuple[Array, Array], c: Array, block: int) -> None:
    """These have no batch, and `b` is (N, K / 2) as `a` is (M, K / 2)."""
    tiles = (128, 128, 64) if machine_of(c).is_gpu else (128, 128, 128)
    # Where many tiles would unpack the same elements, do that once. Only NVFP4's all fit bfloat16.
    if block == NVFP4_BLOCK and min(c.shape) > MOST_REPEATS * tiles[0]:
        left, right = _fp4_unpacked(a, scales[0], block), _fp4_unpacked(b, scales[1], block)
        matmul(left, right.mT, c[None])
        return
    grid = (count_tiles(1, c.shape[0], c.shape[1], tiles),)
    ct.launch(None, grid, kernels.fp4_matmul, (a, b, *scales, c, block, *tiles))


def _fp4_unpacked(packed: Array, scales: Array, block: int) -> Array:
    out = empty(packed, (1, packed.shape[0], 2 * packed.shape[1]), "bfloat16")
    grid = (count_tiles(1, out.shape[1], out.shape[2], UNPACKING),)
    ct.launch(None, grid, kernels.fp4_unpack, (packed, scales, out, block, *UNPACKING))
    return out
