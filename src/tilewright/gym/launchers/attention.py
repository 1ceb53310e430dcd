"""Attention and its gradients, on arrays of (batch, heads, length, depth), and paged decoding."""

from __future__ import annotations

from typing import NamedTuple

import tilewright as ct
from tilewright.gym.kernels import attention as forward
from tilewright.gym.kernels import attention_backward as backward
from tilewright.gym.kernels import decode
from tilewright.gym.launchers.arrays import Array, empty, machine_of, optional
from tilewright.gym.launchers.tiles import covering

DEEPEST = 512
LEAST_SIDE = 16  # of a product on tensor cores
CPU_SIDE = 128
DELTA_ROWS = 32
MOST_SPLITS = 32


class Options(NamedTuple):
    scale: float  # above 0
    causal: bool = False
    window: int | None = None
    key_mask: Array | None = None
    starts: tuple[Array, ...] = ()  # of packed queries and keys
    longest: int | None = None  # no packed sequence is longer

    def arguments(self) -> tuple[object, ...]:
        return self.scale, self.starts, optional(self.window), optional(self.key_mask), self.causal

    def grid(self, array: Array, rows: int) -> tuple[int, int, int]:
        """A block for each so many rows, of each head of each sequence."""
        batch, heads, length = array.shape[:3]
        if self.longest is not None:
            length = min(length, self.longest)
        return ct.cdiv(length, rows), heads, self.starts[0].shape[0] - 1 if self.starts else batch


def attention(q: Array, k: Array, v: Array, out: Array, lse: Array, options: Options) -> None:
    depth = _depth(q, v)
    if not machine_of(q).is_gpu:
        tiles = (CPU_SIDE if q.shape[2] > LEAST_SIDE else LEAST_SIDE), CPU_SIDE
    elif depth == 128 and _on_wgmma(q) and q.shape[2] > 64:
        tiles = 128, 128
    else:
        tiles = _square(q, depth)
    args = (q, k, v, out, lse, *options.arguments(), depth, *tiles)
    ct.launch(None, options.grid(q, tiles[0]), forward.attention, args)


def attention_backward(
    inputs: tuple[Array, Array, Array],
    out: Array,
    lse: Array,
    grad_out: Array,
    grads: tuple[Array, Array, Array],
    options: Options,
) -> None:
    """`inputs` are the queries, keys and values, and `grads` get their gradients."""
    q, k, v = inputs
    depth, delta = _depth(q, v), empty(lse, lse.shape)
    grid = (ct.cdiv(q.shape[2], DELTA_ROWS), q.shape[1], q.shape[0])
    ct.launch(None, grid, backward.attention_delta, (out, grad_out, delta, depth, DELTA_ROWS))
    tiles = _square(q, depth) if machine_of(q).is_gpu else (CPU_SIDE, CPU_SIDE)
    saved, rest = (q, k, v, grad_out, lse, delta), (*options.arguments(), depth)
    args = (saved, grads[0], *rest, *tiles)
    ct.launch(None, options.grid(q, tiles[0]), backward.attention_grad_q, args)
    if depth == 64 and _on_wgmma(q):
        tiles = 128, 64
    args = (saved, grads[1:], *rest, *tiles)
    ct.launch(None, options.grid(k, tiles[1]), backward.attention_grad_kv, args)


def paged_attention(
    q: Array,
    caches: tuple[Array, Array],
    table: Array,
    lengths: Array,
    out: Array,
    options: Options,
) -> None:
    """`q` and `out` are (batch, key heads, group, depth). Only the scale and the window count."""
    machine, (batch, heads, group, _), page = machine_of(q), q.shape, caches[0].shape[1]
    depth = _depth(q, caches[1])
    rows = covering(group, 2**16, LEAST_SIDE if machine.is_gpu else 1)
    step = _square(q, depth)[1] if machine.is_gpu else 64
    # The lengths are on the device, so the table's width has to stand for them.
    wanted = ct.cdiv(4 * machine.processors, max(batch * heads, 1))
    splits = max(min(wanted, table.shape[1] * page // (4 * step), MOST_SPLITS), 1)
    parts = empty(q, (batch, heads, group, splits, out.shape[3]), "float32")
    lse = empty(q, (batch, heads, group, splits), "float32")
    scalars = (options.scale, optional(options.window), page, depth, rows, step)
    args = (q, caches, table, lengths, parts, lse, *scalars)
    ct.launch(None, (batch, heads, splits), decode.decode_split, args)
    tile = covering(splits, MOST_SPLITS, 4), depth
    ct.launch(None, (batch, heads, group), decode.decode_join, (parts, lse, out, *tile))


def _depth(q: Array, v: Array) -> int:
    return covering(max(q.shape[3], v.shape[3]), DEEPEST, LEAST_SIDE)


def _on_wgmma(q: Array) -> bool:
    return bool(q.dtype.itemsize == 2 and machine_of(q).capability[0] == 9)


def _square(q: Array, depth: int) -> tuple[int, int]:
    """A GPU's tiles of queries and of keys, such that a few of each fit in shared memory."""
    row_bytes = depth * q.dtype.itemsize
    side = 64 if row_bytes <= 256 else 32 if row_bytes <= 512 else LEAST_SIDE
    return side, side
