"""What only a real driver can show: tensors, streams, graphs and contexts."""

import ctypes
import gc
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import tilewright as ct
from tests.runtime.samples import add_up, copy, fresh, increment
from tests.runtime.test_arguments import Exported
from tilewright.backends.cuda.cuda_api import LIBRARY
from tilewright.backends.cuda.driver import DriverError, Image, get_driver
from tilewright.cli import kernels

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.backends.cuda.is_built(), reason="PyTorch was built without CUDA"),
]

SLOW_CYCLES = 500_000_000  # about a quarter of a second


def counters():
    return torch.zeros(64, dtype=torch.int32, device="cuda")


def product_problem():
    """On Hopper this takes tensor maps and more than the default limit of shared memory."""
    a, b = (torch.randint(-2, 3, (256, 256), device="cuda").half() for _ in range(2))
    out = torch.zeros_like(a)
    return out, (a.double() @ b.double()).half(), (a, b, out, 128, 128, 64)


@pytest.mark.parametrize(
    "dtype", [torch.float32, torch.bfloat16, torch.float8_e4m3fn, torch.int64, torch.bool]
)
@pytest.mark.parametrize("wrap", [lambda x: x, Exported], ids=["tensor", "dlpack"])
def test_tensors(dtype, wrap):
    for start in (0, 0, 1):
        x = torch.arange(100, device="cuda").to(dtype)[start::2]
        out = torch.zeros(50, device="cuda").to(dtype)
        ct.launch(torch.cuda.current_stream(), (4,), copy, (wrap(x), wrap(out)))
        assert torch.equal(out.float(), x.float())


def test_a_parameter():
    x = torch.nn.Parameter(torch.zeros(16, device="cuda"))
    ct.launch(None, (1,), increment, (x,))
    assert x.tolist() == [1] * 16


def test_cupy_arrays_and_streams():
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True) as stream:
        x = cupy.zeros(64, cupy.int32)
        for _ in range(2):
            ct.launch(stream, (4,), increment, (x,))
        assert x.tolist() == [2] * 64


def test_cupy_views_with_any_strides():
    cupy = pytest.importorskip("cupy")
    x = cupy.arange(64, dtype=cupy.float32)
    for view in (x[::-1][:16], x[1::4], cupy.broadcast_to(x[5], (16,))):
        out = cupy.zeros(32, cupy.float32)[::-2]
        ct.launch(None, (1,), copy, (view, out))
        assert out.tolist() == view.tolist()


@pytest.mark.parametrize("wrap", [lambda x: x, Exported], ids=["interface", "dlpack"])
def test_a_torch_stream_follows_the_cupy_stream_that_fills_an_array(wrap):
    cupy = pytest.importorskip("cupy")
    side, out = torch.cuda.Stream(), counters()
    with cupy.cuda.Stream(non_blocking=True) as producer:
        x = cupy.zeros(64, cupy.int32)
        x.fill(1)  # CuPy compiles a kernel for this, which must not outlast the sleep below
        ct.launch(side, (4,), copy, (wrap(x), out))
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.ExternalStream(producer.ptr)):
            torch.cuda._sleep(SLOW_CYCLES)
        x.fill(7)
        ct.launch(side, (4,), copy, (wrap(x), out))
        assert not producer.done
    side.synchronize()
    assert out.tolist() == [7] * 64


def test_a_cupy_stream_with_tensors_and_cupys_own_by_default():
    cupy = pytest.importorskip("cupy")
    x = counters()
    torch.cuda.synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        ct.launch(stream, (4,), increment, (x,))
        y = cupy.asarray(x) + 1
        ct.launch(None, (4,), increment, (y,))
        assert y.tolist() == [3] * 64


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_jax_arrays_as_inputs(monkeypatch, dtype):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax")
    if jax.default_backend() != "gpu":
        pytest.skip("this JAX was built without CUDA")
    out = torch.zeros(64, dtype=getattr(torch, dtype), device="cuda")
    for stream in (None, torch.cuda.Stream()):
        out.zero_()
        torch.cuda.synchronize()
        ct.launch(stream, (4,), copy, (jax.numpy.arange(64, dtype=dtype) * 2, out))
        torch.cuda.synchronize()
        assert out.tolist() == list(range(0, 128, 2))


def test_lists_queue_behind_slow_work_and_the_host_does_not_wait():
    side, parts = torch.cuda.Stream(), [counters() + n for n in range(100)]
    outs = [counters() for _ in parts]
    ct.launch(side, (1,), add_up, (parts, outs[0]))  # loading code may wait for the device
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        torch.cuda._sleep(8 * SLOW_CYCLES)
        for n, out in enumerate(outs):  # enough tables to go round the arena
            ct.launch(side, (1,), add_up, (parts[: n + 1], out))
    assert not side.query()
    side.synchronize()
    assert [int(out[0]) for out in outs] == [n * (n + 1) // 2 for n in range(100)]


def test_a_captured_list_outlives_later_launches():
    parts, out, graph = [counters() + 1 for _ in range(70)], counters(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        ct.launch(None, (1,), fresh(add_up), (parts[:3], out))
    for count in range(1, 70):
        ct.launch(None, (1,), add_up, (parts[-count:], counters()))
    for expected in (3, 4):
        graph.replay()
        assert out[:16].tolist() == [expected] * 16
        parts[0] += 1


def test_tensors_on_different_devices():
    with pytest.raises(ValueError, match="'x' is on the host and 'out' is on GPU 0"):
        ct.launch(None, (1,), copy, (counters().cpu(), counters()))


@pytest.mark.parametrize("given", ["object", "handle", "none"])
def test_a_side_stream_orders_the_launch_and_is_not_awaited(given):
    x, side = counters(), torch.cuda.Stream()
    stream = {"object": side, "handle": side.cuda_stream, "none": None}[given]
    ct.launch(None, (4,), increment, (x.fill_(1),))  # loading code may wait for the device
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        torch.cuda._sleep(SLOW_CYCLES)
        x.fill_(10)
        ct.launch(stream, (4,), increment, (x,))
    assert not side.query()
    side.synchronize()
    assert x.tolist() == [11] * 64


@pytest.mark.parametrize("given", ["object", "none"])
def test_a_first_launch_during_graph_capture(given):
    x, (out, expected, args), graph = counters(), product_problem(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        stream = torch.cuda.current_stream() if given == "object" else None
        ct.launch(stream, (4,), fresh(increment), (x,))
        ct.launch(stream, (4,), fresh(kernels.matmul), args)
    assert not x.any() and not out.any()
    graph.replay()
    graph.replay()
    assert x.tolist() == [2] * 64
    assert torch.equal(out, expected)


def test_garbage_that_is_collected_while_compiling_spoils_no_capture():
    @ct.kernel
    def collecting(x):
        ct.static_eval(gc.collect())
        ct.store(x, (0,), ct.load(x, (0,), (64,)) + 1)

    x, graph, garbage = counters(), torch.cuda.CUDAGraph(), [torch.cuda.CUDAGraph()]
    with torch.cuda.graph(garbage[0]):
        x += 1
    garbage.append(garbage)
    with torch.cuda.graph(graph):
        del garbage
        ct.launch(None, (1,), collecting, (x,))
    graph.replay()
    assert x.tolist() == [1] * 64


def test_a_new_thread_needs_no_context_and_is_left_with_none():
    out, expected, args = product_problem()
    kernel = fresh(kernels.matmul)

    def launch():
        ct.launch(0, (4,), kernel, args)
        context = ctypes.c_void_p()
        ctypes.CDLL(LIBRARY).cuCtxGetCurrent(ctypes.byref(context))
        return context.value

    for _ in range(2):  # the first thread compiles and loads, and the second only launches
        out.zero_()
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(launch).result() is None
        assert torch.equal(out, expected)


def test_the_drivers_log_is_shown():
    ptx = ".version 8.0\n.target sm_80\n.address_size 64\n.entry go() { nonsense; }"
    with pytest.raises(DriverError, match=r"(?s)INVALID_PTX.*line 4"):
        get_driver().load(0, Image(ptx, "go", 32, 0, (), 0))
