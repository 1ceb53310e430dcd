"""Matrix products, with whatever follows them fused in.

Operands are (batch, M, K) and (batch, K, N), with any strides, and a batch of one serves all. An
array that may be absent comes in a tuple, which is empty if it is.
"""

import tilewright as ct
from tilewright.gym.kernels.activations import gelu_factor, sigmoid
from tilewright.gym.kernels.common import ZERO, Int, load_float, store_as

Name = ct.Constant[str]
BAND = 8  # rows of tiles


def banded(block, rows, cols):
    """Visit output tiles a band of rows at a time, so that neighbours share operands in cache."""
    first = block // (BAND * cols) * BAND
    height = min(rows - first, BAND)
    within = block % (BAND * cols)
    return first + within % height, within // height


def place_in(c, TM, TN):
    """This block's matrix in the batch, and its tile in that matrix."""
    rows, cols = ct.cdiv(c.shape[-2], TM), ct.cdiv(c.shape[-1], TN)
    i, j = banded(ct.bid(0) % (rows * cols), rows, cols)
    return ct.bid(0) // (rows * cols), i, j


def load_matrix(array, batch, i, j, shape):
    return ct.load(array, (batch, i, j), (1, *shape), padding_mode=ZERO).reshape(shape)


def sum_type(array):
    return ct.float64 if array.dtype == ct.float64 else ct.float32


def product(a, b, batch, i, j, first, stop, TM, TN, TK):
    acc = ct.zeros((TM, TN), sum_type(a))
    for k in range(first, stop):
        left = load_matrix(a, batch % a.shape[0], i, k, (TM, TK))
        right = load_matrix(b, batch % b.shape[0], k, j, (TK, TN))
        acc = ct.mma(left, right, acc)
    return acc


def activate(x, name):
    """The activation of a float32 tile, and its slope. What is left unused costs nothing."""
    if name == "relu":
        return ct.where(x < 0, 0.0, x), (x > 0).astype(ct.float32)
    if name == "silu":
        factor = sigmoid(x)
        factor_slope = factor * (1 - factor)
    else:
        factor, factor_slope = gelu_factor(x, name == "gelu_tanh")
    return x * factor, factor + x * factor_slope


def finish(acc, c, batch, i, j, scales, bias, linear, residual, activation):
    """c = activation(acc * scales + bias) + residual. `linear` keeps what the activation got."""
    rows, cols = acc.shape
    if len(scales) > 0:
        acc *= ct.load(scales[0], (i,), (rows,), padding_mode=ZERO)[:, None]
        acc *= ct.load(scales[1], (j,), (cols,), padding_mode=ZERO)[None, :]
    if len(bias) > 0:
        acc += ct.load(bias[0], (j,), (cols,), padding_mode=ZERO).astype(acc.dtype)[None, :]
    if len(linear) > 0:
        store_as(linear[0], (batch, i, j), acc[None, :, :])
    if activation != "":
        acc, _ = activate(acc, activation)
    if len(residual) > 0:
        acc += load_matrix(residual[0], batch, i, j, acc.shape).astype(acc.dtype)
    store_as(c, (batch, i, j), acc[None, :, :])


@ct.kernel
def matmul(a, b, c, scales, bias, linear, residual, ACTIVATION: Name, TM: Int, TN: Int, TK: Int):
    batch, i, j = place_in(c, TM, TN)
    acc = product(a, b, batch, i, j, 0, ct.cdiv(a.shape[2], TK), TM, TN, TK)
    finish(acc, c, batch, i, j, scales, bias, linear, residual, ACTIVATION)


@ct.kernel
def matmul_split(a, b, parts, steps: int, TM: Int, TN: Int, TK: Int):
    """Split-K: a block sums only `steps` tiles of K, so that a small result fills a device."""
    (batch, i, j), split = place_in(parts, TM, TN), ct.bid(1)
    stop = min((split + 1) * steps, ct.cdiv(a.shape[2], TK))
    acc = product(a, b, batch, i, j, split * steps, stop, TM, TN, TK)
    ct.store(parts, (split, batch, i, j), acc[None, None, :, :])


@ct.kernel
def matmul_join(parts, c, scales, bias, linear, residual, ACTIVATION: Name, TM: Int, TN: Int):
    """The parts are added in order, where atomics would give other bits on each run."""
    batch, i, j = place_in(c, TM, TN)
    acc = ct.zeros((TM, TN), sum_type(parts))
    for split in range(parts.shape[0]):
        acc += ct.load(parts, (split, batch, i, j), (1, 1, TM, TN)).reshape((TM, TN))
    finish(acc, c, batch, i, j, scales, bias, linear, residual, ACTIVATION)


@ct.kernel
def activation_backward(grad_c, linear, grad_linear, ACTIVATION: Name, TM: Int, TN: Int):
    at, tile = place_in(linear, TM, TN), (1, TM, TN)
    _, slope = activate(load_float(linear, at, tile), ACTIVATION)
    store_as(grad_linear, at, load_float(grad_c, at, tile) * slope)


def load_fp4(packed, i, k, rows, depth):
    """Each byte holds two elements, the first in its low half."""
    pairs = ct.load(packed, (i, k), (rows, depth // 2), padding_mode=ZERO)
    elements = ct.unpack_from_bytes(pairs.reshape((rows * depth // 2,)), ct.float4_e2m1fn)
    return elements.reshape((rows, depth))


@ct.kernel
def fp4_unpack(packed, scales, out, BLOCK: Int, TM: Int, TK: Int):
    _, i, k = place_in(out, TM, TK)
    blocks = load_fp4(packed, i, k, TM, TK).astype(ct.float32).reshape((TM, TK // BLOCK, BLOCK))
    blocks *= load_float(scales, (i, k), (TM, TK // BLOCK))[:, :, None]
    store_as(out, (0, i, k), blocks.reshape((1, TM, TK)))


@ct.kernel
def fp4_matmul(a, b, a_scales, b_scales, c, BLOCK: Int, TM: Int, TN: Int, TK: Int):
    """c = a @ b.T, where each BLOCK elements of a row share a scale. There is no batch."""
    _, i, j = place_in(c, TM, TN)
    acc = ct.zeros((TM, TN), ct.float32)
    for k in range(ct.cdiv(a.shape[1], TK // 2)):
        left, right = load_fp4(a, i, k, TM, TK), load_fp4(b, j, k, TN, TK)
        left_scales = ct.load(a_scales, (i, k), (TM, TK // BLOCK), padding_mode=ZERO)
        right_scales = ct.load(b_scales, (j, k), (TN, TK // BLOCK), padding_mode=ZERO)
        acc = ct.mma_scaled(left, left_scales, ct.transpose(right), ct.transpose(right_scales), acc)
    store_as(c, (i, j), acc)
