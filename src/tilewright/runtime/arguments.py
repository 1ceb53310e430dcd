"""From a launch's arguments to the specs that choose the code and the values that it is given."""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeVar

from tilewright.frontend.errors import TileTypeError
from tilewright.language.annotations import ArrayAnnotation
from tilewright.language.dtypes import DType
from tilewright.language.multicast import MulticastArray
from tilewright.language.signature import ConstantSpec, ListSpec, ScalarSpec, Spec, TupleSpec
from tilewright.runtime.arrays import Library, is_array, library_of, read_array
from tilewright.runtime.layouts import ArrayView, overlap_bounds
from tilewright.runtime.parameters import Expected
from tilewright.runtime.scalars import constant_value, scalar_type, scalar_word
from tilewright.runtime.specs import common_spec, size_words

T = TypeVar("T")

PLAIN_ARRAY = ArrayAnnotation()
REFUSALS = (TypeError, ValueError, OverflowError, BufferError)


class Form(NamedTuple):
    """How an argument is read. Its Python type and its annotation decide this, not its value."""

    kind: Library | Literal["scalar", "constant", "sequence", "dataclass"]
    python_type: type
    dtype: DType | None = None  # of a scalar
    items: tuple[Form, ...] = ()  # of a tuple, a list or a dataclass
    is_keyed: bool = False  # the code depends on an `integer_class`, or an array's whole storage
    parts: tuple[str, ...] = ()  # of a dataclass: what follows its name to get each item, as ".x"


class ArrayArgument(NamedTuple):
    name: str
    view: ArrayView
    form: Form
    position: int  # of its address among the binding's values
    param: int  # the index of its pointer, or of its list's, among the entry's parameters
    words: tuple[int, ...]  # the values that follow its address
    tensor: Any = None  # the argument, if PyTorch must be told when it is written


class ListArgument(NamedTuple):
    param: int
    length: int
    rows: slice  # of the binding's values


@dataclass
class Region:
    start: int
    end: int
    arrays: list[ArrayArgument] = field(default_factory=list)


@dataclass
class Binding:
    """One launch's arguments, checked and taken apart."""

    stream: int | None = None  # the handle that the launch was given
    specs: tuple[Spec, ...] = ()
    forms: tuple[Form, ...] = ()
    values: list[int | float] = field(default_factory=list)  # with a list's rows in its place
    params: int = 0  # how many the entry has
    arrays: list[ArrayArgument] = field(default_factory=list)
    lists: list[ListArgument] = field(default_factory=list)

    @functools.cached_property
    def bounds(self) -> list[tuple[int, int]]:
        """`overlap_bounds` for each pair of arrays."""
        layouts = [array.view.layout for array in self.arrays]
        return list(itertools.starmap(overlap_bounds, itertools.combinations(layouts, 2)))

    @functools.cached_property
    def overlaps(self) -> tuple[bool, ...]:
        """For each pair of arrays, whether their spans of memory meet."""
        pairs = itertools.combinations([array.view.address for array in self.arrays], 2)
        return tuple(
            low < first - second < high
            for (first, second), (low, high) in zip(pairs, self.bounds, strict=True)
        )

    @property
    def self_overlapping(self) -> set[int]:
        """The parameters with an array whose elements may share addresses, as any pointer's may."""
        return {
            array.param
            for array in self.arrays
            if array.form.is_keyed or array.view.layout.may_overlap_itself
        }

    def tensors_among(self, params: Collection[int]) -> tuple[int, ...]:
        """Where, in `arrays`, the tensors that stand for these parameters are."""
        return tuple(
            at
            for at, array in enumerate(self.arrays)
            if array.tensor is not None and array.param in params
        )

    def regions(self) -> list[Region]:
        """The stretches of memory that chains of overlapping arrays cover, lowest first."""
        spans = [(array.view.address, *array.view.layout.span, array) for array in self.arrays]
        regions: list[Region] = []
        for address, start, end, array in sorted(spans, key=lambda span: span[0] + span[1]):
            if start == end:
                continue
            if not regions or address + start >= regions[-1].end:
                regions.append(Region(address + start, address + end))
            regions[-1].end = max(regions[-1].end, address + end)
            regions[-1].arrays.append(array)
        return regions

    @property
    def alias_groups(self) -> dict[int, int]:
        """For each array or list parameter, the first one that a chain of overlaps ties it to."""
        groups = {array.param: array.param for array in self.arrays}
        for region in self.regions():
            met = {groups[array.param] for array in region.arrays}
            if len(met) > 1:
                groups = {param: min(met) if old in met else old for param, old in groups.items()}
        return groups


def bind(
    kernel_name: str,
    parameters: Mapping[str, Expected],
    args: Sequence[Any],
    stream: int | None = None,
) -> Binding:
    return bind_each(kernel_name, ", ".join(parameters), parameters, args, Binding(stream), _bind)


def bind_each(
    kernel_name: str,
    signature: str,
    parameters: Mapping[str, T],
    args: Sequence[Any],
    binding: Binding,
    bind_one: Callable[[Binding, str, T, Any], tuple[Spec, Form]],
) -> Binding:
    if not isinstance(args, tuple | list):
        raise TypeError(
            f"the arguments of kernel {kernel_name} must be a tuple, but are a "
            f"{type(args).__name__}; a single argument is written (x,)"
        )
    if len(args) != len(parameters):
        raise TypeError(
            f"kernel {kernel_name}({signature}) takes {len(parameters)} "
            f"argument{'s' * (len(parameters) != 1)}, but got {len(args)}"
        )
    for (name, expected), value in zip(parameters.items(), args, strict=True):
        try:
            spec, form = bind_one(binding, name, expected, value)
        except REFUSALS as error:
            error.args = (f"argument {name!r} of kernel {kernel_name}: {error}",)
            raise
        binding.specs += (spec,)
        binding.forms += (form,)
    return binding


def _bind(binding: Binding, name: str, expected: Expected, value: Any) -> tuple[Spec, Form]:
    if sum(map(bool, (expected.constant, expected.array, expected.scalar, expected.listed))) > 1:
        raise TypeError("it is annotated as more than one of a constant, array, scalar and list")
    if expected.constant:
        return ConstantSpec(constant_value(value)), Form("constant", type(value))
    if isinstance(value, tuple) or expected.each or expected.items is not None:
        return _bind_tuple(binding, name, expected, value)
    if isinstance(value, list) or expected.listed:
        return _bind_list(binding, name, expected, value)
    if dtype := scalar_type(value):
        return _bind_scalar(binding, expected, dtype, value)
    if is_array(value) or isinstance(value, MulticastArray):
        if expected.scalar:
            raise TypeError("it is annotated as a scalar, but is an array")
        annotation = expected.array or PLAIN_ARRAY
        array = _add_array(binding, name, annotation, value)
        binding.params += 1 + len(array.words)
        spec = common_spec([array.view], annotation)
        if isinstance(value, MulticastArray):
            spec = dataclasses.replace(spec, multicast=True)
        return spec, array.form
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return _bind_dataclass(binding, name, expected, value)
    raise TypeError(
        "expected an array, a number, a list of arrays, a tuple or a frozen dataclass, "
        f"but got a {type(value).__name__}; annotate it as ct.Constant"
    )


def _bind_scalar(
    binding: Binding, expected: Expected, dtype: DType, value: Any
) -> tuple[Spec, Form]:
    if expected.array:
        raise TypeError(f"it is annotated as an array, but is the number {value}")
    if expected.scalar:
        if dtype.is_float and not expected.scalar.dtype.is_float:
            raise TypeError(f"it is annotated as {expected.scalar.dtype}, but is {value}")
        dtype = expected.scalar.dtype
    binding.values.append(scalar_word(dtype, value))
    binding.params += 1
    return ScalarSpec(dtype), Form("scalar", type(value), dtype)


def _bind_tuple(binding: Binding, name: str, expected: Expected, value: Any) -> tuple[Spec, Form]:
    if not isinstance(value, tuple):
        raise TypeError(f"it is annotated as a tuple, but is a {type(value).__name__}")
    if hasattr(value, "_fields"):
        raise TypeError("it is a named tuple; pass a plain tuple, or a frozen dataclass")
    items = expected.items
    if items is None:
        items = (expected.each or expected,) * len(value)
    if len(items) != len(value):
        raise TypeError(f"it is annotated as a tuple of {len(items)}, but has {len(value)} items")
    bound = [_bind(binding, f"{name}[{i}]", item, value[i]) for i, item in enumerate(items)]
    spec = TupleSpec(tuple(spec for spec, _ in bound))
    return spec, Form("sequence", type(value), items=tuple(form for _, form in bound))


def _bind_dataclass(
    binding: Binding, name: str, expected: Expected, value: Any
) -> tuple[Spec, Form]:
    if not value.__dataclass_params__.frozen:
        raise TileTypeError(f"argument {name!r} is a dataclass, so it needs frozen=True")
    bound = [
        _bind(binding, f"{name}.{each.name}", expected, getattr(value, each.name))
        for each in dataclasses.fields(value)
    ]
    spec = TupleSpec(tuple(spec for spec, _ in bound), type(value))
    parts = tuple(f".{each.name}" for each in dataclasses.fields(value))
    return spec, Form("dataclass", type(value), items=tuple(f for _, f in bound), parts=parts)


def _bind_list(binding: Binding, name: str, expected: Expected, value: Any) -> tuple[Spec, Form]:
    if not isinstance(value, list):
        raise TypeError(f"it is annotated as a list, but is a {type(value).__name__}")
    if expected.array or expected.scalar:
        raise TypeError("it is a list, whose arrays are annotated through ct.ListAnnotation")
    if not value:
        raise TypeError("an empty list has no element type; pass a list of one empty array")
    annotation = expected.listed.element if expected.listed else PLAIN_ARRAY
    start, arrays = len(binding.values), []
    for index, item in enumerate(value):
        if not is_array(item):
            raise TypeError(
                f"a list may hold only arrays, but item {index} is a {type(item).__name__}; "
                "use a tuple"
            )
        try:
            arrays.append(_add_array(binding, f"{name}[{index}]", annotation, item))
        except REFUSALS as error:
            error.args = (f"item {index}: {error}",)
            raise
    binding.lists.append(
        ListArgument(binding.params, len(value), slice(start, len(binding.values)))
    )
    binding.params += 2
    spec = ListSpec(common_spec([array.view for array in arrays], annotation))
    return spec, Form("sequence", type(value), items=tuple(array.form for array in arrays))


def _add_array(
    binding: Binding, name: str, annotation: ArrayAnnotation, value: Any
) -> ArrayArgument:
    library = library_of(value)
    view = read_argument(value, library, binding.stream)
    form, words = Form(library, type(value)), size_words(view.layout, annotation.index_dtype)
    tensor = value if library == "torch" else None
    array = ArrayArgument(name, view, form, len(binding.values), binding.params, words, tensor)
    binding.arrays.append(array)
    binding.values += (view.address, *words)
    return array


def read_argument(value: Any, library: Library, stream: int | None) -> ArrayView:
    view = read_array(value, library, stream)
    layout, size = view.layout, view.layout.dtype.ir.nbytes
    if 0 not in layout.shape and not view.address:
        remedy = "; pass a plain tensor, such as a DTensor's .to_local()" * (library == "torch")
        raise ValueError(f"it has no memory behind it{remedy}")
    if 0 not in layout.shape and view.address % size:
        raise ValueError(f"its address is not a multiple of its {size}-byte elements; pass a copy")
    return view
