"""`launch` and `compile`."""

from __future__ import annotations

import operator
import os
from collections.abc import Callable, Hashable, Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any, NamedTuple

from tilewright.runtime import kernels, streams
from tilewright.runtime.arguments import Binding
from tilewright.runtime.hints import GPU_TARGET
from tilewright.runtime.layouts import ANY_GPU, HOST
from tilewright.runtime.lists import with_tables
from tilewright.runtime.pipeline import HOST_TARGETS, CompiledKernel, Variant
from tilewright.runtime.placement import (
    CHECK_VARIABLE,
    VARIABLE,
    Placement,
    checking_requested,
    requested_backend,
)
from tilewright.runtime.producers import follow_producers
from tilewright.runtime.streams import HANDLE_READERS
from tilewright.runtime.tracing import only_shapes, untraced, version_bumper

if TYPE_CHECKING:
    from tilewright.backends import Grid, Launcher

# CUDA's limits hold on every back end, so that a launch that works on a laptop works on a GPU.
MAX_X, MAX_YZ = 2**31 - 1, 65535
_PADDING = ((1, 1, 1), (1, 1), (1,), ())

# Asking `os.environ` for an unset variable takes a microsecond; the dict behind it is quick.
_environment: Any = getattr(os.environ, "_data", os.environ)
_encode: Any = str if _environment is os.environ else os.environ.encodekey
_variable, _check_variable = _encode(VARIABLE), _encode(CHECK_VARIABLE)

# Each is called just before every launch that is unlike the earlier ones.
watchers: list[Callable[[Any, Grid, kernels.kernel, Sequence[Any], CompiledKernel], None]] = []


class Chooser:
    """Stands for several kernels, and picks one for each launch. `autotune` makes one."""

    _token: str

    def _alternatives(self, args: Any) -> list[tuple[kernels.kernel, tuple[Any, ...]]]:
        """Each kernel that a launch with these arguments might run, and all of its arguments."""
        raise NotImplementedError

    def _choose(
        self, setting: Hashable, stream: Any, grid: Any, args: Any
    ) -> tuple[Any, kernels.kernel, tuple[Any, ...]]:
        """The grid, kernel and arguments to launch. `setting` stands for TILEWRIGHT_BACKEND."""
        raise NotImplementedError


def launch(
    stream: Any,
    grid: tuple[int, ...] | Callable[[Any], tuple[int, ...]],
    kernel: kernels.kernel | Chooser,
    kernel_args: tuple[Any, ...],
    /,
    *,
    programmatic_dependent_launch: bool = False,
) -> None:
    """Run a kernel once for each block of a grid, on the device that holds its arrays.

    The first launch with each kind of arguments compiles the kernel. On the host the call returns
    when the work is done; on a GPU, when it is queued.

    Args:
        stream: A PyTorch or CuPy stream, an object with `__cuda_stream__`, or a raw handle. None
            is PyTorch's current stream if an argument is a tensor, else the stream that an array's
            `__cuda_array_interface__` names, else the default stream. The host ignores it.
        grid: The number of blocks along up to three axes. For a kernel with `autotune`, it may be
            a function that gives those for a configuration.
        kernel: A function decorated with `kernel`, or one of `load_module`'s.
        kernel_args: One value for each of the kernel's parameters.
        programmatic_dependent_launch: On sm_90 and later, lets the kernel start before the one
            ahead of it in the stream has ended. It must then call `grid_dependency_control_wait`
            before it touches memory that the other uses.
    """
    dispatch(stream, grid, kernel, kernel_args, programmatic_dependent_launch)


@untraced
def dispatch(
    stream: Any, grid: Any, kernel: kernels.kernel | Chooser, args: tuple[Any, ...], dependent: bool
) -> CompiledKernel | None:
    """Every launch comes through here. Gives the code that ran, or None for an empty grid."""
    setting = _environment.get(_variable)
    if _check_variable in _environment:
        setting = setting, _environment.get(_check_variable)
    if not isinstance(kernel, kernels.kernel):
        if only_shapes.get():
            return None
        if not isinstance(kernel, Chooser):
            raise _not_a_kernel(kernel)
        grid, kernel, args = kernel._choose(setting, stream, grid, args)

    if stream is None:
        handle = None
    else:
        handle = HANDLE_READERS.get(type(stream), streams.stream_handle)(stream)

    # The usual grid is checked inline, since a call costs as much as the checks.
    rank, usual = len(grid) if type(grid) is tuple else 0, False
    if rank == 1:
        x = grid[0]
        blocks, usual = (x, 1, 1), type(x) is int and 0 < x <= MAX_X
    elif 1 < rank < 4:
        x, y, z = grid + _PADDING[rank]
        blocks, usual = (x, y, z), type(x) is type(y) is type(z) is int
        usual = usual and 0 < x <= MAX_X and 0 < y <= MAX_YZ and 0 < z <= MAX_YZ
    if not usual:
        if only_shapes.get():
            return None
        blocks = checked_grid(grid)
        if 0 in blocks:
            binding = bind_arguments(kernel, args, stream)
            kernel._place(binding, stream)
            return None

    if type(args) is tuple:
        shortcuts = kernel._dependent_shortcuts if dependent else kernel._shortcuts
        ran = shortcuts.latest(setting, handle, blocks, args)
        if ran or (ran := shortcuts.try_others(setting, handle, blocks, args)):
            return ran
    if only_shapes.get():
        return None
    return _launch_in_general(setting, stream, blocks, kernel, args, bool(dependent))


def compile(
    kernel: kernels.kernel | Chooser, args: Sequence[Any], target: str = "sm_90"
) -> CompiledKernel:
    """Compile a kernel as a launch with these arguments would, but do not run it.

    It needs no GPU: arrays on the host stand in for those on a device. It gives a `CompiledKernel`.

    Args:
        kernel: A function decorated with `kernel` or `triton.jit`, or one of `load_module`'s.
        args: One value for each of the kernel's parameters.
        target: A GPU architecture such as "sm_90", or "cpu", or "interpreter".
    """
    if target not in HOST_TARGETS and not GPU_TARGET.fullmatch(str(target)):
        raise ValueError(
            f"the target must be 'cpu', 'interpreter' or a GPU's, such as 'sm_90', not {target!r}"
        )
    kernel, args = _as_launched(kernel, args)
    binding = bind_arguments(kernel, args)
    compiled = kernel._compile(variant_for(binding, target))
    compiled._version(frozenset())  # so that the back end's errors are raised here
    return compiled


def _as_launched(kernel: Any, args: Sequence[Any]) -> tuple[kernels.kernel, Sequence[Any]]:
    """A Triton function, or a tuned kernel, stands for several kernels and supplies arguments."""
    return kernel._as_launched(args) if hasattr(kernel, "_as_launched") else (kernel, args)


class Prepared(NamedTuple):
    """A launch that has passed every check, with its code compiled and loaded."""

    binding: Binding
    placement: Placement
    compiled: CompiledKernel
    launcher: Launcher  # takes the binding's values
    default_stream: Callable[[], int]
    is_watched: bool  # by checking mode or a debugger, so that the launcher serves only once

    def ready_stream(self) -> int:
        """The handle to launch on, once it has been queued behind the arrays' producers."""
        views = [array.view for array in self.binding.arrays]
        return follow_producers(self.binding.stream, self.default_stream, views)


def prepare(
    stream: Any, kernel: kernels.kernel, args: Sequence[Any], dependent: bool = False
) -> Prepared:
    return prepare_bound(stream, kernel, bind_arguments(kernel, args, stream), dependent)


def prepare_bound(
    stream: Any,
    kernel: kernels.kernel,
    binding: Binding,
    dependent: bool = False,
    *,
    may_watch: bool = False,
) -> Prepared:
    """A launch that is only to be timed is neither checked nor stopped."""
    placement = kernel._place(binding, stream)
    # Compiling sets off the garbage collector, whose finalizers may free graphs or memory.
    with placement.driver.relaxed(placement.device) if placement.driver else nullcontext():
        return _prepare_placed(kernel, binding, placement, dependent, may_watch)


def _prepare_placed(
    kernel: kernels.kernel, binding: Binding, placement: Placement, dependent: bool, may_watch: bool
) -> Prepared:
    target, device, driver = placement
    variant = variant_for(binding, target, checked=may_watch and checking_requested())
    compiled = kernel._compile(variant)
    for array in binding.arrays:
        if variant.tileiras and min(array.words, default=0) < 0:
            raise ValueError(
                f"argument {array.name!r} of kernel {kernel.__name__} has a negative stride, "
                f"which tileiras does not allow; pass a copy, or unset {VARIABLE}"
            )
        if array.param in compiled._written_params and not array.view.layout.writeable:
            raise ValueError(
                f"kernel {kernel.__name__} writes to argument {array.name!r}, which is read-only; "
                "pass a writeable array"
            )
    on_gpu, watched = device != HOST, None
    if may_watch and compiled._watched:
        from tilewright.runtime.watching import watched_launcher

        watched = watched_launcher(kernel, compiled, binding, placement)
    # A list's table is written by the kernel just ahead, and may be read before any wait.
    launcher = watched or kernel._load(
        compiled, driver, device if on_gpu else 0, dependent and not binding.lists
    )
    launcher = with_tables(launcher, binding.lists, placement)
    default = kernel._default_stream(binding, device) if on_gpu else streams.legacy_stream
    return Prepared(binding, placement, compiled, launcher, default, bool(watched))


def _launch_in_general(
    setting: Any,
    stream: Any,
    grid: Grid,
    kernel: kernels.kernel,
    args: Sequence[Any],
    dependent: bool,
) -> CompiledKernel:
    binding = bind_arguments(kernel, args, stream)
    prepared = prepare_bound(stream, kernel, binding, dependent, may_watch=True)
    _, placement, compiled, launcher, default, is_watched = prepared
    for watch in watchers:
        watch(stream, grid, kernel, args, compiled)
    # Where no array decides the device, the stream does, and plans are not keyed on that.
    if not is_watched and any(array.view.layout.device != ANY_GPU for array in binding.arrays):
        on_gpu = placement.device != HOST
        shortcuts = kernel._dependent_shortcuts if dependent else kernel._shortcuts
        shortcuts.remember(setting, args, binding, on_gpu, (launcher, compiled), default)
    if written := binding.tensors_among(compiled._written_params):
        version_bumper()([binding.arrays[at].tensor for at in written])
    launcher(prepared.ready_stream(), grid, binding.values)
    return compiled


def bind_arguments(kernel: kernels.kernel, args: Sequence[Any], stream: Any = None) -> Binding:
    if not isinstance(kernel, kernels.kernel):
        raise _not_a_kernel(kernel)
    handle = None if stream is None else streams.stream_handle(stream)
    return kernel._bind(args, handle)


def _not_a_kernel(value: object) -> TypeError:
    remedy = "; decorate it with @ct.kernel" if callable(value) else ""
    if hasattr(value, "warmup"):
        remedy = "; a Triton kernel is launched as kernel[grid](...)"
    return TypeError(f"expected a kernel, but got a {type(value).__name__}{remedy}")


def variant_for(binding: Binding, target: str, checked: bool = False) -> Variant:
    return Variant(
        binding.specs,
        tuple(binding.alias_groups.items()),
        target,
        tuple(sorted(binding.self_overlapping)),
        tuple(each.param for each in binding.lists),
        tileiras=target not in HOST_TARGETS and requested_backend() == "tileiras",
        checked=checked,
    )


def checked_grid(grid: Any) -> Grid:
    if not isinstance(grid, tuple | list):
        raise TypeError(f"the grid must be a tuple, such as (8,), but is {grid!r}")
    if len(grid) > 3:
        raise ValueError(f"the grid must have at most three axes, but is {grid}")
    try:
        x, y, z = map(operator.index, (*grid, *_PADDING[len(grid)]))
    except TypeError:
        raise TypeError(f"the grid must hold integers, but is {grid}; use ct.cdiv") from None
    for axis, (count, limit) in enumerate([(x, MAX_X), (y, MAX_YZ), (z, MAX_YZ)]):
        if not 0 <= count <= limit:
            raise ValueError(f"axis {axis} of the grid must be from 0 to {limit}, but is {count}")
    return x, y, z
