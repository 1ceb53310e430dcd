"""The ops that the CUDA back end adds while it lowers an entry.

A *ring* is a queue of stages in shared memory, each holding one tile of every slot. `tw.fill`
starts TMA copies into the next stage, `tw.acquire` waits for the oldest stage not yet acquired,
and `tw.release` hands back the oldest stage not yet released. A token names the ring. Without TMA,
all threads fill a stage: `tw.claim`, a copy for each slot, and `tw.publish`.
"""

from collections.abc import Sequence
from typing import Literal

from tilewright.ir import IRError, OpDef, Trait
from tilewright.ir import attributes as at
from tilewright.ir.types import I1, I32, TOKEN, TileType, TileViewType, TokenType, scalar

Filler = Literal["first_warp", "loader", "threads"]


def _plain_product(lhs: TileType, rhs: TileType, acc: TileType) -> TileType:
    """acc + lhs @ rhs by ordinary multiply-adds."""
    if not lhs.dtype == rhs.dtype == acc.dtype:
        raise IRError(f"{lhs}, {rhs} and {acc} must have one element type")
    return acc


def _warp_product(
    lhs: TileType,
    rhs: TileType,
    acc: TileType,
    *,
    signedness_lhs: at.Signedness = "signed",
    signedness_rhs: at.Signedness = "signed",
    by_rows: bool = False,
) -> TileType:
    """acc + lhs @ rhs by `mma.sync`. If `by_rows`, each warp gets whole rows where it can."""
    return acc


def _warpgroup_product(
    lhs: TileType,
    rhs: TileType,
    acc: TileType,
    *,
    signedness_lhs: at.Signedness = "signed",
    signedness_rhs: at.Signedness = "signed",
    partial_sums: bool = False,
    in_flight: bool = False,
) -> TileType:
    """acc + lhs @ rhs by `wgmma`.

    With `partial_sums`, ordinary additions gather the tensor cores' sums. Until a `tw.wait`, the
    result of a product `in_flight` may only be carried round a loop to the same product.
    """
    return acc


def _wait(read: Sequence[TileType], *, pending: int) -> tuple[()]:
    """Waits for all products in flight but the latest `pending`. Till then `read` must be kept."""
    return ()


def _staged(source: TileType, *, axis: int) -> TileType:
    """The same tile in shared memory, contiguous along `axis`."""
    return source


def _taken(source: TileType) -> TileType:
    """The same tile, in registers even if it is for tensor cores."""
    return source


def _ring(
    *,
    slots: tuple[TileType, ...],
    axes: tuple[int, ...],
    anchors: tuple[int, ...],
    stages: int,
    filler: Filler = "first_warp",
) -> TokenType:
    if not len(slots) == len(axes) == len(anchors) or stages < 1:
        raise IRError("a ring needs an axis and an anchor for each slot, and at least one stage")
    return TOKEN


def _fill(
    ring: TokenType,
    views: Sequence[TileViewType],
    indices: Sequence[TileType],
    peers: Sequence[TileType] = (),
) -> tuple[()]:
    """In a cluster, `peers` are the other block's indices. A tile that both want is read once."""
    if len(indices) != sum(view.tensor.rank for view in views) or len(peers) % len(indices):
        raise IRError("every axis of every view needs an index")
    return ()


def _copy_view(
    ring: TokenType, view: TileViewType, index: Sequence[TileType], *, slot: int
) -> tuple[()]:
    return ()


def _copy_pointers(
    ring: TokenType, pointers: TileType, mask: TileType | None = None, *, slot: int
) -> tuple[()]:
    return ()


def _acquire(ring: TokenType, *, results: tuple[TileType, ...]) -> tuple[TileType, ...]:
    return results


def _step(ring: TokenType) -> tuple[()]:
    return ()


def _settle(*, for_tma: bool) -> tuple[()]:
    """Puts what any thread has written so far before the fills that follow."""
    return ()


def _warp_number() -> TileType:
    """Within a block of the hardware, each of whose warps is a block of the grid."""
    return scalar(I32)


def _is_loader() -> TileType:
    return scalar(I1)


def _take_role(*, loader: bool) -> tuple[()]:
    """Hands the loader's registers to the warps that compute. One warp goes on as the loader."""
    return ()


def _hold_output(*, held: bool) -> tuple[()]:
    """While a block holds the output, any other that wants to hold it waits."""
    return ()


PRODUCT = OpDef("tw.product", None, _plain_product, Trait.PURE)
MMA = OpDef("tw.mma", None, _warp_product, Trait.PURE)
WGMMA = OpDef("tw.wgmma", None, _warpgroup_product, Trait.PURE)
WAIT = OpDef("tw.wait", None, _wait, Trait.WRITES)
STAGE = OpDef("tw.stage", None, _staged, Trait.PURE)
TAKE = OpDef("tw.take", None, _taken, Trait.PURE | Trait.ELEMENTWISE)
RING = OpDef("tw.ring", None, _ring, Trait.WRITES)
FILL = OpDef("tw.fill", None, _fill, Trait.READS | Trait.WRITES)
ACQUIRE = OpDef("tw.acquire", None, _acquire, Trait.WRITES)
RELEASE = OpDef("tw.release", None, _step, Trait.WRITES)
CLAIM = OpDef("tw.claim", None, _step, Trait.WRITES)
COPY_VIEW = OpDef("tw.copy_view", None, _copy_view, Trait.READS | Trait.WRITES)
COPY_POINTERS = OpDef("tw.copy_pointers", None, _copy_pointers, Trait.READS | Trait.WRITES)
PUBLISH = OpDef("tw.publish", None, _step, Trait.WRITES)
SETTLE = OpDef("tw.settle", None, _settle, Trait.WRITES)
WARP_NUMBER = OpDef("tw.warp_number", None, _warp_number, Trait.PURE)
IS_LOADER = OpDef("tw.is_loader", None, _is_loader, Trait.PURE)
TAKE_ROLE = OpDef("tw.take_role", None, _take_role, Trait.WRITES)
HOLD_OUTPUT = OpDef("tw.hold_output", None, _hold_output)

TENSOR_PRODUCTS = (MMA, WGMMA)
PRODUCTS = (PRODUCT, *TENSOR_PRODUCTS)
COPIES = (COPY_VIEW, COPY_POINTERS)
