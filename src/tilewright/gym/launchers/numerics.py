"""The Fourier transform, and the stencil."""

from __future__ import annotations

import tilewright as ct
from tilewright.gym.kernels import fft as transforms
from tilewright.gym.kernels import stencil as stencils
from tilewright.gym.launchers.arrays import Array, empty, machine_of
from tilewright.gym.launchers.tiles import count_tiles, covering

LONGEST_FFT = 2048
ROOTS_IN_A_TILE = 128
STENCIL_TILE = (4, 256)


def fft(x: Array, out: Array, inverse: bool = False, scale: float = 1.0) -> None:
    """Both are (rows, 2 n), for a power of two n up to LONGEST_FFT."""
    length = covering(x.shape[1] // 2, LONGEST_FFT)
    radix = 16 if machine_of(x).is_gpu else 4  # a GPU's threads exchange their data after each pass
    roots, grid = empty(x, (2, 2 * length)), (ct.cdiv(2 * length, ROOTS_IN_A_TILE),)
    ct.launch(None, grid, transforms.roots_of_unity, (roots, radix, ROOTS_IN_A_TILE))
    rows = LONGEST_FFT // length
    args = (x, out, roots, scale, inverse, radix, rows, length)
    ct.launch(None, (ct.cdiv(x.shape[0], rows),), transforms.fft, args)


def stencil(grid: Array, weights: Array, out: Array) -> None:
    blocks = count_tiles(1, out.shape[0], out.shape[1], STENCIL_TILE)
    args = (grid, weights, out, *map(int, weights.shape), *STENCIL_TILE)
    ct.launch(None, (blocks,), stencils.stencil, args)
