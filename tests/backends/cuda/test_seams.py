"""Cutting a tile and joining its pieces moves little or nothing between threads."""

import re

import numpy as np
import pytest

import tilewright as ct
from tests.backends.cuda.products import F32, aligned, blank, exact, whole
from tilewright.gym.kernels import fft

Int = ct.Constant[int]


def exchanges(kernel, args):
    return re.findall(r"shfl|bar\.sync", ct.compile(kernel, args).assembly)


@ct.kernel
def butterfly(x, out, ROWS: Int, HALF: Int):
    tile = ct.load(x, (0, 0), (ROWS, 4096 // ROWS)).reshape((2048 // HALF, 2, HALF))
    a = ct.extract(tile, (0, 0, 0), (2048 // HALF, 1, HALF))
    b = ct.extract(tile, (0, 1, 0), (2048 // HALF, 1, HALF))
    ct.store(out, (0, 0), ct.cat((a + b, a - b), 1).reshape((ROWS, 4096 // ROWS)))


@pytest.mark.parametrize(("rows", "half"), [(32, 64), (32, 1), (1, 2048), (32, 2048)])
def test_halves_meet_within_a_thread(gpu, rows, half):
    x, out = whole(rows, 4096 // rows), blank(rows, 4096 // rows, dtype=np.float16)
    assert exchanges(butterfly, (x, out, rows, half)) == []
    gpu.launch((1,), butterfly, (x, out, rows, half))
    a, b = x.reshape(-1, 2, half).swapaxes(0, 1)
    np.testing.assert_array_equal(out.ravel(), np.stack([a + b, a - b], 1).ravel())


@ct.kernel
def gated(a, b, c):
    acc = ct.mma(
        ct.load(a, (0, 0), (64, 32)), ct.load(b, (0, 0), (32, 128)), ct.zeros((64, 128), c.dtype)
    )
    ct.store(c, (0, 0), ct.extract(acc, (0, 0), (64, 64)) * ct.extract(acc, (0, 1), (64, 64)))


def test_the_pieces_of_a_product_stay_where_they_are(gpu):
    a, b, c = whole(64, 32), whole(32, 128), blank(64, 64)
    assert "ld.shared" not in ct.compile(gated, (a, b, c)).assembly
    gpu.launch((1,), gated, (a, b, c))
    np.testing.assert_array_equal(c, np.multiply(*np.hsplit(np.matmul(*exact(a, b)), 2)))


def test_many_pieces_of_a_tile_share_one_exchange():
    x, roots = (aligned(np.zeros((2, 512), F32)) for _ in range(2))
    barriers = exchanges(fft.fft, (x, x.copy(), roots, 1.0, False, 16, 8, 256))
    assert 0 < len(barriers) <= 6  # for two parts, in and between two passes


@ct.kernel
def hadamard(x, out):
    tile = ct.load(x, (0,), (2048,))
    for stage in ct.static_iter(range(11)):
        pairs, half = tile.reshape((1024 >> stage, 2, 1 << stage)), (1024 >> stage, 1, 1 << stage)
        a, b = ct.extract(pairs, (0, 0, 0), half), ct.extract(pairs, (0, 1, 0), half)
        tile = ct.cat((a + b, a - b), 1)
    ct.store(out, (0,), tile.reshape((2048,)))


def test_stages_of_butterflies_share_an_exchange(gpu):
    x, out = whole(2048, dtype=F32), blank(2048)
    assert len(exchanges(hadamard, (x, out))) <= 9
    gpu.launch((1,), hadamard, (x, out))
    signs = (-1.0) ** np.bitwise_count(np.arange(2048)[:, None] & np.arange(2048))
    np.testing.assert_array_equal(out, signs @ x)
