"""SwiGLU, GELU and dropout, on matrices of one shape."""

from __future__ import annotations

import tilewright as ct
from tilewright.gym.kernels import activations as kernels
from tilewright.gym.launchers.arrays import Array
from tilewright.gym.launchers.tiles import pointwise_tiles


def swiglu(gate: Array, up: Array, out: Array) -> None:
    _launch(kernels.swiglu, gate, up, out)


def swiglu_backward(
    grad_out: Array, gate: Array, up: Array, grad_gate: Array, grad_up: Array
) -> None:
    _launch(kernels.swiglu_backward, grad_out, gate, up, grad_gate, grad_up)


def gelu(x: Array, out: Array, *, by_tanh: bool) -> None:
    _launch(kernels.gelu, x, out, by_tanh)


def gelu_backward(grad_out: Array, x: Array, grad_x: Array, *, by_tanh: bool) -> None:
    _launch(kernels.gelu_backward, grad_out, x, grad_x, by_tanh)


def dropout(x: Array, out: Array, *, seed: Array, p: float) -> None:
    """`seed` is an array of one int64, so that a CUDA graph can give each replay another."""
    _launch(kernels.dropout, x, out, seed, round(p * 2**16), 1 / (1 - p) if p < 1 else 0.0)


def _launch(kernel: ct.kernel, first: Array, *others: object) -> None:
    blocks, *tile = pointwise_tiles(*first.shape)
    ct.launch(None, (blocks,), kernel, (first, *others, *tile))
