"""The exported C against a mock of the driver: it must ask for just what `ct.launch` asks for."""

import ctypes
import functools
import hashlib
import itertools
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from ctypes import POINTER, c_char_p, c_uint64, c_void_p

import numpy as np
import pytest

pytest.importorskip("cuda.bindings.driver")

import tilewright as ct
from tests.backends.cuda import mock_libcuda
from tests.backends.cuda.mock_libcuda import CONTEXTS, DEVICE_HANDLES, Capture, Result, exported
from tests.export import kernels
from tests.export.calling import STRICT, Code, export, function_in, needs_compilers, run, words
from tilewright.backends.cuda import libcuda
from tilewright.backends.cuda.driver import using_driver
from tilewright.cli.kernels import matmul
from tilewright.export.gpu import compile_codes
from tilewright.runtime.multicast import multicast_at

pytestmark = needs_compilers

STREAM, BASE, ROOM = 0x7F12_3456_7890, 0x7000_0000_0000, 1 << 36
TILES = (128, 256, 64)

# Takes the place of the dynamic loader, so that a real driver in this process does no harm.
LOADER = """
void *(*find)(const char *);
void *mock_dlopen(const char *name, int flags) { return find(name); }
void *mock_dlsym(void *library, const char *name) { return find(name); }
"""


def like(original):
    def mark(method):
        vars(method).update(vars(original))
        return method

    return mark


class Mock(mock_libcuda.MockLibrary):
    """Its launches also say which PTX they ran, and each tensor map has bytes of its own."""

    capability, resets, absent = None, 0, ()
    base = mock_libcuda.MockLibrary

    def find(self, name):
        if name.decode() in self.absent:
            return None
        return 1 if name == b"libcuda.so.1" else ctypes.cast(self[name.decode()], c_void_p).value

    @exported(c_void_p)
    def cuCtxSetCurrent(self, context):
        self.thread.stack[-1:] = [context]

    @exported(mock_libcuda.INT_OUT, needs_context=True)
    def cuCtxGetDevice(self, out):
        out[0] = DEVICE_HANDLES[CONTEXTS.index(self.thread.stack[-1])]

    @exported(c_void_p, POINTER(c_uint64))
    def cuCtxGetId(self, context, out):
        out[0] = CONTEXTS.index(context) + len(CONTEXTS) * self.resets

    @like(base.cuDeviceGetAttribute)
    def cuDeviceGetAttribute(self, out, attribute, handle):
        self.base.cuDeviceGetAttribute(self, out, attribute, handle)
        if self.capability and attribute in (75, 76):
            out[0] = self.capability[attribute - 75]

    @like(base.cuPointerGetAttribute)
    def cuPointerGetAttribute(self, out, attribute, address):
        out[0] = 0

    @like(base.cuModuleLoadDataEx)
    def cuModuleLoadDataEx(self, out, text, *options):
        declared = re.search(rb"\.entry [^(]*\(([^)]*)", text)[1]
        found = re.findall(rb"\.[a-z](\d+) \S+?(?:\[(\d+)\])?,?$", declared, re.MULTILINE)
        self.param_sizes = [int(bits) // 8 * int(count or 1) for bits, count in found]
        return self.base.cuModuleLoadDataEx(self, out, text, *options)

    @like(base.cuTensorMapEncodeTiled)
    def cuTensorMapEncodeTiled(self, out, *description):
        if failure := self.base.cuTensorMapEncodeTiled(self, out, *description):
            return failure
        ctypes.memmove(out, hashlib.shake_128(repr(self.maps[-1]).encode()).digest(128), 128)

    @like(base.cuLaunchKernelEx)
    def cuLaunchKernelEx(self, *arguments):
        if failure := self.base.cuLaunchKernelEx(self, *arguments):
            return failure
        self.launches[-1].update(buffer=None, ptx=self.text, line_info=self.line_info)

    @property
    def target(self):
        return re.search(rb"\.target (\w+)", self.launches[-1]["ptx"])[1].decode()


class OnGpu:
    """An array with no memory behind it."""

    places = itertools.count(BASE, ROOM)

    def __init__(self, dtype, *shape, pitch=None):
        address, size = next(self.places), np.dtype(dtype).itemsize
        strides = (pitch or shape[-1], 1)[-len(shape) :]
        self.words = words(address, shape, strides)
        self.__cuda_array_interface__ = {
            **{"version": 3, "shape": shape, "typestr": np.dtype(dtype).str},
            **{"data": (address, False), "strides": tuple(size * each for each in strides)},
        }


def product(m, n, k):
    shapes = (m, k), (k, n), (m, n)
    return [OnGpu(np.float16, *shape, pitch=shape[1] + 8) for shape in shapes]


def build(folder, kernel, args, *targets, **options):
    source = export(folder, "tested", kernel, args, *targets, **options)
    (folder / "loader.c").write_text(LOADER)
    renames = "-Ddlopen=mock_dlopen", "-Ddlsym=mock_dlsym"
    run("cc", "-std=c99", *STRICT, *renames, "-fPIC", "-c", source, cwd=folder)
    run("cc", "-shared", "-fPIC", "-pthread", "tested.o", "loader.c", "-o", "tested.so", cwd=folder)
    return folder / "tested.so"


@pytest.fixture(scope="module")
def matmul_library(tmp_path_factory):
    examples = [np.zeros((64, 64), np.float16) for _ in range(3)]
    return build(tmp_path_factory.mktemp("matmul"), matmul, (*examples, *TILES), "sm_90", "sm_86")


@pytest.fixture
def load(tmp_path):
    """Gives the function of a fresh copy of a library, which has not met a driver yet."""

    def load(path, mock):
        library = ctypes.CDLL(shutil.copy(path, tmp_path / f"{id(mock)}.so"))
        mock.kept.append(find := ctypes.CFUNCTYPE(c_void_p, c_char_p)(mock.find))
        c_void_p.in_dll(library, "find").value = ctypes.cast(find, c_void_p).value
        function = function_in(library, "tested")
        return lambda grid, *args: function(STREAM, grid, *[getattr(a, "words", a) for a in args])

    return load


@pytest.fixture
def launch(monkeypatch):
    """`ct.launch` on a mock."""

    def launch(mock, grid, kernel, args, **options):
        with monkeypatch.context() as patch:
            patch.setattr(ctypes, "CDLL", lambda name: mock)
            driver = libcuda.LibCuda()
        with using_driver(driver):
            ct.launch(STREAM, grid, kernel.replace_hints(), tuple(args), **options)
        return mock.launches

    return launch


def mocks(**settings):
    pair = Mock(), Mock()
    for mock in pair:
        vars(mock).update(settings)
    return pair


@pytest.mark.parametrize(
    ("settings", "grid"),
    [
        ({"version": 12030}, (512,)),
        ({"version": 12020}, (3, 5, 7)),
        ({"local_bytes": 1000}, (9,)),
        ({"notes": b"wgmma instructions are serialized"}, (9,)),
        ({"capability": (8, 6), "capturing": True}, (9, 2)),
    ],
)
def test_a_product_is_launched_as_from_python(matmul_library, load, launch, settings, grid):
    (ours, theirs), arrays = mocks(**settings), product(4096, 1024, 520)
    assert tuple(load(matmul_library, ours)(grid, *arrays)) == (Code.OK, "success")
    assert ours.launches == launch(theirs, grid, matmul, (*arrays, *TILES))
    assert ours.maps == theirs.maps
    assert bool(ours.maps) == (ours.target == "sm_90a")
    assert ours.calls.count("cuModuleUnload") == theirs.calls.count("cuModuleUnload")
    assert ours.thread.mode == Capture.CU_STREAM_CAPTURE_MODE_GLOBAL


def test_a_tensor_map_may_take_arithmetic(tmp_path, load, launch):
    @ct.kernel
    def first_rows(a, b, c, rows):
        a = a.slice(0, 0, ct.minimum(ct.maximum(rows * 8, 1), a.shape[0]))
        acc = ct.zeros((64, 64), ct.float32)
        for k in range(ct.num_tiles(a, 1, (64, 64))):
            acc = ct.mma(ct.load(a, (0, k), (64, 64)), ct.load(b, (k, 0), (64, 64)), acc)
        ct.store(c, (0, 0), acc.astype(c.dtype))

    (ours, theirs), args = mocks(), (*product(512, 64, 256), np.int32(5))
    examples = [np.zeros((64, 64), np.float16) for _ in range(3)]
    load(build(tmp_path, first_rows, (*examples, 1), "sm_90"), ours)((1,), *args)
    assert ours.launches == launch(theirs, (1,), first_rows, args)
    assert ours.maps == theirs.maps
    assert [256, 40] in [each[1] for each in ours.maps]


def test_a_roaming_tensor_map_starts_at_its_array(tmp_path, load, launch):
    @ct.kernel
    def own_rows(a, b, c):
        a = a.slice(0, ct.bid(0), 2 * ct.bid(0))
        left = ct.load(a, (0, 0), (64, 64), padding_mode=ct.PaddingMode.ZERO)
        ct.store(c, (0, 0), ct.matmul(left, ct.load(b, (0, 0), (64, 64))))

    (ours, theirs), args = mocks(), product(512, 64, 64)
    examples = [np.zeros((64, 64), np.float16) for _ in range(3)]
    load(build(tmp_path, own_rows, examples, "sm_90"), ours)((1,), *args)
    assert ours.launches[0]["params"] == launch(theirs, (1,), own_rows, args)[0]["params"]
    assert ours.maps == theirs.maps
    assert [144, 16, 2**34] in [each[2] for each in ours.maps]


def test_every_kind_of_number_is_passed(tmp_path, load, launch):
    (ours, theirs), out = mocks(), OnGpu(np.float64, 16)
    library = build(tmp_path, kernels.write_numbers, (np.zeros(16), kernels.NUMBERS), "sm_90")
    load(library, ours)((1,), out, *kernels.NUMBERS)
    assert ours.launches == launch(theirs, (1,), kernels.write_numbers, (out, kernels.NUMBERS))


def test_small_blocks_are_merged_and_may_start_early(tmp_path, load, launch):
    examples = *(np.zeros((4, 4), np.float32) for _ in range(2)), 1.0, 1, 32
    library = build(tmp_path, kernels.scale, examples, "sm_90", dependent=True)
    args = OnGpu(np.float32, 64, 64), OnGpu(np.float32, 64, 64), np.float32(2)
    for grid in [(64, 2), (2**31 - 1, 65535, 3)]:
        ours, theirs = mocks()
        load(library, ours)(grid, *args)
        launch(theirs, grid, kernels.scale, (*args, 1, 32), programmatic_dependent_launch=True)
        assert ours.launches == theirs.launches
        assert ours.launches[0]["attributes"]
        assert ours.launches[0]["grid"][:2] != grid[:2]


@pytest.mark.parametrize("capability", [(8, 0), (10, 0), (15, 2)])
def test_other_gpus_get_the_portable_code(matmul_library, load, capability):
    mock, _ = mocks(capability=capability)
    assert load(matmul_library, mock)((1,), *product(8, 8, 8)).code == Code.OK
    assert mock.target == "sm_80"
    assert mock.launches[0]["shared"] <= 99 << 10


def test_portable_code_starts_at_sm_90_if_it_must():
    @ct.kernel
    def share(shared):
        ct.multicast_store(shared, (0,), ct.ones((4,), ct.int32))

    x = np.zeros(4, np.int32)
    compile_for = functools.partial(ct.compile, share, (multicast_at(x.ctypes.data, x),))
    [portable] = compile_codes(compile_for, [])
    assert (portable.oldest, portable.newest) == (90, None)
    assert ".target sm_90\n" in portable.program.assembly


def test_each_context_loads_once(matmul_library, load):
    mock, arrays = Mock(), product(8, 8, 8)
    call = load(matmul_library, mock)
    with ThreadPoolExecutor(8) as threads:  # none of which has a context
        assert {each.code for each in threads.map(lambda _: call((1,), *arrays), range(64))} == {0}
    assert (mock.calls.count("cuModuleLoadDataEx"), mock.target) == (1, "sm_90a")

    mock.thread.stack.append(CONTEXTS[1])
    assert [call((1,), *arrays).code for _ in range(2)] == [Code.OK] * 2
    assert (mock.calls.count("cuModuleLoadDataEx"), mock.target) == (2, "sm_86")

    mock.resets += 1  # a new context, with the handle of the old one
    call((1,), *arrays)
    assert mock.calls.count("cuModuleLoadDataEx") == 3


@pytest.mark.parametrize(
    ("settings", "code", "result", "message"),
    [
        ({"absent": ["libcuda.so.1"]}, Code.UNAVAILABLE, 0, "cannot load NVIDIA's driver"),
        ({"absent": ["cuCtxGetId"]}, Code.UNAVAILABLE, 0, "too old"),
        ({"version": 11080}, Code.UNAVAILABLE, 0, "too old"),
        ({"capability": (7, 5)}, Code.UNAVAILABLE, 0, "no code for this GPU"),
        ({"init_result": Result.CUDA_ERROR_NO_DEVICE}, Code.UNAVAILABLE, 100, "an explanation"),
        ({"init_result": Result.CUDA_ERROR_UNKNOWN}, Code.DRIVER, 999, "an explanation"),
    ],
)
def test_failures_are_explained(matmul_library, load, settings, code, result, message):
    mock, _ = mocks(**settings)
    call = load(matmul_library, mock)
    for status in (call((1,), *product(8, 8, 8)) for _ in range(2)):
        assert (status.code, status.driver_result) == (code, result)
        assert message in status.message.decode()
    assert not mock.launches


def test_the_source_is_also_cxx_and_headers_go_together(tmp_path):
    x = np.zeros((4, 4), np.float32)
    pair = kernels.Pair(np.zeros((), np.float32), 1.0)
    sources = [
        export(tmp_path, "exp", kernels.scale, (x, x.copy(), 1.0, 1, 4), "sm_90"),
        export(tmp_path, "in_place", kernels.scale, (x, x, 1.0, 1, 4), "sm_75"),
        export(tmp_path, "awkward", kernels.awkward, (1, 2, 3, 4, pair, 5), "sm_120"),
    ]
    includes = "".join(f'#include "{source.stem}.h"\n' for source in sources)
    (tmp_path / "main.cpp").write_text(f"""#include <complex.h>\n{includes}
        int main() {{ return launch_exp(0, 1, 1, 1, 0, 0, 1).code != TW_INVALID_ARGUMENT; }}""")
    run(
        "c++",
        "-std=c++11",
        *STRICT,
        "-xc++",
        *sources,
        "main.cpp",
        "-pthread",
        "-ldl",
        cwd=tmp_path,
    )
    run(tmp_path / "a.out")
