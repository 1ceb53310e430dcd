"""More of `products.py`'s cases: those in which two of the back end's rewrites meet."""

import numpy as np

import tilewright as ct
from tests.backends.cuda.products import CASES, F8, F32, Case, blank, case, exact, whole


@case
def accumulator_scaled_before_and_after_its_product():
    @ct.kernel
    def kernel(a, b, out):
        acc = gains = ct.zeros((64, 64), ct.float32)
        for k in range(ct.num_tiles(a, 1, (64, 32))):
            before = acc * 3.0
            acc = ct.mma(ct.load(a, (0, k), (64, 32)), ct.load(b, (k, 0), (32, 64)), acc)
            gains += acc * 3.0 - before
        ct.store(out, (0, 0), gains)

    a, b, out = whole(64, 96), whole(96, 64), blank(64, 64)
    return Case(kernel, (1,), (a, b, out), out, 3 * np.matmul(*exact(a, b)))


@case
def operand_that_lasts_for_an_inner_loop():
    @ct.kernel
    def kernel(a, b, out):
        for i in range(ct.num_tiles(a, 0, (64, 32))):
            left, acc = ct.load(a, (i, 0), (64, 32)), ct.zeros((64, 64), ct.float32)
            for k in range(ct.num_tiles(b, 0, (32, 64))):
                acc = ct.mma(left, ct.load(b, (k, 0), (32, 64)), acc)
            ct.store(out, (i, 0), acc)

    a, b, out = whole(192, 32), whole(96, 64), blank(192, 64)
    expected = np.matmul(*exact(a, b.reshape(3, 32, 64))).sum(0)
    return Case(kernel, (1,), (a, b, out), out, expected)


@case
def index_worked_out_between_two_products():
    @ct.kernel
    def kernel(a, b, out):
        first = second = ct.zeros((64, 64), ct.float32)
        for k in range(ct.num_tiles(a, 1, (64, 32))):
            left = ct.load(a, (0, k), (64, 32))
            first = ct.mma(left, ct.load(b, (k, 0), (32, 64)), first)
            second = ct.mma(left, ct.load(b, (k + 1, 0), (32, 64)), second)
        ct.store(out, (0, 0), first * second)

    a, b, out = whole(64, 160), whole(192, 64), blank(64, 64)
    expected = np.matmul(*exact(a, b[:160])) * np.matmul(*exact(a, b[32:]))
    return Case(kernel, (1,), (a, b, out), out, expected)


@case
def element_of_an_operand_used_after_a_loop():
    @ct.kernel
    def kernel(a, b, out):
        for i in range(ct.num_tiles(a, 0, (64, 32))):
            left, right = ct.load(a, (i, 0), (64, 32)), ct.load(b, (0, 0), (32, 64))
            corner = ct.extract(left, (1, 2), (1, 1))
            acc = ct.mma(left, right, ct.zeros((64, 64), ct.float32))
            for k in range(1, ct.num_tiles(b, 0, (32, 64))):
                acc = ct.mma(ct.load(a, (i, k), (64, 32)), ct.load(b, (k, 0), (32, 64)), acc)
            ct.store(out, (i, 0), acc + corner)

    a, b, out = whole(192, 128), whole(128, 64), blank(192, 64)
    expected = np.matmul(*exact(a, b)) + a[1::64, 2:3].repeat(64, 0)
    return Case(kernel, (1,), (a, b, out), out, expected)


@case
def loop_of_small_products_between_large_ones():
    @ct.kernel
    def kernel(a, b, out):
        acc, small = ct.zeros((64, 64), ct.float32), ct.zeros((16, 64), ct.float32)
        for i in range(2):
            for k in range(ct.num_tiles(a, 1, (16, 32))):
                small = ct.mma(ct.load(a, (i, k), (16, 32)), ct.load(b, (k, 0), (32, 64)), small)
            acc = ct.mma(ct.load(a, (0, i), (64, 32)), ct.load(b, (i, 0), (32, 64)), acc)
            acc = ct.mma(ct.load(a, (0, i + 2), (64, 32)), ct.load(b, (i + 2, 0), (32, 64)), acc)
        ct.store(out, (0, 0), acc + ct.sum(small, 0))

    a, b, out = whole(64, 320), whole(320, 64), blank(64, 64)
    expected = np.matmul(*exact(a[:, :128], b[:128])) + np.matmul(*exact(a[:32], b)).sum(0)
    return Case(kernel, (1,), (a, b, out), out, expected)


@case
def tiles_named_by_an_operand():
    @ct.kernel
    def kernel(a, b, out):
        left, acc = ct.load(a, (0, 0), (64, 32)), ct.zeros((64, 64), ct.float32)
        for k in range(a.shape[1] // 4):
            page = ct.extract(left, (0, k), (1, 1)).reshape(()).astype(ct.int32) + 2
            acc = ct.mma(left, ct.load(b, (page, 0), (32, 64)), acc)
        ct.store(out, (0, 0), acc)

    a, b, out = whole(64, 32), whole(160, 64), blank(64, 64)
    pages = b.reshape(5, 32, 64)[a[0, :8].astype(int) + 2]
    return Case(kernel, (1,), (a, b, out), out, np.matmul(*exact(a, pages)).sum(0))


@case
def index_from_a_long_hash():
    @ct.kernel
    def kernel(a, b, out):
        acc, page = ct.zeros((64, 64), ct.float32), 0
        for k in range(ct.num_tiles(a, 1, (64, 32))):
            for _ in ct.static_iter(range(64)):  # which brings it back to where it was
                page ^= page >> 1
            left = ct.load(a, (0, k), (64, 32))
            acc = ct.mma(left, ct.load(b, (page, 0), (32, 64)), acc)
            acc = ct.mma(left, ct.load(b, (k, 1), (32, 64)), acc)
            page += 1
        ct.store(out, (0, 0), acc)

    a, b, out = whole(64, 128), whole(128, 128), blank(64, 64)
    return Case(kernel, (1,), (a, b, out), out, np.matmul(*exact(a, b[:, :64] + b[:, 64:])))


@case
def accumulator_loaded_on_each_trip():
    @ct.kernel
    def kernel(a, b, c, out):
        right = ct.load(b, (0, 0), (32, 16))
        for i in range(ct.num_tiles(a, 0, (64, 32))):
            left, start = ct.load(a, (i, 0), (64, 32)), ct.load(c, (i, 0), (64, 16))
            ct.store(out, (i, 0), ct.mma(left, right, start))

    a, b, c, out = whole(384, 32), whole(32, 16), whole(384, 16, dtype=F32), blank(384, 16)
    return Case(kernel, (1,), (a, b, c, out), out, np.matmul(*exact(a, b)) + c)


@case
def mask_of_constants_within_another_mask():
    @ct.kernel
    def kernel(a, b, out):
        rows, acc = ct.arange(64, dtype=ct.int32)[:, None], ct.zeros((64, 64), ct.float32)
        for k in range(ct.num_tiles(a, 1, (64, 32))):
            columns = ct.arange(64, dtype=ct.int32)[None, :] + 64 * (k - 1)
            product = ct.mma(ct.load(a, (0, k), (64, 32)), ct.load(b, (k, 0), (32, 64)), acc)
            acc = ct.where(rows >= columns, product, ct.where(rows + 8 >= columns, 0.0, 5.0))
        ct.store(out, (0, 0), acc)

    a, b, out = whole(64, 64), whole(64, 64, seed=1), blank(64, 64)
    below = np.arange(64)[:, None] - np.arange(64)
    expected = np.where(below >= 0, np.matmul(*exact(a, b)), 5 * (below < -8))
    return Case(kernel, (1,), (a, b, out), out, expected)


def _row_times_b(a, b, row):
    acc = ct.zeros((64, 64), ct.float32)
    for k in range(ct.num_tiles(a, 1, (64, 32))):
        acc = ct.mma(ct.load(a, (row, k), (64, 32)), ct.load(b, (k, 0), (32, 64)), acc)
    return acc


@case
def sums_released_by_atomics():
    @ct.kernel
    def kernel(a, b, out):
        at = ct.arange(64, dtype=ct.int32)
        ct.atomic_add(out, (at[:, None], at[None, :]), _row_times_b(a, b, ct.bid(0)))

    a, b, out = whole(192, 160), whole(160, 64), blank(64, 64)
    expected = 99 + np.matmul(*exact(a, b)).reshape(3, 64, 64).sum(0)
    return Case(kernel, (3,), (a, b, out), out, expected)


@case
def operand_overwritten_between_its_loops():
    @ct.kernel
    def kernel(a, b):
        for row in range(3):
            signs = ct.where(_row_times_b(a, b, row) > 0, 1.0, -1.0).astype(ct.float16)
            ct.store(a, (row + 1, 0), signs)
            ct.store(a, (row, 1), signs)

    a, b = whole(256, 160), whole(160, 64)
    expected = a.astype(float)
    for top in (0, 64, 128):
        signs = np.where(expected[top : top + 64] @ b.astype(float) > 0, 1, -1)
        expected[top + 64 : top + 128, :64] = expected[top : top + 64, 64:128] = signs
    return Case(kernel, (1,), (a, b), a, expected)


@case
def trips_that_store_to_overlapping_places():
    @ct.kernel(occupancy=1)
    def kernel(a, b, out):
        for row in range(4):
            windows = out.tiled_view((64, 64), traversal_steps=(8, 64))
            windows.store((row, 0), _row_times_b(a, b, row))

    a, b, out = whole(256, 96), whole(96, 64), blank(88, 64)
    expected = np.zeros(out.shape)
    for row, product in enumerate(np.matmul(*exact(a, b)).reshape(4, 64, 64)):
        expected[8 * row : 8 * row + 64] = product
    return Case(kernel, (1,), (a, b, out), out, expected)


@ct.kernel
def _narrow_chain(q, k, v, out, TM: ct.Constant[int], DTYPE: ct.Constant):
    queries, acc = ct.load(q, (0, 0), (TM, 32)).astype(DTYPE), ct.zeros((TM, 64), out.dtype)
    for j in range(ct.num_tiles(v, 0, (64, 64))):
        keys = ct.load(k, (0, j), (32, 64), order=(1, 0)).astype(DTYPE)
        scores = ct.mma(queries, keys, ct.zeros((TM, 64), out.dtype))
        weights = ct.minimum(ct.maximum(scores, -7), 7).astype(DTYPE)
        acc = ct.mma(weights, ct.load(v, (j, 0), (64, 64)).astype(DTYPE), acc)
    ct.store(out, (0, 0), acc)


def narrow_chain(name, stored, multiplied, rows, *, turned=False):
    """Unless it has 16 bits, a left operand does not lie as the accumulator that it comes from."""

    def make():
        q, k = whole(rows, 32, dtype=stored), whole(192, 32, dtype=stored)
        v = whole(64, 192, dtype=stored).T if turned else whole(192, 64, dtype=stored)
        out = blank(rows, 64, dtype=np.int32 if stored is np.int8 else F32)
        expected = np.matmul(*exact(np.matmul(*exact(q, k.T)).clip(-7, 7), v))
        return Case(_narrow_chain, (1,), (q, k, v, out, rows, multiplied), out, expected)

    CASES[name] = make


narrow_chain("chain_of_tf32", F32, ct.tfloat32, 128)
narrow_chain("chain_of_float8", F8, ct.float8_e4m3fn, 64)
narrow_chain("chain_of_float8_along_the_depth", F8, ct.float8_e4m3fn, 128, turned=True)
narrow_chain("chain_of_int8", np.int8, ct.int8, 64)
