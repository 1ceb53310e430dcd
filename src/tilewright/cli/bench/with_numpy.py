"""Without PyTorch: the gym's launchers, beside NumPy. Ours run on a GPU if there is one."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tilewright.backends.cuda.driver import get_driver
from tilewright.backends.cuda.memory import DeviceArray
from tilewright.cli.bench.cases import Case, Run, Shapes, cases_of, size_of, wall_timer
from tilewright.gym.launchers import (
    activations,
    attention,
    experts,
    norms,
    numerics,
    products,
    rotary,
    softmax,
)
from tilewright.gym.launchers.arrays import Array


class NumpySuite:
    library, tolerance = "NumPy", 1e-4

    def __init__(self, shapes: Shapes, on_gpu: bool) -> None:
        self.device = get_driver().describe(0).name if on_gpu else "the CPU"
        self._on_gpu, self.cases = on_gpu, cases_of(Cases(shapes, on_gpu))

    def error(self, case: Case, found: Array, expected: Array) -> float:
        found = (found.numpy() if self._on_gpu else found).ravel()
        expected = expected.ravel().view(expected.real.dtype)  # a kernel gives pairs of numbers
        if case.is_random:
            found, expected = np.sort(found), np.sort(expected)
        return float(np.linalg.norm(found - expected) / np.linalg.norm(expected))

    def timer(self, run: Run) -> Callable[[], float]:
        return wall_timer(run, lambda: get_driver().synchronize(0) if self._on_gpu else None)


class Cases:
    """Each method is named for the function that it times."""

    def __init__(self, shapes: Shapes, on_gpu: bool) -> None:
        self._shapes, self._random = shapes, np.random.default_rng(0)
        self._place: Callable[[Any], Array] = DeviceArray.from_numpy if on_gpu else np.asarray

    def matmul(self) -> Case:
        s = self._shapes
        a, b = self._randn(1, s.tokens, s.width), self._randn(1, s.width, s.hidden)
        ours = self._ours(products.matmul, [a, b], self._randn(1, s.tokens, s.hidden))
        return Case(size_of(s.tokens, s.width, s.hidden), ours, lambda: a @ b)

    def grouped_matmul(self) -> Case:
        s, ends = self._shapes, self._shapes.uneven_ends(self._shapes.experts)
        x, w = self._randn(s.tokens, s.width), self._randn(s.experts, s.width, s.width)
        runs = [slice(*run) for run in itertools.pairwise([0, *ends])]
        return Case(
            f"{size_of(*x.shape, s.width)}, {s.experts} groups",
            self._ours(experts.routed_matmul, [x, w], x, self._place(np.array(ends, np.int32))),
            lambda: np.concatenate([x[run] @ w[n] for n, run in enumerate(runs)]),
        )

    def attention(self) -> Case:
        s = self._shapes
        q, k, v = self._randn(3, s.batch, s.heads, s.length, s.depth)
        lse, options = self._place(self._randn(*q.shape[:3])), attention.Options(s.depth**-0.5)
        ours = self._ours(attention.attention, [q, k, v], q, lse, options)
        return Case(
            size_of(*q.shape), ours, lambda: _softmax(q * options.scale @ k.swapaxes(2, 3)) @ v
        )

    def softmax(self) -> Case:
        x = self._randn(self._shapes.tokens, self._shapes.length)
        return Case(size_of(*x.shape), self._ours(softmax.softmax, [x], x), lambda: _softmax(x))

    def layer_norm(self) -> Case:
        s = self._shapes
        x, (weight, bias) = self._randn(s.tokens, s.width), self._randn(2, s.width)
        ours = self._ours(norms.normalise, [x, weight, bias], x, self._two_rows(), 1e-5)
        return Case(size_of(*x.shape), ours, lambda: _unit(x - x.mean(1)[:, None]) * weight + bias)

    def rms_norm(self) -> Case:
        s = self._shapes
        x, weight = self._randn(s.tokens, s.width), self._randn(s.width)
        ours = self._ours(norms.normalise, [x, weight, None], x, self._two_rows(), 1e-5)
        return Case(size_of(*x.shape), ours, lambda: _unit(x) * weight)

    def rotary(self) -> Case:
        s = self._shapes
        x = self._randn(s.batch, s.heads, s.length, s.depth)
        (cos, sin), (first, second) = self._randn(2, 1, s.length, s.depth), np.split(x, 2, -1)
        return Case(
            size_of(*x.shape),
            self._ours(rotary.rotary, [x, cos, sin], x),
            lambda: x * cos + np.concatenate([-second, first], -1) * sin,
        )

    def swiglu(self) -> Case:
        gate, up = self._randn(2, self._shapes.tokens, self._shapes.hidden)
        ours = self._ours(activations.swiglu, [gate, up], up)
        return Case(size_of(*up.shape), ours, lambda: gate / (1 + np.exp(-gate)) * up)

    def gelu(self) -> Case:
        x = self._randn(self._shapes.tokens, self._shapes.hidden)
        return Case(
            f"{size_of(*x.shape)}, tanh",
            self._ours(functools.partial(activations.gelu, by_tanh=True), [x], x),
            lambda: x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * x * (1 + 0.044715 * x * x))),
        )

    def dropout(self) -> Case:
        x, seed = self._randn(self._shapes.tokens, self._shapes.width), self._place(np.arange(1))
        return Case(
            size_of(*x.shape),
            self._ours(functools.partial(activations.dropout, seed=seed, p=0.1), [x], x),
            lambda: x * (self._random.random(x.shape, np.float32) >= 0.1) / 0.9,
            is_random=True,
        )

    def cross_entropy(self) -> Case:
        s = self._shapes
        logits, rows = self._randn(s.tokens, s.vocabulary), np.arange(s.tokens)
        target = self._random.integers(s.vocabulary, size=s.tokens)
        ours = self._ours(
            softmax.cross_entropy, [logits, target], logits[:, 0], self._two_rows(), -1
        )
        return Case(size_of(*logits.shape), ours, lambda: -np.log(_softmax(logits)[rows, target]))

    def fft(self) -> Case:
        pairs = self._randn(self._shapes.tokens, 2 * self._shapes.width)
        x, ours = pairs.view(np.complex64), self._ours(numerics.fft, [pairs], pairs)
        return Case(f"{size_of(*x.shape)}, complex64", ours, lambda: np.fft.fft(x))

    def stencil(self) -> Case:
        grid = self._random.standard_normal((self._shapes.tokens, self._shapes.width))
        weights = self._random.standard_normal((3, 3))
        cells = np.lib.stride_tricks.sliding_window_view(grid, (3, 3))
        return Case(
            f"{size_of(*grid.shape)}, 3x3, float64",
            self._ours(numerics.stencil, [grid, weights], grid[2:, 2:]),
            lambda: sum(weights[y, x] * cells[:, :, y, x] for y, x in np.ndindex(3, 3)),
        )

    def _randn(self, *shape: int) -> Array:
        return self._random.standard_normal(shape, np.float32)

    def _two_rows(self) -> Array:
        """For what a kernel keeps of each token for the gradient."""
        return self._place(np.empty((2, self._shapes.tokens), np.float32))

    def _ours(
        self, launch: Callable[..., None], inputs: list[Array], like: Array, *rest: Any
    ) -> Run:
        """A launcher takes its inputs, then an array `like` this for the result, then the rest."""
        placed = [None if each is None else self._place(each) for each in inputs]
        out = self._place(np.full(like.shape, np.nan, like.dtype))

        def run() -> Array:
            launch(*placed, out, *rest)
            return out

        return run


def _softmax(x: Array) -> Array:
    weights = np.exp(x - x.max(-1, keepdims=True))
    return np.divide(weights, weights.sum(-1, keepdims=True), out=weights)


def _unit(x: Array) -> Array:
    return x / np.sqrt(np.square(x).mean(1, keepdims=True) + 1e-5)
