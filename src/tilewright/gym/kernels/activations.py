"""SwiGLU, GELU and dropout. A block takes one tile of a matrix, so rows may have gaps between."""

import math

import tilewright as ct
from tilewright.gym.kernels.common import (
    LOG2_E,
    Flag,
    Int,
    columns_of,
    load_float,
    positions,
    store_as,
    tile_index,
)

ROOT_HALF = math.sqrt(0.5)
NORMAL_PEAK = 1 / math.sqrt(math.tau)  # of the normal distribution's density
# GELU's tanh form is x * sigmoid(LINEAR * x + CUBIC * x**3).
LINEAR = 2 * math.sqrt(2 / math.pi)
CUBIC = 0.044715 * LINEAR


def sigmoid(x):
    """Within a few ULP. An exact quotient would cost a GPU more than the memory traffic does."""
    return ct.truediv(1.0, 1 + ct.exp2(x * -LOG2_E), rounding_mode=ct.RoundingMode.APPROX)


@ct.kernel
def swiglu(gate, up, out, ROWS: Int, WIDTH: Int):
    at, tile = tile_index(out, ROWS, WIDTH), (ROWS, WIDTH)
    gates = load_float(gate, at, tile)
    store_as(out, at, gates * sigmoid(gates) * load_float(up, at, tile))


@ct.kernel
def swiglu_backward(grad_out, gate, up, grad_gate, grad_up, ROWS: Int, WIDTH: Int):
    at, tile = tile_index(gate, ROWS, WIDTH), (ROWS, WIDTH)
    grad, gates = load_float(grad_out, at, tile), load_float(gate, at, tile)
    opening = sigmoid(gates)
    slope = opening * (1 + gates * (1 - opening))
    store_as(grad_gate, at, grad * load_float(up, at, tile) * slope)
    store_as(grad_up, at, grad * gates * opening)


def gelu_factor(x, by_tanh):
    """What GELU multiplies `x` by, and the derivative of that."""
    if by_tanh:
        factor = sigmoid(x * (LINEAR + CUBIC * x * x))
        return factor, factor * (1 - factor) * (LINEAR + 3 * CUBIC * x * x)
    return 0.5 + 0.5 * ct.erf(x * ROOT_HALF), NORMAL_PEAK * ct.exp2(x * x * (-LOG2_E / 2))


@ct.kernel
def gelu(x, out, TANH: Flag, ROWS: Int, WIDTH: Int):
    at = tile_index(x, ROWS, WIDTH)
    values = load_float(x, at, (ROWS, WIDTH))
    factor, _ = gelu_factor(values, TANH)
    store_as(out, at, values * factor)


@ct.kernel
def gelu_backward(grad_out, x, grad_x, TANH: Flag, ROWS: Int, WIDTH: Int):
    at, tile = tile_index(x, ROWS, WIDTH), (ROWS, WIDTH)
    values = load_float(x, at, tile)
    factor, slope = gelu_factor(values, TANH)
    store_as(grad_x, at, load_float(grad_out, at, tile) * (factor + values * slope))


@ct.kernel
def dropout(x, out, seed, least: int, scale: float, ROWS: Int, WIDTH: Int):
    """The seed and an element's position decide its fate, so the backward pass needs no mask.

    Neighbours each draw half of one random word, and are kept if that is `least` or more.
    """
    i, j = tile_index(x, ROWS, WIDTH)
    at = positions(i, ROWS)[:, None].astype(ct.int64) * x.shape[1] + columns_of(j, WIDTH // 2)
    # Seven rounds are the fewest with which Philox passes BigCrush (Salmon et al., 2011).
    words = ct.randint(ct.load(seed, (0,), ()), at, rounds=7)[:, :, None]
    is_kept = ct.cat((words & 0xFFFF, words >> 16), 2).reshape((ROWS, WIDTH)) >= ct.uint32(least)
    store_as(out, (i, j), ct.where(is_kept, load_float(x, (i, j), (ROWS, WIDTH)) * scale, 0))
