"""The schedule: who computes and who loads, how deep the rings are, and in what order blocks run.

A loop of nothing but products keeps one trip's products in flight while it issues the next. A loop
with other work in it must find something else for the tensor cores to do meanwhile: other
warpgroups' products, or, if it is *rotated*, the last product of its own previous trip.
"""

from __future__ import annotations

import collections
import itertools
from dataclasses import dataclass, field

from tilewright.backends import Remark
from tilewright.backends.cuda import ops as tw
from tilewright.backends.cuda import wgmma
from tilewright.backends.cuda.plan.access import LOADS, Accesses, address_code, loops_with_products
from tilewright.backends.cuda.plan.choices import Choices
from tilewright.backends.cuda.plan.order import BlockOrder, is_mergeable, plan_order
from tilewright.backends.cuda.plan.residence import Residence, find_residence, is_tile, peak_words
from tilewright.backends.cuda.plan.rings import (
    Ring,
    accumulations,
    find_rings,
    invariant_left_operands,
    late_product,
)
from tilewright.backends.cuda.plan.teams import LOADER_REGISTERS, Team
from tilewright.backends.cuda.targets import MAX_THREADS, WARP, WARPGROUP, Target
from tilewright.ir import Entry, Location, Op, Value, constant_of, ops, users
from tilewright.ir.structure import LOOPS
from tilewright.passes.foreign import sees_the_block

OUTBOX_BYTES = 2048  # what a warp hands to one TMA store
_ELEMENTS_PER_THREAD = (4, 32)  # the least worth a thread, and the most before more are added
_MOST_WORDS = 232  # that a thread with no products should hold at once
_ACCUMULATORS_PER_THREAD = 128
_LARGEST_FOR_ONE_WARP = 512  # elements of a tile; more warps would repeat each other's products
_MOST_PRODUCT_THREADS = 512  # on a multiprocessor; more would have under 128 registers each
_STAGES = {True: (3, 6), False: (2, 4)}  # fewest and most, by whether products stay in flight
_SHARED_SLACK = 1024  # for mbarriers and small scratch
# For a thread, by whether the kernel has products. Without them, more blocks hide latency better.
_MOST_PREFETCHED_WORDS = {True: 48, False: 8}


@dataclass
class Schedule:
    team: Team
    capped: bool  # whether the assembler must fit the team's blocks
    loader_registers: int
    rings: list[Ring]
    order: BlockOrder
    accumulating: dict[Op, list[Op]] = field(default_factory=dict)  # loops, and their products
    rotated: dict[Op, Op] = field(default_factory=dict)  # loops, and their late products
    held: dict[Op, Op] = field(default_factory=dict)  # products, and the loops around them
    prefetched: dict[Op, list[Op]] = field(default_factory=dict)  # loops, and their loads

    @property
    def threads(self) -> int:
        return self.team.threads

    @property
    def registers(self) -> int:
        return self.team.registers(self.loader_registers)

    @property
    def next_caution(self) -> int:
        """The least `Choices.caution` that would free some registers, or 0 if none would."""
        crowded = self.capped and self.team.blocks > 1
        bold = crowded, self.held or self.prefetched, self.team.loader or self.rotated
        return next((level for level, taken in enumerate(bold, 1) if taken), 0)

    def remarks(self, kernel: Location | None) -> list[Remark]:
        team, loader = self.team, " and a loader" * self.team.loader
        fit = f", {team.blocks} on a multiprocessor" * self.capped
        found = [Remark(kernel, f"blocks of {team.threads} threads{loader}{fit}")]
        found += [Remark(kernel, text) for text in self.order.describe()]
        found += [Remark(ring.loads[0].location, str(ring)) for ring in self.rings]
        for op in itertools.chain(*self.accumulating.values()):
            found.append(Remark(op.location, "the product stays in flight into the next trip"))
        for op in self.rotated.values():
            found.append(Remark(op.location, "the loop is rotated: this product runs a trip late"))
        for op in self.held:
            found.append(Remark(op.location, "the left operand stays in registers for the loop"))
        for op in itertools.chain(*self.prefetched.values()):
            found.append(Remark(op.location, "loaded into registers a trip early"))
        return found

    def __str__(self) -> str:
        return "\n".join(map(str, self.remarks(None)))


def plan_schedule(
    entry: Entry, target: Target, accesses: Accesses, choices: Choices, remarks: list[Remark]
) -> Schedule:
    if choices.caution:
        text = "a bolder plan made the assembler spill registers or serialise products"
        remarks.append(Remark(entry.location, text))
    return _Scheduler(entry, target, accesses, choices, remarks).decide()


class _Scheduler:
    def __init__(
        self,
        entry: Entry,
        target: Target,
        accesses: Accesses,
        choices: Choices,
        remarks: list[Remark],
    ) -> None:
        self.entry, self.target, self.accesses = entry, target, accesses
        self.choices, self.remarks = choices, remarks
        self.rings, used_by = find_rings(entry, accesses), users(entry.body)
        self.rings_of: dict[Op | None, list[Ring]] = collections.defaultdict(list)  # each loop
        for ring in self.rings:
            self.rings_of[ring.loop].append(ring)
        self.products = [op for op in entry.body.walk() if op.kind in tw.TENSOR_PRODUCTS]
        loops = loops_with_products(entry) if choices.overlap else []
        self.summed = {op: ps for op in loops if (ps := accumulations(op, accesses, used_by))}
        late = {
            op: late_product(op, self.rings_of[op], used_by)
            for op in loops
            if op not in self.summed
        }
        self.late = {loop: product for loop, product in late.items() if product}
        copied = {load.result for ring in self.rings for load in ring.loads}
        self.residence = find_residence(entry, copied)
        self.words = max(peak_words(entry.body, self.residence).values())
        self.outermost = set(entry.body.ops)
        outer = {ring.loop for ring in self.rings if ring.loop}
        self.innermost = {op for op in outer if op and outer.isdisjoint(op.regions[0].walk())}

    def decide(self) -> Schedule:
        team, capped = self._choose_team()
        generous, least = LOADER_REGISTERS
        spare = generous if self._need(team) <= team.registers(generous) else least
        order = plan_order(self.entry, self.accesses, team, self.choices, self.remarks)
        self._size_rings(team)
        schedule = Schedule(team, capped, spare, self.rings, order)
        for loop, products in self.summed.items():
            # A product in flight holds a stage, which a short ring needs more for its loads.
            if all(ring.stages >= _STAGES[True][0] for ring in self.rings_of[loop]):
                schedule.accumulating[loop] = products
        for loop, product in self.late.items() if team.rotated else ():
            # With one stage, a loader could wait for the late product, and that for the loader.
            if all(ring.stages > 1 for ring in self.rings_of[loop]):
                schedule.rotated[loop] = product
                room = (schedule.registers - self._need(team)) * team.threads
                for op in invariant_left_operands(loop) if self.choices.hold else ():
                    if (room := room - op["lhs"].tile.nbytes // 4) >= 0:
                        schedule.held[op] = loop
        if self.choices.prefetch:
            multiplies = any(op.kind in tw.PRODUCTS for op in self.entry.body.walk())
            need = self._need(team) + wgmma.SPARE_REGISTERS * (not self.products)
            room = min(_MOST_PREFETCHED_WORDS[multiplies], schedule.registers - need)
            schedule.prefetched = self._choose_prefetches(room * team.threads)
        return schedule

    def _choose_team(self) -> tuple[Team, bool]:
        """And whether its number of blocks is a demand on the assembler."""
        threads = self._hinted_threads() or self._count_threads()
        wanted = self.choices.blocks or self.entry.hints.get("occupancy")
        if wanted:
            if teams := self._fitting(threads, [wanted]):
                return teams[0], True
            reason = self._misfit(Team(self.target, threads, wanted))
            self.remarks.append(
                Remark(self.entry.location, f"occupancy={wanted} is dropped: {reason}")
            )
        most = max(1, _MOST_PRODUCT_THREADS // threads) if self.products else 1
        return self._fitting(threads, list(range(1, most + 1)))[0], bool(self.products)

    def _fitting(self, threads: int, counts: list[int]) -> list[Team]:
        """The best first."""
        detachable = any(ring.detachable and ring.loop for ring in self.rings)
        loads = detachable and threads % WARPGROUP == 0 and bool(self.products)
        watched = any(map(sees_the_block, self.entry.body.walk()))  # a loader would miss barriers
        loaders = [False, True] if loads and not watched else [False]
        options = itertools.product(counts, loaders, [False, True] if self.late else [False])
        teams = [Team(self.target, threads, *option) for option in options]
        inner = [ring for ring in self.rings if ring.loop in self.innermost]
        accumulating = bool(self.summed) and not self.late
        copying = not all(ring.tma for ring in inner)

        def rank(team: Team) -> tuple[object, ...]:
            wishes = (self.choices.loader, team.loader), (self.choices.rotate, team.rotated)
            granted = sum(wish == actual for wish, actual in wishes)
            starved = sum(ring.detachable and not (ring.ahead or team.loader) for ring in inner)
            return granted, -starved, team.promise(accumulating=accumulating, copying=copying)

        return sorted((team for team in teams if not self._misfit(team)), key=rank, reverse=True)

    def _misfit(self, team: Team) -> str | None:
        if team == Team(self.target, team.threads, 1):
            return None  # the last resort
        if team.launched * team.blocks > self.target.resident_threads:
            return f"a multiprocessor runs at most {self.target.resident_threads} threads"
        if self._need(team) > team.registers():
            return f"a thread needs about {self._need(team)} registers"
        for op in (op for op in self.products if op.kind is tw.WGMMA and team.loader):
            partial, share = op["partial_sums"], op.result.tile.size // team.threads
            widest = wgmma.widest_instruction(team.first_registers, partial_sums=partial)
            if widest < min(op.result.shape[-1], 2 * share, wgmma.PARTIAL_COLUMNS << (not partial)):
                return "beside a loader, products would have to be cut narrower"
        if not self._size_rings(team):
            return "shared memory would not hold enough stages"
        return None

    def _need(self, team: Team) -> int:
        """About how many registers a thread that computes needs."""
        words = self.words
        if team.rotated:
            words += max(_words_held(op["lhs"], self.residence) for op in self.late.values())
        if not self.products:  # the assembler finds ways to hold less, if it must
            return words // team.threads
        need = words // team.threads + wgmma.SPARE_REGISTERS
        for op in self.products:
            if op.kind is tw.MMA:
                return need + wgmma.SPARE_REGISTERS  # for the operands of one step
            if op["partial_sums"]:
                return need + min(wgmma.PARTIAL_COLUMNS, op.result.shape[-1]) // 2
        return need

    def _hinted_threads(self) -> int | None:
        if not (warps := self.entry.hints.get("num_worker_warps_per_cta")):
            return None
        team = Team(self.target, warps * WARP, 1)
        usual = WARPGROUP <= team.threads <= _MOST_PRODUCT_THREADS
        if self.products and not usual and team.threads != self._count_threads():
            reason = "products take from 4 to 16 warps, or one if all tiles are small"
        elif self._need(team) > team.registers():
            reason = f"a thread would need about {self._need(team)} registers"
        else:
            return team.threads
        text = f"num_worker_warps={warps} is dropped: {reason}"
        self.remarks.append(Remark(self.entry.location, text))
        return None

    def _count_threads(self) -> int:
        values = (value for op in self.entry.body.walk() for value in (*op.operands, *op.results))
        tiles = list(filter(is_tile, values))
        if self.products:
            is_small = all(value.tile.size <= _LARGEST_FOR_ONE_WARP for value in tiles)
            by_warps = all(op.kind is tw.MMA for op in self.products)
            return WARP if is_small and by_warps else _product_threads(self.products)
        held = (value for value in tiles if value not in self.residence.shared)
        largest = max((value.tile.size for value in held), default=1)
        if self.choices.merge and is_mergeable(self.entry, self.accesses):
            return WARP
        fewest, most = _ELEMENTS_PER_THREAD
        wanted = max(min(largest // fewest, WARPGROUP), largest // most)
        if wanted > 2 * WARPGROUP:  # beyond this, more threads mean fewer registers for each
            wanted //= 2
        wanted = max(WARP, wanted)
        while self.words > wanted * _MOST_WORDS and wanted < min(largest, _MOST_PRODUCT_THREADS):
            wanted *= 2
        return min(wanted, MAX_THREADS)

    def _size_rings(self, team: Team) -> bool:
        """Set the rings' depths. Returns whether they are deep enough to hide the loads."""
        stages = (op for op in self.entry.body.walk() if op.kind is tw.STAGE)
        room = self.target.shared_cap(team.blocks) - sum(op.result.tile.nbytes for op in stages)
        room -= _SHARED_SLACK
        if team.loader and team.blocks == 1:  # the rings may still be busy when a store comes
            room -= OUTBOX_BYTES * team.threads // WARP
        deep: list[Ring] = []
        for ring in self.rings:
            ring.by_loader, ring.stages = team.loader and ring.detachable, 1
            if ring.loop in self.innermost and (ring.ahead or ring.by_loader):
                deep.append(ring)
            else:
                room -= ring.nbytes
        # A loader's rings last as long as the block, and the others as long as their loops.
        own = collections.Counter[Op | None]()
        for ring in deep:
            own[None if ring.by_loader else ring.loop] += ring.nbytes
        stage_bytes = own.pop(None, 0) + max(own.values(), default=0)
        enough = room >= 0
        for ring in deep:
            fewest, most = _STAGES[ring.loop in self.summed]
            if not (ring.by_loader and team.blocks == 1):  # or it may run on into the next block
                fewest, most = (min(n, self._most_fills(ring) or n) for n in (fewest, most))
            enough &= room // stage_bytes >= fewest
            ring.stages = max(1, min(room // stage_bytes, self.choices.stages or most))
        return enough

    def _most_fills(self, ring: Ring) -> int | None:
        """In one block, if that is known."""
        if not (ring.loop and ring.loop.kind is ops.FOR and ring.loop in self.outermost):
            return None
        start, stop, step = (constant_of(ring.loop[name]) for name in ("start", "stop", "step"))
        if start is None or stop is None or not step:
            return None
        return max(0, int(-((start - stop) // step)))

    def _choose_prefetches(self, words: int) -> dict[Op, list[Op]]:
        """The loads of innermost loops that no ring serves, as far as `words` of registers go."""
        chosen: dict[Op, list[Op]] = {}
        for loop in (op for op in self.entry.body.walk() if op.kind is ops.FOR):
            body, left = loop.regions[0], words
            if any(op.kind in LOOPS for op in body.walk()):
                continue
            loads = [op for op in body.ops if op.kind in LOADS]
            codes = {op: address_code(loop, op, self.accesses) for op in loads}
            steering = {op for code in codes.values() for op in code or ()}
            for load, code in codes.items():
                access, steers = self.accesses[load], load in steering
                size = access.tile.nbytes // 4
                if (
                    code is not None
                    and access.free
                    and not (access.panels or steers or size > left)
                ):
                    chosen.setdefault(loop, []).append(load)
                    left -= size
        return chosen


def _words_held(value: Value, residence: Residence) -> int:
    return 0 if value in residence.shared else value.tile.nbytes // 4


def _product_threads(products: list[Op]) -> int:
    """Two warpgroups if there is work for both, and more only to hold the accumulators."""
    largest = max(op.result.tile.size for op in products)
    wanted = WARPGROUP
    for op in products:
        rows = op.result.tile.size // op.result.shape[-1]
        if rows > wgmma.ROWS and (op.kind is tw.WGMMA or op.result.tile.size >= 128 * 64):
            wanted = 2 * WARPGROUP
    return min(max(wanted, largest // _ACCUMULATORS_PER_THREAD), _MOST_PRODUCT_THREADS)
