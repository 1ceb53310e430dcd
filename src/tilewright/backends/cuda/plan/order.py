"""How the grid's blocks are dealt to the hardware. Only independent blocks are rearranged."""

from __future__ import annotations

from dataclasses import dataclass

from tilewright.backends import Remark
from tilewright.backends.cuda import ops as tw
from tilewright.backends.cuda.plan.access import LOADS, Accesses
from tilewright.backends.cuda.plan.choices import Choices
from tilewright.backends.cuda.plan.grid import GridUse
from tilewright.backends.cuda.plan.residence import is_tile
from tilewright.backends.cuda.plan.rings import may_fly
from tilewright.backends.cuda.plan.teams import Team
from tilewright.backends.cuda.targets import WARP
from tilewright.ir import Entry, Trait, ops
from tilewright.ir.structure import LOOPS
from tilewright.passes.effects import is_weak
from tilewright.passes.foreign import sees_the_block

_LARGEST_MERGED_TILE = 512  # elements; one warp then holds at most 16 in a thread
_MOST_MERGED_BYTES = 8192  # that a block loads and stores
_MERGED = 4
_LEAST_CLUSTERED_SUMS = 128 * 256
_STORES = (ops.STORE_VIEW, ops.STORE_PTR)


@dataclass(frozen=True)
class BlockOrder:
    """At most one of `persistent`, `merged` and `trend` is set."""

    persistent: bool = False  # a few of the hardware's blocks take the grid's in turn
    cluster: int = 1  # so many of those share their loads
    merged: int = 1  # each warp of the hardware's block is one of the grid's
    trend: int = 0  # 1 if work grows along `axis`, and -1 if it shrinks
    axis: int = 0  # of the grid: the one along which blocks are merged, or work changes

    def describe(self) -> list[str]:
        texts = [
            "blocks are persistent, so loads run ahead from one to the next" * self.persistent,
            "pairs of blocks share, by multicast, the tiles that both load" * (self.cluster > 1),
            f"{self.merged} blocks along axis {self.axis} run as one" * (self.merged > 1),
            f"the longest blocks along axis {self.axis} start first" * abs(self.trend),
        ]
        return [text for text in texts if text]


def only_moves_data(entry: Entry) -> bool:
    """Whether weak loads and stores are all that the blocks do, so that no order can be seen."""
    return not any(map(sees_the_block, entry.body.walk())) and all(
        op.kind in LOADS + _STORES and is_weak(op)
        for op in entry.body.walk()
        if op.kind.has(Trait.READS | Trait.WRITES)
    )


def is_mergeable(entry: Entry, accesses: Accesses) -> bool:
    """Whether blocks are so brief that starting them would take longer than their work."""
    tiles = [value.tile for op in entry.body.walk() for value in op.results if is_tile(value)]
    small = all(tile.size <= _LARGEST_MERGED_TILE for tile in tiles)
    light = sum(access.tile.nbytes for access in accesses.values()) <= _MOST_MERGED_BYTES
    brief = not any(op.kind in LOOPS + tw.PRODUCTS for op in entry.body.walk())
    return small and light and brief and only_moves_data(entry)


def plan_order(
    entry: Entry,
    accesses: Accesses,
    team: Team,
    choices: Choices,
    remarks: list[Remark],
) -> BlockOrder:
    order = _choose(entry, accesses, team, choices) if only_moves_data(entry) else BlockOrder()
    hint = choices.cluster or entry.hints.get("num_cta_in_cga")
    if hint == 1 or not (hint or _has_long_trips(entry)):
        return order
    if not (refusal := _cluster_refusal(entry, accesses, order)):
        return BlockOrder(persistent=True, cluster=2)
    if hint:
        remarks.append(Remark(entry.location, f"num_ctas={hint} is dropped: {refusal}"))
    return order


def _has_long_trips(entry: Entry) -> bool:
    """Whether one large product leaves time for two blocks to agree on each stage."""
    products = [op for op in entry.body.walk() if op.kind in tw.PRODUCTS]
    large = all(may_fly(op) and op.result.tile.size >= _LEAST_CLUSTERED_SUMS for op in products)
    return len(products) == 1 and large


def _choose(entry: Entry, accesses: Accesses, team: Team, choices: Choices) -> BlockOrder:
    if team.threads == WARP and choices.merge and is_mergeable(entry, accesses):
        axis = GridUse(entry).contiguous_axis(accesses)
        return BlockOrder(merged=_MERGED, axis=axis)
    trends = GridUse(entry).work_trends()
    directed = [(axis, sign) for axis, sign in trends if sign]
    if len(directed) == 1 and (trend := directed[0])[0] < 2:
        return BlockOrder(axis=trend[0], trend=trend[1])
    # Where several blocks share a multiprocessor, one computes while another starts.
    alone = team.blocks == 1 and team.loader
    loops = (op for op in entry.body.walk() if op.kind is ops.LOOP)
    returns_from_a_loop = any(op.kind is ops.RETURN for loop in loops for op in loop.walk())
    return BlockOrder(persistent=alone and not trends and not returns_from_a_loop)


def _cluster_refusal(entry: Entry, accesses: Accesses, order: BlockOrder) -> str | None:
    if not order.persistent:
        return "only persistent blocks share their loads"
    if not GridUse(entry).is_uniform():
        return "blocks may take different paths"
    if any(access.panels and not access.tma for access in accesses.values()):
        return "TMA does not load all the operands"
    if any(access.roams and op.kind in LOADS for op, access in accesses.items()):
        return "blocks may load from different arrays"
    if not all(access.free for access in accesses.values()):
        return "a block may read what it writes"  # and the last of an odd number runs twice
    return None
