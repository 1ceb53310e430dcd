"""Tensor copies: the boxes that a tile is cut into, and stores through shared memory."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from tilewright.backends.cuda.emit.addressing import ViewTile
from tilewright.backends.cuda.emit.emitter import Emitter
from tilewright.backends.cuda.emit.exchange import InShared
from tilewright.backends.cuda.emit.ptx import Ptx, Reg, address, vector
from tilewright.backends.cuda.emit.shared import Buffer
from tilewright.backends.cuda.layout import (
    Linear,
    axis_bits,
    combinations,
    coordinate,
    log2,
    union,
)
from tilewright.backends.cuda.plan.schedule import OUTBOX_BYTES
from tilewright.backends.cuda.swizzle import PANEL_ALIGNMENT, Panels
from tilewright.backends.cuda.targets import WARP
from tilewright.backends.cuda.tensor_maps import (
    ALIGNMENT,
    FIXED,
    ROAMING_AXES,
    ROAMING_EXTENT,
    MapRecipe,
    anchor_and_spares,
)
from tilewright.ir import Op, Value
from tilewright.ir.structure import LOOPS
from tilewright.ir.types import TileType, TileViewType

PROXY_FENCE = "fence.proxy.async.shared::cta"
GLOBAL_PROXY_FENCE = "fence.proxy.async.global"


@dataclass(frozen=True)
class Boxes:
    """A view's tile, to be copied in boxes of one panel's width."""

    ptx: Ptx
    tensor_map: Reg
    corner: list[Reg]  # in the map's order of axes

    @classmethod
    def of(
        cls,
        em: Emitter,
        view: Value,
        index: Sequence[Value],
        panels: Panels,
        rows: int,
        anchor: int,
    ) -> Boxes:
        recipe = MapRecipe.of(view, panels, em.entry.params, rows, anchor)
        assert recipe and isinstance(view.type, TileViewType), "the access plan has checked"
        if recipe not in em.maps:
            em.maps.append(recipe)
        if anchor != FIXED:
            corner = _roaming_corner(em, ViewTile(em, view, index), panels, anchor)
        else:
            steps, shape = view.type.steps, panels.tile.shape
            corner = [
                _coordinate(em, index[axis], steps[axis], shape[axis]) for axis in panels.axes
            ]
        return cls(em.ptx, map_address(em.ptx, em.maps.index(recipe)), corner)

    def moved(self, across: Reg | int, down: Reg | int) -> Boxes:
        corner = [*map(self.ptx.add, self.corner, (across, down)), *self.corner[2:]]
        return Boxes(self.ptx, self.tensor_map, corner)

    @property
    def operand(self) -> str:
        """Names the box at the corner."""
        return f"[{self.tensor_map}, {vector(self.corner)}]"

    @property
    def opcode(self) -> str:
        return f"cp.async.bulk.tensor.{len(self.corner)}d"


def try_store(em: Emitter, op: Op) -> bool:
    """Store a tile by TMA, if that is the plan, its layout suits and shared memory has room.

    Each warp passes its own rows, a box at a time, through a few *outboxes* of its own.
    """
    ptx, panels, layout = em.ptx, em.plan.accesses[op].panels, em.plan.layouts[op["tile"]]
    if not (panels and panels.usable):
        return False
    shape, dtype = panels.tile.shape, panels.tile.dtype
    columns = axis_bits(shape, panels.axis)[: log2(panels.columns)]
    rows = axis_bits(shape, panels.axes[1])[: log2(OUTBOX_BYTES // panels.width)]
    rows = rows[: min((rows.index(bit) for bit in layout.warps if bit in rows), default=len(rows))]
    inside = union(columns + rows)
    if (
        layout.copies
        or len(rows) < 3
        or union(layout.lanes) & ~inside
        or union(layout.warps) & inside
    ):
        return False
    box = Panels(TileType((1 << len(rows), panels.columns), dtype), 1)
    pieces, lasting = (
        combinations(layout.registers & ~inside),
        any(o.kind in LOOPS for o in em.enclosing),
    )
    tile = em.fetch(op["tile"], layout)
    buffer = _outboxes(em, box.nbytes, len(pieces), lasting=lasting)
    if not buffer:
        return False

    if not em.plan.accesses[op].free:  # an earlier trip's store, by any warp, may be to this place
        ptx.emit("cp.async.bulk.wait_group", 0)
        ptx.emit(GLOBAL_PROXY_FENCE)
        em.shared.barrier()
    each = (buffer.end - buffer.start) * WARP // em.threads.count
    own = ptx.pure(32, "mad.lo.s32", em.threads.warp, each, em.shared.address(buffer))
    offsets, count = (
        Linear.gathering(columns + rows, layout.size).then(box.offsets),
        each // box.nbytes,
    )
    axes = [coordinate(shape, axis) for axis in (panels.axis, panels.axes[1])]
    of_warp = [
        em.threads.evaluate(Linear(layout.warps).then(axis), em.threads.warp) for axis in axes
    ]
    anchor = em.plan.accesses[op].anchor
    boxes = Boxes.of(em, op["view"], op["index"], panels, box.rows, anchor).moved(*of_warp)
    for number, piece in enumerate(pieces):
        if lasting or number >= count:
            ptx.emit("cp.async.bulk.wait_group.read", count - 1)
            ptx.emit("bar.warp.sync", -1)
        place = InShared(ptx.add(own, number % count * box.nbytes), offsets, dtype)
        em.exchange.write(tile, layout, place, layout.registers & ~inside, piece)
        ptx.emit(PROXY_FENCE)
        ptx.emit("bar.warp.sync", -1)
        target = boxes.moved(*(axis(piece) for axis in axes))
        with em.threads.one_lane():
            opcode = f"{target.opcode}.global.shared::cta.bulk_group"
            ptx.emit(opcode, target.operand, address(place.base))
            ptx.emit("cp.async.bulk.commit_group")
    if not lasting:
        ptx.emit("cp.async.bulk.wait_group.read", 0)
        em.shared.free(buffer)
    return True


def _outboxes(em: Emitter, size: int, wanted: int, *, lasting: bool) -> Buffer | None:
    """Room for as many as can be had. In a loop they last, so that no trip waits for its stores."""
    total = size * wanted * em.threads.count // WARP
    for nbytes in (total >> halvings for halvings in range(log2(wanted) + 1)):
        if lasting and (buffer := em.shared.reserve(nbytes, PANEL_ALIGNMENT)):
            return buffer
        if not lasting and em.shared.affordable(nbytes, PANEL_ALIGNMENT):
            return em.shared.allocate(nbytes, PANEL_ALIGNMENT)
    return None


def _coordinate(em: Emitter, index: Value, step: int, extent: int) -> Reg:
    """An index so far outside that it would wrap lands beyond the tensor."""
    ptx, bits = em.ptx, index.tile.dtype.bits
    width = max(32, bits)
    number = ptx.resize(em.scalar(index), bits, width, signed=True)
    furthest = ((1 << 31) - extent) // step
    if step < extent:  # a tile with a negative index may reach into the tensor
        number = ptx.pure(width, f"max.s{width}", number, -extent)
    bounded = ptx.pure(width, f"min.{'s' if step < extent else 'u'}{width}", number, furthest)
    return ptx.pure(32, "mul.lo.s32", ptx.resize(bounded, width, 32), step)


def _roaming_corner(em: Emitter, tile: ViewTile, panels: Panels, anchor: int) -> list[Reg]:
    """The columns and rows that lie outside the tensor, then the parts of an address."""
    ptx, shape = em.ptx, panels.tile.shape
    matrix = panels.axes[: 1 if panels.is_row else 2]
    outside = {axis: ptx.pure(32, "sub.s32", shape[axis], tile.overlap(axis)) for axis in matrix}
    across, down = (*outside.values(), ptx.constant(32, 0))[:2]
    for axis in panels.axes[len(matrix) :]:
        is_absent = ptx.pure(1, "setp.eq.u32", tile.overlap(axis), 0)
        down = ptx.select(is_absent, ptx.constant(32, panels.rows), down)
    offset = ptx.pure(64, "sub.s64", tile.corner(back=outside), _roaming_address(em, anchor))
    parts = (ptx.resize(ptx.pure(64, "shr.u64", offset, first), 64, 32) for first in ROAMING_AXES)
    return [across, down, *(ptx.pure(32, "and.b32", part, ROAMING_EXTENT - 1) for part in parts)]


def _roaming_address(em: Emitter, anchor: int) -> Reg:
    """As the map's recipe has it."""
    ptx, params, chosen = em.ptx, em.entry.params, em.ptx.constant(64, 0)
    for place in reversed(anchor_and_spares(anchor, params)):
        pointer = em.scalar(params[place])
        chosen = ptx.select(ptx.pure(1, "setp.ne.u64", pointer, 0), pointer, chosen)
    return ptx.pure(64, "and.b64", chosen, -ALIGNMENT)


def map_parameter(place: int) -> str:
    return f"$map{place}"


def map_address(ptx: Ptx, place: int) -> Reg:
    return ptx.pure(64, "cvta.param.u64", ptx.pure(64, "mov.u64", map_parameter(place)))
