"""Products, against PyTorch's."""

import functools

import ml_dtypes
import numpy as np
import pytest
import torch
import torch.nn.functional as F

from tests.gym.comparing import assert_all_close, assert_is_a_sound_operator, assert_matches, randn
from tilewright import gym
from tilewright.gym.functions import products

ACTIVATIONS = {
    "relu": F.relu,
    "gelu": F.gelu,
    "gelu_tanh": functools.partial(F.gelu, approximate="tanh"),
    "silu": F.silu,
}


def test_a_ragged_batched_product(device):
    a, b = (randn(2, *s, dtype=torch.float16, device=device) for s in [(70, 40), (40, 136)])
    assert_matches(gym.matmul, torch.matmul, a, b)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((7,), (7,)),
        ((5, 7), (7,)),
        ((7,), (2, 7, 3)),
        ((2, 3, 5, 7), (7, 3)),
        ((5, 7), (2, 7, 3)),
        ((2, 1, 5, 7), (3, 7, 3)),
        ((5, 0), (0, 3)),
        ((0, 5, 7), (1, 7, 3)),
    ],
)
def test_shapes_broadcast_as_in_pytorch(left, right, interpreted):
    assert_matches(gym.matmul, torch.matmul, randn(*left), randn(*right))


def test_float64_keeps_its_digits_with_any_strides(device):
    a = torch.randn(66, 39, dtype=torch.float64, device=device)[::2, 2:]
    b = torch.randn(19, 37, dtype=torch.float64, device=device).T
    assert_matches(gym.matmul, torch.matmul, a, b, tolerance=1e-13)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_activations_and_their_gradients(activation, interpreted):
    assert_matches(
        lambda x, w, b, r: gym.linear(x, w, b, activation=activation, residual=r),
        lambda x, w, b, r: ACTIVATIONS[activation](F.linear(x, w, b)) + r,
        *(randn(*shape) for shape in [(2, 9, 21), (13, 21), (13,), (2, 9, 13)]),
    )


@pytest.mark.parametrize("split_k", [1, 3])
def test_the_epilogue_follows_a_split_sum_too(device, split_k):
    shapes = [(19, 392), (392, 40), (40,), (19, 40)]
    assert_matches(
        lambda a, b, c, r: gym.matmul(a, b, c, activation="silu", residual=r, split_k=split_k),
        lambda a, b, c, r: F.silu(a @ b + c) + r,
        *(torch.randn(shape).to(device, torch.bfloat16) for shape in shapes),
    )


def test_a_weight_gets_a_gradient_in_its_own_order(interpreted):
    weight = randn(13, 21)
    [grad] = torch.autograd.grad(gym.linear(torch.randn(9, 21), weight).sum(), weight)
    assert grad.stride() == weight.stride()


def test_fp8(device):
    a, b = (torch.randn(n, 144).to(device, torch.float8_e4m3fn) for n in (70, 24))
    a_scale, b_scale = (torch.rand(shape, device=device) for shape in [(70, 1), ()])
    bias = torch.randn(24, device=device)
    expected = (a.double() * a_scale) @ (b.double().T * b_scale) + bias
    found = gym.fp8_matmul(a, b.T, a_scale, b_scale, bias, out_dtype=torch.float32)
    assert_all_close([found], [expected], 2e-3)  # Hopper's tensor cores add in about 14 bits


def fp4_factor(rows, depth, scale_type):
    """Its bytes, its scales, and the matrix that they stand for."""
    packed, block = torch.randint(256, (rows, depth // 2)).byte(), products.FP4_BLOCKS[scale_type]
    scales = (torch.rand(rows, -(-depth // block)) * 4 + 0.25).to(scale_type)
    codes = torch.stack([packed & 15, packed >> 4], -1).flatten(1).numpy()
    values = torch.from_numpy(codes.view(ml_dtypes.float4_e2m1fn).astype(np.float64))
    return packed, scales, values * scales.float().repeat_interleave(block, 1)[:, :depth]


@pytest.mark.parametrize("scale_type", products.FP4_BLOCKS)
def test_fp4(device, scale_type):
    (a, a_scales, left), (b, b_scales, right) = (fp4_factor(n, 136, scale_type) for n in (19, 24))
    arguments = [each.to(device) for each in (a, b, a_scales, b_scales)]
    found = gym.fp4_matmul(*arguments, out_dtype=torch.float32)
    assert_all_close([found.cpu()], [left @ right.T], 1e-5)


def test_large_fp4_factors_are_unpacked_once(device):
    factors = (fp4_factor(rows, 136, torch.float8_e4m3fn) for rows in (259, 264))
    (a, a_scales, left), (b, b_scales, right) = factors
    arguments = [each.to(device) for each in (a, b, a_scales, b_scales)]
    found = gym.fp4_matmul(*arguments, out_dtype=torch.float32)
    assert_all_close([found.cpu()], [left @ right.T], 1e-5)


def test_the_operators_are_sound(interpreted, monkeypatch):
    a, b, bias, residual = randn(2, 5, 7), randn(1, 3, 7).mT, randn(3), randn(2, 5, 3)
    b = b.detach().requires_grad_()
    assert_is_a_sound_operator(products._matmul, a, b, bias, residual, None, None)
    assert_is_a_sound_operator(products._activated_matmul, a, b, bias, None, "gelu", 2)
    # To see that no argument changed, `opcheck` calls `allclose`, which lacks 8-bit floats.
    close = torch.allclose
    monkeypatch.setattr(torch, "allclose", lambda a, b, **k: close(a.double(), b.double(), **k))
    x, scales = torch.randn(1, 4, 4).to(torch.float8_e4m3fn), torch.rand(4)
    packed, blocks, _ = fp4_factor(3, 32, torch.float8_e4m3fn)
    assert_is_a_sound_operator(products._fp8_matmul, x, x, scales, scales, None, torch.float32)
    assert_is_a_sound_operator(products._fp4_matmul, packed, packed, blocks, blocks, torch.float32)


X, BYTES = torch.zeros(4, 4), torch.zeros(4, 8, dtype=torch.uint8)
F8 = X.to(torch.float8_e4m3fn)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (
            lambda: gym.matmul(X, X[:3]),
            ValueError,
            "rows of 4 elements cannot multiply columns of 3",
        ),
        (lambda: gym.matmul(X, X.half()), TypeError, "b must be torch.float32"),
        (lambda: gym.matmul(X.expand(2, 4, 4), X.expand(3, 4, 4)), ValueError, "do not broadcast"),
        (lambda: gym.matmul(X, X, X), ValueError, r"bias must have the shape \(4,\)"),
        (lambda: gym.matmul(X, X, activation="tanh"), ValueError, "activation must be 'relu' or"),
        (lambda: gym.matmul(X.double(), X.double(), activation="relu"), TypeError, "an activation"),
        (lambda: gym.matmul(X, X, split_k=0), ValueError, "split_k must be 1 or more"),
        (lambda: gym.linear(X, X, residual=X[0]), ValueError, "residual must have the shape"),
        (lambda: gym.fp8_matmul(F8, F8, X[0], X[0, 0]), ValueError, r"a_scale .* shape \(4, 1\)"),
        (lambda: gym.fp4_matmul(BYTES, BYTES, F8, F8), ValueError, r"a_scales .* shape \(4, 1\)"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_a_layer_gets_hoppers_fast_plan(hopper_code):
    x, weight = randn(2, 128, 256, dtype=torch.bfloat16), randn(256, 256, dtype=torch.bfloat16)
    gym.linear(x, weight, residual=x).backward(torch.ones_like(x))
    assert len(hopper_code) == 3
    for compiled in hopper_code:
        remarks = [each.text for each in compiled.remarks]
        assert "the product stays in flight into the next trip" in remarks
        assert any("a loader warp's TMA" in each for each in remarks)
