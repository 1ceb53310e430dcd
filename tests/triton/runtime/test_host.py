"""What host code uses around its kernels: the driver, `testing`, `knobs` and `tools`."""

import math
import time

import numpy as np
import pytest

from tilewright import triton
from tilewright.triton import testing
from tilewright.triton.runtime import driver


def test_sizes():
    assert [triton.next_power_of_2(n) for n in (0, 1, 2, 3, 1024, 1025)] == [0, 1, 2, 4, 1024, 2048]
    assert [triton.cdiv(n, 4) for n in (0, 1, 4, 5)] == [0, 1, 1, 2]


def test_the_driver_describes_the_current_device(backend):
    target = driver.active.get_current_target()
    assert (target.backend, target.warp_size) == ("cuda" if backend.on_gpu else "cpu", 32)
    properties = driver.active.utils.get_device_properties(driver.active.get_current_device())
    assert properties["multiprocessor_count"] >= 1 and properties["max_shared_mem"] >= 64 << 10
    if backend.name == "emulator":
        assert (target.arch, properties["multiprocessor_count"]) == (90, 4)


def test_a_knob_follows_its_variable_until_it_is_set(monkeypatch):
    monkeypatch.setenv("TRITON_PRINT_AUTOTUNING", "1")
    with triton.knobs.autotuning.scope():
        triton.knobs.autotuning.print = False
        assert not triton.knobs.autotuning.print
    assert triton.knobs.autotuning.print is True


@pytest.mark.parametrize("bench", [testing.do_bench, testing.do_bench_cudagraph])
def test_timing_on_the_host(bench, monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_BACKEND", "cpu")
    middle, low, high = bench(lambda: time.sleep(0.002), rep=10, quantiles=(0.5, 0, 1))
    assert 2 <= low <= middle <= high
    assert min(bench(lambda: time.sleep(0.001), rep=3, return_mode="all")) >= 1
    with pytest.raises(ValueError, match="return_mode"):
        bench(print, return_mode="best")


@pytest.mark.gpu
@pytest.mark.parametrize("bench", [testing.do_bench, testing.do_bench_cudagraph])
def test_timing_on_a_gpu(bench):
    torch = pytest.importorskip("torch")
    options = {"rep": 1, "return_mode": "min"}  # other tests take turns on the GPU
    short, long = (bench(lambda n=n: torch.cuda._sleep(n), **options) for n in (200_000, 800_000))
    assert 2.5 < long / short < 5


def test_assert_close():
    testing.assert_close(np.float16([1, math.nan]), [1.005, math.nan])
    testing.assert_close(100, 101, rtol=lambda dtype: 0.01)
    with pytest.raises(AssertionError, match="too far"):
        testing.assert_close([1.0], [1.02], err_msg="too far")


def test_a_report_is_printed_and_saved(tmp_path, capsys):
    lines = {"line_arg": "power", "line_vals": [1, 2], "line_names": ["Side", "Area"]}
    bench = testing.Benchmark(["a", "b"], [2, (3, 5)], **lines, plot_name="", args={"unit": 0.5})
    bench.ylabel = "m"

    @testing.perf_report(bench)
    def measure(a, b, power, unit):
        return a * unit if power == 1 else (a * b * unit, 0, 99)

    measure.run(print_data=True, save_path=tmp_path / "new", save_precision=1)
    assert capsys.readouterr().out.splitlines()[-1].split() == ["3", "5", "1.500000", "7.500000"]
    saved = (tmp_path / "new/.csv").read_text().splitlines()
    assert saved == ["a,b,Side (m),Area (m)", "2,2,1.0,2.0", "3,5,1.5,7.5"]


def test_microscaling_formats():
    torch = pytest.importorskip("torch")
    from tilewright.triton.tools.mxfp import MXFP4Tensor, MXScaleTensor

    coded = MXFP4Tensor(torch.tensor([[0.25, 0.75, -2.5], [5, 5.1, math.nan]]))
    assert coded.to(torch.float32).tolist() == [[0, 1, -2], [4, 6, 6]]
    packed = coded.to_packed_tensor(dim=1)
    assert packed.tolist() == [[0x20, 0x0C], [0x76, 0x07]]
    assert torch.equal(coded.unpack_packed_tensor(packed, 1, (2, 3)), coded.data)
    assert MXScaleTensor(torch.tensor([1, 3.9, 0, 2.0**-140])).data.tolist() == [127, 128, 255, 0]
    scales = MXScaleTensor(size=64).random(0.5, 2).to(torch.float32)
    assert set(scales.tolist()) == {0.5, 1, 2}
