"""Matrix products: plain, with an epilogue, and grouped by expert."""

from __future__ import annotations

from dataclasses import replace

import torch
import torch.nn.functional as F

from benchmarks.cases.case import Case, Data, Launch, Tensors, with_sizes
from tilewright import cdiv


def product_grid(rows: int, columns: int, tiles: tuple[int, ...]) -> tuple[int]:
    return (cdiv(rows, tiles[0]) * cdiv(columns, tiles[1]),)


class Matmul(Case):
    unit = "TFLOP/s"

    def __init__(self, data: Data, m: int, n: int, k: int) -> None:
        self.a, self.b = data.normal(m, k), data.normal(k, n)
        self.outputs = (data.blank(m, n),)
        self.work = 2 * m * n * k / 1e12

    def launches(self, tiles: tuple[int, ...]) -> list[Launch]:
        grid = product_grid(self.a.shape[0], self.b.shape[1], tiles)
        return [Launch("matmul", grid, (self.a, self.b, *self.outputs, *tiles))]

    def twin(self, tiles: tuple[int, ...]) -> Launch:
        (m, k), n = self.a.shape, self.b.shape[1]
        return with_sizes(self.launches(tiles), 3, m, n, k, *self.b.stride())

    def reference(self) -> Tensors:
        return (self.a.float() @ self.b.float(),)

    def library(self) -> Tensors:
        return (self.a @ self.b,)


class Float8Matmul(Matmul):
    """The right operand is column-major, as cuBLAS demands."""

    def __init__(self, data: Data, m: int, n: int, k: int) -> None:
        super().__init__(data, m, n, k)
        self.a = self.a.to(torch.float8_e4m3fn)
        self.b = self.b.T.contiguous().to(torch.float8_e4m3fn).T
        self.one = torch.ones((), device=data.device)

    def library(self) -> Tensors:
        return (torch._scaled_mm(self.a, self.b, self.one, self.one, out_dtype=torch.float16),)


class Tf32Matmul(Matmul):
    tolerance = 2e-3

    def __init__(self, data: Data, m: int, n: int, k: int) -> None:
        super().__init__(Data(data.device, torch.float32), m, n, k)

    def launches(self, tiles: tuple[int, ...]) -> list[Launch]:
        return [replace(launch, kernel="tf32_matmul") for launch in super().launches(tiles)]

    def library(self) -> Tensors:
        torch.backends.cuda.matmul.allow_tf32 = True
        try:
            return super().library()
        finally:
            torch.backends.cuda.matmul.allow_tf32 = False


class QuantisedMatmul(Matmul):
    """PyTorch gets the weights already unpacked to float16."""

    GROUP = 64

    def __init__(self, data: Data, m: int, n: int, k: int) -> None:
        super().__init__(data, m, n, k)
        self.codes = data.integers(k // 2 * n, 256).to(torch.uint8).view(k // 2, n)
        self.scales = data.normal(k // self.GROUP, n, scale=0.2)
        weights = torch.stack([self.codes & 15, self.codes >> 4], 1).view(k, n).to(data.dtype) - 8
        self.b = weights * self.scales.repeat_interleave(self.GROUP, 0)

    def launches(self, tiles: tuple[int, ...]) -> list[Launch]:
        grid = product_grid(self.a.shape[0], self.b.shape[1], tiles)
        args = (self.a, self.codes, self.scales, *self.outputs, *tiles, self.GROUP)
        return [Launch("quantised_matmul", grid, args)]


class Float64Matmul(Matmul):
    def __init__(self, data: Data, m: int, n: int, k: int) -> None:
        super().__init__(Data(data.device, torch.float64), m, n, k)

    def launches(self, tiles: tuple[int, ...]) -> list[Launch]:
        return [replace(launch, kernel="wide_matmul") for launch in super().launches(tiles)]

    def reference(self) -> Tensors:
        return (self.a.double() @ self.b.double(),)


class Int8Matmul(Float64Matmul):
    """The sums are int32, and the reference holds them exactly."""

    def __init__(self, data: Data, m: int, n: int, k: int) -> None:
        super().__init__(data, m, n, k)
        self.a, self.b = ((64 * x).clamp(-128, 127).to(torch.int8) for x in (self.a, self.b))
        self.outputs = (self.a.new_zeros((m, n), dtype=torch.int32),)

    def library(self) -> Tensors:
        return (torch._int_mm(self.a, self.b),)


class MatmulBiasGelu(Case):
    unit = "TFLOP/s"

    def __init__(self, data: Data, m: int, n: int, k: int) -> None:
        self.a, self.b = data.normal(m, k), data.normal(k, n, scale=k**-0.5)
        self.bias = data.normal(n)
        self.outputs = (data.blank(m, n),)
        self.work = 2 * m * n * k / 1e12

    def launches(self, tiles: tuple[int, ...]) -> list[Launch]:
        grid = product_grid(self.a.shape[0], self.b.shape[1], tiles)
        args = (self.a, self.b, self.bias, *self.outputs, *tiles)
        return [Launch("matmul_bias_gelu", grid, args)]

    def reference(self) -> Tensors:
        linear = torch.addmm(self.bias.float(), self.a.float(), self.b.float())
        return (F.gelu(linear, approximate="tanh"),)

    def library(self) -> Tensors:
        """One fused call of cuBLASLt. On a CPU that call would use the other GELU."""
        if not self.a.is_cuda:
            return (F.gelu(torch.addmm(self.bias, self.a, self.b), approximate="tanh"),)
        return (torch._addmm_activation(self.bias, self.a, self.b, use_gelu=True),)


class GroupedMatmul(Case):
    """Each token goes to TOP_K experts. Slot `token * TOP_K + choice` is one row of the output."""

    unit = "TFLOP/s"
    TOP_K = 2

    def __init__(self, data: Data, tokens: int, experts: int, n: int, k: int) -> None:
        self.x, self.w = data.normal(tokens, k), data.normal(experts, k, n, scale=k**-0.5)
        affinity = data.normal(tokens, experts, dtype=torch.float32)
        self.expert_of_slot = affinity.topk(self.TOP_K).indices.flatten()
        self.counts = self.expert_of_slot.bincount(minlength=experts).tolist()
        self.sorted_slots = self.expert_of_slot.argsort(stable=True)
        self.sorted_tokens = self.sorted_slots // self.TOP_K
        self.place_of_slot = self.sorted_slots.argsort()
        self.outputs = (data.blank(tokens * self.TOP_K, n),)
        self.work = 2 * tokens * self.TOP_K * n * k / 1e12

    def launches(self, tiles: tuple[int, ...]) -> list[Launch]:
        (rows, columns), height = self.outputs[0].shape, tiles[0]
        runs = self.sorted_slots.split(self.counts)
        slots = torch.cat([F.pad(run, (0, -len(run) % height), value=rows) for run in runs])
        experts = self.expert_of_slot[slots[::height]]
        args = (self.x, self.w, slots.int(), experts.int(), *self.outputs, self.TOP_K, *tiles)
        return [Launch("grouped_matmul", product_grid(len(slots), columns, tiles), args)]

    def reference(self) -> Tensors:
        rows = self.x.float().repeat_interleave(self.TOP_K, 0)
        out = rows.new_empty(self.outputs[0].shape)
        for expert, weights in enumerate(self.w):
            chosen = self.expert_of_slot == expert
            out[chosen] = rows[chosen] @ weights.float()
        return (out,)

    def library(self) -> Tensors:
        """Gather, one product for each expert, and gather again."""
        rows, products = self.x[self.sorted_tokens], torch.empty_like(self.outputs[0])
        groups = zip(rows.split(self.counts), self.w, products.split(self.counts), strict=True)
        for left, right, out in groups:
            torch.mm(left, right, out=out)
        return (products[self.place_of_slot],)
