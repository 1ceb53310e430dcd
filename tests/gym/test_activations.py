import pytest
import torch
import torch.nn.functional as F

from tests.gym.comparing import assert_is_a_sound_operator, assert_matches, randn
from tilewright import gym
from tilewright.gym.functions.activations import _dropout, _gelu, _swiglu


def test_swiglu_of_two_halves(device):
    gate, up = randn(3, 7, 2 * 101, dtype=torch.bfloat16, device=device).chunk(2, -1)
    assert_matches(gym.swiglu, lambda gate, up: F.silu(gate) * up, gate, up)


@pytest.mark.parametrize("approximate", ["none", "tanh"])
def test_gelu(device, approximate):
    x = torch.cat([torch.linspace(-12, 12, 2501), torch.tensor([-200.0, 200.0])])
    x = x.to(device).requires_grad_()
    assert_matches(gym.gelu, F.gelu, x, approximate=approximate, tolerance=2e-6)


def test_dropout_keeps_the_same_elements_forward_and_backward(device):
    x, grad = randn(50, 101, device=device), torch.randn(101, 50, device=device).T
    out = gym.dropout(x, 0.25)
    is_kept = out != 0
    assert abs(is_kept.float().mean() - 0.75) < 0.025  # four standard deviations
    assert abs((is_kept[:, 1:] & is_kept[:, :-1]).float().mean() - 0.75**2) < 0.04  # independent
    torch.testing.assert_close(out, x * is_kept / 0.75)
    torch.testing.assert_close(torch.autograd.grad(out, x, grad)[0], grad * is_kept / 0.75)


def test_dropout_follows_the_generator():
    x = torch.ones(50, 101)
    torch.manual_seed(1)
    first, second = gym.dropout(x), gym.dropout(x)
    torch.manual_seed(1)
    assert torch.equal(gym.dropout(x), first)
    assert abs((first == second).float().mean() - 0.5) < 0.03
    assert gym.dropout(x, training=False) is x and not gym.dropout(x, 1).any()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: gym.gelu(x, "fast"), ValueError, "approximate must be 'none' or 'tanh'"),
        (lambda x: gym.gelu(x.double()), TypeError, "but is torch.float64"),
        (lambda x: gym.gelu(x.numpy()), TypeError, "x must be a tensor, but is a ndarray"),
        (lambda x: gym.swiglu(x, x[1:]), ValueError, "up must have the shape"),
        (lambda x: gym.swiglu(x, x.to("meta")), ValueError, "up must be on cpu"),
        (lambda x: gym.dropout(x, None), TypeError, "p must be a number"),
        (lambda x: gym.dropout(x, 1.5), ValueError, "p must be from 0 to 1"),
    ],
)
def test_bad_arguments_are_refused(call, error, message):
    with pytest.raises(error, match=message):
        call(torch.ones(4))


def test_operators(interpreted):
    assert_is_a_sound_operator(_swiglu, randn(50, 101), randn(50, 101))
    assert_is_a_sound_operator(_gelu, randn(50, 101), True)
    assert_is_a_sound_operator(_dropout, randn(50, 101), torch.tensor([7]), 0.25)
