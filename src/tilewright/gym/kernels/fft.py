"""The fast Fourier transform of rows that each fit in a tile, and whose length is a power of two.

An array is (rows, 2 N), in which real and imaginary parts take turns. Between passes a row is a
matrix: column c is the transform of every `columns`-th element, from element c on. A pass cuts the
matrix into up to RADIX strips of columns, transforms across the strips, and stacks them. So the
matrix goes from 1 x N to N x 1, and comes out in order. A complex number is a pair of tiles.
"""

import math

import tilewright as ct
from tilewright.gym.kernels.common import ZERO, Flag, Int, positions, store_as


@ct.kernel
def roots_of_unity(roots, RADIX: Int, TILE: Int):
    """For each power of two n, columns n to 2 n hold exp(-2 pi i r k / n), for each r < RADIX."""
    at = ct.maximum(positions(ct.bid(0), TILE), RADIX)
    n = at
    for shift in ct.static_iter((1, 2, 4, 8, 16)):
        n = n | (n >> shift)
    n = n - (n >> 1)  # only the highest bit is left
    r, k = (at - n) // (n // RADIX), (at - n) % (n // RADIX)
    half_turn = ct.atan2(ct.float64(0), ct.float64(-1))
    angle = (half_turn * (-2 * r * k).astype(ct.float64) / n.astype(ct.float64))[None, :]
    store_as(roots, (0, ct.bid(0)), ct.cat((ct.cos(angle), ct.sin(angle)), 0))


def times(a, b):
    return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]


def butterfly(a, b):
    return (a[0] + b[0], a[1] + b[1]), (a[0] - b[0], a[1] - b[1])


def turned(z, k, n):
    """z exp(-2 pi i k / n), for constants k and n."""
    if k == 0:
        return z
    if 4 * k == n:
        return z[1], -z[0]
    angle = -2 * math.pi * k / n
    return times(z, (ct.static_eval(math.cos(angle)), ct.static_eval(math.sin(angle))))


def across(strips):
    """The transform of a tuple of complex numbers."""
    if len(strips) == 1:
        return strips
    evens, odds = across(strips[::2]), across(strips[1::2])
    pairs = tuple(
        butterfly(evens[k], turned(odds[k], k, len(strips)))
        for k in ct.static_iter(range(len(evens)))
    )
    sums = tuple(pair[0] for pair in ct.static_iter(pairs))
    return sums + tuple(pair[1] for pair in ct.static_iter(pairs))


def stacked(strips, part):
    if len(strips) == 1:
        return strips[0][part]
    half = len(strips) // 2
    return ct.cat((stacked(strips[:half], part), stacked(strips[half:], part)), 1)


def strip(real, imag, roots, r, radix):
    rows, length, columns = real.shape
    shape = (rows, length, columns // radix)
    z = ct.extract(real, (0, 0, r), shape), ct.extract(imag, (0, 0, r), shape)
    if r == 0 or length == 1:
        return z
    cos = ct.load(roots, (0, radix + r), (1, length))[:, :, None]
    sin = ct.load(roots, (1, radix + r), (1, length))[:, :, None]
    return times(z, (cos, sin))


def one_pass(real, imag, roots, radix):
    """On tiles of (rows, length so far, columns). Only the first may have a smaller radix."""
    strips = across(tuple(strip(real, imag, roots, r, radix) for r in ct.static_iter(range(radix))))
    return stacked(strips, 0), stacked(strips, 1)


@ct.kernel
def fft(x, out, roots, scale: float, INVERSE: Flag, RADIX: Int, ROWS: Int, N: Int):
    """The inverse is the same transform with the two parts exchanged. The result is scaled."""
    pairs = ct.load(x, (ct.bid(0), 0), (ROWS, 2 * N), padding_mode=ZERO).reshape((ROWS, N, 2))
    real = ct.extract(pairs, (0, 0, int(INVERSE)), (ROWS, N, 1)).reshape((ROWS, 1, N))
    imag = ct.extract(pairs, (0, 0, 1 - INVERSE), (ROWS, N, 1)).reshape((ROWS, 1, N))
    passes = ct.static_eval((N.bit_length() - 1) // (RADIX.bit_length() - 1))
    real, imag = one_pass(real, imag, roots, N // RADIX**passes)
    for _ in ct.static_iter(range(passes)):
        real, imag = one_pass(real, imag, roots, RADIX)
    pairs = ct.cat((imag, real) if INVERSE else (real, imag), 2).reshape((ROWS, 2 * N))
    ct.store(out, (ct.bid(0), 0), pairs * ct.astype(scale, out.dtype))
