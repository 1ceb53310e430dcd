"""What is raised, and what a launch does when raising's conditions fail."""

import numpy as np
import pytest

import tilewright as ct
import tilewright.triton.language as tl
from tests.backend import BACKENDS
from tests.backends.cuda.products import blank, exact, whole
from tilewright import triton
from tilewright.triton.tools.tensor_descriptor import TensorDescriptor

RAISED = "the pointers are taken as a view"
compiled_back_ends = pytest.mark.parametrize(
    "backend", ["cpu", "emulator", pytest.param("cuda", marks=pytest.mark.gpu)], indirect=True
)


def remarks(compiled):
    return [remark.text for remark in compiled.remarks]


def verdicts(compiled):
    return [text for text in remarks(compiled) if "view" in text]


@triton.jit
def product(a, b, c, m, n, k, b_row, b_column, EDGE: tl.constexpr, TK: tl.constexpr = 32):
    """A batch of products, with the usual ways to treat the edges."""
    batch = tl.program_id(2)
    rows = tl.program_id(0) * 64 + tl.arange(0, 64)
    columns = (tl.num_programs(1) - 1 - tl.program_id(1)) * 64 + tl.arange(0, 64)
    depth, down, across = tl.arange(0, TK), rows, columns
    if EDGE == "wrap":
        down, across = rows % m, columns % n
    elif EDGE == "clamp":
        down, across = tl.where(rows < m, rows, 0), tl.minimum(columns, n - 1)
    left = a + batch * m * k + down[:, None] * k + depth[None, :]
    right = b + batch * k * n + depth[:, None] * b_row + across[None, :] * b_column
    total, remaining = tl.zeros((64, 64), tl.float32), k
    for _ in range(tl.cdiv(k, TK)):
        ahead, below = depth[None, :] < remaining, depth[:, None] < remaining
        if EDGE == "mask":
            ahead, below = ahead & (rows[:, None] < m), below & (columns[None, :] < n)
        total = tl.dot(tl.load(left, ahead, 0.0), tl.load(right, below, 0.0), total)
        left, right, remaining = left + TK, right + TK * b_row, remaining - TK
    at = (batch * m + rows[:, None]) * n + columns[None, :]
    tl.store(c + at, total, (rows[:, None] < m) & (columns[None, :] < n))


def multiply(backend, m, n, k, edge, dtype=np.float16, turned=False):
    a, c = whole(2, m, k, dtype=dtype), blank(2, m, n)
    b = whole(2, n, k, dtype=dtype).swapaxes(1, 2) if turned else whole(2, k, n, dtype=dtype)
    strides = [stride // b.itemsize for stride in b.strides[1:]]
    grid = ct.cdiv(m, 64), ct.cdiv(n, 64), 2
    compiled = backend.launch(grid, product, (a, b, c, m, n, k, *strides, edge))
    np.testing.assert_array_equal(c, np.matmul(*exact(a, b)))
    return compiled


@compiled_back_ends
@pytest.mark.parametrize(("edge", "size"), [("mask", 80), ("wrap", 128), ("clamp", 128)])
def test_a_product_of_advancing_pointers_gets_tma(backend, edge, size):
    compiled = multiply(backend, size, size, 112, edge)
    assert verdicts(compiled) == [RAISED] * 3
    if backend.on_gpu:
        assert not any("no TMA" in text for text in remarks(compiled))
        assert any("loader warp's TMA" in text for text in remarks(compiled))


@compiled_back_ends
def test_wrapped_indices_get_cp_async_at_ragged_sizes_and_tma_again_at_round_ones(backend):
    for size in (128, 80, 128, 80):
        multiply(backend, size, size, 112, "wrap")
    compiled = multiply(backend, 144, 80, 112, "wrap")
    assert verdicts(compiled) == ["no view: an index wraps by %"] * 2 + [RAISED]
    rings = [text for text in remarks(compiled) if text.startswith("cp.async")]
    assert not backend.on_gpu or "tile<64x32xf16>, tile<32x64xf16>" in rings[0]


@compiled_back_ends
@pytest.mark.parametrize("edge", ["mask", "wrap", "clamp"])
def test_odd_sizes_are_right(backend, edge):
    multiply(backend, 65, 70, 37, edge, turned=edge == "clamp")


@compiled_back_ends
@pytest.mark.parametrize(("edge", "turned"), [("mask", True), ("mask", False), ("wrap", True)])
def test_float32_operands_go_straight_to_the_tensor_cores(backend, edge, turned):
    compiled = multiply(backend, 80, 80, 112, edge, np.float32, turned)
    assert not backend.on_gpu or any("stage(s) of" in t and "tf32" in t for t in remarks(compiled))


@triton.jit
def strided_copy(x, out, start, stride, n):
    at = start + tl.program_id(0) * 16 + tl.arange(0, 16)
    tl.store(out + (at - start), tl.load(x + at * stride, at < n, other=-1))


@compiled_back_ends
def test_an_offset_that_wraps_reads_where_it_wraps_to(backend):
    x, out = np.arange(256, dtype=np.int32), np.zeros(32, np.int32)
    compiled = backend.launch((2,), strided_copy, (x, out, 16, 4, 2**31 - 16))
    assert verdicts(compiled) == [RAISED] * 2 and list(out) == list(range(64, 192, 4))
    compiled = backend.launch((2,), strided_copy, (x, out, 2**30, 4, 2**31 - 16))
    assert "wrap around" in verdicts(compiled)[0] and list(out) == list(range(0, 128, 4))


@compiled_back_ends
def test_a_negative_index_that_no_mask_hides_is_read(backend):
    @triton.jit
    def backward(x, out, n):
        at = (1 - tl.program_id(0)) * 16 + tl.arange(0, 16)
        tl.store(out + 16 + at, tl.load(x + at, at < n, other=-1))

    x, out = np.arange(256, dtype=np.int32), np.zeros(48, np.int32)
    assert verdicts(backend.launch((2,), backward, (x[128:], out, 5)))[0] == RAISED
    assert "negative" in verdicts(backend.launch((3,), backward, (x[128:], out, 5)))[0]
    assert list(out) == [*range(112, 133), *[-1] * 27]


@compiled_back_ends
def test_blocks_that_the_mask_hides_may_have_offsets_that_wrap(backend):
    x, out = np.arange(4, dtype=np.int32), np.zeros(64, np.int32)

    @triton.jit
    def first_of_each(x, out, stride, n):
        at = tl.program_id(0) * 2 + tl.arange(0, 2)
        tl.store(out + at, tl.load(x + at * stride, at + 2 < n, other=-1))

    compiled = backend.launch((32,), first_of_each, (x[3:], out, 2**29, 3))
    assert verdicts(compiled) == [RAISED] * 2 and list(out) == [3] + [-1] * 63


@compiled_back_ends
def test_block_pointers_with_a_base_for_each_block_get_tma(backend):
    @triton.jit
    def kernel(x, out, m, k):
        base, size = x + tl.program_id(0).to(tl.int64) * m * k, (m, k)
        block = tl.make_block_ptr(base, size, (k, 1), (0, -16), (64, 32), (1, 0))
        total = tl.zeros((64, 64), tl.float32)
        for _ in range(-16, k, 32):
            tile = tl.load(block, boundary_check=(0, 1), padding_option="zero")
            total, block = tl.dot(tile, tile.T, total), tl.advance(block, (0, 32))
        tl.store(out + tl.program_id(0) * 4096 + tl.arange(0, 4096).reshape(64, 64), total)

    x, out = whole(3, 48, 96), blank(3, 64, 64)
    compiled = backend.launch((3,), kernel, (x, out, 48, 96))
    padded = np.pad(x.astype(float), [(0, 0), (0, 16), (0, 0)])
    np.testing.assert_array_equal(out, padded @ padded.swapaxes(1, 2))
    assert not backend.on_gpu or not any("no TMA" in text for text in remarks(compiled))


@compiled_back_ends
def test_a_descriptor_made_by_each_block_gets_tma(backend):
    @triton.jit
    def kernel(x, out, m, k):
        batch = tl.program_id(0)
        source = tl.make_tensor_descriptor(x + batch * m * k, [m, k], [k, 1], [64, 32])
        total = tl.zeros((64, 64), tl.float32)
        for done in range(0, k, 32):
            total = tl.dot(source.load([0, done]), source.load([0, done]).T, total)
        target = tl.make_tensor_descriptor(out + batch * m * m, [m, m], [m, 1], [64, 64])
        target.store([0, 0], total)

    x, out = whole(3, 48, 80), blank(3, 48, 48)
    compiled = backend.launch((3,), kernel, (x, out, 48, 80))
    np.testing.assert_array_equal(out, np.matmul(*exact(x, x.swapaxes(1, 2))))
    assert not backend.on_gpu or not any("no TMA" in text for text in remarks(compiled))


@pytest.mark.parametrize("start", [-64, -24, 0, 40])
def test_a_tile_that_starts_before_its_tensor_has_the_part_inside(backend, start):
    @triton.jit
    def kernel(source, copy, out, start):
        start = tl.multiple_of(start, 8)
        tile = source.load([start, start])
        copy.store([start, start], tl.dot(tile, tile.T))
        out.store([0, 0], source.load([start + 1, start]))

    x, copy, out = whole(48, 48), blank(48, 48), blank(64, 64, dtype=np.float16)
    descriptors = [TensorDescriptor.from_tensor(each, [64, 64]) for each in (x, copy, out)]
    backend.launch((1,), kernel, (*descriptors, start))
    padded, window = np.pad(x.astype(float), 64), slice(64 + start, 128 + start)
    expected = np.full(padded.shape, 99.0)
    expected[window, window] = padded[window, window] @ padded[window, window].T
    np.testing.assert_array_equal(copy, expected[64:-64, 64:-64])
    np.testing.assert_array_equal(out, padded[65 + start : 129 + start, window])


def test_a_bound_may_be_the_greatest_integer(backend):
    @triton.jit
    def kernel(x, out, start, n):
        at = start.to(tl.int64) + tl.arange(0, 16)
        tl.store(out + tl.arange(0, 16), tl.load(x + at, (at >= 0) & (at < n), 0))

    x, out = np.arange(1, 17), np.zeros(16, int)
    backend.launch((1,), kernel, (x, out, -8, 2**63 - 1))
    assert list(out) == [0] * 8 + list(range(1, 9))


def test_a_descriptor_with_a_negative_extent_is_empty(backend):
    @triton.jit
    def kernel(x, out, n):
        top = tl.program_id(0) * 16
        rest = tl.make_tensor_descriptor(x + top * 16, [n - top, 16], [16, 1], [16, 16])
        tl.store(out + top * 16 + tl.arange(0, 256).reshape(16, 16), rest.load([0, 0]))

    x, out = whole(32, 16), blank(32, 16)
    backend.launch((2,), kernel, (x, out, 5))
    np.testing.assert_array_equal(out, x * (np.arange(32) < 5)[:, None])


@compiled_back_ends
@pytest.mark.parametrize(("k", "pitch"), [(64, 64), (0, 64), (-16, 64), (64, 65), (0, None)])
def test_a_tensor_that_no_block_reaches_need_not_suit_tma(backend, k, pitch):
    @triton.jit
    def kernel(x, out, k, pitch):
        total = tl.zeros((64, 64), tl.float32)
        if k > 0 and pitch % 8 == 0:
            tl.assume(k > 0)
            source = tl.make_tensor_descriptor(x, [64, k], [pitch, 1], [64, 32])
            for done in range(0, k, 32):
                total = tl.dot(source.load([0, done]), source.load([0, done]).T, total)
        tl.store(out + tl.arange(0, 4096).reshape(64, 64), total)

    x, out = whole(64, pitch or 0), blank(64, 64)
    backend.launch((1,), kernel, (x, out, k, pitch or 64))
    np.testing.assert_array_equal(out, np.matmul(*exact(x, x.T)) * (k == pitch))


@pytest.mark.parametrize("way", ["before", "beyond", "descriptor"])
def test_no_tensor_map_starts_outside_its_array(backend, way):
    """For the rows that a tile lacks, Hopper reads the map's own address."""

    @triton.jit
    def kernel(x, out, rows, far, WAY: tl.constexpr):
        down, across = tl.arange(0, 64)[:, None], tl.arange(0, 64)[None, :]
        if tl.program_id(0) > 0:
            if WAY == "before":
                first = x - far * 64 + tl.program_id(0) * far * 64
                tile = tl.load(first + down * 64 + across, down < rows, 0.0)
            elif WAY == "beyond":
                tile = tl.load(x + down * 64 + across, down >= far, 0.0)
            else:
                view = tl.make_tensor_descriptor(x - far * 64, [far + rows, 64], [64, 1], [64, 64])
                tile = view.load([far, 0])
            tl.store(out + down * 64 + across, tl.dot(tile, tile))

    x, out = whole(48, 64), blank(64, 64)
    backend.launch((2,), kernel, (x, out, 48, 2**23, way))
    padded = np.pad(x, ((0, 16), (0, 0))) * (way != "beyond")
    np.testing.assert_array_equal(out, np.matmul(*exact(padded, padded)))


def test_the_conditions_of_an_unrolled_loop_do_not_pile_up():
    @triton.jit
    def kernel(x, step):
        at = tl.arange(0, 16)
        pointers = x + at
        for trip in tl.static_range(40):
            pointers += (at + trip) * step
        tl.store(pointers, 0)

    [verdict] = verdicts(ct.compile(kernel, (np.zeros(16, np.int32), 0), "sm_90"))
    assert verdict.startswith("no view")


@ct.kernel
def blur(x, out):
    at = ct.bid(0) * 32 + ct.arange(32, dtype=ct.int32)
    ct.scatter(out, at, ct.gather(x, at - 1) + ct.gather(x, at + 1))


def test_gather_and_scatter_of_neighbouring_indices_are_raised(backend):
    x, out = whole(70, dtype=np.float32), blank(70)
    backend.launch((3,), blur, (x, out))
    np.testing.assert_array_equal(out, np.convolve(x, [1, 0, 1], "same"))
    assert verdicts(ct.compile(blur, (x, out), "sm_90")) == [RAISED] * 3


def test_bytecode_holds_what_is_right_for_any_launch(tmp_path):
    x, out = np.arange(256, dtype=np.int32), np.zeros(32, np.int32)
    path = tmp_path / "copy.tilebc"
    path.write_bytes(ct.compile(strided_copy, (x, out, 16, 4, 64), "cpu").bytecode)
    [loaded] = ct.load_module(path).values()
    BACKENDS["cpu"].launch((2,), loaded, (x, out, 2**30, 4, 2**31 - 16))
    assert list(out) == list(range(0, 128, 4))
