"""The float ops for which the CUDA back end has code of its own."""

import ml_dtypes
import numpy as np
import pytest

import tilewright as ct
from tests.backends.cuda.products import aligned
from tests.passes.expand.running import any_bits
from tests.passes.expand.test_functions import samples
from tilewright.ir import ops
from tilewright.ir.types import F32


@ct.kernel
def apply(x, y, out, function: ct.Constant):
    i = ct.bid(0)
    ct.store(out, (i, 0), function(ct.load(x, (i, 0), (1, 1024)), ct.load(y, (i, 0), (1, 1024))))


def run(gpu, function, x, y=None):
    x, y = (aligned(np.resize(each, (x.size // 1024, 1024))) for each in (x, x if y is None else y))
    out = aligned(np.zeros_like(x))
    gpu.launch((len(x),), apply, (x, y, out, function))
    return x, y, out


@pytest.mark.parametrize(
    ("kind", "function", "exact"),
    [
        (ops.EXP, lambda x, _: ct.exp(x), np.exp),
        (ops.EXP2, lambda x, _: ct.exp2(x), np.exp2),
        (ops.TANH, lambda x, _: ct.tanh(x), np.tanh),
    ],
)
def test_functions_are_within_two_places_of_the_rounded_result(gpu, kind, function, exact):
    [x] = samples(kind, F32, 200_000 if gpu.name == "cuda" else 2000)
    x, _, out = run(gpu, function, x)
    with np.errstate(all="ignore"):
        expected = exact(x.astype(np.float64)).astype(np.float32)
    numbers = ~np.isnan(expected)
    np.testing.assert_array_equal(np.isnan(out), ~numbers)
    assert abs(out.view(np.int32).astype(int) - expected.view(np.int32))[numbers].max() <= 2


def test_dividing_a_row_by_one_number_is_correctly_rounded(gpu):
    rng, count = np.random.default_rng(0), 1024 * (2048 if gpu.name == "cuda" else 16)
    x, y = (
        np.concatenate([any_bits(F32, count, rng), rng.lognormal(0, 8, count).astype(np.float32)])
        for _ in range(2)
    )
    x, y, out = run(gpu, lambda x, y: x / ct.extract(y, (0, 0), (1, 1)), x, y)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(out, x / y[:, :1])


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize(
    ("function", "exact", "name"),
    [(ct.add, np.add, "add"), (ct.mul, np.multiply, "mul"), (ct.maximum, np.fmax, "max")],
)
def test_halves_are_worked_on_in_pairs(gpu, dtype, function, exact, name):
    x, y = np.random.default_rng(0).integers(0, 1 << 16, (2, 4096), np.uint16).view(dtype)
    x, y, out = run(gpu, function, x, y)
    with np.errstate(all="ignore"):
        expected = exact(x.astype(np.float32), y.astype(np.float32)).astype(dtype)
    np.testing.assert_array_equal(out.astype(np.float32), expected.astype(np.float32))
    pairs = "f16x2" if dtype is np.float16 else "bf16x2"
    assert f"{name}.{pairs}" in ct.compile(apply, (x, y, out, function)).assembly


@ct.kernel
def times_one(x, out, TMA: ct.Constant[bool]):
    """The first column of `x`, as tensor cores get it. The others hold zeros."""
    ones, acc = ct.ones((8, 8), ct.float32).astype(ct.tfloat32), ct.zeros((64, 8), ct.float32)
    for k in range(ct.num_tiles(x, 1, (64, 8))):
        tile = ct.load(x, (ct.bid(0), k), (64, 8), allow_tma=TMA)
        acc = ct.mma(tile.astype(ct.tfloat32), ones, acc)
    ct.store(out, (ct.bid(0), 0), acc)


def test_tma_rounds_to_tf32_as_a_conversion_does(gpu):
    highs = [0, 0x2000, 0x7FE000, 0x3F800000, 0x3F802000, 0x3FFFE000, 0x7F7FE000, 0x7F800000]
    lows = [0, 1, 0xFFF, 0x1000, 0x1001, 0x1FFF, 0x400000, 0x7FFFFF]
    bits = np.uint32([sign | high | low for sign in (0, 1 << 31) for high in highs for low in lows])
    x = aligned(np.pad(bits.view(np.float32)[:, None], ((0, 0), (0, 7))))
    assert "x8xtf32>" in str(ct.compile(times_one, (x, x.copy(), True)).remarks)
    by_tma, converted = (aligned(np.zeros_like(x)) for _ in range(2))
    gpu.launch((2,), times_one, (x, by_tma, True))
    gpu.launch((2,), times_one, (x, converted, False))
    np.testing.assert_array_equal(by_tma, converted)
    np.testing.assert_array_equal(np.isnan(by_tma[:, 0]), np.isnan(x[:, 0]))
