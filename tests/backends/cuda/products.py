"""Kernels with matrix products, written in many ways, each with arguments and the right result.

The data are small integers, so every sum is exact and results are compared bit for bit.
"""

from dataclasses import dataclass

import ml_dtypes
import numpy as np

import tilewright as ct
from tilewright.cli import kernels

Int = ct.Constant[int]
ZERO = ct.PaddingMode.ZERO
F16, BF16, F32, F8 = np.float16, ml_dtypes.bfloat16, np.float32, ml_dtypes.float8_e4m3fn


def aligned(array):
    """A copy whose address TMA accepts."""
    memory = np.empty(array.nbytes + 256, np.uint8)
    start = -memory.ctypes.data % 256
    copy = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def whole(*shape, dtype=F16, seed=0):
    return aligned(np.random.default_rng([seed, *shape]).integers(-2, 3, shape).astype(dtype))


def blank(*shape, dtype=F32):
    return aligned(np.full(shape, 99, dtype))


def exact(*arrays):
    return [array.astype(np.float64) for array in arrays]


@dataclass
class Case:
    kernel: object
    grid: tuple
    args: tuple
    out: np.ndarray
    expected: np.ndarray

    def __post_init__(self):
        self.kernel = self.kernel.replace_hints()  # with no code yet

    def check(self, backend):
        backend.launch(self.grid, self.kernel, self.args)
        np.testing.assert_array_equal(*exact(self.out, self.expected.astype(self.out.dtype)))


CASES = {}


def case(make):
    CASES[make.__name__] = make
    return make


def plain(name, m, n, k, tile, dtype=F16, turned="", out=F32, **hints):
    def make():
        a = whole(k, m, dtype=dtype).T if "a" in turned else whole(m, k, dtype=dtype)
        b = whole(n, k, dtype=dtype).T if "b" in turned else whole(k, n, dtype=dtype, seed=1)
        c, grid = blank(m, n, dtype=out), (ct.cdiv(m, tile[0]) * ct.cdiv(n, tile[1]),)
        kernel = kernels.matmul.replace_hints(**hints)
        return Case(kernel, grid, (a, b, c, *tile), c, np.matmul(*exact(a, b)))

    CASES[name] = make


plain("long_loop", 64, 64, 1024, (64, 64, 64), out=F16)
plain("many_blocks", 384, 256, 192, (64, 64, 64), out=F16)
plain("one_trip", 128, 128, 64, (128, 128, 64))
plain("a_turned", 128, 64, 128, (128, 64, 64), turned="a")
plain("b_turned", 64, 128, 128, (64, 128, 32), BF16, turned="b")
plain("both_turned", 64, 64, 64, (64, 16, 16), turned="ab")
plain("narrowest", 64, 8, 32, (64, 8, 16))
plain("tall", 512, 32, 64, (512, 32, 32))
plain("wide", 64, 512, 32, (64, 512, 16), out=F16)
plain("deep", 64, 64, 1024, (64, 64, 512))
plain("too_deep_for_shared_memory", 64, 64, 1024, (64, 64, 1024))
plain("few_rows", 16, 64, 128, (16, 64, 64))
plain("one_warp", 40, 24, 200, (16, 16, 32))
plain("smallest", 3, 5, 7, (2, 2, 2))
plain("odd_pitch", 70, 67, 131, (64, 64, 32))
plain("float8", 64, 64, 512, (64, 64, 256), F8, turned="b")
plain("float8_row_major", 64, 64, 128, (64, 64, 64), F8)
plain("float8_a_turned", 128, 64, 256, (128, 64, 128), F8, turned="a")
plain("float32", 64, 64, 64, (64, 64, 32), F32)
plain("impossible_hints", 128, 256, 128, (128, 256, 64), occupancy=32, num_ctas=16)


@ct.kernel
def _typed(a, b, c, T: Int, DTYPE: ct.Constant):
    acc = ct.zeros((T, T), c.dtype)
    for k in range(ct.num_tiles(a, 1, (T, T))):
        left, right = ct.load(a, (0, k), (T, T)), ct.load(b, (k, 0), (T, T))
        acc = ct.mma(left.astype(DTYPE), right.astype(DTYPE), acc)
    ct.store(c, (0, 0), acc)


def typed(name, stored, multiplied, out, size=64):
    def make():
        a, b = whole(size, 3 * size, dtype=stored), whole(3 * size, size, dtype=stored)
        c = blank(size, size, dtype=out)
        return Case(_typed, (1,), (a, b, c, size, multiplied), c, np.matmul(*exact(a, b)))

    CASES[name] = make


typed("tf32", F32, ct.tfloat32, F32)
typed("converted_to_float8", F16, ct.float8_e4m3fn, F32)
typed("converted_to_int8", np.int16, ct.int8, np.int32)
typed("int8", np.int8, ct.int8, np.int32)
typed("float8_as_halves", F8, ct.float16, F32)
typed("small_int8", np.int8, ct.int8, np.int32, 32)
typed("half_sums", F16, ct.float16, F16)
typed("converted_operands", F32, ct.bfloat16, F32)
typed("float64", np.float64, ct.float64, np.float64, 32)


@ct.kernel
def _rounded(a, b, c, TM: Int, TN: Int, ROUNDING: ct.Constant):
    i, j = ct.bid(0), ct.bid(1)
    acc = ct.load(c, (i, j), (TM, TN))
    for k in range(ct.num_tiles(a, 1, (TM, 32))):
        left = ct.load(a, (i, k), (TM, 32), padding_mode=ZERO)
        right = ct.load(b, (k, j), (32, TN), padding_mode=ZERO)
        left = ct.astype(left, ct.tfloat32, rounding_mode=ROUNDING)
        acc = ct.mma(left, ct.astype(right, ct.tfloat32, rounding_mode=ROUNDING), acc)
    ct.store(c, (i, j), acc)


def rounded(name, tile, turned="", rounding=ct.RoundingMode.RN):
    """Each element is just under a whole number, to which it rounds, or else just over."""

    def make():
        (m, n, k), nudge = (148, 200, 100), 1 + (-1) ** (rounding is ct.RoundingMode.RN) * 2**-12
        a = whole(k, m, dtype=F32).T if "a" in turned else whole(m, k, dtype=F32)
        b = whole(n, k, dtype=F32).T if "b" in turned else whole(k, n, dtype=F32, seed=1)
        c, grid = whole(m, n, dtype=F32), (ct.cdiv(m, tile[0]), ct.cdiv(n, tile[1]))
        expected = np.matmul(*exact(a, b)) + c
        a *= F32(nudge)
        b *= F32(nudge)
        return Case(_rounded, grid, (a, b, c, *tile, rounding), c, expected)

    CASES[name] = make


rounded("tf32_by_rows", (64, 128))
rounded("tf32_by_rows_cut_short", (128, 64), rounding=ct.RoundingMode.RZ)
rounded("tf32_too_narrow_to_turn", (128, 32))
rounded("tf32_along_the_depth", (128, 128), "b")
rounded("tf32_a_turned", (128, 64), "a")
rounded("tf32_both_turned", (64, 64), "ab")


@ct.kernel
def _quantised(a, codes, scales, c, TM: Int, PACKED: ct.Constant[bool]):
    i, j, acc = ct.bid(0), ct.bid(1), ct.zeros((TM, 128), ct.float32)
    for k in range(ct.num_tiles(a, 1, (64, 64))):
        tile = ct.load(codes, (j, k), (128, 32 if PACKED else 64), padding_mode=ZERO)
        if PACKED:
            tile = ct.cat((tile[:, :, None] & 15, tile[:, :, None] >> 4), 2).reshape((128, 64))
        weights = tile.astype(a.dtype) * ct.load(scales, (j, k), (128, 1), padding_mode=ZERO)
        acc = ct.mma(ct.load(a, (i, k), (TM, 64), padding_mode=ZERO), weights.transpose(), acc)
    ct.store(c, (i, j), acc)


def quantised(name, *, packed, turned=False, rows=64):
    def make():
        a, weights = whole(192, 72).T if turned else whole(72, 192), whole(144, 192, dtype=np.int8)
        codes = aligned(weights[:, ::2] & 15 | weights[:, 1::2] << 4) if packed else weights
        if packed:
            weights[:, ::2] &= 15
        scales, c = whole(144, 3), blank(72, 144)
        expected = np.matmul(*exact(a, (weights * scales.repeat(64, 1)).T))
        return Case(
            _quantised, (ct.cdiv(72, rows), 2), (a, codes, scales, c, rows, packed), c, expected
        )

    CASES[name] = make


quantised("weights_of_8_bits", packed=False, turned=True)
quantised("weights_of_4_bits", packed=True)
quantised("few_rows_by_packed_weights", packed=True, rows=16)


@case
def one_row_of_bytes():
    @ct.kernel
    def kernel(a, b, c):
        acc = ct.zeros((1, 64), ct.int32)
        for k in range(ct.num_tiles(a, 1, (1, 64))):
            acc = ct.mma(ct.load(a, (0, k), (1, 64)), ct.load(b, (k, 0), (64, 64)), acc)
        ct.store(c, (0, 0), acc)

    a, b = whole(1, 128, dtype=np.int8), whole(128, 64, dtype=np.int8)
    c = blank(1, 64, dtype=np.int32)
    return Case(kernel, (1,), (a, b, c), c, np.matmul(*exact(a, b)))


@case
def unpacked_bytes_scaled_afterwards():
    @ct.kernel
    def kernel(a, b, c):
        acc = ct.zeros((32, 64), ct.int32)
        for k in range(ct.num_tiles(a, 1, (32, 64))):
            left, right = ct.load(a, (0, k), (32, 64)), ct.load(b, (k, 0), (64, 64)) >> 1
            acc += ct.mma(left, right, ct.zeros((32, 64), ct.int32)) * (k + 1)
        ct.store(c, (0, 0), acc)

    a, b = whole(32, 128, dtype=np.uint8), whole(128, 64, dtype=np.int8)
    c, scales = blank(32, 64, dtype=np.int32), np.repeat([1, 2], 64)[:, None]
    return Case(kernel, (1,), (a, b, c), c, np.matmul(*exact(a, (b >> 1) * scales)))


@case
def mixed_signs():
    @ct.kernel
    def kernel(a, b, c):
        acc = ct.zeros((64, 64), ct.int32)
        for k in range(ct.num_tiles(a, 1, (64, 64))):
            acc = ct.mma(ct.load(a, (0, k), (64, 64)), ct.load(b, (k, 0), (64, 64)), acc)
        ct.store(c, (0, 0), acc)

    a, b = whole(64, 128, dtype=np.uint8), whole(128, 64, dtype=np.int8)
    c = blank(64, 64, dtype=np.int32)
    return Case(kernel, (1,), (a, b, c), c, np.matmul(*exact(a, b)))


@case
def one_tile_twice():
    @ct.kernel
    def gram(x, out):
        acc = ct.zeros((64, 64), ct.float32)
        for k in range(ct.num_tiles(x, 1, (64, 64))):
            tile = ct.load(x, (0, k), (64, 64))
            acc = ct.mma(tile, ct.transpose(tile), acc)
        ct.store(out, (0, 0), acc)

    x, out = whole(64, 320), blank(64, 64)
    return Case(gram, (1,), (x, out), out, np.matmul(*exact(x, x.T)))


@case
def product_then_addition():
    @ct.kernel
    def kernel(a, b, out):
        acc = zeros = ct.zeros((64, 64), ct.float32)
        for k in range(ct.num_tiles(a, 1, (64, 32))):
            acc += ct.mma(ct.load(a, (0, k), (64, 32)), ct.load(b, (k, 0), (32, 64)), zeros)
        ct.store(out, (0, 0), acc)

    a, b, out = whole(64, 320), whole(320, 64), blank(64, 64)
    return Case(kernel, (1,), (a, b, out), out, np.matmul(*exact(a, b)))


@case
def mask_that_is_added():
    @ct.kernel
    def kernel(a, b, out):
        left, places = ct.load(a, (0, 0), (64, 32)), ct.arange(64, dtype=ct.int32)
        for j in range(4):
            sums = ct.mma(left, ct.load(b, (0, j), (32, 64)), ct.zeros((64, 64), ct.float32))
            seen = places[:, None] + 128 >= j * 64 + places[None, :]
            ct.store(out, (0, j), sums + ct.where(seen, 0.0, -1000.0))

    a, b, out = whole(64, 32), whole(32, 256), blank(64, 256)
    hidden = np.arange(64)[:, None] + 128 < np.arange(256)
    return Case(kernel, (1,), (a, b, out), out, np.matmul(*exact(a, b)) - 1000 * hidden)


@case
def two_accumulators():
    @ct.kernel
    def gated(x, v, w, out):
        first = second = ct.zeros((64, 64), ct.float32)
        for k in range(ct.num_tiles(x, 1, (64, 32))):
            tile = ct.load(x, (0, k), (64, 32))
            first = ct.mma(tile, ct.load(v, (k, 0), (32, 64)), first)
            second = ct.mma(tile, ct.load(w, (k, 0), (32, 64)), second)
        ct.store(out, (0, 0), first * second)

    x, v, w, out = whole(64, 320), whole(320, 64), whole(320, 64, seed=1), blank(64, 64)
    return Case(gated, (1,), (x, v, w, out), out, np.matmul(*exact(x, v)) * np.matmul(*exact(x, w)))


@case
def operand_also_summed():
    @ct.kernel
    def kernel(a, b, out):
        acc, sums = ct.zeros((64, 64), ct.float32), ct.zeros((64, 1), ct.float32)
        for k in range(ct.num_tiles(a, 1, (64, 64))):
            left = ct.load(a, (0, k), (64, 64))
            acc = ct.mma(left, ct.load(b, (k, 0), (64, 64)), acc)
            sums += ct.sum(left.astype(ct.float32), 1, keepdims=True)
        ct.store(out, (0, 0), acc + sums)

    a, b, out = whole(64, 320), whole(320, 64), blank(64, 64)
    expected = np.matmul(*exact(a, b)) + exact(a)[0].sum(1, keepdims=True)
    return Case(kernel, (1,), (a, b, out), out, expected)


@case
def nested_loops():
    @ct.kernel
    def persistent(a, b, out):
        for i in range(ct.bid(0), ct.num_tiles(out, 0, (64, 64)), ct.num_blocks(0)):
            acc = ct.zeros((64, 64), ct.float32)
            for k in range(i):  # the first has no trips
                acc = ct.mma(ct.load(a, (i, k), (64, 32)), ct.load(b, (k, 0), (32, 64)), acc)
            ct.store(out, (i, 0), acc.astype(out.dtype))

    a, b, out = whole(576, 288), whole(288, 64), blank(576, 64, dtype=F16)
    mask = np.arange(288) // 32 < np.arange(576)[:, None] // 64
    return Case(persistent, (2,), (a, b, out), out, np.matmul(*exact(a * mask, b)))


@case
def accumulator_through_two_loops():
    @ct.kernel
    def kernel(a, b, out):
        acc = ct.full((64, 64), 1, ct.float32)
        for i in range(a.shape[0]):
            for k in range(1, ct.num_tiles(b, 0, (32, 64)), 2):
                left = ct.load(a, (i, 0, k), (1, 64, 32)).reshape((64, 32))
                acc = ct.mma(left, ct.load(b, (k, 0), (32, 64)), acc)
        ct.store(out, (0, 0), acc)

    a, b, out = whole(3, 64, 224), whole(224, 64), blank(64, 64)
    expected = 1 + np.matmul(*exact(a * (np.arange(224) // 32 % 2), b)).sum(0)
    return Case(kernel, (1,), (a, b, out), out, expected)


@case
def product_under_a_branch():
    @ct.kernel
    def sparse(a, b, wanted, out):
        acc = ct.zeros((64, 64), ct.float32)
        for k in range(wanted.shape[0]):
            if ct.load(wanted, (k,), ()) > 0:
                acc = ct.mma(ct.load(a, (0, k), (64, 32)), ct.load(b, (k, 0), (32, 64)), acc)
        ct.store(out, (0, 0), acc)

    a, b, wanted, out = whole(64, 320), whole(320, 64), whole(10, dtype=np.int32), blank(64, 64)
    expected = np.matmul(*exact(a * (wanted > 0).repeat(32), b))
    return Case(sparse, (1,), (a, b, wanted, out), out, expected)


@case
def loop_left_early():
    @ct.kernel
    def kernel(a, b, out, trips: int):
        acc, k = ct.zeros((64, 64), ct.float32), 0
        while True:
            acc = ct.mma(ct.load(a, (0, k), (64, 32)), ct.load(b, (k, 0), (32, 64)), acc)
            k += 1
            if k == trips:
                break
        ct.store(out, (0, 0), acc)

    a, b, out = whole(64, 320), whole(320, 64), blank(64, 64)
    return Case(kernel, (1,), (a, b, out, 3), out, np.matmul(*exact(a[:, :96], b[:96])))


@case
def tiles_named_by_a_table():
    @ct.kernel
    def paged(a, b, pages, out):
        acc = ct.zeros((64, 64), ct.float32)
        for k in range(pages.shape[0]):
            page = ct.load(pages, (k,), ())
            acc = ct.mma(ct.load(a, (0, k), (64, 32)), ct.load(b, (page, 0), (32, 64)), acc)
        ct.store(out, (0, 0), acc)

    pages = np.array([4, 0, 9, 9, 2, 7, 1], np.int32)
    a, b, out = whole(64, 224), whole(320, 64), blank(64, 64)
    expected = np.matmul(*exact(a, b.reshape(10, 32, 64)[pages].reshape(224, 64)))
    return Case(paged, (1,), (a, b, pages, out), out, expected)


@case
def gathered_rows():
    @ct.kernel
    def kernel(a, b, rows, out):
        chosen = ct.load(rows, (0,), (64,))[:, None]
        acc = ct.zeros((64, 64), ct.float32)
        for k in range(ct.num_tiles(b, 0, (32, 64))):
            left = ct.gather(a, (chosen, k * 32 + ct.arange(32, dtype=ct.int32)[None, :]))
            acc = ct.mma(left, ct.load(b, (k, 0), (32, 64), padding_mode=ZERO), acc)
        ct.store(out, (0, 0), acc)

    rows = np.random.default_rng(0).integers(0, 110, 64, np.int32)  # some lie outside
    a, b, out = whole(100, 304), whole(304, 64), blank(64, 64)
    expected = np.matmul(*exact(a[rows % 100] * (rows < 100)[:, None], b))
    return Case(kernel, (1,), (a, b, rows, out), out, expected)


@case
def batched():
    @ct.kernel
    def kernel(a, b, out):
        left, right = ct.load(a, (0, 0, 0), (2, 64, 32)), ct.load(b, (0, 0, 0), (2, 32, 16))
        ct.store(out, (0, 0, 0), ct.mma(left, right, ct.zeros((2, 64, 16), ct.float32)))

    a, b, out = whole(2, 64, 32), whole(2, 32, 16), blank(2, 64, 16)
    return Case(kernel, (1,), (a, b, out), out, np.matmul(*exact(a, b)))


@ct.kernel
def _chain(q, k, v, out, TM: Int, TN: Int, ADDED: ct.Constant[bool]):
    """Attention's shape, without its rounding."""
    i = ct.bid(0)
    queries, acc = ct.load(q, (i, 0), (TM, 32)), ct.zeros((TM, 64), ct.float32)
    peak = ct.zeros((TM, 1), ct.float32)
    for j in range(ct.cdiv(i * TM, TN)):
        keys = ct.load(k, (0, j), (32, TN), order=(1, 0))
        scores = ct.mma(queries, keys, ct.zeros((TM, TN), ct.float32))
        peak = ct.maximum(peak, ct.max(scores, 1, keepdims=True))
        weights = (scores - peak).astype(v.dtype)
        values, acc = ct.load(v, (j, 0), (TN, 64)), acc * -1.0
        if ADDED:
            acc += ct.mma(weights, values, ct.zeros((TM, 64), ct.float32))
        else:
            acc = ct.mma(weights, values, acc)
    ct.store(out, (i, 0), acc + peak)


def chained(name, tm, tn, *, added=False):
    def make():
        q, k, v, out = whole(384, 32), whole(384, 32, seed=1), whole(384, 64), blank(384, 64)
        expected = np.zeros(out.shape)
        for start in range(0, 384, tm):
            acc, peak = np.zeros((tm, 64)), np.zeros((tm, 1))
            for at in range(0, start, tn):
                scores = np.matmul(*exact(q[start : start + tm], k[at : at + tn].T))
                peak = np.maximum(peak, scores.max(1, keepdims=True))
                acc = np.matmul(*exact(scores - peak, v[at : at + tn])) - acc
            expected[start : start + tm] = acc + peak
        return Case(_chain, (384 // tm,), (q, k, v, out, tm, tn, added), out, expected)

    CASES[name] = make


chained("chain_added_afterwards", 128, 128, added=True)
chained("chain", 64, 64)
chained("chain_of_two_warpgroups", 128, 32)
chained("chain_of_few_rows", 16, 128)


@case
def result_as_the_right_operand():
    @ct.kernel
    def kernel(a, b, out):
        left, right = ct.load(a, (0, 0), (64, 64)), ct.load(b, (0, 0), (64, 64))
        zeros = ct.zeros((64, 64), ct.float32)
        inner = ct.mma(left, right, zeros).astype(ct.float16)
        ct.store(out, (0, 0), ct.mma(ct.transpose(inner), inner, zeros))

    a, b, out = whole(64, 64), whole(64, 64, seed=1), blank(64, 64)
    inner = np.matmul(*exact(a, b))
    return Case(kernel, (1,), (a, b, out), out, inner.T @ inner)


@case
def each_trip_reads_what_the_last_stored():
    @ct.kernel
    def kernel(x, m):
        right = ct.load(m, (0, 0), (64, 64))
        for k in range(3):
            product = ct.mma(ct.load(x, (k, 0), (64, 64)), right, ct.zeros((64, 64), ct.float32))
            ct.store(x, (k + 1, 0), product.astype(x.dtype))

    x, m = whole(256, 64), aligned(np.roll(-np.eye(64, dtype=F16), 1, 0))
    expected = np.concatenate([x[:64] @ np.linalg.matrix_power(exact(m)[0], k) for k in range(4)])
    return Case(kernel, (1,), (x, m), x, expected)


@case
def trip_left_while_a_tile_is_in_use():
    @ct.kernel
    def kernel(a, b, wanted, out):
        acc = ct.zeros((64, 64), ct.float32)
        for k in range(wanted.shape[0]):
            left, right = ct.load(a, (0, k), (64, 32)), ct.load(b, (k, 0), (32, 64))
            acc = ct.mma(left, right, acc)
            if ct.load(wanted, (k,), ()) <= 0:
                continue
            acc = ct.mma(left, right, acc)
        ct.store(out, (0, 0), acc)

    a, b, wanted, out = whole(64, 320), whole(320, 64), whole(10, dtype=np.int32), blank(64, 64)
    expected = np.matmul(*exact(a * (1 + (wanted > 0)).repeat(32), b))
    return Case(kernel, (1,), (a, b, wanted, out), out, expected)


@case
def grid_of_three_axes_with_idle_blocks():
    @ct.kernel
    def kernel(a, b, out):
        i, j, batch = ct.bid(0), ct.bid(1), ct.bid(2)
        if i * 64 >= out.shape[1]:
            return
        acc = ct.full((64, 16), ct.num_blocks(0) + ct.num_blocks(2), ct.float32)
        for k in range(ct.num_tiles(b, 0, (32, 16))):
            left = ct.load(a, (batch, i, k), (1, 64, 32)).reshape((64, 32))
            acc = ct.mma(left, ct.load(b, (k, j), (32, 16)), acc)
        ct.store(out, (batch, i, j), acc[None])

    a, b, out = whole(3, 128, 96), whole(96, 48), blank(3, 128, 48)
    return Case(kernel, (3, 3, 3), (a, b, out), out, 6 + np.matmul(*exact(a, b)))


plain("odd_number_of_blocks", 192, 192, 128, (64, 64, 64), out=F16)


@ct.kernel
def _masked_chain(q, k, v, bias, out, shift: int, TM: Int, TN: Int, D: Int):
    """A mask on every trip, a row that is added to the scores, and a sum carried along."""
    i, head = ct.bid(0), ct.bid(1)
    queries = ct.load(q, (head, i, 0), (1, TM, D)).reshape((TM, D))
    rows = shift + i * TM + ct.arange(TM, dtype=ct.int32)[:, None]
    acc, total = ct.zeros((TM, D), ct.float32), ct.zeros((TM, 1), ct.float32)
    for j in range(ct.cdiv((i + 1) * TM, TN)):
        keys = ct.load(k, (0, j), (D, TN), order=(1, 0))
        scores = ct.mma(queries, keys, ct.zeros((TM, TN), ct.float32)) + ct.load(bias, (j,), (TN,))
        columns = shift + j * TN + ct.arange(TN, dtype=ct.int32)[None, :]
        scores = ct.where(columns > rows, 0.0, scores)
        total = total * -1.0 + ct.sum(scores, 1, keepdims=True)
        acc = ct.mma(scores.astype(v.dtype), ct.load(v, (j, 0), (TN, D)), acc)
    ct.store(out, (head, i, 0), (acc + total)[None])


def masked(name, heads, tm, tn, depth, shift=0):
    def make():
        q, k, v = whole(heads, 256, depth), whole(256, depth), whole(256, depth, seed=1)
        bias, out = whole(256, dtype=F32), blank(heads, 256, depth)
        places = (np.arange(256) + shift).astype(np.int32)
        last_trip = ((np.arange(256) // tm + 1) * tm - 1)[:, None] // tn
        trips_left = last_trip - np.arange(256) // tn
        seen = (places <= places[:, None]) & (trips_left >= 0)
        scores = (np.matmul(*exact(q, k.T)) + bias) * seen
        expected = scores @ exact(v)[0] + (scores * (-1.0) ** trips_left).sum(2, keepdims=True)
        args = (q, k, v, bias, out, shift, tm, tn, depth)
        return Case(_masked_chain, (256 // tm, heads), args, out, expected)

    CASES[name] = make


masked("masked_chain", 9, 128, 64, 16)
masked("masked_chain_with_operands_of_one_size", 1, 64, 64, 64)
masked("masked_chain_of_large_tiles", 1, 128, 128, 128)
masked("masked_chain_whose_positions_wrap", 1, 64, 32, 32, shift=2**31 - 100)
