"""The plans, as the remarks and the dumped stages show them."""

import linecache
import re

import numpy as np
import pytest

import tilewright as ct
from tests.backend import BACKENDS, emulated_driver
from tests.backends.cuda import located_products, unusual_products  # noqa: F401  (more CASES)
from tests.backends.cuda.products import CASES, blank, whole
from tilewright.backends.cuda.driver import PoorFit
from tilewright.ir import ops, verify
from tilewright.ir.text import parse_entry, print_entry


def remarks(name):
    case = CASES[name]()
    return [str(remark) for remark in ct.compile(case.kernel, case.args).remarks]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("long_loop", "stays in flight into the next trip"),
        ("product_then_addition", "stays in flight into the next trip"),
        ("nested_loops", "a loader warp's TMA into"),
        ("tiles_named_by_a_table", "a loader warp's TMA into"),
        ("loop_left_early", "a loader warp's TMA into"),
        ("gathered_rows", "cp.async into"),
        ("segments", "stage(s) of tile<64x32xf16>"),
        ("stacks_that_end_early", "the kernel tells TMA where the array is"),
        ("segments_of_ragged_rows", "no TMA: the array is not a whole argument"),
        ("pages", "cp.async into"),
        ("two_trips", "TMA into 2 stage(s)"),
        ("one_warp", "blocks of 32 threads"),
        ("sums_released_by_atomics", "a loader warp's TMA into"),
        ("operand_overwritten_between_its_loops", "TMA into 6 stage(s) of tile<64x32xf16>"),
        ("odd_pitch", "loaded into registers a trip early"),
        ("tf32_along_the_depth", "stays in flight into the next trip"),
        ("tf32_by_rows", "stage(s) of tile<64x32xtf32>"),
        ("tf32_by_rows", "summed as its transpose"),
        ("tf32_by_rows_cut_short", "summed as its transpose"),
        ("weights_of_8_bits", "summed as its transpose"),
        ("weights_of_4_bits", "summed as its transpose"),
        ("few_rows_by_packed_weights", "summed as its transpose"),
        ("unpacked_bytes_scaled_afterwards", "summed as its transpose"),
        ("int8", "summed as its transpose"),
        ("float8_row_major", "summed as its transpose"),
        ("few_rows", "no wgmma: wgmma needs M"),
        ("masked_chain_of_large_tiles", "the loop is rotated"),
        ("chain_added_afterwards", "the loop is rotated"),
        ("chain_over_slices_that_start_empty", "the loop is rotated"),
        ("chain_over_slices_that_start_empty", "the kernel tells TMA where the array is"),
        ("masked_chain_of_large_tiles", "the left operand stays in registers"),
        ("masked_chain", "the longest blocks along axis 0 start first"),
        ("impossible_hints", "blocks are persistent"),
        ("impossible_hints", "by multicast"),
        ("odd_pitch", "no TMA: the row pitch is not a multiple of 16 bytes"),
        ("each_trip_reads_what_the_last_stored", "no TMA: it must stay in order"),
        ("float32", "no tensor cores"),
        ("impossible_hints", "occupancy=32 is dropped"),
    ],
)
def test_a_remark_names_the_line_and_the_reason(name, text):
    assert any(text in remark and ".py:" in remark for remark in remarks(name)), remarks(name)


@pytest.mark.parametrize("name", ["long_loop", "chain", "float32", "gathered_rows"])
def test_every_stage_prints_and_parses_back(name, tmp_path, monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_DUMP", str(tmp_path))
    case = CASES[name]()
    ct.compile(case.kernel.replace_hints(), case.args)
    stages = sorted(tmp_path.glob("*/*.tileir"))
    assert "pipeline" in stages[-1].name
    for stage in stages:
        entry = parse_entry(stage.read_text())
        verify(entry)
        assert print_entry(entry) == stage.read_text()
    assert "lanes" in next(tmp_path.glob("*/*layout-plan.txt")).read_text()


@pytest.mark.parametrize("name", ["masked_chain", "mask_that_is_added"])
def test_a_mask_is_left_to_a_branch(name, tmp_path, monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_DUMP", str(tmp_path))
    case = CASES[name]()
    ct.compile(case.kernel, case.args)
    body = parse_entry(next(tmp_path.glob("*/*expand.tileir")).read_text()).body
    selects = [op for op in body.walk() if op.kind is ops.SELECT and op.result.shape]
    branches = [op for op in body.walk() if op.kind is ops.IF]
    assert (
        [op for branch in branches for op in branch.regions[1].ops if op in selects]
        == selects
        != []
    )


def test_a_sum_crosses_lanes_only_after_its_loop():
    case = CASES["masked_chain"]()
    loops, _, rest = ct.compile(case.kernel, case.args).assembly.rpartition("wgmma.wait_group")
    assert "shfl.sync.bfly" not in loops and "shfl.sync.bfly" in rest


@pytest.mark.parametrize(
    "name", ["chain_of_float8_along_the_depth", "rows_gathered_then_weighed_and_scattered"]
)
def test_warps_do_not_wait_for_each_other_in_a_loop(name):
    case = CASES[name]()
    assembly = ct.compile(case.kernel, case.args).assembly
    loop = assembly.rpartition("nounroll")[2].partition("$endloop")[0]
    assert "wgmma" in loop and "bar.sync" not in loop
    assert ("shfl" in loop) == name.startswith("chain")


def test_a_large_tile_beside_small_products_keeps_its_warps():
    @ct.kernel
    def kernel(a, x, out):
        acc = ct.zeros((16, 16), ct.float32)
        for k in range(ct.num_tiles(a, 0, (16, 16))):
            acc = ct.mma(ct.load(a, (k, 0), (16, 16)), ct.load(a, (0, k), (16, 16)), acc)
            ct.store(out, (k, 0), ct.load(x, (k, 0), (128, 256)))
        ct.store(out, (0, 0), acc)

    args = whole(32, 32), blank(256, 256), blank(256, 256)
    assert any("blocks of 128 threads" in each.text for each in ct.compile(kernel, args).remarks)


def test_the_ptx_names_the_python_lines():
    case = CASES["float64"]()
    ptx, code = ct.compile(case.kernel, case.args).assembly, case.kernel._pyfunc.__code__
    assert f'.file 1 "{code.co_filename}"' in ptx
    marks = re.findall(r"\.loc 1 (\d+) ", ptx[: ptx.index("mma.sync")])
    assert "ct.mma(" in linecache.getline(code.co_filename, int(marks[-1]))


def test_a_plan_that_the_assembler_cannot_fit_gives_way_to_another(monkeypatch):
    driver, tried = emulated_driver(), []
    load = driver.load

    def load_only_the_last_resort(device, image):
        tried.append(image.threads)
        if image.strict:
            raise PoorFit
        return load(device, image)

    monkeypatch.setattr(driver, "load", load_only_the_last_resort)
    case = CASES["masked_chain_of_large_tiles"]()
    case.check(BACKENDS["emulator"])
    assert tried == [384, 384, 256]
    assert "a bolder plan" in str(ct.compile(case.kernel, case.args).remarks)


@pytest.mark.gpu
def test_a_real_spill_is_noticed():
    """The hint leaves 32 registers, and the formula's parts fit in them only by the estimate."""

    @ct.kernel(occupancy=16)
    def crowded(x, out):
        tile = ct.load(x, (0,), (1024,))
        for _ in range(x.shape[0] // 1024):
            tile = ct.pow(tile.astype(ct.float64), ct.sum(tile).astype(ct.float64) * 0).astype(
                x.dtype
            )
        ct.store(out, (0,), tile)

    x, out = np.full(1024, 3, np.float32), np.zeros(1024, np.float32)
    BACKENDS["cuda"].launch((1,), crowded, (x, out))
    assert (out == 1).all()
    assert "a bolder plan" in str(ct.compile(crowded, (x, out)).remarks)


@pytest.mark.parametrize(("warps", "text"), [(8, "blocks of 256 threads"), (1, "is dropped")])
def test_the_number_of_warps_is_a_hint(gpu, warps, text):
    case = CASES["one_trip"]()
    case.kernel = case.kernel.replace_hints(num_worker_warps=warps)
    case.check(gpu)
    assert text in str(ct.compile(case.kernel, case.args).remarks)
