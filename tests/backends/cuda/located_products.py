"""More of `products.py`'s cases: those that load from memory where their operands are."""

import itertools

import numpy as np

import tilewright as ct
from tests.backends.cuda.products import CASES, F32, ZERO, Case, blank, case, exact, whole

Int = ct.Constant[int]


@ct.kernel
def _segments(a, b, bounds, out, TM: Int, DTYPE: ct.Constant):
    start, stop = (ct.load(bounds, (ct.bid(0) + end,), ()) for end in (0, 1))
    rows, results = a.slice(0, start, stop), out.slice(0, start, stop)
    for i in range(ct.num_tiles(rows, 0, (TM, 32)) + 1):  # the last is wholly outside
        acc = ct.zeros((TM, 64), ct.float32)
        for k in range(ct.num_tiles(b, 0, (32, 64))):
            left = ct.load(rows, (i, k), (TM, 32), padding_mode=ZERO).astype(DTYPE)
            acc = ct.mma(left, ct.load(b, (k, 0), (32, 64), padding_mode=ZERO).astype(DTYPE), acc)
        ct.store(results, (i, 0), acc + ct.sum(acc, 0))  # which would show a neighbour's rows


def segments(name, rows, stored=np.float16, multiplied=ct.float16, depth=80):
    def make():
        bounds = np.array([3, 3, 4, 4 + rows, 2 * rows + 141], np.int32)
        a, b = whole(bounds[-1] + 5, 80, dtype=stored)[:, :depth], whole(depth, 48, dtype=stored)
        out = blank(len(a), 48)
        expected = out.astype(np.float64)
        for start, stop in itertools.pairwise(bounds):
            for at in range(start, stop, rows):
                product = np.matmul(*exact(a[at : min(stop, at + rows)], b))
                expected[at : at + len(product)] = product + product.sum(0)
        return Case(_segments, (4,), (a, b, bounds, out, rows, multiplied), out, expected)

    CASES[name] = make


segments("segments", 64)
segments("segments_of_few_rows", 16)
segments("segments_of_two_boxes", 512)
segments("segments_of_tf32", 128, F32, ct.tfloat32)
segments("segments_of_ragged_rows", 64, depth=75)


@case
def stacks_that_end_early():
    @ct.kernel
    def kernel(a, b, scales, bounds, out):
        start, stop = ct.load(bounds, (0,), ()), ct.load(bounds, (1,), ())
        stack, factors = b.slice(0, start, stop), scales.slice(0, start, stop)
        acc = ct.zeros((64, 128), ct.float32)
        for k in range(-1, 4):
            right = ct.load(stack, (k, 0, 0), (1, 32, 128), padding_mode=ZERO).reshape((32, 128))
            acc = ct.mma(ct.load(a, (0, k + 1), (64, 32)), right, acc)
            acc += ct.load(factors, (k, 0), (1, 128), padding_mode=ZERO)
        ct.store(out, (0, 0), acc)

    a, b, scales = whole(64, 160), whole(6, 32, 112), whole(6, 112, dtype=F32)
    out = blank(64, 112)
    expected = np.matmul(*exact(a[:, 32:96], b[2:4].reshape(64, 112))) + scales[2:4].sum(0)
    return Case(kernel, (1,), (a, b, scales, np.array([2, 4], np.int32), out), out, expected)


@case
def segment_of_an_empty_array():
    a, b, out = whole(0, 80), whole(80, 48), blank(0, 48)
    bounds = np.zeros(2, np.int32)
    return Case(_segments, (1,), (a, b, bounds, out, 64, ct.float16), b, b.copy())


@ct.kernel
def _paged(a, b, table, weights, out, pages: int):
    rows, acc = ct.arange(32, dtype=ct.int32), ct.zeros((64, 64), ct.float32)
    for k in range(pages):
        chosen = ct.gather(table, ct.gather(table, k * 4 + rows // 8)) * 8 + rows % 8
        right = ct.gather(b, (chosen[:, None], ct.arange(64, dtype=ct.int32)[None, :]))
        acc = ct.mma(ct.load(a, (0, k), (64, 32)), right, acc)
    ct.store(out, (0, 0), acc * ct.load(weights, (0, 0), (64, 1)))


def paged(name, pages):
    def make():
        table = np.random.default_rng(0).permutation(36).astype(np.int32)
        a, b, weights, out = whole(64, 288), whole(288, 64), whole(64, 1, dtype=F32), blank(64, 64)
        chosen = b.reshape(36, 8, 64)[table[table]].reshape(288, 64)
        expected = np.matmul(*exact(a[:, : 32 * pages], chosen[: 32 * pages])) * weights
        return Case(_paged, (1,), (a, b, table, weights, out, pages), out, expected)

    CASES[name] = make


paged("pages", 9)
paged("one_page", 1)
paged("no_pages", 0)


@case
def rows_gathered_then_weighed_and_scattered():
    @ct.kernel
    def kernel(a, b, rows, weights, out):
        chosen, acc = ct.load(rows, (0,), (128,))[:, None], ct.zeros((128, 64), ct.float32)
        columns = ct.arange(64, dtype=ct.int32)[None, :]
        for k in range(ct.num_tiles(b, 0, (64, 64))):
            acc = ct.mma(
                ct.gather(a, (chosen, k * 64 + columns)), ct.load(b, (k, 0), (64, 64)), acc
            )
            acc += ct.gather(weights, chosen)
        ct.scatter(out, (chosen, columns), acc * ct.gather(weights, chosen))

    rows = np.random.default_rng(0).permutation(128).astype(np.int32)
    a, b, weights, out = whole(128, 192), whole(192, 64), whole(128, dtype=F32), blank(128, 64)
    expected = (np.matmul(*exact(a, b)) + 3 * weights[:, None]) * weights[:, None]
    return Case(kernel, (1,), (a, b, rows, weights, out), out, expected)


@case
def two_trips():
    @ct.kernel
    def kernel(a, b, out):
        acc = ct.zeros((64, 64), ct.float32)
        for k in range(2):
            acc = ct.mma(ct.load(a, (0, k), (64, 64)), ct.load(b, (k, 0), (64, 64)), acc)
        ct.store(out, (0, 0), acc)

    a, b, out = whole(64, 128), whole(128, 64), blank(64, 64)
    return Case(kernel, (1,), (a, b, out), out, np.matmul(*exact(a, b)))


@case
def chain_over_slices_that_start_empty():
    """Rotation makes the first trip's slices constants, and hands the others' on to the next."""

    @ct.kernel
    def kernel(q, k, v, out):
        queries, acc = ct.load(q, (0, 0), (128, 32)), ct.zeros((128, 128), ct.float32)
        for j in range(4):
            start, stop = 64 * j, 64 * j + 20 * j
            keys = ct.load(k.slice(0, start, stop), (0, 0), (32, 64), order="F", padding_mode=ZERO)
            weights = ct.mma(queries, keys, ct.zeros((128, 64), ct.float32)).astype(v.dtype)
            values = ct.load(v.slice(0, start, stop), (0, 0), (64, 128), padding_mode=ZERO)
            acc = ct.mma(weights, values, acc * -1.0)
        ct.store(out, (0, 0), acc)

    q, k, v, out = whole(128, 32), whole(256, 32), whole(256, 128), blank(128, 128)
    expected = np.zeros(out.shape)
    for rows in (slice(64 * j, 84 * j) for j in range(4)):
        expected = np.matmul(*exact(np.matmul(*exact(q, k[rows].T)), v[rows])) - expected
    return Case(kernel, (1,), (q, k, v, out), out, expected)
