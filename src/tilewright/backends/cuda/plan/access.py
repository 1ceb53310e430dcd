"""The access plan: whether each load and store goes by TMA, by `cp.async`, or through registers."""

from __future__ import annotations

from dataclasses import dataclass, replace

from tilewright.backends import Remark
from tilewright.backends.cuda import ops as tw
from tilewright.backends.cuda import tensor_maps
from tilewright.backends.cuda.driver import TENSOR_MAP_BYTES
from tilewright.backends.cuda.layout import Layout, axis_bits, log2
from tilewright.backends.cuda.plan.reindexing import final_uses, source_of
from tilewright.backends.cuda.swizzle import VECTOR, Panels
from tilewright.backends.cuda.targets import MAX_PARAM_BYTES, Target
from tilewright.ir import Entry, Op, Trait, Value, ops, users
from tilewright.ir.structure import LOOPS, carried, exits, tensor_of
from tilewright.ir.types import BF16, F16, F32, TF32, TileType
from tilewright.passes.effects import analyse_order, is_weak_load
from tilewright.passes.facts import Facts, analyse
from tilewright.passes.origins import is_access

LOADS = (ops.LOAD_VIEW, ops.LOAD_PTR)
LEAST_COPY_BYTES = 4
LONGEST_BODY = 2000  # ops, of a loop that is to be rearranged; planning that takes quadratic time
_VIEW_ACCESSES = (ops.LOAD_VIEW, ops.STORE_VIEW)
_POINTER_ACCESSES = (
    ops.LOAD_PTR,
    ops.STORE_PTR,
    ops.ATOMIC_RMW,
    ops.ATOMIC_CAS,
    ops.MULTICAST,
    ops.MULTICAST_LOAD,
)


@dataclass(frozen=True)
class Access:
    tile: TileType  # as it arrives: of tf32, if TMA is to round it
    axis: int  # along which neighbours in the tile are most likely to be neighbours in memory
    width: int = 1  # how many of them one instruction may move
    ragged: bool = False  # the tensor's edge may run through such a vector
    guarded: tuple[int, ...] = ()  # the axes along which the tile may leave the tensor
    leading: tuple[int, ...] = ()  # those along which it may start before the tensor, and enter it
    read_only: bool = False  # nothing writes this memory while the kernel runs
    free: bool = False  # it may be repeated, moved or done asynchronously
    asynchronous: bool = False  # that at least, if its loop keeps the order that tokens ask for
    waits: bool = False  # for an earlier write, so it cannot start before its loop does
    panels: Panels | None = None  # the tile's layout in shared memory, if it goes through there
    tma: bool = False  # whether TMA moves it, rather than `cp.async`
    anchor: int = tensor_maps.FIXED  # settled here, since a rewritten loop may hide or reveal more

    @property
    def roams(self) -> bool:
        return self.anchor != tensor_maps.FIXED

    def vector_bits(self, layout: Layout) -> list[int]:
        """The element bits that one instruction covers in this layout."""
        bits = axis_bits(self.tile.shape, self.axis)[: log2(self.width)] if self.tile.rank else []
        for count, bit in enumerate(bits):
            if not bit & layout.registers:
                return bits[:count]
        return bits

    def __str__(self) -> str:
        if self.panels:
            unit = "TMA" if self.tma else f"cp.async of {self.width}"
            return f"{unit}, {self.panels.width}-byte swizzle along axis {self.axis}"
        notes = [", ragged" * self.ragged, ", read-only" * self.read_only]
        return f"{self.width} at a time along axis {self.axis}{''.join(notes)}"


class Accesses(dict[Op, Access]):
    early = False  # the kernel starts while the one before it ends, and waits for it by itself

    def __str__(self) -> str:
        return "\n".join(f"{op.location}: {op.kind} {a.tile}: {a}" for op, a in self.items())


class _Maps:
    """Tensor maps are passed with the parameters, whose space is limited."""

    def __init__(self, params: list[Value]) -> None:
        self._params, self._of_loads = params, set[object]()
        scalars = 8 * (len(params) + 3)  # at most, with the grid
        self._room = (MAX_PARAM_BYTES - scalars) // TENSOR_MAP_BYTES

    def add(self, op: Op, access: Access) -> str | None:
        """Or say why not. Like loads share two maps at most: of whole tiles, and of halves."""
        recipe, is_load = (_recipe(op, access, self._params), access.panels), op.kind in LOADS
        needed = 2 * (recipe not in self._of_loads) if is_load else 1
        if needed > self._room:
            return "the parameters have no room for another tensor map"
        self._room -= needed
        self._of_loads.update([recipe] * is_load)
        return None


def plan_accesses(entry: Entry, target: Target, remarks: list[Remark]) -> Accesses:
    facts, order, used_by = analyse(entry), analyse_order(entry), users(entry.body)
    sums = {op.result.tile.size for op in entry.body.walk() if op.kind in tw.TENSOR_PRODUCTS}
    cuts = (op for op in entry.body.walk() if op.kind is ops.EXTRACT)
    sums |= {op.result.tile.size for op in cuts if op["source"].tile.size in sums}
    loops = {op: loop for loop in loops_with_products(entry) for op in loop.regions[0].ops}
    plan, maps = Accesses(), _Maps(entry.params)
    plan.early = target.dependent_launch and not order.overlapping
    for op in entry.body.walk():
        if op.kind not in _POINTER_ACCESSES + _VIEW_ACCESSES:
            continue
        if op.kind in _VIEW_ACCESSES:
            access = _through_view(op, facts)
        else:
            access = _through_pointers(op, facts, target)
        read_only = order.is_read_only(op) and not plan.early
        loop, free = loops.get(op), order.is_free(op)
        access = plan[op] = replace(
            access,
            read_only=read_only,
            free=free,
            asynchronous=free or op in order.alone or bool(loop and _is_undisturbed(op, loop)),
            waits=op in order.after_writes,
        )
        if op.kind in LOADS:
            wanted = _is_worth_a_ring(op, loop is not None, used_by)
        else:
            wanted = op.kind is ops.STORE_VIEW and access.tile.size in sums
        if not wanted or access.tile.size == 1:
            continue
        panels = Panels(access.tile, access.axis)
        if target.tma:
            copied = Panels(_as_needed(op, access.tile, used_by), access.axis)
            by_tma = replace(access, tile=copied.tile, panels=copied, tma=True)
            if op.kind in _VIEW_ACCESSES:
                guarded = bool(access.guarded)
                anchor = tensor_maps.find_anchor(op["view"], entry.params, guarded=guarded)
                by_tma = replace(by_tma, anchor=anchor)
            if not (
                refusal := _tma_refusal(op, by_tma, facts, entry.params) or maps.add(op, by_tma)
            ):
                plan[op] = by_tma
                if by_tma.roams:
                    remarks.append(Remark(op.location, "the kernel tells TMA where the array is"))
                continue
            remarks.append(Remark(op.location, f"no TMA: {refusal}"))
        if target.ampere and loop and op.kind in LOADS:
            if refusal := _copy_refusal(op, access, loop, plan):
                remarks.append(Remark(op.location, f"no cp.async: {refusal}"))
            else:
                plan[op] = replace(access, panels=panels)
    return plan


def loops_with_products(entry: Entry) -> list[Op]:
    loops = [op for op in entry.body.walk() if op.kind in LOOPS]
    return [loop for loop in loops if any(op.kind in tw.TENSOR_PRODUCTS for op in loop.walk())]


def address_code(loop: Op, load: Op, accesses: Accesses) -> list[Op] | None:
    """The ops of a loop's body that locate a load, if they can be run for a later trip."""
    body = loop.regions[0]
    if loop.kind is not ops.FOR or len(body.ops) > LONGEST_BODY or len(list(exits(body))) > 1:
        return None
    needed, code = set(load.operands), []
    for op in reversed(body.ops):
        if not needed.isdisjoint(op.results):
            if op.kind in LOADS:
                movable = accesses[op].free and not accesses[op].panels
            else:
                movable = op.kind.has(Trait.PURE) and not op.regions and op.kind not in tw.PRODUCTS
            if not movable:
                return None
            needed.update(op.operands)
            code.append(op)
    # The first trips are located ahead of the loop, where a ring's tile may not be there yet.
    sources = (source_of(value).producer for value in needed)
    in_ring = any(op and op in accesses and accesses[op].panels for op in sources)
    return code[::-1] if needed.isdisjoint(carried(loop)) and not in_ring else None


def _is_undisturbed(load: Op, loop: Op) -> bool:
    """Whether all that it must follow comes before the loop, and all that must follow it, after."""
    inside = list(loop.regions[0].walk())
    made = {value for op in inside for value in op.results}.union(carried(loop))
    return all(map(is_weak_load, filter(is_access, inside))) and load["token"] not in made


def _is_worth_a_ring(load: Op, in_loop: bool, used_by: dict[Value, list[Op]]) -> bool:
    uses = final_uses(load.result, used_by)
    if not uses or any(user.kind in LOOPS or user.kind.has(Trait.TERMINATOR) for user, _ in uses):
        return False
    if any(user.kind in tw.TENSOR_PRODUCTS and user["acc"] is not tile for user, tile in uses):
        return True
    # Integers most often say where to load something else, which must be known trips ahead.
    return in_loop and (load.result.tile.dtype.is_float or load.result.tile.dtype.bits < 32)


def _as_needed(op: Op, tile: TileType, used_by: dict[Value, list[Op]]) -> TileType:
    uses = final_uses(op.result, used_by) if op.kind in LOADS else []
    rounded = uses and all(is_tf32_operand(user, "nearest_even", used_by) for user, _ in uses)
    return tile.with_dtype(TF32) if rounded else tile


def is_tf32_operand(op: Op, rounding: str, used_by: dict[Value, list[Op]]) -> bool:
    """Whether the op narrows a float32 in that way, for tensor cores alone."""
    if op.kind is not ops.FTOF or op["rounding"] != rounding:
        return False
    narrows = op["source"].tile.dtype is F32 and op.result.tile.dtype is TF32
    return narrows and all(
        user.kind in tw.TENSOR_PRODUCTS for user, _ in final_uses(op.result, used_by)
    )


def _ring_refusal(op: Op, access: Access) -> str | None:
    if not access.asynchronous:
        return "it must stay in order with other accesses to memory that is written"
    if op.kind is ops.LOAD_VIEW and op["view"].type.padding not in (None, "zero"):
        return "it pads only with zeros"
    if op.kind is ops.LOAD_PTR and op["padding"] and not is_all_zero_bits(op["padding"]):
        return "it pads only with zeros"
    panels = Panels(access.tile, access.axis)
    if not (panels.usable or (panels.is_row and panels.width >= VECTOR)):
        return "the tile is neither one row of 16 bytes or more, nor 8 rows of 32"
    return None


def is_all_zero_bits(value: Value) -> bool:
    op = value.producer
    return op is not None and op.kind is ops.CONSTANT and op["bits"] == 0


def _copy_refusal(op: Op, access: Access, loop: Op, plan: Accesses) -> str | None:
    if access.width * access.tile.dtype.nbytes < LEAST_COPY_BYTES:
        return f"the rows are not known to be contiguous and aligned to {LEAST_COPY_BYTES} bytes"
    if len(loop.regions[0].ops) > LONGEST_BODY:
        return f"the loop has more than {LONGEST_BODY} ops"
    if address_code(loop, op, plan) is None:
        return "the next trip's address is not known until this one has run"
    return _ring_refusal(op, access)


def _through_view(op: Op, facts: Facts) -> Access:
    view, tensor = op["view"].type, tensor_of(op["view"])
    tile = view.tile
    guarded = tuple(
        axis
        for axis, index in enumerate(op["index"])
        if facts[index].low < 0
        or facts[index].high * view.steps[axis] + tile.shape[axis]
        > facts.of(tensor.shape[axis]).low
    )
    leading = tuple(
        axis
        for axis in guarded
        if facts[op["index"][axis]].low < 0 and view.steps[axis] < tile.shape[axis]
    )
    unit = [facts.of(stride).number == 1 for stride in tensor.strides]
    axis = max(
        range(tile.rank),
        key=lambda axis: (tile.shape[axis] > 1, unit[axis], view.dim_map[axis]),
        default=0,
    )
    if not tile.rank or not unit[axis] or op["ordering"] != "weak":
        return Access(tile, axis, guarded=guarded, leading=leading)
    starts = [facts.of(stride).divisor for stride in tensor.strides]
    starts[axis] = _start_divisor(op, axis, facts)
    aligned = min(VECTOR, facts[tensor.base].divisor) // tile.dtype.nbytes
    width = max(1, min(aligned, tile.shape[axis], *starts))
    ragged = axis in guarded and facts.of(tensor.shape[axis]).divisor < width
    return Access(tile, axis, width, ragged, guarded, leading)


def _start_divisor(op: Op, axis: int, facts: Facts) -> int:
    """A power of two that divides the position of the tile along an axis of its view."""
    step: int = op["view"].type.steps[axis]
    return (step & -step) * facts[op["index"][axis]].divisor


def _through_pointers(op: Op, facts: Facts, target: Target) -> Access:
    tile = (op["tile"] if op.kind in (ops.STORE_PTR, ops.MULTICAST) else op.result).tile
    pointers = facts[op["pointers"]]
    axis = max(
        range(tile.rank),
        key=lambda axis: (pointers.contiguity[axis], tile.shape[axis] > 1, axis),
        default=0,
    )
    if not tile.rank:
        return Access(tile, axis)
    masked_alike = facts[op["mask"]].constancy[axis] if op["mask"] else VECTOR
    widest = VECTOR // tile.dtype.nbytes if op["ordering"] == "weak" else _ordered_width(op, target)
    return Access(tile, axis, min(widest, pointers.vector_length(axis), masked_alike))


def _ordered_width(op: Op, target: Target) -> int:
    """Atomics add 16-bit floats in pairs. Wider vectors would need a driver newer than 12.0."""
    halves = (F16, BF16) if target.bf16_atomics else (F16,)
    return 2 if op.kind is ops.ATOMIC_RMW and op.result.tile.dtype in halves else 1


def _tma_refusal(op: Op, access: Access, facts: Facts, params: list[Value]) -> str | None:
    if op.kind not in _VIEW_ACCESSES:
        return "the elements are gathered"
    tensor, tile = tensor_of(op["view"]), access.tile
    panels = Panels(tile, access.axis)
    if op["allow_tma"] is False:
        return "allow_tma is off"
    if refusal := _ring_refusal(op, access):
        return refusal
    if panels.rows * tile.shape[panels.axis] < tile.size:
        return "the tile is not one matrix"
    if tile.rank > tensor_maps.MAX_RANK and not access.roams:
        return f"the array has more than {tensor_maps.MAX_RANK} axes"
    pitches = [facts.of(stride) for stride in tensor.strides]
    if pitches.pop(panels.axis).number != 1:
        return "the tile's rows are not contiguous"
    aligned = tensor_maps.ALIGNMENT // tile.dtype.nbytes
    start = _start_divisor(op, panels.axis, facts)
    if facts[tensor.base].divisor < tensor_maps.ALIGNMENT or start < aligned:
        return "the tile's address is not known to be a multiple of 16 bytes"
    if any(pitch.divisor < aligned for pitch in pitches):
        return "the row pitch is not a multiple of 16 bytes"
    sizes = pitches + [facts.of(extent) for extent in tensor.shape]
    if access.roams:  # its map has only the pitch of the rows
        sizes = [] if panels.is_row else [facts.of(tensor.strides[panels.axes[1]])]
    if any(size.low < 1 or size.high >= 1 << 31 for size in sizes):
        return "an extent or a stride is not known to be positive and to fit 32 bits"
    if op.kind is ops.STORE_VIEW and facts.of(tensor.shape[panels.axis]).divisor < aligned:
        return "it would write past a row whose length is not a multiple of 16 bytes"
    if op.kind is ops.STORE_VIEW and access.leading:
        return "the tile may start before the array"  # which the hardware allows only of a load
    if _recipe(op, access, params) is None:
        unknown = "row pitch" if access.roams else "address"
        return f"the array's {unknown} does not come from the kernel's arguments"
    if access.roams and access.leading:
        return "the array is not a whole argument, and the tile may straddle its start"
    if access.roams and access.ragged:
        return "the array is not a whole argument, and its rows may not be multiples of 16 bytes"
    return None


def _recipe(op: Op, access: Access, params: list[Value]) -> tensor_maps.MapRecipe | None:
    panels = Panels(access.tile, access.axis)
    return tensor_maps.MapRecipe.of(op["view"], panels, params, 1, access.anchor)
