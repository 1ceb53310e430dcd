"""The Fourier transform, and a stencil."""

from __future__ import annotations

import itertools
import math

import torch
import torch.nn.functional as F
from torch import Tensor

from tilewright.gym.functions.checks import check_tensor
from tilewright.gym.functions.tensors import as_rows, new_like
from tilewright.gym.launchers import numerics as launchers
from tilewright.gym.launchers.numerics import LONGEST_FFT
from tilewright.gym.launchers.tiles import covering
from tilewright.integrations.torch import custom_op

COMPLEX_OF = {
    torch.complex64: torch.complex64,
    torch.complex128: torch.complex128,
    torch.float32: torch.complex64,
    torch.float64: torch.complex128,
}
MOST_WEIGHTS = 128  # each is a load in the kernel's text


def fft(x: Tensor, dim: int = -1) -> Tensor:
    """The discrete Fourier transform along `dim`, as `torch.fft.fft`, for any length."""
    return _along("fft", x, dim, inverse=False)


def ifft(x: Tensor, dim: int = -1) -> Tensor:
    """The inverse of `fft`, as `torch.fft.ifft`."""
    return _along("ifft", x, dim, inverse=True)


def _along(function: str, x: Tensor, dim: int, inverse: bool) -> Tensor:
    check_tensor(function, "x", x, tuple(COMPLEX_OF), min_rank=1)
    x = x.to(COMPLEX_OF[x.dtype]).movedim(dim, -1)
    if x.shape[-1] == 0:
        raise ValueError(f"{function}: x has no elements along axis {dim}")
    return _transform(x, inverse).movedim(-1, dim)


def _transform(x: Tensor, inverse: bool) -> Tensor:
    """Along the last axis. Lengths that the kernel lacks are made of its own."""
    length = x.shape[-1]
    if length != covering(length, 2**40):
        return _by_convolution(x, inverse)
    if length > LONGEST_FFT:
        return _by_factors(x, inverse)
    scale = 1 / covering(length, LONGEST_FFT) if inverse else 1.0  # a constant, even when traced
    pairs = _fft(torch.view_as_real(as_rows(x).resolve_conj()), inverse, scale)
    return torch.view_as_complex(pairs).view(x.shape)


def _by_factors(x: Tensor, inverse: bool) -> Tensor:
    """Cooley and Tukey: a row is read as a matrix, whose columns and then rows are transformed."""
    length = x.shape[-1]
    height = min(covering(math.isqrt(length), length), LONGEST_FFT)
    down, across = (torch.arange(n, device=x.device) for n in (height, length // height))
    columns = _transform(x.unflatten(-1, (height, length // height)).mT.contiguous(), inverse)
    turned = columns * _roots(across[:, None] * down, length, inverse, x.dtype)
    return _transform(turned.mT.contiguous(), inverse).mT.flatten(-2)


def _by_convolution(x: Tensor, inverse: bool) -> Tensor:
    """Bluestein: since 2 j k = j^2 + k^2 - (k - j)^2, the sum is a convolution with a chirp."""
    length = x.shape[-1]
    padded = covering(2 * length - 1, 2**40)
    at = torch.arange(padded, device=x.device)
    chirp = _roots(torch.minimum(at, padded - at) ** 2, 2 * length, inverse, x.dtype)
    signal = _transform(F.pad(x * chirp[:length], (0, padded - length)), False)
    response = _transform(chirp.conj(), False) / (length if inverse else 1)
    return _transform(signal * response, True)[..., :length] * chirp[:length]


def _roots(powers: Tensor, order: int, inverse: bool, dtype: torch.dtype) -> Tensor:
    """Powers of a root of unity. Whole turns are dropped first, while that is still exact."""
    angles = (powers % order).double() * ((2 if inverse else -2) * math.pi / order)
    return torch.complex(angles.cos(), angles.sin()).to(dtype)


@custom_op("tilewright::fft")
def _fft(x: Tensor, inverse: bool, scale: float) -> Tensor:
    out = x.new_empty(x.shape)
    launchers.fft(x.flatten(1), out.flatten(1), inverse, scale)
    return out


@_fft.backward("x")
def _fft_backward(grad_out: Tensor, inverse: bool, scale: float) -> Tensor:
    grad_x: Tensor = _fft(grad_out.resolve_neg(), not inverse, scale)
    return grad_x


def stencil(grid: Tensor, weights: Tensor) -> Tensor:
    """The weighted sum of each cell's neighbours, as `conv2d` with one channel and no padding.

    Args:
        grid: (H, W), of float64 or float32.
        weights: (h, w). The result is (H - h + 1, W - w + 1).
    """
    check_tensor("stencil", "grid", grid, (torch.float64, torch.float32), rank=2)
    check_tensor("stencil", "weights", weights, (grid.dtype,), rank=2, beside=grid)
    if not 0 < weights.numel() <= MOST_WEIGHTS:
        raise ValueError(f"stencil: it takes 1 to {MOST_WEIGHTS} weights, not {weights.numel()}")
    if weights.shape[0] > grid.shape[0] or weights.shape[1] > grid.shape[1]:
        raise ValueError(
            f"stencil: weights of {tuple(weights.shape)} do not fit a grid of {tuple(grid.shape)}"
        )
    out: Tensor = _stencil(grid, weights)
    return out


@custom_op("tilewright::stencil")
def _stencil(grid: Tensor, weights: Tensor) -> Tensor:
    out = grid.new_empty([n - k + 1 for n, k in zip(grid.shape, weights.shape, strict=True)])
    launchers.stencil(grid, weights, out)
    return out


@_stencil.backward("grid", "weights")
def _stencil_backward(
    grad_out: Tensor, grid: Tensor, weights: Tensor, needs_grid: bool, needs_weights: bool
) -> tuple[Tensor | None, Tensor | None]:
    (height, width), (down, across) = grad_out.shape, weights.shape
    grad_grid = grad_weights = None
    if needs_grid:
        border = (across - 1, across - 1, down - 1, down - 1)
        grad_grid = _stencil(F.pad(grad_out, border), weights.flip(0, 1))
    if needs_weights:
        grad_weights = new_like(weights)
        for y, x in itertools.product(range(down), range(across)):
            grad_weights[y, x] = (grid[y : y + height, x : x + width] * grad_out).sum()
    return grad_grid, grad_weights
