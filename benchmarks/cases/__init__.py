"""The workloads, with their sizes and the configurations that every compiler may choose from.

CORE runs the kernels of `tilewright.cli.kernels`, or their twins in `benchmarks.triton_kernels`.
NEW and OPERANDS run those of `benchmarks.kernels`.
"""

from collections.abc import Callable

from benchmarks.cases.attention import Attention, AttentionBackward, Decode
from benchmarks.cases.case import Case, Config, Workload, config
from benchmarks.cases.pointwise import Add, Grey, HeatStep, Transpose
from benchmarks.cases.products import (
    Float8Matmul,
    Float64Matmul,
    GroupedMatmul,
    Int8Matmul,
    Matmul,
    MatmulBiasGelu,
    QuantisedMatmul,
    Tf32Matmul,
)
from benchmarks.cases.rows import CrossEntropy, Cumsum, LayerNormBackward, RmsNorm, Softmax

_ROWS = [config(rows, **h) for rows in (1, 2) for h in ({}, {"occupancy": 4}, {"occupancy": 8})]
_PRODUCT_HINTS: list[dict[str, int]] = [{}, {"occupancy": 2}, {"num_ctas": 2}]
_PRODUCT_TILES = [(64, 128), (128, 128), (128, 256)]
_TINY_F16 = [config(64, tn, 64, **hints) for tn in (32, 64) for hints in _PRODUCT_HINTS]
_F16 = [config(*tile, 64, **hints) for tile in _PRODUCT_TILES for hints in _PRODUCT_HINTS]
_F8 = [config(*tile, 128, **hints) for tile in _PRODUCT_TILES for hints in _PRODUCT_HINTS]
_ATTENTION = [
    config(*tile, **hints)
    for tile in [(64, 64), (128, 64), (128, 128)]
    for hints in ({}, {"occupancy": 2})
]
_FUSED_PRODUCTS = [
    config(128, 128, 64),
    config(128, 128, 64, occupancy=2),
    config(128, 256, 64),
    config(64, 128, 64, occupancy=2),
]


def _twins(configs: list[Config], *warps: int) -> list[Config]:
    shapes = dict.fromkeys(each.tiles for each in configs)
    return [config(*tiles, num_warps=count) for tiles in shapes for count in warps]


def _staged(configs: list[Config], warps: Callable[..., int], *stages: int) -> list[Config]:
    shapes = dict.fromkeys(each.tiles for each in configs)
    return [config(*t, num_warps=warps(*t), num_stages=count) for t in shapes for count in stages]


def _rowwise(name: str, case: type[Case], width: int, small: int) -> Workload:
    twins = _twins([config(1)], 2, 4, 8)
    return Workload(f"{name} f16 32768x{width}", case, (32768, width), (5, small), _ROWS, twins)


def _matmul(size: int, small: tuple[int, ...], configs: list[Config], bits: int = 16) -> Workload:
    case = Matmul if bits == 16 else Float8Matmul
    twins = _staged(configs, lambda m, n, k: 8 if n == 256 else 4, 3, 4)
    return Workload(f"matmul f{bits} {size}", case, (size,) * 3, small, configs, twins)


def _attention(depth: int, causal: bool) -> Workload:
    name = f"attention f16 4096x{depth}{' causal' * causal}"
    sizes = (128, 4096, depth, causal), (2, 256, depth, causal)
    twins = _staged(_ATTENTION, lambda m, n: m // 16, 2, 3)
    return Workload(name, Attention, *sizes, _ATTENTION, twins)


_ADD = [config(1024), config(4096)]
_SQUARE, _WIDE = [config(16, 16)], [config(4, 256), config(16, 128)]
_TURNED = [config(64, 64), config(128, 128)]
_PICTURE = (4320, 7680)

CORE = [
    Workload("add f32 64M", Add, (1 << 26,), (5001,), _ADD, _twins(_ADD, 4)),
    Workload(
        "grey f32 4320x7680, 16x16 tiles", Grey, _PICTURE, (37, 52), _SQUARE, _twins(_SQUARE, 2, 4)
    ),
    Workload("grey f32 4320x7680", Grey, _PICTURE, (21, 260), _WIDE, _twins(_WIDE, 2, 4)),
    Workload("transpose f16 8192", Transpose, (8192,) * 2, (136, 200), _TURNED, _twins(_TURNED, 8)),
    _rowwise("softmax", Softmax, 4096, 4000),
    _rowwise("softmax", Softmax, 3001, 3001),
    _rowwise("rms_norm", RmsNorm, 4096, 4000),
    _matmul(256, (72, 40, 136), _TINY_F16),
    _matmul(1024, (65, 131, 71), _F16),
    _matmul(4096, (136, 264, 200), _F16),
    _matmul(8192, (144, 272, 400), _F16),
    _matmul(8192, (80, 144, 400), _F8, bits=8),
    _attention(128, causal=False),
    _attention(128, causal=True),
    _attention(64, causal=True),
]

NEW = [
    Workload(
        "attention backward f16 2048x128 causal",
        AttentionBackward,
        size=(64, 2048, 128, True),
        small=(2, 200, 128, True),
        configs=[config(64, 64), config(64, 64, occupancy=2), config(128, 32), config(128, 64)],
    ),
    Workload(
        "decode attention f16 8192x128",
        Decode,
        size=(16 * 8, 8, 8192, 128),
        small=(2, 8, 600, 128),
        configs=[
            config(128, 4),
            config(128, 8, occupancy=2),
            config(64, 8, occupancy=4),
            config(64, 4, occupancy=2),
        ],
    ),
    Workload(
        "grouped matmul f16 16384x4096x2048",
        GroupedMatmul,
        size=(8192, 8, 4096, 2048),
        small=(200, 3, 136, 200),
        configs=_FUSED_PRODUCTS,
    ),
    Workload(
        "matmul bias gelu f16 8200x5000x3000",
        MatmulBiasGelu,
        size=(8200, 5000, 3000),
        small=(136, 264, 200),
        configs=_FUSED_PRODUCTS,
    ),
    Workload(
        "layer norm backward f16 32768x4096",
        LayerNormBackward,
        size=(32768, 4096),
        small=(19, 4000),
        configs=[
            config(1, 4),
            config(1, 2, occupancy=2),
            config(1, 4, occupancy=4),
            config(2, 2),
        ],
    ),
    Workload(
        "cross entropy bf16 2048x128256",
        CrossEntropy,
        size=(2048, 128256),
        small=(3, 9000),
        configs=[
            config(4096),
            config(2048, occupancy=8),
            config(4096, occupancy=4),
            config(8192, occupancy=4),
        ],
    ),
    Workload(
        "cumsum f32 4096x16384",
        Cumsum,
        size=(4096, 16384),
        small=(5, 4500),
        configs=[
            config(1, 2048),
            config(1, 1024, occupancy=8),
            config(1, 4096, occupancy=4),
            config(4, 512, occupancy=4),
        ],
    ),
    Workload(
        "stencil f64 4096x8192",
        HeatStep,
        size=(4096, 8192),
        small=(37, 300),
        configs=[
            config(8, 64),
            config(4, 256),
            config(8, 64, occupancy=8),
            config(16, 64, occupancy=4),
        ],
    ),
]


def _operands(name: str, case: type[Case], *tiles: tuple[int, ...]) -> Workload:
    configs = [config(*each) for each in tiles] + [config(*tiles[0], occupancy=2)]
    return Workload(f"matmul {name} 4096", case, (4096,) * 3, (144, 272, 192), configs)


OPERANDS = [  # all row-major
    _operands("tf32", Tf32Matmul, (128, 128, 32), (256, 128, 32), (128, 64, 32)),
    _operands("int8", Int8Matmul, (128, 128, 128), (256, 128, 128), (128, 64, 64)),
    _operands("f16 by 4 bits", QuantisedMatmul, (128, 128), (256, 128), (128, 64)),
    _operands("f64", Float64Matmul, (128, 64, 16), (128, 128, 16), (64, 64, 16)),
]

SETS = {"new": NEW, "core": CORE, "all": CORE + NEW, "operands": OPERANDS}
