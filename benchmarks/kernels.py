"""More workloads in plain cuTile, written as a user would, with nothing tuned to one compiler."""

import math

import tilewright as ct

Int = ct.Constant[int]
Flag = ct.Constant[bool]
ZERO = ct.PaddingMode.ZERO
NEG_INF = ct.PaddingMode.NEG_INF
LOG2_E = math.log2(math.e)
SQRT_2_OVER_PI = math.sqrt(2 / math.pi)


# Layer norm, backward


@ct.kernel
def layer_norm_dx(x, dy, weight, mean, rstd, dx, dw_parts, db_parts, ROWS: Int, WIDTH: Int):
    """Each block strides over the rows, and leaves one row of partial sums for dw and for db."""
    block, width = ct.bid(0), x.shape[1]
    weights = ct.load(weight, (0,), (WIDTH,), padding_mode=ZERO).astype(ct.float32)[None, :]
    dw = ct.zeros((ROWS, WIDTH), ct.float32)
    db = ct.zeros((ROWS, WIDTH), ct.float32)
    for i in range(block, ct.cdiv(x.shape[0], ROWS), ct.num_blocks(0)):
        rows = ct.load(x, (i, 0), (ROWS, WIDTH), padding_mode=ZERO).astype(ct.float32)
        grads = ct.load(dy, (i, 0), (ROWS, WIDTH), padding_mode=ZERO).astype(ct.float32)
        centre = ct.load(mean, (i,), (ROWS,), padding_mode=ZERO)[:, None]
        scale = ct.load(rstd, (i,), (ROWS,), padding_mode=ZERO)[:, None]
        normed = (rows - centre) * scale
        weighted = grads * weights
        slope = ct.sum(weighted * normed, 1, keepdims=True) / width
        shift = ct.sum(weighted, 1, keepdims=True) / width
        ct.store(dx, (i, 0), ((weighted - normed * slope - shift) * scale).astype(dx.dtype))
        dw += grads * normed
        db += grads
    ct.store(dw_parts, (block, 0), ct.sum(dw, 0, keepdims=True))
    ct.store(db_parts, (block, 0), ct.sum(db, 0, keepdims=True))


@ct.kernel
def layer_norm_dw_db(dw_parts, db_parts, dw, db, TM: Int, TN: Int):
    j = ct.bid(0)
    dw_sum = ct.zeros((TM, TN), ct.float32)
    db_sum = ct.zeros((TM, TN), ct.float32)
    for i in range(ct.num_tiles(dw_parts, 0, (TM, TN))):
        dw_sum += ct.load(dw_parts, (i, j), (TM, TN), padding_mode=ZERO)
        db_sum += ct.load(db_parts, (i, j), (TM, TN), padding_mode=ZERO)
    ct.store(dw, (j,), ct.sum(dw_sum, 0).astype(dw.dtype))
    ct.store(db, (j,), ct.sum(db_sum, 0).astype(db.dtype))


# Attention, backward. Arrays are (batch * heads, length, D); `lse` and `delta` have one number
# for each query. Rows past the end are read as zeros, which add nothing to any gradient.


def load_rows(array, head, i, rows, depth):
    return ct.load(array, (head, i, 0), (1, rows, depth), padding_mode=ZERO).reshape((rows, depth))


def store_rows(array, head, i, tile):
    ct.store(array, (head, i, 0), tile.astype(array.dtype)[None, :, :])


def positions(i, size):
    return i * size + ct.arange(size, dtype=ct.int32)


@ct.kernel
def attention_delta(out, dout, delta, D: Int, TM: Int):
    i, head = ct.bid(0), ct.bid(1)
    outputs = load_rows(out, head, i, TM, D).astype(ct.float32)
    grads = load_rows(dout, head, i, TM, D).astype(ct.float32)
    ct.store(delta, (head, i), ct.sum(outputs * grads, 1)[None, :])


@ct.kernel
def attention_dk_dv(
    q, k, v, dout, lse, delta, dk, dv, scale: float, D: Int, TM: Int, TN: Int, CAUSAL: Flag
):
    """A block owns TN keys and visits the queries TM at a time. Its scores are transposed."""
    j, head = ct.bid(0), ct.bid(1)
    keys = load_rows(k, head, j, TN, D)
    values = load_rows(v, head, j, TN, D)
    dk_sum = ct.zeros((TN, D), ct.float32)
    dv_sum = ct.zeros((TN, D), ct.float32)
    first = j * TN // TM if CAUSAL else 0
    for i in range(first, ct.cdiv(q.shape[1], TM)):
        queries = load_rows(q, head, i, TM, D)
        grads = load_rows(dout, head, i, TM, D)
        log_totals = ct.load(lse, (head, i), (1, TM), padding_mode=ZERO)
        deltas = ct.load(delta, (head, i), (1, TM), padding_mode=ZERO)
        scores = ct.mma(keys, ct.transpose(queries), ct.zeros((TN, TM), ct.float32))
        weights = ct.exp2(scores * (scale * LOG2_E) - log_totals * LOG2_E, flush_to_zero=True)
        if CAUSAL and i * TM < (j + 1) * TN:
            weights = ct.where(positions(i, TM)[None, :] >= positions(j, TN)[:, None], weights, 0.0)
        dv_sum = ct.mma(weights.astype(dout.dtype), grads, dv_sum)
        dweights = ct.mma(values, ct.transpose(grads), ct.zeros((TN, TM), ct.float32))
        dscores = weights * (dweights - deltas)
        dk_sum = ct.mma(dscores.astype(q.dtype), queries, dk_sum)
    store_rows(dk, head, j, dk_sum * scale)
    store_rows(dv, head, j, dv_sum)


@ct.kernel
def attention_dq(
    q, k, v, dout, lse, delta, dq, scale: float, D: Int, TM: Int, TN: Int, CAUSAL: Flag
):
    """A block owns TM queries and visits the keys TN at a time."""
    i, head = ct.bid(0), ct.bid(1)
    queries = load_rows(q, head, i, TM, D)
    grads = load_rows(dout, head, i, TM, D)
    log_totals = ct.load(lse, (head, i), (1, TM), padding_mode=ZERO).reshape((TM, 1))
    deltas = ct.load(delta, (head, i), (1, TM), padding_mode=ZERO).reshape((TM, 1))
    dq_sum = ct.zeros((TM, D), ct.float32)
    end = min((i + 1) * TM, k.shape[1]) if CAUSAL else k.shape[1]
    for j in range(ct.cdiv(end, TN)):
        keys = load_rows(k, head, j, TN, D)
        values = load_rows(v, head, j, TN, D)
        scores = ct.mma(queries, ct.transpose(keys), ct.zeros((TM, TN), ct.float32))
        weights = ct.exp2(scores * (scale * LOG2_E) - log_totals * LOG2_E, flush_to_zero=True)
        if CAUSAL and j >= i * TM // TN:
            weights = ct.where(positions(i, TM)[:, None] >= positions(j, TN)[None, :], weights, 0.0)
        dweights = ct.mma(grads, ct.transpose(values), ct.zeros((TM, TN), ct.float32))
        dscores = weights * (dweights - deltas)
        dq_sum = ct.mma(dscores.astype(k.dtype), keys, dq_sum)
    store_rows(dq, head, i, dq_sum * scale)


# Decode attention. Keys and values are (batch * key heads, length, D), and each of their heads
# serves a group of at most TM queries, which are (batch * key heads, group, D).


@ct.kernel
def decode_split(q, k, v, parts, lse, scale: float, span: int, TM: Int, D: Int, TN: Int):
    """A block attends to `span` keys, a multiple of TN. Its `lse` is a logarithm to base 2."""
    split, head, length = ct.bid(0), ct.bid(1), k.shape[1]
    queries = load_rows(q, head, 0, TM, D)
    peak = ct.full((TM, 1), -math.inf, ct.float32)
    total = ct.zeros((TM, 1), ct.float32)
    acc = ct.zeros((TM, D), ct.float32)
    end = min((split + 1) * span, length)
    for j in range(split * span // TN, ct.cdiv(end, TN)):
        keys = load_rows(k, head, j, TN, D)
        scores = ct.mma(queries, ct.transpose(keys), ct.zeros((TM, TN), ct.float32))
        scores = ct.where(positions(j, TN)[None, :] < length, scores * (scale * LOG2_E), -math.inf)
        new_peak = ct.maximum(peak, ct.max(scores, 1, keepdims=True))
        weights = ct.exp2(scores - new_peak)
        decay = ct.exp2(peak - new_peak)
        total = total * decay + ct.sum(weights, 1, keepdims=True)
        acc = ct.mma(weights.astype(v.dtype), load_rows(v, head, j, TN, D), acc * decay)
        peak = new_peak
    ct.store(parts, (head, 0, split, 0), (acc / total).reshape((1, TM, 1, D)))
    ct.store(lse, (head, 0, split), (peak + ct.log2(total)).reshape((1, TM, 1)))


@ct.kernel
def decode_combine(parts, lse, out, SPLITS: Int, D: Int):
    """A block averages one query's partial results, each by its share of the softmax."""
    query, head = ct.bid(0), ct.bid(1)
    logs = ct.load(lse, (head, query, 0), (1, 1, SPLITS), padding_mode=NEG_INF).reshape((SPLITS, 1))
    partial = ct.load(parts, (head, query, 0, 0), (1, 1, SPLITS, D), padding_mode=ZERO)
    shares = ct.exp2(logs - ct.max(logs))
    result = ct.sum(partial.reshape((SPLITS, D)) * shares, 0, keepdims=True) / ct.sum(shares)
    store_rows(out, head, query, result)


# Products


def banded(block, rows, cols, band=8):
    """Visit output tiles a band of rows at a time, so that neighbours share operands in cache."""
    first = block // (band * cols) * band
    height = min(rows - first, band)
    within = block % (band * cols)
    return first + within % height, within // height


@ct.kernel
def wide_matmul(a, b, c, TM: Int, TN: Int, TK: Int):
    """It sums in the type of `c`: float64, or int32 for operands of int8."""
    i, j = banded(ct.bid(0), ct.cdiv(c.shape[0], TM), ct.cdiv(c.shape[1], TN))
    acc = ct.zeros((TM, TN), c.dtype)
    for k in range(ct.num_tiles(a, 1, (TM, TK))):
        left = ct.load(a, (i, k), (TM, TK), padding_mode=ZERO)
        right = ct.load(b, (k, j), (TK, TN), padding_mode=ZERO)
        acc = ct.mma(left, right, acc)
    ct.store(c, (i, j), acc)


@ct.kernel
def tf32_matmul(a, b, c, TM: Int, TN: Int, TK: Int):
    i, j = banded(ct.bid(0), ct.cdiv(c.shape[0], TM), ct.cdiv(c.shape[1], TN))
    acc = ct.zeros((TM, TN), ct.float32)
    for k in range(ct.num_tiles(a, 1, (TM, TK))):
        left = ct.load(a, (i, k), (TM, TK), padding_mode=ZERO)
        right = ct.load(b, (k, j), (TK, TN), padding_mode=ZERO)
        acc = ct.mma(left.astype(ct.tfloat32), right.astype(ct.tfloat32), acc)
    ct.store(c, (i, j), acc)


@ct.kernel
def quantised_matmul(a, codes, scales, c, TM: Int, TN: Int, TK: Int):
    """A byte holds a weight of 4 bits from each of two rows, and TK rows share their scales."""
    i, j = banded(ct.bid(0), ct.cdiv(c.shape[0], TM), ct.cdiv(c.shape[1], TN))
    acc = ct.zeros((TM, TN), ct.float32)
    for k in range(ct.num_tiles(a, 1, (TM, TK))):
        pairs = ct.load(codes, (k, j), (TK // 2, TN), padding_mode=ZERO)[:, None, :]
        weights = ct.cat((pairs & 15, pairs >> 4), 1).reshape((TK, TN)).astype(a.dtype) - 8
        weights *= ct.load(scales, (k, j), (1, TN), padding_mode=ZERO)
        acc = ct.mma(ct.load(a, (i, k), (TM, TK), padding_mode=ZERO), weights, acc)
    ct.store(c, (i, j), acc.astype(c.dtype))


@ct.kernel
def grouped_matmul(x, w, slots, experts, out, TOP_K: Int, TM: Int, TN: Int, TK: Int):
    """out[slot] = x[slot // TOP_K] @ w[expert of the slot], as in a mixture of experts.

    `slots` is sorted by expert, each expert's run padded to a multiple of TM with a slot that is
    out of bounds. `experts` has the expert of each TM slots.
    """
    i, j = banded(ct.bid(0), experts.shape[0], ct.cdiv(out.shape[1], TN))
    expert = ct.load(experts, (i,), ())
    rows = ct.load(slots, (i,), (TM,))[:, None]
    tokens = rows // TOP_K
    acc = ct.zeros((TM, TN), ct.float32)
    for k in range(ct.cdiv(x.shape[1], TK)):
        left = ct.gather(x, (tokens, positions(k, TK)[None, :]))
        right = ct.load(w, (expert, k, j), (1, TK, TN), padding_mode=ZERO).reshape((TK, TN))
        acc = ct.mma(left, right, acc)
    ct.scatter(out, (rows, positions(j, TN)[None, :]), acc.astype(out.dtype))


def gelu(x):
    return 0.5 * x * (1.0 + ct.tanh(SQRT_2_OVER_PI * (x + 0.044715 * x * x * x)))


@ct.kernel
def matmul_bias_gelu(a, b, bias, c, TM: Int, TN: Int, TK: Int):
    i, j = banded(ct.bid(0), ct.cdiv(c.shape[0], TM), ct.cdiv(c.shape[1], TN))
    acc = ct.zeros((TM, TN), ct.float32)
    for k in range(ct.num_tiles(a, 1, (TM, TK))):
        left = ct.load(a, (i, k), (TM, TK), padding_mode=ZERO)
        right = ct.load(b, (k, j), (TK, TN), padding_mode=ZERO)
        acc = ct.mma(left, right, acc)
    biases = ct.load(bias, (j,), (TN,), padding_mode=ZERO).astype(ct.float32)
    ct.store(c, (i, j), gelu(acc + biases[None, :]).astype(c.dtype))


# Long rows, and a stencil


@ct.kernel
def cross_entropy(logits, labels, loss, CHUNK: Int):
    """A block reads its row once, keeping the greatest logit so far and a sum relative to it."""
    row = ct.bid(0)
    peak = ct.full((), -math.inf, ct.float32)
    total = ct.zeros((), ct.float32)
    for j in range(ct.num_tiles(logits, 1, (1, CHUNK))):
        chunk = ct.load(logits, (row, j), (1, CHUNK), padding_mode=NEG_INF).astype(ct.float32)
        new_peak = ct.maximum(peak, ct.max(chunk))
        total = total * ct.exp(peak - new_peak) + ct.sum(ct.exp(chunk - new_peak))
        peak = new_peak
    label = ct.load(labels, (row,), ())
    chosen = ct.gather(logits, (row, label)).astype(ct.float32)
    ct.store(loss, (row,), peak + ct.log(total) - chosen)


@ct.kernel
def cumsum(x, out, ROWS: Int, CHUNK: Int):
    i = ct.bid(0)
    carry = ct.zeros((ROWS, 1), x.dtype)
    for j in range(ct.num_tiles(x, 1, (ROWS, CHUNK))):
        chunk = ct.load(x, (i, j), (ROWS, CHUNK), padding_mode=ZERO)
        ct.store(out, (i, j), carry + ct.cumsum(chunk, 1))
        carry += ct.sum(chunk, 1, keepdims=True)


def interior(grid, down, right):
    """The grid without its border, moved by up to one cell each way."""
    rows = grid.slice(0, 1 + down, grid.shape[0] - 1 + down)
    return rows.slice(1, 1 + right, grid.shape[1] - 1 + right)


@ct.kernel
def heat_step(u, out, RATE: ct.Constant[float], TH: Int, TW: Int):
    """One explicit step of the heat equation, with five points. The border is left alone."""
    index, shape = (ct.bid(1), ct.bid(0)), (TH, TW)
    centre = ct.load(interior(u, 0, 0), index, shape)
    north = ct.load(interior(u, -1, 0), index, shape)
    south = ct.load(interior(u, 1, 0), index, shape)
    west = ct.load(interior(u, 0, -1), index, shape)
    east = ct.load(interior(u, 0, 1), index, shape)
    ct.store(interior(out, 0, 0), index, centre + RATE * (north + south + west + east - 4 * centre))
