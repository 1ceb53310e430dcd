"""SwiGLU, GELU and dropout."""

from __future__ import annotations

import torch
from torch import Tensor

from tilewright.gym.functions.checks import check_choice, check_number, check_tensor
from tilewright.gym.functions.tensors import as_rows, new_like
from tilewright.gym.launchers import activations as launchers
from tilewright.integrations.torch import custom_op


def swiglu(gate: Tensor, up: Tensor) -> Tensor:
    """`silu(gate) * up`, for tensors of one shape and type. They may be halves of one tensor."""
    check_tensor("swiglu", "gate", gate)
    check_tensor("swiglu", "up", up, (gate.dtype,), shape=gate.shape, beside=gate)
    out: Tensor = _swiglu(gate, up)
    return out


def gelu(x: Tensor, approximate: str = "none") -> Tensor:
    """As `torch.nn.functional.gelu`: `approximate` is "none" or "tanh"."""
    check_tensor("gelu", "x", x)
    check_choice("gelu", "approximate", approximate, ("none", "tanh"))
    out: Tensor = _gelu(x, approximate == "tanh")
    return out


def dropout(x: Tensor, p: float = 0.5, training: bool = True) -> Tensor:
    """Zeroes each element with probability `p`, and divides the others by `1 - p`.

    It draws one seed from PyTorch's generator for the device, and keeps only that for the gradient.
    """
    check_tensor("dropout", "x", x)
    check_number("dropout", "p", p)
    if not 0 <= p <= 1:
        raise ValueError(f"dropout: p must be from 0 to 1, but is {p}")
    if not training or p == 0:
        return x
    out: Tensor = _dropout(x, torch.randint(2**62, (1,), device=x.device), float(p))
    return out


@custom_op("tilewright::swiglu")
def _swiglu(gate: Tensor, up: Tensor) -> Tensor:
    out = new_like(gate)
    launchers.swiglu(*_matrices(gate, up, out))
    return out


@_swiglu.backward("gate", "up")
def _swiglu_backward(grad_out: Tensor, gate: Tensor, up: Tensor) -> tuple[Tensor, Tensor]:
    grads = new_like(gate), new_like(up)
    launchers.swiglu_backward(*_matrices(grad_out, gate, up, *grads))
    return grads


@custom_op("tilewright::gelu")
def _gelu(x: Tensor, by_tanh: bool) -> Tensor:
    out = new_like(x)
    launchers.gelu(*_matrices(x, out), by_tanh=by_tanh)
    return out


@_gelu.backward("x")
def _gelu_backward(grad_out: Tensor, x: Tensor, by_tanh: bool) -> Tensor:
    grad_x = new_like(x)
    launchers.gelu_backward(*_matrices(grad_out, x, grad_x), by_tanh=by_tanh)
    return grad_x


@custom_op("tilewright::dropout")
def _dropout(x: Tensor, seed: Tensor, p: float) -> Tensor:
    out = x.new_empty(x.shape)  # and `x` is made dense, so that its gradient is cut up as it was
    launchers.dropout(*_matrices(x.contiguous(), out), seed=seed, p=p)
    return out


@_dropout.backward("x")
def _dropout_backward(grad_out: Tensor, seed: Tensor, p: float) -> Tensor:
    grad_x: Tensor = _dropout(grad_out, seed, p)
    return grad_x


def _matrices(*tensors: Tensor) -> list[Tensor]:
    """Tensors with no gaps are taken as one long row, so that only its last tile is ragged."""
    count = tensors[0].numel()
    if all(each.is_contiguous() for each in tensors) and count < 2**31:
        return [each.view(1, count) for each in tensors]
    return [as_rows(each) for each in tensors]
