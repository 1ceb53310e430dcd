"""The Fourier transform and the stencil, against PyTorch's."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from tests.backend import BACKENDS
from tests.gym.comparing import assert_is_a_sound_operator, assert_matches, randn
from tilewright import gym
from tilewright.backends.cuda.memory import DeviceArray
from tilewright.gym.functions import numerics
from tilewright.gym.launchers import numerics as launchers


def on_pairs(transform, dim=-1):
    return lambda pairs: torch.view_as_real(transform(torch.view_as_complex(pairs), dim=dim))


def stencil(grid, weights):
    return F.conv2d(grid[None, None], weights[None, None])[0, 0]


def test_a_transform_in_one_kernel(device):
    assert_matches(on_pairs(gym.fft), on_pairs(torch.fft.fft), randn(3, 64, 2, device=device))


@pytest.mark.parametrize("name", ["emulator", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_the_larger_radix_of_a_gpu(name):
    x = np.random.default_rng(0).standard_normal((3, 2 * 512))
    with BACKENDS[name].active():
        pairs, out = DeviceArray.from_numpy(x), DeviceArray.empty(x.shape, x.dtype)
        launchers.fft(pairs, out)
        found = out.numpy()
    np.testing.assert_allclose(found.view(complex), np.fft.fft(x.view(complex)), atol=1e-12)


@pytest.mark.parametrize("length", [1, 2, 3, 100, 2048, 3001, 8192])
@pytest.mark.parametrize("name", ["fft", "ifft"])
def test_any_length_keeps_the_digits_of_float64(name, length, interpreted):
    ours, theirs = on_pairs(getattr(gym, name), 0), on_pairs(getattr(torch.fft, name), 0)
    x = randn(length, 2, 2, dtype=torch.float64)
    torch.testing.assert_close(ours(x), theirs(x), rtol=1e-12, atol=1e-12)
    if name == "ifft" and length in (3, 8192):
        assert_matches(ours, theirs, x, tolerance=1e-12)


def test_real_conjugated_and_empty_signals(interpreted):
    for x in torch.randn(8), torch.randn(2, 3, 8, dtype=torch.complex64).conj():
        torch.testing.assert_close(gym.fft(x), torch.fft.fft(x))
    assert gym.fft(torch.zeros(0, 8)).shape == (0, 8)


def test_the_stencil(device):
    grid, weights = (randn(*s, dtype=torch.float64, device=device) for s in [(11, 261), (3, 2)])
    torch.testing.assert_close(
        gym.stencil(grid, weights), stencil(grid, weights), rtol=0, atol=1e-13
    )
    assert_matches(gym.stencil, stencil, grid, weights, tolerance=1e-13)


def test_the_operators_are_sound(interpreted):
    assert_is_a_sound_operator(numerics._fft, randn(3, 4, 2), True, 0.25)
    assert_is_a_sound_operator(numerics._stencil, randn(5, 6), randn(2, 2))


def test_bad_arguments():
    with pytest.raises(ValueError, match="no elements along axis -1"):
        gym.fft(torch.zeros(3, 0))
    with pytest.raises(TypeError, match=r"x must be torch\.complex64 or"):
        gym.ifft(torch.zeros(4).half())
    with pytest.raises(ValueError, match=r"weights of \(3, 3\) do not fit a grid of \(2, 9\)"):
        gym.stencil(torch.zeros(2, 9), torch.zeros(3, 3))
