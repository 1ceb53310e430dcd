"""`LibCuda` and `DeviceArray` against a mock of the driver's library."""

import ctypes
import dataclasses
import gc
import threading

import ml_dtypes
import numpy as np
import pytest

pytest.importorskip("cuda.bindings.driver")

from tests.backends.cuda.mock_libcuda import CONTEXTS, Capture, MockLibrary, Result
from tilewright.backends.cuda import cuda_api, libcuda
from tilewright.backends.cuda.driver import (
    Device,
    DriverError,
    Image,
    PoorFit,
    TensorMap,
    using_driver,
)
from tilewright.backends.cuda.libcuda import LibCuda
from tilewright.backends.cuda.memory import DeviceArray

IMAGE = Image(".version 8.0 .entry go", "go", 256, 200_000, (0, 128, 136), 140)
PARAMS = bytes(range(140))
STREAM = 0x7F12_3456_7890


@pytest.fixture
def library(monkeypatch):
    mock, real = MockLibrary(), ctypes.CDLL
    mock.param_sizes = (128, 8, 4)

    def load(name, *args, **kwargs):
        return mock if name == cuda_api.LIBRARY else real(name, *args, **kwargs)

    monkeypatch.setattr(ctypes, "CDLL", load)
    return mock


@pytest.fixture
def driver(library):
    with using_driver(driver := LibCuda()):
        yield driver


def test_a_missing_driver_is_explained(tmp_path):
    with pytest.raises(DriverError, match=r"cannot load NVIDIA's driver.*install it"):
        LibCuda(str(tmp_path / "absent.so"))


def test_an_old_driver_is_refused(library):
    library.version = 11080
    with pytest.raises(DriverError, match=r"CUDA 11\.8.*upgrade"):
        LibCuda()


def test_a_driver_with_no_device_is_explained(library):
    library.init_result = Result.CUDA_ERROR_NO_DEVICE
    with pytest.raises(DriverError, match=r"CUDA_ERROR_NO_DEVICE.*CUDA_VISIBLE_DEVICES"):
        LibCuda()


@pytest.mark.parametrize(
    ("notes", "local_bytes"), [(b"instructions are serialized", 0), (b"", 256)]
)
def test_slow_code_is_refused_only_if_the_image_is_strict(library, driver, notes, local_bytes):
    strict = dataclasses.replace(IMAGE, strict=True)
    driver.load(0, strict)
    library.notes, library.local_bytes = notes, local_bytes
    driver.load(0, IMAGE)
    assert library.text and library.line_info
    with pytest.raises(PoorFit):
        driver.load(0, strict)
    assert not library.text and not library.thread.stack


def test_a_kernels_name_in_the_log_is_no_complaint(library, driver):
    library.notes = b"ptxas info    : Compiling entry function 'serialized_sum_kernel'"
    driver.load(0, dataclasses.replace(IMAGE, strict=True))
    assert "cuModuleUnload" not in library.calls


def test_too_much_shared_memory_is_named(driver):
    with pytest.raises(DriverError, match="giving go 300000 bytes of shared memory failed"):
        driver.load(0, dataclasses.replace(IMAGE, shared_bytes=300_000))


def test_every_remedy_is_for_an_error_that_exists():
    assert set(cuda_api.REMEDIES) <= set(Result.__members__)


def test_events_order_and_time_streams(library, driver):
    start, end = driver.event(0, timed=True), driver.event(0, timed=True)
    start.record(STREAM)
    end.record(STREAM)
    end.hold_back(STREAM + 8)
    library.busy = library.capturing = True
    assert library.waits == [(STREAM + 8, STREAM)] and not end.is_done()
    assert end.microseconds_since(start) == 250 and end.is_done()
    del start, end
    assert not library.events and not library.thread.stack


def test_a_stream_has_no_identity_while_it_is_captured(library, driver):
    assert driver.stream_id(0, STREAM) == STREAM + 1
    library.capturing = True
    assert driver.stream_id(0, STREAM) is None


def test_devices_are_described(driver):
    assert driver.device_count() == 2
    assert driver.describe(0) == Device("Mock 0", (9, 0), 132, 50 << 20)
    assert driver.describe(1) == Device("Mock 1", (8, 6), 84, 6 << 20)
    with pytest.raises(DriverError, match="CUDA_ERROR_INVALID_DEVICE"):
        driver.describe(2)


@pytest.mark.parametrize("stack", [[], [CONTEXTS[0]], [CONTEXTS[1]]], ids=["none", "other", "own"])
def test_a_launch_arrives_whole_and_leaves_the_context_as_it_was(driver, library, stack):
    library.thread.stack = list(stack)
    driver.load(1, IMAGE)(STREAM, (2**31 - 1, 3, 4), PARAMS)
    [launch] = library.launches
    assert launch.pop("buffer") % 64 == 0
    assert launch == {
        "grid": (2**31 - 1, 3, 4),
        "block": (256, 1, 1),
        "shared": 200_000,
        "stream": STREAM,
        "params": [PARAMS[:128], PARAMS[128:136], PARAMS[136:]],
        "attributes": [],
    }
    assert library.thread.stack == stack


def test_a_dependent_launch_carries_its_attribute(driver, library):
    driver.load(0, dataclasses.replace(IMAGE, dependent=True))(STREAM, (1, 1, 1), PARAMS)
    wanted = ("CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION", 1)
    assert library.launches[0]["attributes"] == [wanted]


def test_a_launch_in_its_own_context_makes_two_calls(driver, library):
    launch = driver.load(0, IMAGE)
    library.thread.stack, library.calls = [CONTEXTS[0]], []
    launch(0, (1, 1, 1), PARAMS)
    assert library.calls == ["cuCtxGetCurrent", "cuLaunchKernelEx"]


def test_a_kernel_may_have_no_parameters(driver, library):
    library.param_sizes = ()
    driver.load(0, Image(IMAGE.ptx, "go", 32, 0, (), 0))(0, (1, 1, 1), b"")
    assert library.launches[0]["buffer"] is None


def test_each_thread_has_its_own_parameters(driver, library):
    launch = driver.load(0, IMAGE)
    launch(0, (1, 1, 1), PARAMS)
    thread = threading.Thread(target=launch, args=(0, (1, 1, 1), PARAMS[::-1]))
    thread.start()
    thread.join()
    first, second = library.launches
    assert first["buffer"] != second["buffer"]
    assert b"".join(second["params"]) == PARAMS[::-1]


def test_loading_launching_and_freeing_are_safe_during_graph_capture(driver, library):
    address = driver.allocate(0, 16)
    library.capturing = True
    driver.load(0, IMAGE)(STREAM, (1, 1, 1), PARAMS)
    driver.free(0, address)
    assert len(library.launches) == 1
    assert library.thread.mode == Capture.CU_STREAM_CAPTURE_MODE_GLOBAL
    assert not [name for name in library.calls if "Synchronize" in name or "Memcpy" in name]


def test_a_modules_globals_can_be_set_during_graph_capture(driver, library):
    library.capturing = True
    driver.write(0, address := driver.allocate(0, 4), b"tile")
    assert ctypes.string_at(address, 4) == b"tile"


def test_bad_ptx_shows_the_log_and_restores_the_thread(driver, library):
    with pytest.raises(DriverError, match=r"(?s)assembling go.*INVALID_PTX.*line 1: no version"):
        driver.load(0, dataclasses.replace(IMAGE, ptx="nonsense"))
    assert library.thread.stack == []
    assert library.thread.mode == Capture.CU_STREAM_CAPTURE_MODE_GLOBAL


def test_a_refused_launch_raises(driver, library):
    launch = driver.load(0, IMAGE)
    library.shared_limit = 0
    with pytest.raises(DriverError, match="launching go failed with CUDA_ERROR_INVALID_VALUE"):
        launch(0, (1, 1, 1), PARAMS)


@pytest.mark.parametrize(
    ("itemsize", "swizzle", "name"),
    [(1, 0, "NONE"), (2, 128, "128B"), (4, 64, "64B"), (8, 32, "32B")],
)
def test_tensor_maps_are_encoded_with_no_current_context(driver, library, itemsize, swizzle, name):
    base = 0x7F00_1000_0000
    encoded = driver.encode(TensorMap(base, itemsize, (100, 7), (1 << 33,), (4, 8), swizzle))
    assert encoded == bytes(range(128))
    modes = [
        f"DATA_TYPE_UINT{8 * itemsize}",
        "INTERLEAVE_NONE",
        f"SWIZZLE_{name}",
        "L2_PROMOTION_L2_128B",
        "FLOAT_OOB_FILL_NONE",
    ]
    assert library.maps == [(base, [100, 7], [1 << 33], [4, 8], [1, 1], modes)]
    assert library.thread.stack == []


def test_a_tensor_map_can_round(driver, library):
    driver.encode(TensorMap(256, 4, (64,), (), (64,), 0, rounds=True))
    assert library.maps[0][-1][0] == "DATA_TYPE_TFLOAT32"


def test_a_refused_tensor_map_is_shown(driver):
    with pytest.raises(DriverError, match=r"TensorMap\(address=8"):
        driver.encode(TensorMap(8, 2, (64,), (), (64,), 0))


def test_an_address_tells_its_device(driver):
    assert driver.device_of(driver.allocate(1, 64) + 8) == 1
    with pytest.raises(DriverError, match="finding the GPU that holds 0x10"):
        driver.device_of(16)


def test_running_out_of_memory_is_reported(driver):
    with pytest.raises(DriverError, match="OUT_OF_MEMORY"):
        driver.allocate(0, 1 << 32)


MATRIX = np.arange(12).reshape(3, 4)


@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16, ml_dtypes.float8_e5m2, bool])
@pytest.mark.parametrize(
    "select", [np.s_[:], np.s_[::-1, ::2], np.s_[:0], np.s_[1, 2, ...]], ids=str
)
def test_device_arrays_round_trip(driver, dtype, select):
    for original in (MATRIX.astype(dtype)[select], MATRIX.astype(dtype)[select].T):
        copy = DeviceArray.from_numpy(original, device=1).numpy()
        assert (copy.shape, copy.dtype) == (original.shape, original.dtype)
        assert copy.tobytes() == original.tobytes()


def test_a_column_major_array_stays_so(driver):
    assert DeviceArray.from_numpy(MATRIX.T).strides == MATRIX.T.strides


def test_a_view_shares_memory_and_keeps_it_alive(driver, library):
    whole = DeviceArray.from_numpy(MATRIX.astype(np.int32))
    view = whole.view((3, 2), strides=(-16, 8), offset=36)
    assert view.__cuda_array_interface__["data"] == (whole.address + 36, False)
    with pytest.raises(ValueError, match="does not fit in 48 bytes"):
        whole.view((3, 4), offset=4)
    del whole
    np.testing.assert_array_equal(view.numpy(), MATRIX[::-1, 1::2])
    del view
    gc.collect()
    assert library.memory == {}


def test_usage_is_asked_of_the_assembled_code(driver, library):
    library.local_bytes = 8
    assert driver.usage(0, IMAGE) == (40, 8)
    assert "cuModuleUnload" in library.calls and library.thread.stack == []


def test_a_copy_within_the_device(driver):
    source, target = driver.allocate(0, 4), driver.allocate(0, 4)
    driver.write(0, source, b"tile")
    driver.copy(0, target, source, 4, stream=0)
    assert driver.read(0, target, 4) == b"tile"


def test_dropped_code_is_unloaded_unless_a_graph_may_hold_it(driver, library, monkeypatch):
    monkeypatch.setattr(libcuda, "RETIRED_MODULES", 2)
    kept = driver.load(0, IMAGE)

    def unloaded_after_dropping_one(*streams):
        dropped = driver.load(0, IMAGE)
        for stream in streams:
            dropped(stream, (1, 1, 1), PARAMS)
        del dropped
        kept(0, (1, 1, 1), PARAMS)
        return library.calls.count("cuModuleUnload")

    counts = [unloaded_after_dropping_one(*streams) for streams in ([0], [0, STREAM], [STREAM], [])]
    assert counts == [0, 0, 0, 2]
    assert library.calls[library.calls.index("cuModuleUnload") - 1] == "cuStreamSynchronize"
    assert library.thread.stack == []
