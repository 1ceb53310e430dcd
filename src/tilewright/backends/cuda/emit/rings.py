"""Rings of stages, which TMA or `cp.async` fills, and the loader that may do the filling.

Each stage has two mbarriers. `full` completes when a fill's bytes have landed, and `empty` when
every warp has released the stage; in a cluster, every warp of both blocks. A waiter names the
parity of the lap that it is on. The filler starts on lap -1, which a fresh mbarrier takes to be
complete.
"""

from __future__ import annotations

from contextlib import nullcontext
from dataclasses import dataclass

from tilewright.backends.cuda import ops as tw
from tilewright.backends.cuda.emit.addressing import ViewWindow, pointer_spots
from tilewright.backends.cuda.emit.emitter import Emitter, lowers
from tilewright.backends.cuda.emit.exchange import InShared
from tilewright.backends.cuda.emit.ptx import Operand, Ptx, Reg, address, width_of
from tilewright.backends.cuda.emit.shared import MBARRIER_BYTES
from tilewright.backends.cuda.emit.tma import GLOBAL_PROXY_FENCE, PROXY_FENCE, Boxes, map_address
from tilewright.backends.cuda.plan.reindexing import final_uses
from tilewright.backends.cuda.swizzle import MAX_BOX, PANEL_ALIGNMENT, VECTOR, Panels
from tilewright.backends.cuda.targets import WARP
from tilewright.ir import Op, Value

_LOAD = "shared::cluster.global.mbarrier::complete_tx::bytes"


@dataclass(frozen=True)
class _Cursor:
    """A place in a ring. It keeps going when an outer loop brings the ring back."""

    stage: Reg
    parity: Reg

    @classmethod
    def declare(cls, ptx: Ptx, parity: int) -> _Cursor:
        with ptx.preamble():
            return cls(ptx.variable(ptx.constant(32, 0)), ptx.variable(ptx.constant(32, parity)))

    def step(self, ptx: Ptx, stages: int) -> tuple[Reg, Reg]:
        """Move on, and return the stage and parity that it stood at."""
        stage, parity = ptx.snapshot(self.stage), ptx.snapshot(self.parity)
        if stages == 1:
            ptx.emit("xor.b32", self.parity, parity, 1)
            return ptx.constant(32, 0), parity
        wraps = ptx.pure(1, "setp.eq.u32", stage, stages - 1)
        ptx.move(self.stage, ptx.select(wraps, ptx.constant(32, 0), ptx.add(stage, 1)))
        ptx.move(self.parity, ptx.select(wraps, ptx.pure(32, "xor.b32", parity, 1), parity))
        return stage, parity


@dataclass
class _Ring:
    slots: list[Panels]
    anchors: tuple[int, ...]
    stages: int
    filler: tw.Filler
    blocks: int  # that release each stage
    start: int  # in shared memory
    full: int  # offsets from the first mbarrier
    empty: int
    filling: _Cursor
    acquiring: _Cursor
    releasing: _Cursor
    claimed: Reg = ""  # the stage that is being filled
    read_by_threads: bool = False  # and not by `wgmma` alone

    def place(self, em: Emitter, stage: Reg, slot: int) -> InShared:
        stage_bytes, panels = sum(each.nbytes for each in self.slots), self.slots[slot]
        first = em.ptx.pure(32, "mad.lo.s32", stage, stage_bytes, em.shared.base)
        offset = self.start + sum(each.nbytes for each in self.slots[:slot])
        return InShared(em.ptx.add(first, offset), panels.offsets, panels.tile.dtype)


def _ring_of(em: Emitter, op: Op) -> _Ring:
    ring = em.notes[op["ring"]]
    assert isinstance(ring, _Ring)
    return ring


def _mbarrier(em: Emitter, first: int, stage: Reg, base: Reg | None = None) -> str:
    base = base or em.shared.mbarriers
    return address(em.ptx.pure(32, "mad.lo.s32", stage, MBARRIER_BYTES, base), first)


def _wait(em: Emitter, mbarrier: str, parity: Reg) -> None:
    ptx, test = em.ptx, "try_wait" if em.plan.target.try_wait else "test_wait"
    again, done = ptx.label("wait"), ptx.register(1)
    ptx.place(again)
    ptx.emit(f"mbarrier.{test}.parity.shared.b64", done, mbarrier, parity)
    ptx.emit("bra", again, guard=f"!{done}")


def initialise_mbarriers(em: Emitter) -> None:
    """Call last, when it is known how many there are and where shared memory ends."""
    ptx, shared, clustered = em.ptx, em.shared, em.plan.schedule.order.cluster > 1
    if not shared.arrivals:
        return
    with ptx.preamble():
        ptx.emit("add.s32", shared.mbarriers, shared.base, shared.mbarrier_offset)
        with ptx.when(ptx.pure(1, "setp.eq.u32", em.threads.id, 0), uniform=False):
            for place in range(len(em.maps)):
                ptx.emit("prefetch.tensormap", address(map_address(ptx, place)))
            for place, count in enumerate(shared.arrivals):
                at = address(shared.mbarriers, MBARRIER_BYTES * place)
                ptx.emit("mbarrier.init.shared.b64", at, count)
            if em.plan.target.tma:
                ptx.emit("fence.mbarrier_init.release.cluster" if clustered else PROXY_FENCE)
        if clustered:
            ptx.emit("barrier.cluster.arrive.aligned")
            ptx.emit("barrier.cluster.wait.aligned")
        else:
            ptx.emit("bar.sync", 0)


@lowers(tw.IS_LOADER)
def is_loader(em: Emitter, op: Op) -> None:
    first = em.threads.count // WARP
    em.define_scalar(op.result, em.ptx.pure(1, "setp.ge.u32", em.threads.warp, first))


@lowers(tw.TAKE_ROLE)
def take_role(em: Emitter, op: Op) -> None:
    ptx, schedule = em.ptx, em.plan.schedule
    if schedule.registers > schedule.team.first_registers:
        change = ("dec", schedule.loader_registers) if op["loader"] else ("inc", schedule.registers)
        ptx.emit(f"setmaxnreg.{change[0]}.sync.aligned.u32", change[1])
    if op["loader"]:
        ptx.emit("ret", guard=ptx.pure(1, "setp.ne.u32", em.threads.warp, em.threads.count // WARP))


@lowers(tw.RING)
def open_ring(em: Emitter, op: Op) -> None:
    ptx, shared, stages, filler = em.ptx, em.shared, op["stages"], op["filler"]
    slots = [Panels(tile, axis) for tile, axis in zip(op["slots"], op["axes"], strict=True)]
    if shared.reused and filler != "threads":  # ordinary accesses must not land after a fill
        ptx.emit(PROXY_FENCE)
        shared.barrier()
    buffer = shared.allocate(stages * sum(slot.nbytes for slot in slots), PANEL_ALIGNMENT)
    em.hold(op.result, buffer)
    blocks = em.plan.schedule.order.cluster if filler == "loader" else 1
    full = shared.add_mbarriers(stages, arrivals=em.threads.count if filler == "threads" else 1)
    empty = shared.add_mbarriers(stages, arrivals=blocks * em.threads.count // WARP)
    cursors = _Cursor.declare(ptx, 1), _Cursor.declare(ptx, 0), _Cursor.declare(ptx, 0)
    em.notes[op.result] = _Ring(
        slots, op["anchors"], stages, filler, blocks, buffer.start, full, empty, *cursors
    )


@lowers(tw.CLAIM)
def claim(em: Emitter, op: Op) -> None:
    ring = _ring_of(em, op)
    ring.claimed, parity = ring.filling.step(em.ptx, ring.stages)
    _wait(em, _mbarrier(em, ring.empty, ring.claimed), parity)


@lowers(tw.FILL)
def fill(em: Emitter, op: Op) -> None:
    """In a cluster, if the other block wants the same tile, each loads half of it for both."""
    ptx, ring, start, loads = em.ptx, _ring_of(em, op), 0, []
    with nullcontext() if ring.filler == "loader" else em.threads.first_warp():
        claim(em, op)
        full = _mbarrier(em, ring.full, ring.claimed)
        with ptx.hoisting():
            for slot, view in enumerate(op["views"]):
                own = slice(start, start := start + ring.slots[slot].tile.rank)
                loads.append(_TileLoad(em, ring, slot, view, op["indices"][own], op["peers"][own]))
        with em.threads.one_lane():
            expected = sum(slot.tile.nbytes for slot in ring.slots)  # padding counts too
            ptx.emit("mbarrier.arrive.expect_tx.shared.b64", "_", full, expected)
            for load in loads:
                load.issue(full)


class _TileLoad:
    def __init__(
        self,
        em: Emitter,
        ring: _Ring,
        slot: int,
        view: Value,
        index: list[Value],
        peers: list[Value],
    ) -> None:
        ptx, panels = em.ptx, ring.slots[slot]
        place, rows = ring.place(em, ring.claimed, slot).base, min(panels.rows, MAX_BOX)
        acrosses = range(0, panels.tile.shape[panels.axis], panels.columns)
        if peers and len(acrosses) == 1 and rows == panels.rows >= 16:
            rows //= 2
        corners = [(across, down) for across in acrosses for down in range(0, panels.rows, rows)]
        whole, size = (
            Boxes.of(em, view, index, panels, rows, ring.anchors[slot]),
            rows * panels.width,
        )

        def copies(place: Reg, boxes: Boxes, count: int) -> list[tuple[str, str]]:
            return [
                (address(place, number * size), boxes.moved(*corner).operand)
                for number, corner in enumerate(corners[:count])
            ]

        self._ptx, self._opcode = ptx, f"{whole.opcode}.{_LOAD}"
        self._alone, self._same = copies(place, whole, len(corners)), None
        if peers and (half := len(corners) // 2):
            rank = ptx.pure(32, "mov.u32", "%cluster_ctarank")
            skip, *shift = (
                ptx.pure(32, "mul.lo.s32", rank, n) for n in (half * size, *corners[half])
            )
            self._shared = copies(ptx.add(place, skip), whole.moved(*shift), half)
            self._same = _are_equal(em, index, peers)

    def issue(self, mbarrier: str) -> None:
        ptx = self._ptx
        with ptx.when(ptx.negate(self._same)) if self._same else nullcontext():
            for operands in self._alone:
                ptx.emit(self._opcode, *operands, mbarrier)
        if self._same:
            with ptx.when(self._same):
                for operands in self._shared:
                    both = ptx.constant(16, 0b11)
                    ptx.emit(f"{self._opcode}.multicast::cluster", *operands, mbarrier, both)


def _are_equal(em: Emitter, index: list[Value], peers: list[Value]) -> Reg:
    ptx, tests = em.ptx, []
    for pair in zip(index, peers, strict=True):
        bits = pair[0].tile.dtype.bits
        own, other = (ptx.resize(em.scalar(value), bits, max(32, bits)) for value in pair)
        tests.append(ptx.pure(1, f"setp.eq.u{width_of(own)}", own, other))
    return ptx.both(*tests) or ptx.constant(1, 1)


@lowers(*tw.COPIES)
def copy(em: Emitter, op: Op) -> None:
    """What lies outside the tensor, or is masked off, is filled with zeros."""
    ptx, ring, layout = em.ptx, _ring_of(em, op), em.plan.layouts.working[op]
    place = ring.place(em, ring.claimed, op["slot"])
    size = place.dtype.nbytes << len(em.plan.accesses[op].vector_bits(layout))
    with ptx.hoisting():
        if op.kind is tw.COPY_VIEW:
            spots = list(ViewWindow(em, op, layout).copies())
        else:
            spots = [(spot, size) for spot in pointer_spots(em, op, layout)]
        places = [em.exchange.address(place, layout.threads, spot.elements[0]) for spot, _ in spots]
    opcode = f"cp.async.{'cg' if size == VECTOR else 'ca'}.shared.global"
    for at, (spot, inside) in zip(places, spots, strict=True):
        sizes: list[Operand] = [size]
        if spot.guard:
            sizes.append(ptx.pure(32, "selp.b32", inside, 0, spot.guard))
        ptx.emit(opcode, at, spot.address, *sizes, guard=em.threads.owning(layout))


@lowers(tw.PUBLISH)
def publish(em: Emitter, op: Op) -> None:
    ring = _ring_of(em, op)
    em.ptx.emit("cp.async.mbarrier.arrive.noinc.shared.b64", _mbarrier(em, ring.full, ring.claimed))


@lowers(tw.ACQUIRE)
def acquire(em: Emitter, op: Op) -> None:
    ring = _ring_of(em, op)
    stage, parity = ring.acquiring.step(em.ptx, ring.stages)
    _wait(em, _mbarrier(em, ring.full, stage), parity)
    uses = [use for tile in op.results for use in final_uses(tile, em.users)]
    readers = {user.kind for user, _ in uses}
    added_to = any(user.kind is tw.WGMMA and user["acc"] is tile for user, tile in uses)
    ring.read_by_threads = added_to or not readers <= {tw.WGMMA, tw.WAIT}
    if ring.filler == "threads" and tw.WGMMA in readers:
        em.ptx.emit(PROXY_FENCE)
    for slot, result in enumerate(op.results):
        em.resident[result] = ring.place(em, stage, slot)


@lowers(tw.SETTLE)
def settle(em: Emitter, op: Op) -> None:
    if op["for_tma"]:
        em.ptx.emit(GLOBAL_PROXY_FENCE)
    em.shared.barrier()


@lowers(tw.RELEASE)
def release(em: Emitter, op: Op) -> None:
    """One lane speaks for its warp. In a cluster, lane 1 tells the second block."""
    ptx, ring = em.ptx, _ring_of(em, op)
    stage, _ = ring.releasing.step(ptx, ring.stages)
    if ring.read_by_threads:
        if ring.filler != "threads":  # an arrival alone lets TMA overtake loads still on their way
            ptx.emit(PROXY_FENCE)
        ptx.emit("bar.warp.sync", -1)
    speaks = em.threads.matching(WARP - ring.blocks, 0)
    if ring.blocks == 1:
        ptx.emit("mbarrier.arrive.shared.b64", "_", _mbarrier(em, ring.empty, stage), guard=speaks)
        return
    rank = ptx.pure(32, "and.b32", em.threads.id, 1)
    remote = _mbarrier(
        em, ring.empty, stage, ptx.pure(32, "mapa.shared::cluster.u32", em.shared.mbarriers, rank)
    )
    ptx.emit("mbarrier.arrive.shared::cluster.b64", "_", remote, guard=speaks)
