"""Each benchmark workload agrees with its reference, at a small ragged size."""

import ml_dtypes
import pytest
import torch

from benchmarks.cases import CORE, NEW, OPERANDS, SETS
from benchmarks.cases.attention import AttentionBackward
from benchmarks.cases.case import Workload, config
from benchmarks.checking import WrongResult, check
from benchmarks.compilers import kernel_for

NARROW = {
    torch.bfloat16: (torch.int16, ml_dtypes.bfloat16),
    torch.float8_e4m3fn: (torch.int8, ml_dtypes.float8_e4m3fn),
}


@pytest.fixture(autouse=True)
def one_thread():
    """At these sizes, PyTorch's threads spend longer waiting than working."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def each(workloads):
    return pytest.mark.parametrize("workload", workloads, ids=lambda workload: workload.name)


def as_numpy(value):
    if not isinstance(value, torch.Tensor):
        return value
    if value.dtype in NARROW:
        bits, dtype = NARROW[value.dtype]
        return value.view(bits).numpy().view(dtype)
    return value.numpy()


def assert_right(backend, workload, chosen):
    case = workload.build("cpu", small=True)
    for launch in case.launches(chosen.tiles):
        args = tuple(map(as_numpy, launch.args))
        backend.launch(launch.grid, kernel_for("ours", launch, chosen), args)
    check(case.outputs, case.reference(), case.tolerance)


@each(NEW + OPERANDS)
def test_a_new_workload_is_right_on_every_back_end(backend, workload):
    assert_right(backend, workload, workload.configs[0])


@each(NEW + CORE + OPERANDS)
@pytest.mark.parametrize("backend", ["interpreter"], indirect=True)
def test_every_tile_shape_is_right(backend, workload):
    for chosen in {c.tiles: c for c in workload.configs}.values():
        assert_right(backend, workload, chosen)


@pytest.mark.parametrize("backend", ["interpreter"], indirect=True)
def test_attention_backward_is_right_without_a_mask(backend):
    workload = Workload("", AttentionBackward, (), (2, 75, 64, False), [config(64, 32)])
    assert_right(backend, workload, *workload.configs)


@each(NEW + CORE + OPERANDS)
def test_the_library_call_agrees_with_the_reference(workload):
    case = workload.build("cpu", small=True)
    check(case.library(), case.reference(), case.tolerance)


def test_names_are_unique():
    assert len({workload.name for workload in SETS["all"]}) == len(NEW) + len(CORE)


@pytest.mark.parametrize("wrong", [torch.nan, torch.inf, 0.0])
def test_one_wrong_element_among_many_is_found(wrong):
    expected = torch.ones(1_000_003)
    result = expected.half()
    check((result,), (expected,))
    result[-1] = wrong
    with pytest.raises(WrongResult, match="output 0 is off by"):
        check((result,), (expected,))


def test_float64_computed_in_float32_is_found():
    expected = torch.linspace(1, 2, 100, dtype=torch.float64)
    with pytest.raises(WrongResult):
        check((expected.float().double(),), (expected,))


def test_a_shape_that_would_broadcast_is_found():
    with pytest.raises(WrongResult, match=r"is \(1, 4\), not \(4, 4\)"):
        check((torch.ones(1, 4),), (torch.ones(4, 4),))
